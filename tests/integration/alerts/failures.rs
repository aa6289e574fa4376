//! Requests that fail.

use super::{fleet::*, replay::*, replica::*};

/// `/a` fails, and with it the job as a whole.
pub const ERRORS: [&str; 2] = ["HttpErrorRatioHigh", "HttpErrorRatioHigh /a"];

const ONE_SIGNATURE: &str = "HttpErrorRatioHigh /a s";

#[test]
#[ignore = "needs promtool on PATH"]
fn a_few_failures_are_quiet_and_an_incident_pages() {
    let stories = [
        one_request_is_retried,
        a_new_route_has_a_few_failures,
        a_few_fail_before_the_handler_sets_its_labels,
        a_short_outage_pages_and_the_page_ends,
        an_outage_that_keeps_returning_is_one_page,
        a_small_signature_or_model_keeps_failing,
        failures_are_spread_thinly,
        rejections_do_not_water_failures_down,
        the_objective_is_very_loose_or_very_strict,
        only_one_namespace_fails,
        one_replica_fails,
    ];
    replay(Setup::KUBERNETES, &stories);
}

#[test]
#[ignore = "needs promtool on PATH"]
fn lesser_burns_take_hours() {
    let stories =
        [a_few_fail_in_a_quiet_night, a_long_window_fills, the_budget_will_not_last_the_month];
    replay(Setup::KUBERNETES, &stories);
}

/// Two requests a minute of the signature `s`, beside 58 of others.
fn signatures(app: &mut Replica) {
    app.send(58, "/a signature=rest", GOOD).send(2, "/a signature=s", GOOD);
}

fn one_request_is_retried(replay: &mut Replay) {
    let with_backoff = [6, 1, 1, 0, 1, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1];
    for tries_by_minute in [&[13][..], &[1; 13], &with_backoff, &[2; 10], &[30, 30]] {
        let mut fleet = replay.fleet(1, signatures);
        fleet.run(100, |fleet, minute| {
            let tries = tries_by_minute.get(minute).copied().unwrap_or(0);
            signatures(fleet.on("0").send(tries, "/a signature=s", FAILED));
        });
        replay.quiet(&fleet);
    }
}

fn a_new_route_has_a_few_failures(replay: &mut Replay) {
    let mut fleet = replay.fleet(1, steady);
    fleet.serve(3, |app| steady(app.send(30, "/new", GOOD).send(2, "/new", FAILED)));
    replay.quiet(fleet.serve(20, |app| steady(app.send(30, "/new", GOOD))));
}

/// Such requests are all that the empty signature ever has.
fn a_few_fail_before_the_handler_sets_its_labels(replay: &mut Replay) {
    let labelled = "/a model=m signature=s";
    let mut fleet = replay.fleet(1, |app| _ = app.send(500, labelled, GOOD));
    fleet.serve(20, |app| {
        app.send(500, labelled, GOOD).send(1, "/a", FAILED).send(2, "/a model=m", FAILED);
        app.send(5, "/a", ABANDONED);
    });
    replay.quiet(&fleet);
}

pub fn a_short_outage_pages_and_the_page_ends(replay: &mut Replay) {
    let mut fleet = replay.fleet(1, steady);
    fleet.serve(3, |app| _ = app.send(30, "/a", FAILED)).serve(45, steady);
    replay.paged(&fleet, 1..=4, &ERRORS);
}

fn an_outage_that_keeps_returning_is_one_page(replay: &mut Replay) {
    let mut fleet = replay.fleet(1, |app| _ = app.send(100, "/a", GOOD));
    for _ in 0..3 {
        fleet.serve(3, |app| _ = app.send(100, "/a", FAILED));
        fleet.serve(13, |app| _ = app.send(100, "/a", GOOD));
    }
    replay.pages(&fleet, 1..=4, &ERRORS);
}

fn a_small_signature_or_model_keeps_failing(replay: &mut Replay) {
    for (small, count, delay, title) in [
        ("/a signature=s", 1, 10..=16, ONE_SIGNATURE),
        ("/a signature=s", 10, 4..=7, ONE_SIGNATURE),
        ("/a model=big signature=s", 3, 5..=10, "HttpErrorRatioHigh /a big s"),
        ("/a model=m", 3, 5..=10, "HttpErrorRatioHigh /a m"),
    ] {
        let big = "/a model=big signature=big";
        let mut fleet =
            replay.fleet(1, |app| _ = app.send(900, big, GOOD).send(count, small, GOOD));
        fleet.serve(30, |app| _ = app.send(900, big, GOOD).send(count, small, FAILED));
        replay.pages(&fleet, delay, &[title]);
    }
}

