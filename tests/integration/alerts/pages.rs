//! Incidents that must page. With `--nocapture`, each prints the minutes that it took.

use std::time::Duration;

use tower_meter::{Metrics, Objective};

use super::{fleet::*, replay::*, replica::Answer::*};
use crate::support::Act;

/// `/r0` fails, and with it the job as a whole.
const ERRORS: [&str; 2] = ["HttpErrorRatioHigh", "HttpErrorRatioHigh /r0"];

#[test]
#[ignore = "needs promtool on PATH"]
fn an_outage_of_three_minutes_pages_and_the_page_ends() {
    let mut fleet = Fleet::after_an_hour(&["a"], steady);
    fleet.serve(3, |app| _ = app.send(30, "/r0", ERROR)).serve(45, steady);
    assert!(assert_pages(&fleet, 1..=4, &ERRORS).iter().all(|page| page.last < fleet.now()));
}

#[test]
#[ignore = "needs promtool on PATH"]
fn an_outage_of_two_minutes_in_each_fifteen_is_one_page() {
    let mut fleet = Fleet::after_an_hour(&["a"], steady);
    for _ in 0..3 {
        fleet.serve(2, |app| _ = app.send(30, "/r0", ERROR)).serve(13, steady);
    }
    assert!(assert_pages(&fleet, 1..=4, &ERRORS).iter().all(|page| page.last == fleet.now()));
}

/// A burn rate of 20 fills the hour's window in 43 minutes. One of 10 fills the six hours' in 216.
#[test]
#[ignore = "needs promtool on PATH"]
fn lesser_burns_page_when_their_long_window_fills() {
    for (failures, delay) in [(2, 43..=50), (1, 216..=223)] {
        let builder = Metrics::builder().objective(Objective::new().success(0.99));
        let mut fleet = Fleet::new(builder, &["a"]);
        fleet.serve(ONSET + 301, |app| _ = app.send(10, "/r0", OK));
        fleet.serve(*delay.end(), |app| {
            app.send(10 - failures, "/r0", OK).send(failures, "/r0", ERROR);
        });
        assert_pages(&fleet, delay.start() + 300..=delay.end() + 300, &ERRORS);
    }
}

#[test]
#[ignore = "needs promtool on PATH"]
fn a_page_for_slowness_does_not_hold_back_one_for_failures() {
    let mut fleet = Fleet::after_an_hour(&["a"], |app| steady(app.send(5, "/r1", OK)));
    fleet.run(14, |fleet, minute| {
        let app = fleet.on("a").send(30, "/r0", if minute < 5 { OK } else { ERROR });
        app.send(5, "/r1", After(TOO_LONG)).wait(TOO_LONG);
    });
    assert_pages(&fleet, 6..=12, &[ERRORS[0], ERRORS[1], "HttpLatencyHigh /r1"]);
}

#[test]
#[ignore = "needs promtool on PATH"]
fn a_page_in_one_namespace_does_not_hide_another_with_the_same_names() {
    let mut fleet = Fleet::after_an_hour(&["staging/a", "a"], steady);
    fleet.run(20, |fleet, minute| {
        fleet.on("staging/a").send(30, "/r0", ERROR);
        fleet.on("a").send(30, "/r0", if minute < 15 { OK } else { ERROR });
    });
    let staging = ["HttpErrorRatioHigh staging", "HttpErrorRatioHigh staging /r0"];
    let pages = assert_pages(&fleet, 1..=19, &[ERRORS, staging].concat());
    assert!(pages[0].first > ONSET + 15 && pages[2].first < ONSET + 5, "{pages:#?}");
}

#[test]
#[ignore = "needs promtool on PATH"]
fn a_small_signature_or_model_that_fails_is_named() {
    for (small, title) in [
        ("/r0 model=big signature=small", "HttpErrorRatioHigh /r0 big small"),
        ("/r0 model=small", "HttpErrorRatioHigh /r0 small"),
    ] {
        let big = "/r0 model=big signature=big";
        let mut fleet =
            Fleet::after_an_hour(&["a"], |app| _ = app.send(100, big, OK).send(1, small, OK));
        fleet.serve(15, |app| _ = app.send(100, big, OK).send(1, small, ERROR));
        assert_pages(&fleet, 10..=15, &[title]);
    }
}

