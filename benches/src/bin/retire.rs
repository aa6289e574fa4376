//! A server that loads, serves and retires 100,000 adapters, ten at a time.

use std::time::{Duration, Instant};

use axum::http::Method;
use tower_meter::Metrics;
use tower_meter_benches::{
    heap::{ALLOCATOR, Allocator, live_mib},
    traffic::{Call, send, signature_app},
};

#[global_allocator]
static GLOBAL: Allocator = &ALLOCATOR;

const ADAPTERS: usize = 100_000;
const AT_A_TIME: usize = 10;

fn main() {
    let metrics = Metrics::builder().keep_retired_for(Duration::ZERO).build().unwrap();
    let mut app = signature_app::<200>().layer(metrics.layer()).with_state(());
    let (before, start) = (live_mib(), Instant::now());
    println!(
        "\nAdapters, ten at a time\n{:>10}{:>18}{:>14}",
        "so far", "bytes of scrape", "KiB of heap"
    );
    for first in (0..ADAPTERS).step_by(AT_A_TIME) {
        let loaded = Vec::from_iter((first..first + AT_A_TIME).map(|n| format!("lora-{n:06}")));
        for adapter in &loaded {
            let labels = [("signature", adapter.as_str())];
            metrics
                .declare_series(Method::GET, "/api/v1/resource0/{id}", &[200, 500], &labels)
                .unwrap();
            assert_eq!(metrics.labels(&labels).unwrap().iter().next().unwrap().value(), adapter);
            for route in 0..3 {
                send(&mut app, Call::new("GET", &format!("/api/v1/resource{route}/1?{adapter}")));
            }
        }
        let so_far = first + AT_A_TIME;
        if [2_000, 10_000, 50_000, ADAPTERS].contains(&so_far) {
            let kib = (live_mib() - before) * 1024.0;
            let scrape = metrics.render();
            let last = format!("status=\"200\",signature=\"{}\"}} 1\n", loaded[AT_A_TIME - 1]);
            assert!(scrape.contains(&last) && !scrape.contains("=\"_OTHER\""), "{scrape}");
            println!("{so_far:>10}{:>18}{kib:>14.0}", scrape.len());
        }
        metrics.retire("signature", &loaded).unwrap();
    }
    println!("{:.0} µs an adapter", start.elapsed().as_secs_f64() * 1e6 / ADAPTERS as f64);
}