fn failures_are_spread_thinly(replay: &mut Replay) {
    for (request, titles) in [("/r", &ERRORS[..1]), ("/a signature=s", &ERRORS)] {
        let send_all = |app: &mut Replica, outcome| {
            for n in 0..6 {
                app.send(1, &format!("{request}{n}"), outcome);
            }
        };
        let mut fleet = replay.fleet(1, |app| send_all(app, GOOD));
        replay.pages(fleet.serve(10, |app| send_all(app, FAILED)), 1..=8, titles);
    }
}

fn rejections_do_not_water_failures_down(replay: &mut Replay) {
    let mut fleet = replay.fleet(1, steady);
    fleet.serve(10, |app| {
        app.send(20, "/a", GOOD).send(10, "/a", FAILED).send(1000, "/a", REJECTED);
    });
    replay.pages(&fleet, 1..=5, &ERRORS);
}

/// With 20% allowed, no burn rate can pass 5. With none allowed, the budget is zero.
fn the_objective_is_very_loose_or_very_strict(replay: &mut Replay) {
    for (failed, delay) in [(0.2, 7..=10), (0.0, 1..=4)] {
        let budgets = Budgets { failed, ..Budgets::DEFAULT };
        let mut fleet = Fleet::new(replay.setup, 1, budgets).with_history(steady);
        replay.pages(fleet.serve(15, |app| _ = app.send(30, "/a", FAILED)), delay, &ERRORS);
    }
}

fn only_one_namespace_fails(replay: &mut Replay) {
    let mut fleet = Fleet::new(replay.setup, 1, Budgets::DEFAULT);
    fleet.start("0 namespace=staging").serve(ONSET, steady).run(10, |fleet, _| {
        fleet.on("0 namespace=staging").send(30, "/a", FAILED);
        steady(fleet.on("0"));
    });
    replay.pages(&fleet, 1..=4, &["HttpErrorRatioHigh staging", "HttpErrorRatioHigh staging /a"]);
}

/// It is named though it gets little traffic. None is blamed when all fail.
fn one_replica_fails(replay: &mut Replay) {
    let mut fleet = replay.fleet(2, |app| _ = app.send(100, "/a", GOOD));
    fleet.start("canary").run(12, |fleet, _| {
        fleet.on("0").send(100, "/a", GOOD);
        fleet.on("1").send(100, "/a", GOOD);
        fleet.on("canary").send(3, "/a", FAILED);
    });
    replay.pages(&fleet, 1..=10, &["HttpReplicaFailing canary"]);

    let mut fleet = replay.fleet(3, steady);
    replay.pages(fleet.serve(15, |app| _ = app.send(30, "/a", FAILED)), 1..=4, &ERRORS);
}

fn a_few_fail_in_a_quiet_night(replay: &mut Replay) {
    let mut fleet = replay.fleet(1, |app| _ = app.send(300, "/a", GOOD));
    fleet.run(220, |fleet, minute| {
        fleet.on("0").send(2, "/a", if minute % 60 == 0 { FAILED } else { GOOD });
    });
    replay.quiet(&fleet);
}

/// A burn rate of 20 fills the hour's window in 43 minutes. One of 10 fills the six hours' in 216.
fn a_long_window_fills(replay: &mut Replay) {
    for (failures, delay) in [(2, 43..=46), (1, 215..=220)] {
        let mut fleet = replay.fleet(1, |app| _ = app.send(100, "/a", GOOD));
        fleet.serve(*delay.end(), |app| {
            app.send(100 - failures, "/a", GOOD).send(failures, "/a", FAILED);
        });
        replay.pages(&fleet, delay, &ERRORS);
    }
}

/// Half a percent fails.
fn the_budget_will_not_last_the_month(replay: &mut Replay) {
    let mut fleet = replay.fleet(1, steady);
    for _ in 0..31 {
        fleet.serve(1, |app| steady(app.send(1, "/a", FAILED))).serve(6, steady);
    }
    replay.tickets(&fleet, &["HttpErrorBudgetBurning", "HttpErrorBudgetBurning /a"]);
}
