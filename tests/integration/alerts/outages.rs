//! Replicas that are down, gone or restarting.

use super::{failures::ERRORS, fleet::*, replay::*, replica::*};

const DOWN: [&str; 1] = ["HttpTargetDown"];

#[test]
#[ignore = "needs promtool on PATH"]
fn deployments_and_scaling_are_quiet_and_lost_replicas_page() {
    let stories = [
        one_replica_of_five_is_preempted,
        a_deployment_restarts_each_replica_in_place,
        autoscaling_adds_slow_starters_and_takes_them_away,
        a_namesake_in_another_cluster_dies,
        scrapes_fail_now_and_then,
        replicas_restart_three_times,
        a_labelled_job_scales_to_zero_and_wakes,
        a_new_job_has_had_no_request,
        a_job_without_the_layer_dies,
        a_third_of_the_replicas_stay_dead,
        a_deployment_replaces_all_with_replicas_that_never_start,
        a_job_leaves_discovery,
        a_job_that_may_scale_to_zero_dies,
        a_crash_loop_is_one_page,
        replicas_are_killed_for_memory,
        an_outage_began_while_prometheus_was_down,
    ];
    replay(Setup::KUBERNETES, &stories);
}

fn one_replica_of_five_is_preempted(replay: &mut Replay) {
    let mut fleet = replay.fleet(5, steady);
    replay.quiet(fleet.kill("3").serve(20, steady));
}

/// A third of the replicas is down for twelve minutes on end, but none for more than four.
fn a_deployment_restarts_each_replica_in_place(replay: &mut Replay) {
    let mut fleet = replay.fleet(3, steady);
    for target in ["0", "1", "2"] {
        fleet.kill(target).serve(4, steady).start(target);
    }
    replay.quiet(fleet.serve(10, steady));
}

/// The second time, their names are known.
fn autoscaling_adds_slow_starters_and_takes_them_away(replay: &mut Replay) {
    let mut fleet = replay.fleet(1, steady);
    for _ in 0..2 {
        fleet.kill("1").kill("2").serve(8, steady);
        fleet.start("1").start("2").serve(5, steady);
        fleet.kill("1").kill("2").serve(2, steady);
        fleet.remove("1").remove("2").serve(16, steady);
    }
    replay.quiet(&fleet);
}

/// This cluster has scaled its `1` away. The other one pages only if it has few replicas.
fn a_namesake_in_another_cluster_dies(replay: &mut Replay) {
    for replicas in [4, 2] {
        let mut fleet = Fleet::new(replay.setup, 2, Budgets::DEFAULT);
        for n in 0..replicas {
            fleet.start(&format!("{n} cluster=us"));
        }
        fleet.serve(ONSET - 30, steady).remove("1").serve(30, steady);
        fleet.kill("1 cluster=us").serve(20, steady);
        match replicas {
            2 => replay.pages(&fleet, 1..=6, &["HttpTargetDown us"]),
            _ => replay.quiet(&fleet),
        }
    }
}

fn scrapes_fail_now_and_then(replay: &mut Replay) {
    let mut fleet = replay.fleet(1, steady);
    fleet.run(45, |fleet, minute| {
        steady(fleet.on("0"));
        if minute % 3 == 0 {
            fleet.cut_off("0");
        }
    });
    replay.quiet(&fleet);
}

/// Both replicas are down for a minute, and then run for `minutes`.
fn restart_both(fleet: &mut Fleet, minutes: usize) {
    fleet.kill("0").kill("1").serve(1, steady).start("0").start("1").serve(minutes, steady);
}

fn replicas_restart_three_times(replay: &mut Replay) {
    let mut fleet = replay.fleet(2, steady);
    for _ in 0..3 {
        restart_both(&mut fleet, 2);
    }
    replay.quiet(fleet.serve(30, steady));
}

const SCALES_TO_ZERO: &str = "0 scales_to_zero=true";

fn fleet_that_may_scale_to_zero(replay: &Replay) -> Fleet {
    let mut fleet = Fleet::new(replay.setup, 0, Budgets::DEFAULT);
    fleet.start(SCALES_TO_ZERO);
    fleet.with_history(steady)
}

