//! Requests that are slow, or whose clients give up.

use super::{failures::ERRORS, fleet::*, replay::*, replica::*};

const SLOWNESS: [&str; 2] = ["HttpLatencyHigh", "HttpLatencyHigh /a"];

#[test]
#[ignore = "needs promtool on PATH"]
fn passing_slowness_is_quiet_and_lasting_slowness_pages() {
    let stories = [
        a_cold_cache_fills,
        an_idle_job_starts_cold,
        a_new_replica_warms_up,
        a_loose_objective_is_partly_used,
        some_clients_always_leave,
        every_request_turns_slow,
        a_third_of_requests_turn_slow,
        one_replica_deadlocks_behind_a_proxy,
        a_third_of_the_replicas_turn_slow,
        slowness_does_not_hold_back_a_page_for_failures,
        the_clients_of_one_model_give_up,
    ];
    replay(Setup::KUBERNETES, &stories);
}

fn fleet_allowing(slow: f64, replay: &Replay, replicas: usize) -> Fleet {
    Fleet::new(replay.setup, replicas, Budgets { slow, ..Budgets::DEFAULT }).with_history(steady)
}

/// One minute in which the first `sick` replicas have `count` requests with this outcome.
fn with_sick(fleet: &mut Fleet, sick: usize, count: usize, outcome: &str) {
    for (n, app) in fleet.replicas().enumerate() {
        if n < sick {
            app.send(count, "/a", outcome);
        } else {
            steady(app);
        }
    }
}

pub fn a_cold_cache_fills(replay: &mut Replay) {
    for (minutes, slow) in [(3, 30), (5, 15)] {
        let mut fleet = replay.fleet(1, steady);
        fleet.serve(minutes, |app| _ = app.send(slow, "/a", SLOW).send(30 - slow, "/a", GOOD));
        replay.quiet(fleet.serve(20, steady));
    }
}

fn an_idle_job_starts_cold(replay: &mut Replay) {
    let mut fleet = replay.fleet(1, |_| {});
    fleet.serve(4, |app| _ = app.send(100, "/a", SLOW));
    replay.quiet(fleet.serve(40, |app| _ = app.send(100, "/a", GOOD)));
}

fn a_new_replica_warms_up(replay: &mut Replay) {
    let mut fleet = replay.fleet(3, steady);
    fleet.start("0").run(5, |fleet, _| with_sick(fleet, 1, 30, SLOW));
    replay.quiet(fleet.serve(20, steady));
}

fn a_loose_objective_is_partly_used(replay: &mut Replay) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut fleet = fleet_allowing(0.05, replay, 3);
    fleet.serve(40, |app| {
        app.send(about(4, &mut random), "/a", SLOW).send(about(26, &mut random), "/a", GOOD);
    });
    replay.quiet(&fleet);
}

/// As those of a search box do, at each key.
fn some_clients_always_leave(replay: &mut Replay) {
    let mut random = fastrand::Rng::with_seed(2);
    let fleet = replay.fleet(4, |app| {
        app.send(about(3, &mut random), "/a", ABANDONED).send(about(6, &mut random), "/a", GOOD);
    });
    replay.quiet(&fleet);
}

fn every_request_turns_slow(replay: &mut Replay) {
    for (allowed, count) in [(0.01, 600), (0.01, 2), (0.05, 30), (0.5, 30)] {
        let budgets = Budgets { slow: allowed, ..Budgets::DEFAULT };
        let fleet = Fleet::new(replay.setup, 1, budgets);
        let mut fleet = fleet.with_history(|app| _ = app.send(count, "/a", GOOD));
        replay.pages(fleet.serve(40, |app| _ = app.send(count, "/a", SLOW)), 6..=10, &SLOWNESS);
    }
}

pub fn a_third_of_requests_turn_slow(replay: &mut Replay) {
    for allowed in [0.01, 0.05] {
        let mut fleet = fleet_allowing(allowed, replay, 1);
        fleet.serve(40, |app| _ = app.send(10, "/a", SLOW).send(20, "/a", GOOD));
        replay.pages(&fleet, 6..=10, &SLOWNESS);
    }
}

/// The proxy gives up at 15 s, so nothing stalls. Its requests are `slow`, or `abandoned` if the
/// objective allows a longer wait. A proxy that counts connections sends it few.
fn one_replica_deadlocks_behind_a_proxy(replay: &mut Replay) {
    for (replicas, count, outcome) in [(10, 30, SLOW), (3, 4, ABANDONED)] {
        let mut fleet = replay.fleet(replicas, steady);
        fleet.run(20, |fleet, _| with_sick(fleet, 1, count, outcome));
        replay.pages(&fleet, 6..=10, &["HttpReplicaFailing 0"]);
    }
}

fn a_third_of_the_replicas_turn_slow(replay: &mut Replay) {
    let mut fleet = replay.fleet(6, steady);
    fleet.run(20, |fleet, _| with_sick(fleet, 2, 30, SLOW));
    let titles = [SLOWNESS, ["HttpReplicaFailing 0", "HttpReplicaFailing 1"]].concat();
    replay.pages(&fleet, 6..=10, &titles);
}

fn slowness_does_not_hold_back_a_page_for_failures(replay: &mut Replay) {
    let mut fleet = replay.fleet(1, |app| steady(app.send(5, "/b", GOOD)));
    fleet.serve(8, |app| steady(app.send(5, "/b", SLOW)));
    fleet.serve(8, |app| _ = app.send(5, "/b", SLOW).send(30, "/a", FAILED));
    replay.pages(&fleet, 6..=13, &[ERRORS[0], ERRORS[1], "HttpLatencyHigh /b"]);
}

fn the_clients_of_one_model_give_up(replay: &mut Replay) {
    let mut fleet = replay.fleet(1, |app| steady(app.send(10, "/a model=m", GOOD)));
    fleet.serve(15, |app| steady(app.send(10, "/a model=m", ABANDONED)));
    replay.pages(&fleet, 6..=10, &["HttpClientsGiveUp /a m"]);
}
