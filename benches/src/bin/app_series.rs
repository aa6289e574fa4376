//! The time of one use of the app's own metrics, within `max_app_series` and past it.

use std::{sync::Barrier, thread};

use tower_meter::{
    Metrics,
    metrics::{SharedString, counter, histogram, with_local_recorder},
};
use tower_meter_benches::rounds::{median, timed};

const LIMIT: usize = 100;
const USES: usize = 20_000;
const ROUNDS: usize = 31;

/// Uses a metric with this value of its label.
type Use = fn(SharedString);

fn main() {
    println!("\nOne use of the app's own metric, in ns");
    println!("{:<12}{:>9}{:>16}{:>16}", "", "threads", "has its series", "past the limit");
    let uses: [(&str, &str, Use); 2] = [
        ("counter", "uses", |user| counter!("uses", "user" => user).increment(1)),
        ("histogram", "uses_count", |user| histogram!("uses", "user" => user).record(1)),
    ];
    let users = Vec::from_iter((0..USES).map(|user| &*format!("user{user}").leak()));
    for (name, counted_in, use_metric) in uses {
        for threads in [1, 2] {
            let metrics = Metrics::builder().max_app_series(LIMIT).build().unwrap();
            let (kept, folded) = users.split_at(LIMIT);
            let rounds = Vec::from_iter((0..ROUNDS).map(|_| {
                [kept, folded].map(|users| time_of_a_use(&metrics, threads, users, use_metric))
            }));
            let [kept, folded] = [0, 1].map(|at| median(rounds.iter().map(|r| r[at]).collect()));
            println!("{name:<12}{threads:>9}{kept:>16.0}{folded:>16.0}");
            assert_eq!(metrics.value(counted_in, &[]), (2 * ROUNDS * threads * USES) as f64);
        }
    }
}

/// The mean time in nanoseconds on the slowest thread.
fn time_of_a_use(
    metrics: &Metrics,
    threads: usize,
    users: &[&'static str],
    use_metric: Use,
) -> f64 {
    let barrier = Barrier::new(threads);
    let work = || {
        barrier.wait();
        let use_all =
            || users.iter().cycle().take(USES).for_each(|user| use_metric((*user).into()));
        let ((), time) = with_local_recorder(&metrics.recorder(), || timed(use_all));
        time.as_nanos() as f64 / USES as f64
    };
    thread::scope(|scope| {
        let workers = Vec::from_iter((0..threads).map(|_| scope.spawn(work)));
        workers.into_iter().map(|worker| worker.join().unwrap()).fold(0.0, f64::max)
    })
}
