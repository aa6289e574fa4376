//! Allocations, and memory without a scraper, at a full budget and under a scan.

use std::thread;

use axum::{Router, body::Body, extract::RawQuery, http::StatusCode, routing::any};
use stats_alloc::Region;
use tower_meter::{DEFAULT_BUCKETS, Metrics, RequestMetrics};
use tower_meter_benches::{
    contenders::{Contender, PEERS},
    heap::{ALLOCATOR, Allocator, live_mib},
    rounds::Entry,
    settings,
    traffic::{Call, ROUTES, app, plain_app, real_calls, send, signature_app},
};

#[global_allocator]
static GLOBAL: Allocator = &ALLOCATOR;

/// As many as the layer has shards.
const THREADS: usize = 64;

fn main() {
    // The peers' threads allocate at any time, and far more after a scan, so they come last.
    no_scraper();
    full_budget();
    growing_entries();
    allocations();
    scan();
}

/// Sends the calls, and returns the most heap that was in use meanwhile.
fn run(contender: &Contender, calls: impl Iterator<Item = Call>) -> f64 {
    let mut router = contender.router.clone();
    contender.scope(|| {
        calls.fold(0.0, |peak, call| {
            send(&mut router, call);
            live_mib().max(peak)
        })
    })
}

fn repeat(calls: &[Call], count: usize) -> impl Iterator<Item = Call> {
    calls.iter().cloned().cycle().take(count)
}

fn allocations() {
    const REQUESTS: usize = 200_000;
    let count = |contender: &Contender, calls: &[Call]| {
        run(contender, repeat(calls, 2_000));
        let region = Region::new(GLOBAL);
        run(contender, repeat(calls, REQUESTS));
        (region.change().allocations + region.change().reallocations) as f64 / REQUESTS as f64
    };
    let peers = PEERS.map(|peer| {
        let contender = peer(plain_app(ROUTES));
        Entry::new(contender.name, contender, plain_app(ROUTES), real_calls(ROUTES, 1))
    });
    println!("\nAllocations added per request, upkeep included");
    for entry in settings::all().into_iter().chain(peers) {
        let added = count(&entry.contender, &entry.calls) - count(&entry.baseline, &entry.calls);
        println!("{:<32}{added:>8.2}", entry.label);
        // Neither its waiting samples nor itself may be freed while the scan measures the heap.
        entry.contender.recorded();
        std::mem::forget(entry);
    }
}

fn no_scraper() {
    let calls = real_calls(ROUTES, 1);
    let contender = Contender::tower_meter(plain_app(ROUTES));
    let before = live_mib();
    let peaks =
        Vec::from_iter((0..10).map(|_| run(&contender, repeat(&calls, 1_000_000)) - before));
    assert_eq!(contender.recorded().unwrap().requests, 10_000_000);
    std::mem::forget(contender);
    println!("\nPeak MiB in each of ten million requests with no scraper\n{peaks:.2?}");
}

/// Streams, so that it writes to three histograms and a token counter, with the status in the query.
async fn streaming(request: RequestMetrics, RawQuery(status): RawQuery) -> (StatusCode, Body) {
    request.mark_tokens(1);
    let pieces = futures_util::stream::iter([std::io::Result::Ok("token")]);
    (status.unwrap().parse().unwrap(), Body::from_stream(pieces))
}

/// Every shard sees every label set: 1,000 routes with five 2xx each, and then with errors too.
fn full_budget() {
    const ROUTES: usize = 1_000;
    let plain =
        || any(async |RawQuery(status): RawQuery| status.unwrap().parse::<StatusCode>().unwrap());
    let cases = [
        ("5,000 label sets", plain(), 400..400),
        ("the same, streaming tokens", any(streaming), 400..400),
        ("and a flood that fills the counters", any(streaming), 400..475),
    ];
    println!("\nPeak MiB at a full budget, with all {THREADS} shards in use");
    for (name, handler, errors) in cases {
        let calls = |statuses: std::ops::Range<u16>| {
            let uris = statuses.flat_map(|status| {
                (0..ROUTES).map(move |route| format!("/api/v1/resource{route}/1?{status}"))
            });
            Vec::from_iter(uris.map(|uri| Call::new("GET", &uri)))
        };
        let (successes, errors) = (calls(200..205), calls(errors));
        let contender = Contender::tower_meter_with(app(ROUTES, handler), Metrics::builder());
        let before = live_mib();
        // Shards go to threads in turn, so threads that run one after another use them all.
        let peaks = (0..THREADS).map(|thread| {
            let errors = if thread == 0 { &errors[..] } else { &[] };
            let calls = successes.iter().chain(errors).cloned();
            thread::scope(|scope| scope.spawn(|| run(&contender, calls)).join().unwrap())
        });
        println!("{name:<40}{:>8.1}", peaks.fold(0.0, f64::max) - before);
        assert!(contender.recorded().unwrap().label_sets >= 5_000);
        std::mem::forget(contender);
    }
}

/// Entries that grow after they are made: 64 threads give 200 label sets an exemplar in each bucket,
/// and hundreds of native buckets. What emptying the shards frees is what they held.
fn growing_entries() {
    const ROUTES: usize = 200;
    let observing = any(async |request: RequestMetrics, RawQuery(step): RawQuery| {
        request.set_trace_id("4bf92f3577b34da6a3ce929d0e0e4736");
        request.observe("work_seconds", 1e-4 * 1.09_f64.powi(step.unwrap().parse().unwrap()));
    });
    let builder = Metrics::builder().exemplars(true).native_histograms(true);
    let metrics = builder.request_histogram("work_seconds", "", DEFAULT_BUCKETS).build().unwrap();
    let router: Router = app(ROUTES, observing).layer(metrics.layer()).with_state(());
    let uris = (0..180)
        .flat_map(|step| (0..ROUTES).map(move |route| format!("/api/v1/resource{route}/1?{step}")));
    let calls = Vec::from_iter(uris.map(|uri| Call::new("GET", &uri)));
    let contender = Contender::pass_through(router);
    let peaks = (0..THREADS).map(|_| {
        thread::scope(|scope| {
            scope.spawn(|| run(&contender, calls.iter().cloned())).join().unwrap()
        })
    });
    let peak = peaks.fold(0.0, f64::max);
    metrics.retire("signature", ["none"]).unwrap();
    println!(
        "\nPeak MiB in the shards, with exemplars and native histograms: {:.1}",
        peak - live_mib()
    );
    std::mem::forget((contender, metrics));
}

/// A junk path, a junk method on a real route, or a junk signature that is answered 200.
fn junk(number: usize) -> Call {
    match number % 3 {
        0 => Call::new("GET", &format!("/{number}.php")),
        1 => Call::new(&format!("X{number}"), "/api/v1/resource0/1"),
        _ => Call::new("GET", &format!("/api/v1/resource0/1?junk{number}")),
    }
}

fn scan() {
    println!("\nA million distinct junk paths, methods and signatures, from the first");
    println!("{:<24}{:>16}{:>16}", "", "label sets", "peak MiB added");
    for layer in [Contender::tower_meter as fn(Router) -> Contender].into_iter().chain(PEERS) {
        let contender = layer(signature_app::<200>());
        let before = live_mib();
        let added = run(&contender, (0..1_000_000).map(junk)) - before;
        let recorded = contender.recorded().unwrap();
        assert_eq!(recorded.requests, 1_000_000);
        println!("{:<24}{:>16}{added:>16.2}", contender.name, recorded.label_sets);
        // Freeing it would skew the next contender's figure.
        std::mem::forget(contender);
    }
}