#[test]
#[ignore = "needs promtool on PATH"]
fn failures_that_are_spread_thinly_page_for_what_they_share() {
    for (request, titles) in [("/r", &ERRORS[..1]), ("/r0 signature=s", &ERRORS)] {
        let requests = Vec::from_iter((3..13).map(|n| format!("{request}{n}")));
        let mut fleet = Fleet::after_an_hour(&["a"], |app| {
            requests.iter().for_each(|request| _ = app.send(1, request, OK));
        });
        fleet.serve(5, |app| requests.iter().for_each(|request| _ = app.send(1, request, ERROR)));
        assert_pages(&fleet, 1..=5, titles);
    }
}

#[test]
#[ignore = "needs promtool on PATH"]
fn failures_on_unmatched_paths_page() {
    let mut fleet = Fleet::after_an_hour(&["a"], steady);
    fleet.serve(5, |app| steady(app.send(600, "/proxied", ERROR)));
    assert_pages(&fleet, 1..=4, &[ERRORS[0], "HttpErrorRatioHigh _UNMATCHED"]);
}

#[test]
#[ignore = "needs promtool on PATH"]
fn a_flood_of_rejections_does_not_water_down_broken_streams() {
    let mut fleet = Fleet::after_an_hour(&["a"], steady);
    fleet.serve(6, |app| {
        let broken = Stream(&[Act::Send("a"), Act::Fail]);
        app.send(20, "/r0", OK).send(10, "/r0", broken).send(1000, "/r0", Status(401));
    });
    assert_pages(&fleet, 1..=5, &ERRORS);
}

/// With 20% allowed, no burn rate can pass 5. With none allowed, the budget is zero.
#[test]
#[ignore = "needs promtool on PATH"]
fn a_total_outage_pages_under_a_very_loose_or_very_strict_objective() {
    for (success, delay) in [(0.8, 28..=33), (1.0, 1..=4)] {
        let builder = Metrics::builder().objective(Objective::new().success(success));
        let mut fleet = Fleet::new(builder, &["a"]);
        fleet.serve(ONSET + 1, steady).serve(35, |app| _ = app.send(30, "/r0", ERROR));
        assert_pages(&fleet, delay, &ERRORS);
    }
}

#[test]
#[ignore = "needs promtool on PATH"]
fn pings_do_not_hide_a_late_first_token() {
    let request = "/r1 model=m";
    let mut fleet = Fleet::after_an_hour(&["a"], |app| _ = app.send(10, request, TokenAfter(0)));
    fleet.serve(13, |app| _ = app.send(10, request, TokenAfter(TOO_LONG)).wait(TOO_LONG));
    let titles = ["HttpLatencyHigh", "HttpLatencyHigh /r1", "HttpLatencyHigh /r1 m"];
    assert_pages(&fleet, 1..=12, &titles);
}

#[test]
#[ignore = "needs promtool on PATH"]
fn a_third_of_streams_stall() {
    let mut fleet = Fleet::after_an_hour(&["a"], |app| _ = app.send(30, "/r2", TokenAfter(0)));
    fleet.serve(6, |app| {
        app.send(20, "/r2", TokenAfter(0)).send(10, "/r2", TokenThenNothing).wait(TOO_LONG);
    });
    assert_pages(&fleet, 1..=5, &["HttpRequestsHang /r2"]);
}

#[test]
#[ignore = "needs promtool on PATH"]
fn stalls_that_clear_for_a_moment_page_all_the_same() {
    let mut fleet = Fleet::after_an_hour(&["a"], |app| _ = app.send(30, "/r2", OK));
    for _ in 0..2 {
        fleet.on("a").send(3, "/r2", Never).wait(TOO_LONG);
        fleet.serve(2, |_| {}).serve(1, |app| _ = app.hang_up(3));
    }
    assert_pages(&fleet, 1..=5, &["HttpRequestsHang /r2"]);
}

/// They are far fewer than 1% of the route's requests.
#[test]
#[ignore = "needs promtool on PATH"]
fn four_workers_hang_beside_healthy_traffic_on_their_route() {
    let mut fleet = Fleet::after_an_hour(&["a"], |app| _ = app.send(200, "/r2", OK));
    fleet.on("a").send(4, "/r2", Never);
    fleet.serve(8, |app| _ = app.send(200, "/r2", OK).wait(TOO_LONG));
    assert_pages(&fleet, 1..=5, &["HttpRequestsHang /r2"]);
}

