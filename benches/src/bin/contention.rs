//! How long a request that calls `labels()` takes while other threads send rejected junk.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    thread,
    time::Instant,
};

use axum::Router;
use tower_meter::Metrics;
use tower_meter_benches::traffic::{Call, labels_app, send, signature_app};

const REQUESTS: usize = 200_000;

fn main() {
    println!(
        "\nA request that calls labels(), in µs\n{:<24}{:>8}{:>8}{:>8}",
        "", "p50", "p99", "p99.9"
    );
    for junk_threads in [0, 4] {
        let metrics = Metrics::builder().allow("signature", ["real"]).build().unwrap();
        let measured = |app: Router| app.layer(metrics.layer()).with_state(());
        let (mut real, junk) = (measured(labels_app()), measured(signature_app::<404>()));
        let is_over = &AtomicBool::new(false);
        let mut times = thread::scope(|scope| {
            for thread in 0..junk_threads {
                let mut junk = junk.clone();
                let calls = (0..100 * REQUESTS).take_while(|_| !is_over.load(Relaxed));
                let uri = move |n| format!("/api/v1/resource0/1?junk{thread}-{n}");
                scope.spawn(move || calls.for_each(|n| send(&mut junk, Call::new("GET", &uri(n)))));
            }
            let call = Call::new("GET", "/api/v1/resource0/1?real");
            let times = Vec::from_iter((0..REQUESTS).map(|_| {
                let start = Instant::now();
                send(&mut real, call.clone());
                start.elapsed().as_secs_f64() * 1e6
            }));
            is_over.store(true, Relaxed);
            times
        });
        times.sort_by(f64::total_cmp);
        let [p50, p99, p999] = [500, 990, 999].map(|rank| times[REQUESTS * rank / 1_000]);
        println!(
            "{:<24}{p50:>8.1}{p99:>8.1}{p999:>8.1}",
            format!("{junk_threads} threads of junk")
        );
    }
}