fn a_labelled_job_scales_to_zero_and_wakes(replay: &mut Replay) {
    let mut fleet = fleet_that_may_scale_to_zero(replay);
    fleet.kill(SCALES_TO_ZERO).serve(1, steady).remove(SCALES_TO_ZERO).serve(40, steady);
    fleet.kill(SCALES_TO_ZERO).serve(10, steady).start(SCALES_TO_ZERO);
    replay.quiet(fleet.serve(10, steady));
}

fn a_new_job_has_had_no_request(replay: &mut Replay) {
    let fleet = replay.fleet(1, |_| {});
    replay.quiet(&fleet);
}

/// It has the name of a job that does use the layer, and metrics of the same common names.
fn a_job_without_the_layer_dies(replay: &mut Replay) {
    let other = "0 namespace=other";
    let mut fleet = Fleet::new(replay.setup, 1, Budgets::DEFAULT);
    fleet.start(other);
    *fleet.on(other) = Replica::without_the_layer();
    fleet.run(ONSET, |fleet, _| {
        steady(fleet.on("0"));
        fleet.on(other).count(30, "http_requests_total", "status=500");
        fleet.on(other).count(30, "http_client_requests_total", "client=db status=500");
    });
    replay.quiet(fleet.kill(other).serve(20, steady).remove(other).serve(20, steady));
}

pub fn a_third_of_the_replicas_stay_dead(replay: &mut Replay) {
    for replicas in [3, 1] {
        let mut fleet = replay.fleet(replicas, steady);
        replay.pages(fleet.kill("0").serve(60, steady), 1..=6, &DOWN);
    }
}

fn a_deployment_replaces_all_with_replicas_that_never_start(replay: &mut Replay) {
    let mut fleet = replay.fleet(1, steady);
    replay.pages(fleet.remove("0").kill("new").serve(65, steady), 1..=6, &DOWN);
}

pub fn a_job_leaves_discovery(replay: &mut Replay) {
    let mut fleet = replay.fleet(1, steady);
    // A pushed series lingers for five minutes.
    let delay = if replay.setup.is_pushed { 1..=11 } else { 1..=6 };
    replay.pages(fleet.remove("0").serve(30, steady), delay, &["HttpJobGone"]);
}

fn a_job_that_may_scale_to_zero_dies(replay: &mut Replay) {
    let mut fleet = fleet_that_may_scale_to_zero(replay);
    replay.pages(fleet.kill(SCALES_TO_ZERO).serve(20, steady), 1..=6, &DOWN);
}

fn a_crash_loop_is_one_page(replay: &mut Replay) {
    let mut fleet = replay.fleet(1, steady);
    for _ in 0..5 {
        fleet.kill("0").serve(5, steady).start("0").serve(1, steady);
    }
    replay.pages(&fleet, 1..=10, &DOWN);

    // Each life has one scrape, so no counter is seen to fall.
    let mut fleet = replay.fleet(1, steady);
    for _ in 0..12 {
        fleet.kill("0").serve(2, steady).start("0").serve(1, steady);
    }
    replay.pages(&fleet, 10..=20, &DOWN);
}

pub fn replicas_are_killed_for_memory(replay: &mut Replay) {
    for minutes in [2, 5] {
        let mut fleet = replay.fleet(2, steady);
        while fleet.now() < ONSET + 45 {
            restart_both(&mut fleet, minutes);
        }
        replay.pages(&fleet, 10..=30, &["HttpReplicasRestarting"]);
    }
}

fn an_outage_began_while_prometheus_was_down(replay: &mut Replay) {
    let mut fleet = Fleet::new(replay.setup, 0, Budgets::DEFAULT);
    // promtool runs the rules during the gap too, and would take the job for gone.
    fleet.start(SCALES_TO_ZERO).serve(ONSET - 40, steady);
    fleet.serve(40, |app| _ = app.send(30, "/a", FAILED)).miss_scrapes(40);
    replay.pages(fleet.serve(6, |app| _ = app.send(30, "/a", FAILED)), 1..=4, &ERRORS);
}
