//! Trouble that can wait for the morning.

use tower_meter::{
    Metrics,
    metrics::{counter, gauge, with_local_recorder},
};

use super::{fleet::*, replay::*, replica::Answer::*};

#[test]
#[ignore = "needs promtool on PATH"]
fn a_third_of_a_percent_fails() {
    let mut fleet = Fleet::after_an_hour(&["a"], steady);
    for _ in 0..17 {
        fleet.serve(1, |app| steady(app.send(1, "/r0", ERROR))).serve(9, steady);
    }
    assert_tickets(&fleet, &["HttpErrorBudgetBurning", "HttpErrorBudgetBurning /r0"]);
}

#[test]
#[ignore = "needs promtool on PATH"]
fn all_of_a_routes_answers_turn_to_rejections() {
    let mut fleet = Fleet::after_an_hour(&["a"], |app| steady(app.send(10, "/r3 model=m", OK)));
    fleet.serve(25, |app| steady(app.send(10, "/r3", Status(401))));
    assert_tickets(&fleet, &["HttpRequestsRejected /r3"]);
}

#[test]
#[ignore = "needs promtool on PATH"]
fn a_batch_client_stops_and_the_job_goes_quiet_even_across_a_restart() {
    let mut fleet = Fleet::after_an_hour(&["a"], steady);
    fleet.serve(10, |_| {}).start("a");
    assert_tickets(fleet.serve(30, |_| {}), &["HttpTrafficStopped"]);
}

#[test]
#[ignore = "needs promtool on PATH"]
fn a_target_serves_requests_with_no_objective() {
    let mut fleet = Fleet::new(Metrics::builder().default_label("service", "shop"), &["a", "b"]);
    assert_tickets(fleet.serve(20, steady), &["HttpObjectiveMissing"]);
}

#[test]
#[ignore = "needs promtool on PATH"]
fn declared_traffic_that_does_not_fit_is_a_ticket_and_junk_is_not() {
    let signatures = (0..200).map(|n| n.to_string());
    let builder = usual_builder().max_label_sets(40).allow("signature", signatures);
    for (prefix, titles) in [("", &["HttpLabelsLost"][..]), ("junk", &[])] {
        let mut fleet = Fleet::new(builder.clone(), &["a"]);
        fleet.serve(5, steady);
        for request in (0..200).map(|n| format!("/r0 signature={prefix}{n}")) {
            fleet.on("a").send(1, &request, OK).send(1, &request, Status(400));
        }
        let fired = assert_tickets(fleet.serve(10, steady), titles);
        assert!(fired.iter().all(|ticket| ticket.labels["label"] == "signature"));
    }
}

#[test]
#[ignore = "needs promtool on PATH"]
fn the_label_budget_is_nearly_used() {
    let signatures = (0..200).map(|n| n.to_string());
    let builder = usual_builder().max_label_sets(40).allow("signature", signatures);
    let mut fleet = Fleet::new(builder, &["a"]);
    for request in (0..34).map(|n| format!("/r0 signature={n}")) {
        fleet.on("a").send(1, &request, OK);
    }
    assert_tickets(fleet.serve(20, |_| {}), &["HttpLabelBudgetNearlyUsed"]);
}

#[test]
#[ignore = "needs promtool on PATH"]
fn one_of_the_apps_metrics_is_refused() {
    let mut fleet = Fleet::new(usual_builder(), &["a"]);
    with_local_recorder(&fleet.on("a").metrics.recorder(), || {
        counter!("jobs").increment(1);
        gauge!("jobs").set(1);
    });
    assert_tickets(fleet.serve(5, steady), &["HttpAppMetricsRefused"]);
}
