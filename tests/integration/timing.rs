//! What the histograms hold, against a clock and sizes that the test knows.

#![cfg(feature = "axum")]

use std::{
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use crate::support::*;
use axum::{Router, routing::get};
use tower_meter::Metrics;

/// The layer's reading lies between two of the test's, so a slow host cannot fail this.
#[test]
fn a_duration_agrees_with_the_system_clock() {
    let (report, slept) = mpsc::channel();
    let sleeper = async move || {
        let start = Instant::now();
        thread::sleep(Duration::from_millis(200));
        report.send(start.elapsed()).unwrap();
    };
    let (metrics, app) = build(Metrics::builder(), Router::new().route("/", get(sleeper)));
    let start = Instant::now();
    call("GET /").to(&app);
    let (outside, inside) = (start.elapsed().as_secs_f64(), slept.recv().unwrap().as_secs_f64());
    let measured = Scrape::of(&metrics).sum("http_request_duration_seconds_sum", "");
    assert!((0.99 * inside..=1.01 * outside).contains(&measured), "{inside} {measured} {outside}");
}

#[test]
fn a_value_on_a_bound_is_in_that_bounds_bucket() {
    let (metrics, app) = build(Metrics::builder().body_sizes(true), routes(1));
    for size in [63, 64, 65, 256, 257] {
        call("POST /r0").body(vec![0; size]).to(&app);
    }
    Scrape::of(&metrics)
        .has("http_response_size_bytes_bucket", "le=64", 2)
        .has("http_response_size_bytes_bucket", "le=256", 4)
        .has("http_response_size_bytes_bucket", "le=1024", 5);
}
