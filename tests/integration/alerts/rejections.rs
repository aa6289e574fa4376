//! Rejections, which are the client's mistake until they take the place of served requests.

use super::{fleet::*, replay::*, replica::*};

const REPLACED: [&str; 2] = ["HttpRejectionsReplaceTraffic", "HttpRejectionsReplaceTraffic /a"];

#[test]
#[ignore = "needs promtool on PATH"]
fn rejections_page_only_when_they_replace_traffic() {
    let stories = [
        rejections_rise_beside_steady_traffic,
        a_batch_client_stops_beside_an_old_poller,
        a_scanner_comes_as_traffic_ebbs,
        a_limiter_rejects_for_four_minutes,
        rejections_replace_traffic,
        a_deployment_rejects_every_request,
        credentials_expire_one_by_one,
        a_page_does_not_return_for_a_later_lull,
        a_deployment_loses_routes,
        a_very_quiet_route_only_rejects,
    ];
    replay(Setup::KUBERNETES, &stories);
}

fn rejections_rise_beside_steady_traffic(replay: &mut Replay) {
    for (mean, route) in [(8, "/a"), (100, "/a"), (30, "_UNMATCHED")] {
        let mut random = fastrand::Rng::with_seed(4);
        let mut fleet = replay.fleet(1, |app| _ = app.send(about(mean, &mut random), "/a", GOOD));
        fleet.serve(40, |app| {
            app.send(about(mean, &mut random), "/a", GOOD).send(5 * mean, route, REJECTED);
        });
        replay.quiet(&fleet);
    }
}

fn a_batch_client_stops_beside_an_old_poller(replay: &mut Replay) {
    for polled in ["/batch", "_UNMATCHED"] {
        let mut random = fastrand::Rng::with_seed(5);
        let mut others = |app: &mut Replica| {
            app.send(5, "/a", GOOD).send(about(60, &mut random), polled, REJECTED);
        };
        let mut fleet = replay.fleet(1, |app| others(app.send(100, "/batch", GOOD)));
        replay.quiet(fleet.serve(40, others));
    }
}

fn a_scanner_comes_as_traffic_ebbs(replay: &mut Replay) {
    let mut fleet = replay.fleet(1, |app| _ = app.send(300, "/a", GOOD));
    fleet.run(60, |fleet, minute| {
        fleet.on("0").send(300 - 3 * minute, "/a", GOOD).send(minute / 30 * 500, "/a", REJECTED);
    });
    replay.quiet(&fleet);
}

fn a_limiter_rejects_for_four_minutes(replay: &mut Replay) {
    let mut fleet = replay.fleet(1, steady);
    replay.quiet(fleet.serve(4, |app| _ = app.send(30, "/a", REJECTED)).serve(20, steady));
}

/// Each fleet has an old poller too. In the last, clients retry each rejection.
fn rejections_replace_traffic(replay: &mut Replay) {
    for (usual, served, rejected) in [(600, 300, 300), (10, 0, 10), (100, 30, 700)] {
        let mut fleet =
            replay.fleet(1, |app| _ = app.send(usual, "/a", GOOD).send(20, "/a", REJECTED));
        fleet.serve(60, |app| _ = app.send(served, "/a", GOOD).send(20 + rejected, "/a", REJECTED));
        replay.pages(&fleet, 6..=10, &REPLACED);
    }
}

/// The new process has no series of served requests.
fn a_deployment_rejects_every_request(replay: &mut Replay) {
    let mut fleet = replay.fleet(1, steady);
    fleet.start("0").serve(40, |app| _ = app.send(30, "/a", REJECTED));
    replay.pages(&fleet, 6..=10, &REPLACED);
}

/// Half have expired after 15 minutes.
pub fn credentials_expire_one_by_one(replay: &mut Replay) {
    let mut fleet = replay.fleet(1, steady);
    fleet.run(60, |fleet, minute| {
        let expired = minute.min(30);
        fleet.on("0").send(30 - expired, "/a", GOOD).send(expired, "/a", REJECTED);
    });
    replay.pages(&fleet, 15..=25, &REPLACED);
}

fn a_page_does_not_return_for_a_later_lull(replay: &mut Replay) {
    let usual = |app: &mut Replica| steady(app.send(10, "/a", REJECTED));
    let mut fleet = replay.fleet(1, usual);
    fleet.serve(12, |app| _ = app.send(40, "/a", REJECTED)).serve(30, usual);
    fleet.serve(15, |app| _ = app.send(5, "/a", GOOD).send(10, "/a", REJECTED));
    replay.paged(&fleet, 6..=10, &REPLACED);
}

fn a_deployment_loses_routes(replay: &mut Replay) {
    let gone = "HttpRouteGone /lost";
    for (lost, titles) in [(5, &[gone][..]), (90, &[gone, REPLACED[0]])] {
        let mut fleet = replay.fleet(1, |app| steady(app.send(lost, "/lost", GOOD)));
        fleet.start("0").serve(45, |app| steady(app.send(lost, "_UNMATCHED", REJECTED)));
        replay.pages(&fleet, 6..=12, titles);
    }
}

fn a_very_quiet_route_only_rejects(replay: &mut Replay) {
    let mut fleet = replay.fleet(1, |app| steady(app.send(2, "/b", GOOD)));
    fleet.serve(30, |app| steady(app.send(3, "/b", REJECTED)));
    replay.tickets(&fleet, &["HttpRequestsRejected /b"]);
}
