//! Short interleaved rounds, each paired with a round of the baseline.

use std::{
    fs,
    sync::Barrier,
    thread,
    time::{Duration, Instant},
};

use axum::Router;

use crate::{
    contenders::Contender,
    traffic::{Call, send},
};

const ROUNDS: usize = 150;
const REQUESTS_PER_ROUND: usize = 2_000;

pub struct Entry {
    pub label: String,
    pub contender: Contender,
    pub baseline: Contender,
    pub calls: Vec<Call>,
}

impl Entry {
    /// `baseline` is the contender's app without the layer.
    pub fn new(label: &str, contender: Contender, baseline: Router, calls: Vec<Call>) -> Self {
        Self { label: label.into(), contender, baseline: Contender::pass_through(baseline), calls }
    }
}

/// Nanoseconds per request.
#[derive(Clone, Copy, Debug)]
pub struct Cost {
    pub baseline: f64,
    /// With the upkeep.
    pub added: f64,
    pub upkeep: f64,
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Runs `work`, and gives its time less what this thread spent waiting for a core. A busy machine
/// interrupts the longer of two tasks more often, which would flatter the shorter. A wait for a lock
/// still counts.
pub fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let waited_so_far = || {
        let stat = fs::read_to_string("/proc/thread-self/schedstat").expect("this needs Linux");
        Duration::from_nanos(stat.split(' ').nth(1).unwrap().parse().unwrap())
    };
    let (waited, start) = (waited_so_far(), Instant::now());
    let output = work();
    let elapsed = start.elapsed();
    (output, elapsed.saturating_sub(waited_so_far() - waited))
}

/// Each entry's cost, when `threads` threads call it at once.
pub fn measure(entries: &[Entry], threads: usize) -> Vec<Cost> {
    let barrier = Barrier::new(threads);
    let before: Vec<_> = entries.iter().map(|entry| entry.contender.background_time()).collect();
    let samples: Vec<_> = thread::scope(|scope| {
        let barrier = &barrier;
        let workers: Vec<_> =
            (0..threads).map(|id| scope.spawn(move || work(entries, barrier, id))).collect();
        workers.into_iter().map(|worker| worker.join().unwrap()).collect()
    });
    let requests = threads * ROUNDS * REQUESTS_PER_ROUND;
    let cost = |(index, entry): (usize, &Entry)| {
        let upkeep = (entry.contender.background_time() - before[index]) / requests as f64;
        if let Some(recorded) = entry.contender.recorded() {
            assert_eq!(recorded.requests, requests as u64, "{} lost requests", entry.label);
        }
        let pairs = || samples.iter().flat_map(|thread| &thread[index]);
        Cost {
            baseline: median(pairs().map(|(baseline, _)| *baseline).collect()),
            added: median(pairs().map(|(baseline, layered)| layered - baseline).collect()) + upkeep,
            upkeep,
        }
    };
    entries.iter().enumerate().map(cost).collect()
}

/// For each entry and round, the baseline's time and the contender's.
fn work(entries: &[Entry], barrier: &Barrier, thread: usize) -> Vec<Vec<(f64, f64)>> {
    let mut samples = vec![Vec::new(); entries.len()];
    for round in 0..ROUNDS {
        for (entry, samples) in entries.iter().zip(&mut samples) {
            let time = |contender: &Contender| {
                let mut router = contender.router.clone();
                let calls = entry.calls.iter().cycle().skip(thread * entry.calls.len() / 2);
                barrier.wait();
                let round = calls.take(REQUESTS_PER_ROUND);
                let send_all = || round.for_each(|call| send(&mut router, call.clone()));
                let ((), time) = contender.scope(|| timed(send_all));
                time.as_nanos() as f64 / REQUESTS_PER_ROUND as f64
            };
            samples.push(if round % 2 == 0 {
                (time(&entry.baseline), time(&entry.contender))
            } else {
                let layered = time(&entry.contender);
                (time(&entry.baseline), layered)
            });
        }
    }
    samples
}
