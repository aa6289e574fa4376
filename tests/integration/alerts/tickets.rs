//! Trouble that can wait for the morning.

use tower_meter::names;

use super::{fleet::*, replay::*, replica::*};

#[test]
#[ignore = "needs promtool on PATH"]
fn lasting_trouble_is_a_ticket_and_passing_trouble_is_not() {
    let stories = [
        outbound_calls_fail,
        a_hook_fails,
        traffic_stops,
        there_is_no_objective,
        labels_are_lost,
        the_label_budget_is_nearly_used,
        one_of_the_apps_metrics_is_refused,
    ];
    replay(Setup::KUBERNETES, &stories);
}

/// Ten calls a minute to `db`, of which so many have these labels, and many good ones to `cache`.
fn call_out(app: &mut Replica, bad: usize, labels: &str) {
    let mut call = |count, labels: &str| _ = app.count(count, names::CLIENT_REQUESTS, labels);
    call(100, "client=cache status=200 outcome=good");
    call(10 - bad, "client=db status=200 outcome=good");
    call(bad, &format!("client=db {labels}"));
    steady(app);
}

fn outbound_calls_fail(replay: &mut Replay) {
    let ticket = &["HttpOutboundCallsFailing db"][..];
    for (bad, minutes, labels, titles) in [
        (2, 30, "status=503 outcome=failed", &[][..]),
        (10, 5, "status=503 outcome=failed", &[]),
        (10, 30, "status=404 outcome=rejected", &[]),
        (7, 30, "status=200 grpc_status=14 outcome=failed", ticket),
        (7, 30, "status=_ERROR reason=cancelled outcome=abandoned", ticket),
        // From a replica that runs 0.3.
        (7, 30, "status=_ERROR", ticket),
    ] {
        let mut fleet = replay.fleet(1, |app| call_out(app, 0, labels));
        fleet.serve(minutes, |app| call_out(app, bad, labels));
        replay.tickets(fleet.serve(30 - minutes, |app| call_out(app, 0, labels)), titles);
    }
}

fn a_hook_fails(replay: &mut Replay) {
    for (minutes, titles) in [(4, &[][..]), (30, &["HttpHookFailing"])] {
        let mut fleet = replay.fleet(1, steady);
        fleet.serve(minutes, |app| steady(app.count(1, names::HOOK_FAILURES, "reason=panic")));
        replay.tickets(fleet.serve(30 - minutes, steady), titles);
    }
}

/// A restart does not make the rules forget that there was traffic.
fn traffic_stops(replay: &mut Replay) {
    let mut fleet = replay.fleet(1, steady);
    fleet.serve(10, |_| {}).start("0").serve(30, |_| {});
    replay.tickets(&fleet, &["HttpTrafficStopped"]);
}

fn there_is_no_objective(replay: &mut Replay) {
    let fleet = replay.fleet(2, |app| _ = app.count(30, names::REQUESTS, "route=/a status=200"));
    replay.tickets(&fleet, &["HttpObjectiveMissing"]);
}

/// The counter appears with its only count.
fn labels_are_lost(replay: &mut Replay) {
    for (reason, titles) in [("own_share", &["HttpLabelsLost tenant"][..]), ("value_limit", &[])] {
        let mut fleet = replay.fleet(1, steady);
        fleet.on("0").count(1, names::OVERFLOW_SERVED, &format!("label=tenant reason={reason}"));
        replay.tickets(fleet.serve(10, steady), titles);
    }
}

fn the_label_budget_is_nearly_used(replay: &mut Replay) {
    let mut fleet = replay.fleet(1, steady);
    fleet.on("0").set(names::LABEL_SETS, "", 850.0);
    replay.tickets(fleet.serve(20, steady), &["HttpLabelBudgetNearlyUsed"]);
}

fn one_of_the_apps_metrics_is_refused(replay: &mut Replay) {
    let mut fleet = replay.fleet(1, steady);
    fleet.on("0").count(1, names::APP_REFUSED, "reason=name");
    replay.tickets(fleet.serve(5, steady), &["HttpAppMetricsRefused"]);
}