#[test]
#[ignore = "needs promtool on PATH"]
fn a_deadlock_from_the_start_holds_one_request_on_each_route() {
    let objective = Objective::new().stalled_after(Duration::from_millis(5));
    let objective = objective.within(Duration::from_millis(5), 0.99);
    let mut fleet = Fleet::new(Metrics::builder().objective(objective), &["a"]);
    fleet.serve(ONSET + 1, |_| {});
    fleet.on("a").send(1, "/r0", Never).send(1, "/r1", Never).send(1, "/r2", Never).wait(10);
    let titles = ["HttpRequestsHang /r0", "HttpRequestsHang /r1", "HttpRequestsHang /r2"];
    assert_pages(fleet.serve(6, |_| {}), 1..=5, &titles);
}

#[test]
#[ignore = "needs promtool on PATH"]
fn the_clients_of_one_model_give_up_before_they_count_as_slow() {
    let mut fleet = Fleet::after_an_hour(&["a"], |app| steady(app.send(10, "/r0 model=m", OK)));
    fleet.serve(8, |app| steady(app.send(10, "/r0 model=m", Never).wait(110).hang_up(10)));
    assert_pages(&fleet, 1..=8, &["HttpClientsGiveUp /r0 m"]);
}

#[test]
#[ignore = "needs promtool on PATH"]
fn a_failing_replica_is_named_though_it_gets_little_traffic() {
    let mut fleet = Fleet::after_an_hour(&["a", "b"], |app| _ = app.send(50, "/r0", OK));
    fleet.start("canary");
    fleet.run(11, |fleet, _| {
        ["a", "b"].into_iter().for_each(|target| _ = fleet.on(target).send(50, "/r0", OK));
        fleet.on("canary").send(3, "/r0", Status(503));
    });
    assert_pages(&fleet, 1..=10, &["HttpReplicaFailing canary"]);
}

#[test]
#[ignore = "needs promtool on PATH"]
fn no_replica_is_blamed_when_all_fail() {
    let mut fleet = Fleet::after_an_hour(&["a", "b", "c"], steady);
    assert_pages(fleet.serve(15, |app| _ = app.send(30, "/r0", ERROR)), 1..=4, &ERRORS);
}

#[test]
#[ignore = "needs promtool on PATH"]
fn one_replica_of_three_is_down_and_its_namesake_elsewhere_is_not() {
    let mut fleet = Fleet::after_an_hour(&["a", "b", "c", "staging/a"], |_| {});
    fleet.kill("a");
    let pages = assert_pages(fleet.serve(20, steady), 1..=6, &["HttpTargetDown"]);
    assert_eq!(pages[0].last, fleet.now());
}

#[test]
#[ignore = "needs promtool on PATH"]
fn the_only_replica_is_down_or_leaves_discovery() {
    for end in [Fleet::kill, Fleet::remove] {
        let mut fleet = Fleet::after_an_hour(&["a"], steady);
        end(&mut fleet, "a");
        let pages = assert_pages(fleet.serve(20, steady), 1..=6, &["HttpTargetDown"]);
        assert_eq!(pages[0].last, fleet.now());
    }
}

#[test]
#[ignore = "needs promtool on PATH"]
fn a_crash_loop_is_one_page() {
    let mut fleet = Fleet::after_an_hour(&["a"], steady);
    for _ in 0..5 {
        fleet.kill("a");
        fleet.serve(5, steady).start("a");
        fleet.serve(1, steady);
    }
    assert_pages(&fleet, 1..=10, &["HttpTargetDown"]);
}

/// promtool cannot restart, so the alerts lose their state in a long gap with nothing to keep them.
#[test]
#[ignore = "needs promtool on PATH"]
fn a_page_is_back_as_soon_as_it_can_be_after_prometheus_was_down() {
    let mut fleet = Fleet::after_an_hour(&["a"], steady);
    fleet.rules = fleet.rules.replace("keep_firing_for: 5m", "");
    fleet.serve(55, |app| _ = app.send(30, "/r0", ERROR)).miss_scrapes(40);
    // Two scrapes give a rate, and `for` takes two minutes more.
    fleet.serve(4, |app| _ = app.send(30, "/r0", ERROR));
    let mut firing = alerts(&fleet);
    firing.retain(|alert| alert.last == fleet.now());
    assert_eq!(Vec::from_iter(firing.iter().map(|page| &page.title)), ERRORS);
    assert!(firing.iter().all(|page| page.minutes < page.last - page.first), "{firing:#?}");
}
