//! Days on which nothing is wrong, and no alert may fire.

use std::{thread, time::Duration};

use tower_meter::{Metrics, Objective};

use super::{fleet::*, replay::*, replica::Answer::*};
use crate::support::Act;

#[test]
#[ignore = "needs promtool on PATH"]
fn a_healthy_model_takes_four_seconds_over_its_first_token() {
    let objective = Objective::new().within(Duration::from_secs(20), 0.95);
    let mut fleet = Fleet::new(Metrics::builder().objective(objective), &["a"]);
    // All wait together, and a few end in each simulated minute.
    fleet.on("a").send(1, "/r0", TokenAfter(0)).send(200, "/r0", TokenAfter(4000));
    thread::sleep(Duration::from_secs(4));
    assert_quiet(fleet.serve(20, |app| _ = app.finish(10)));
}

/// A quantile drawn from these buckets would be near a minute.
#[test]
#[ignore = "needs promtool on PATH"]
fn buckets_have_no_say_in_what_is_slow() {
    let builder = usual_builder().buckets([0.00005, 60.0]).native_histograms(true);
    let mut fleet = Fleet::new(builder, &["a"]);
    assert_quiet(fleet.serve(20, |app| _ = app.send(30, "/r0", After(5)).wait(5)));
}

#[test]
#[ignore = "needs promtool on PATH"]
fn traffic_falls_from_300_to_2_a_minute_and_a_few_requests_fail() {
    let mut fleet = Fleet::after_an_hour(&["a"], |app| _ = app.send(300, "/r0", OK));
    fleet.run(130, |fleet, minute| {
        fleet.on("a").send(2, "/r0", if minute % 60 == 0 { ERROR } else { OK });
    });
    assert_quiet(&fleet);
}

#[test]
#[ignore = "needs promtool on PATH"]
fn a_batch_client_stops_beside_other_traffic() {
    let mut fleet =
        Fleet::after_an_hour(&["a"], |app| _ = app.send(100, "/r3", OK).send(2, "/r0", OK));
    assert_quiet(fleet.serve(60, |app| _ = app.send(2, "/r0", OK)));
}

#[test]
#[ignore = "needs promtool on PATH"]
fn a_new_route_has_a_few_failures_in_its_first_minutes() {
    let mut fleet = Fleet::new(usual_builder(), &["a"]);
    fleet.serve(1, steady).serve(3, |app| steady(app.send(2, "/r0", ERROR)));
    assert_quiet(fleet.serve(20, steady));
}

/// Such requests are all that the empty signature ever has.
#[test]
#[ignore = "needs promtool on PATH"]
fn a_few_requests_fail_or_are_left_before_the_handler_sets_its_labels() {
    let labelled = "/r0 model=m signature=s";
    let mut fleet = Fleet::after_an_hour(&["a"], |app| _ = app.send(100, labelled, OK));
    fleet.serve(8, |app| {
        app.send(100, labelled, OK).send(1, "/r0", Status(503)).send(2, "/r0 model=m", ERROR);
        app.send(5, "/r0", Never).wait(110).hang_up(5);
    });
    assert_quiet(&fleet);
}

/// Each scrape finds three requests stalled, and never the same three.
#[test]
#[ignore = "needs promtool on PATH"]
fn a_busy_route_always_has_a_few_strays() {
    let mut fleet = Fleet::new(usual_builder(), &["a"]);
    fleet.serve(6, |app| _ = app.send(500, "/r2", OK));
    fleet.run(10, |fleet, minute| {
        let app = fleet.on("a").hang_up(if minute == 0 { 0 } else { 3 });
        app.send(500, "/r2", OK).send(3, "/r2", Never).wait(TOO_LONG);
    });
    assert_quiet(&fleet);
}

#[test]
#[ignore = "needs promtool on PATH"]
fn one_replica_of_twenty_is_preempted() {
    let targets = Vec::from_iter((0..20).map(|n| n.to_string()));
    let mut fleet =
        Fleet::new(usual_builder(), &Vec::from_iter(targets.iter().map(|name| &**name)));
    fleet.serve(5, |app| _ = app.send(3, "/r0", OK)).kill("7");
    assert_quiet(fleet.serve(20, |app| _ = app.send(3, "/r0", OK)));
}

/// A third of the replicas is down for twelve minutes on end, but none for more than four.
#[test]
#[ignore = "needs promtool on PATH"]
fn a_rolling_deploy_restarts_each_replica_in_place() {
    let mut fleet = Fleet::new(usual_builder(), &["a", "b", "c"]);
    fleet.serve(10, steady);
    for target in ["a", "b", "c"] {
        fleet.kill(target);
        fleet.serve(4, steady).start(target);
    }
    assert_quiet(fleet.serve(10, steady));
}

#[test]
#[ignore = "needs promtool on PATH"]
fn autoscaling_adds_replicas_that_start_slowly_and_takes_them_away() {
    let added = ["b", "c", "d"];
    let mut fleet = Fleet::new(usual_builder(), &["a"]);
    fleet.serve(10, steady);
    for (change, minutes) in [
        (Fleet::kill as fn(&mut _, &_), 8),
        (Fleet::start, 10),
        (Fleet::kill, 2),
        (Fleet::remove, 20),
    ] {
        added.iter().for_each(|target| change(&mut fleet, target));
        fleet.serve(minutes, steady);
    }
    assert_quiet(&fleet);
}

#[test]
#[ignore = "needs promtool on PATH"]
fn a_new_job_has_had_no_request_yet() {
    let mut fleet = Fleet::new(Metrics::builder().objective(Objective::new()), &["a"]);
    assert_quiet(fleet.serve(40, |_| {}));
}

#[test]
#[ignore = "needs promtool on PATH"]
fn a_scanner_guesses_paths_and_labels_and_hangs_up() {
    let mut fleet = Fleet::new(usual_builder(), &["a"]);
    fleet.serve(10, steady).run(25, |fleet, minute| {
        let app = fleet.on("a").send(50, &format!("/{minute}.php"), Status(404));
        for route in ["/r0", "/r3"] {
            app.send(20, &format!("{route} signature=junk{minute}"), Status(400));
            app.send(20, route, Status(401)).send(20, route, Status(501));
            (0..20).for_each(|_| _ = app.send(1, route, Never).hang_up(1));
        }
        steady(app);
    });
    assert_quiet(&fleet);
}

#[test]
#[ignore = "needs promtool on PATH"]
fn endless_event_streams_fill_up_and_their_clients_close_their_tabs() {
    let mut fleet = Fleet::new(usual_builder(), &["a"]);
    fleet.run(20, |fleet, minute| {
        let app = fleet.on("a").send(20, "/r2", Stream(&[Act::Send("event"), Act::Hang]));
        app.wait(TOO_LONG).hang_up(if minute < 10 { 0 } else { 25 });
    });
    assert_quiet(&fleet);
}
