//! Allocations and the heap. They are counted for the whole process, so there is one test.

#![cfg(feature = "axum")]

mod support;

use std::{alloc::System, ops::Range};

use axum::{Router, routing::get};
use stats_alloc::{INSTRUMENTED_SYSTEM as ALLOCATOR, Region, StatsAlloc};
use support::*;
use tower_meter::{Metrics, RequestMetrics, metrics::histogram};

#[global_allocator]
static GLOBAL: &StatsAlloc<System> = &ALLOCATOR;

/// Room for what upkeep allocates meanwhile. It is less than a byte for each step of any test.
const FLAT: isize = 8 << 10;

fn live_bytes() -> isize {
    let stats = ALLOCATOR.stats();
    stats.bytes_allocated as isize - stats.bytes_deallocated as isize
}

/// The most that the heap grows by while `step` is called with each of these numbers.
fn growth(steps: Range<u32>, mut step: impl FnMut(u32)) -> isize {
    let before = live_bytes();
    let grown = steps.map(|n| {
        step(n);
        live_bytes() - before
    });
    grown.max().unwrap()
}

fn allocations(app: &Router, line: &str) -> f64 {
    const REQUESTS: usize = 2_000;
    (0..100).for_each(|_| drop(call(line).to(app)));
    let region = Region::new(GLOBAL);
    (0..REQUESTS).for_each(|_| drop(call(line).to(app)));
    (region.change().allocations + region.change().reallocations) as f64 / REQUESTS as f64
}

fn a_request_allocates_three_times_at_most() {
    let signing = async |request: RequestMetrics| request.set_signature("serving_default");
    let baseline = Router::new().route("/{id}", get(async || "ok")).route("/s", get(async || {}));
    let baseline = baseline.layer(tower::layer::util::Identity::new()).with_state(());
    let (_metrics, app) = build(
        Metrics::builder(),
        Router::new().route("/{id}", get(async || "ok")).route("/s", get(signing)),
    );
    // The extension, a larger table for it, and axum's box for the body. A scanner's request has
    // room in its table.
    for (line, expected) in [("GET /1", 3.0), ("GET /s", 3.0), ("X1 /no/such/path", 2.0)] {
        let added = allocations(&app, line) - allocations(&baseline, line);
        assert!(added < expected + 0.1, "{line}: {added}");
    }
}

fn requests_take_no_memory_with_no_scraper() {
    let (metrics, app) = build(Metrics::builder(), routes(1));
    call("GET /r0").to(&app);
    let grown = growth(0..10_000, |_| drop(call("GET /r0").to(&app)));
    assert!(grown < FLAT, "{grown}");
    Scrape::of(&metrics).has(REQUESTS, "", 10_001);
}

fn junk_values_take_bounded_memory_with_no_scraper() {
    for (status, named) in [(404, 0), (302, 10), (500, 10)] {
        let (metrics, app) = build(Metrics::builder(), routes(1));
        let junk = |n| drop(call("GET /r0").signature(format!("{n:0100}")).status(status).to(&app));
        for n in 0..100 {
            junk(n);
        }
        let grown = growth(100..10_000, junk);
        assert!(grown < FLAT, "{status}: {grown}");
        Scrape::of(&metrics).has(REQUESTS, "signature=_OTHER", 10_000 - named);
    }
}

fn the_apps_samples_take_no_memory_with_no_scraper() {
    let metrics = Metrics::builder().build().unwrap();
    let histogram = record(&metrics, || histogram!("own"));
    let grown = growth(0..10_000, |n| histogram.record(n));
    assert!(grown < FLAT, "{grown}");
    Scrape::of(&metrics).has("own_count", "", 10_000);
}

/// They wait for the request's end, when its labels are known.
fn a_running_requests_samples_take_bounded_memory() {
    let builder = Metrics::builder().request_histogram("step_seconds", "", [0.1, 1.0]);
    let rig = Rig::with_endpoint(builder);
    let request = rig.start(call("GET /a"));
    let observe = |n| request.observe("step_seconds", f64::from(n % 200) / 100.0);
    (0..1_000).for_each(observe);
    let grown = growth(0..10_000, observe);
    assert!(grown < FLAT, "{grown}");
    request.end(200);
    rig.scrape().has("step_seconds_count", "", 11_000);
}

async fn all_is_freed_with_the_last_handle() {
    let before = live_bytes();
    for _ in 0..50 {
        let (metrics, app) = build(Metrics::builder(), routes(20));
        drop(metrics);
        (0..20).for_each(|n| drop(call(&format!("GET /r{n}")).to(&app)));
    }
    // Each meter's thread frees the last of it as it ends.
    let is_freed = async || (live_bytes() < before + (64 << 10)).then_some(());
    eventually("the memory to be freed", is_freed).await;
}

#[tokio::test]
async fn memory() {
    a_request_allocates_three_times_at_most();
    requests_take_no_memory_with_no_scraper();
    junk_values_take_bounded_memory_with_no_scraper();
    the_apps_samples_take_no_memory_with_no_scraper();
    a_running_requests_samples_take_bounded_memory();
    all_is_freed_with_the_last_handle().await;
}
