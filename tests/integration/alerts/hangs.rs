//! Requests that do not end.

use super::{fleet::*, replay::*, replica::*};

const HANG: [&str; 1] = ["HttpRequestsHang /a"];

#[test]
#[ignore = "needs promtool on PATH"]
fn waits_that_time_out_are_quiet_and_a_hang_pages() {
    let stories = [
        a_few_requests_begin_to_meet_a_timeout,
        a_few_requests_have_always_met_a_long_timeout,
        two_requests_hang,
        a_third_of_requests_hang,
        stalls_clear_for_a_moment,
        four_workers_hang_beside_healthy_traffic,
        a_deadlock_holds_one_request_on_each_route,
    ];
    replay(Setup::KUBERNETES, &stories);
}

/// They are 0.05% of a busy route's.
fn a_few_requests_begin_to_meet_a_timeout(replay: &mut Replay) {
    for (strays, timeout) in [(3, 120), (30, 130), (3, 300)] {
        let mut random = fastrand::Rng::with_seed(3);
        let mut fleet = replay.fleet(1, |app| _ = app.send(2000 * strays, "/a", GOOD));
        fleet.serve(40, |app| {
            app.send(2000 * strays, "/a", GOOD);
            app.hold(about(strays, &mut random), "/a", timeout, FAILED);
        });
        replay.quiet(&fleet);
    }
}

/// They come one at a time at first, since no rule can tell the first three from a hang.
fn a_few_requests_have_always_met_a_long_timeout(replay: &mut Replay) {
    let mut fleet = Fleet::new(replay.setup, 1, Budgets::DEFAULT);
    fleet.run(ONSET, |fleet, minute| {
        let strays = if minute < 15 { usize::from(minute == 0) } else { 2 };
        fleet.on("0").send(4000, "/a", GOOD).hold(strays, "/a", 600, FAILED);
    });
    replay.quiet(&fleet);
}

fn two_requests_hang(replay: &mut Replay) {
    let mut fleet = replay.fleet(1, steady);
    fleet.on("0").hold(2, "/a", FOREVER, SLOW);
    replay.quiet(fleet.serve(20, steady));
}

pub fn a_third_of_requests_hang(replay: &mut Replay) {
    let mut fleet = replay.fleet(1, steady);
    fleet.serve(15, |app| _ = app.send(20, "/a", GOOD).hold(10, "/a", FOREVER, SLOW));
    replay.pages(&fleet, 1..=5, &HANG);
}

fn stalls_clear_for_a_moment(replay: &mut Replay) {
    let mut fleet = replay.fleet(1, steady);
    for _ in 0..3 {
        fleet.on("0").hold(3, "/a", 200, SLOW);
        fleet.serve(5, |_| {});
    }
    replay.pages(&fleet, 1..=5, &HANG);
}

fn four_workers_hang_beside_healthy_traffic(replay: &mut Replay) {
    for (healthy, delay) in [(200, 1..=6), (60_000, 1..=9)] {
        let mut fleet = replay.fleet(1, |app| _ = app.send(healthy, "/a", GOOD));
        fleet.on("0").hold(4, "/a", FOREVER, SLOW);
        replay.pages(fleet.serve(40, |app| _ = app.send(healthy, "/a", GOOD)), delay, &HANG);
    }
}

/// No request has ever ended.
fn a_deadlock_holds_one_request_on_each_route(replay: &mut Replay) {
    let mut fleet = replay.fleet(1, |_| {});
    for route in ["/a", "/b", "/c"] {
        fleet.on("0").hold(1, route, FOREVER, SLOW);
    }
    let titles = [HANG[0], "HttpRequestsHang /b", "HttpRequestsHang /c"];
    replay.pages(fleet.serve(8, |_| {}), 1..=5, &titles);
}
