//! What a handle records after its request has ended, and values that would spoil a sum.

#![cfg(feature = "axum")]

use std::{convert::Infallible, time::Duration};

use axum::{Router, body::Body, routing::get};
use futures_util::{StreamExt, stream};
use tower_meter::{
    Metrics, MetricsBuilder, RequestMetrics, Source,
    names::{APP_REFUSED, OUTPUT_TOKENS, OVERFLOW_SERVED},
};

use crate::support::*;

const FIRST_TOKENS: &str = "http_time_to_first_token_seconds_count";

fn billing() -> MetricsBuilder {
    Metrics::builder()
        .label("model", Source::header("model"))
        .request_counter("cost_total", "Money spent.")
        .request_histogram("runtime", "Time in the model.", [1.0])
}

fn asking(model: &str) -> Call {
    call("POST /a").header("model", model)
}

#[tokio::test]
async fn a_drop_guard_in_a_stream_counts_after_the_streams_end() {
    struct Bill(RequestMetrics);

    impl Drop for Bill {
        fn drop(&mut self) {
            self.0.observe("cost_total", 50.0);
        }
    }

    let handler = async |request: RequestMetrics| {
        let bill = Bill(request);
        Body::from_stream(stream::iter(["a", "b"]).map(move |text| {
            let _held = &bill;
            Ok::<_, Infallible>(text)
        }))
    };
    let (metrics, app) = build(billing(), Router::new().route("/", get(handler)));
    let address = serve(app).await;
    for _ in 0..20 {
        assert_eq!(fetch(address, "GET /", "").await.body(), "ab");
    }
    let billed = async || Some(Scrape::of(&metrics)).filter(|s| s.sum("cost_total", "") >= 1_000.0);
    eventually("the bills", billed).await.has("cost_total", "status=200", 1_000);
}

#[test]
fn a_task_that_goes_on_counts_under_the_labels_that_the_request_ended_with() {
    for rig in Rig::both(billing()) {
        let request = rig.start(asking("new"));
        let task = request.clone();
        task.mark_tokens(2);
        drop(request);
        // Neither a success of the same value nor a later label moves the counts.
        rig.start(asking("new")).end(200);
        task.set_signature("too late");
        (0..8).for_each(|_| task.mark_tokens(1));
        task.observe("cost_total", 50.0);
        task.observe("runtime", 0.5);

        let labels = "route=/a status=499 signature= model=_OTHER";
        let scrape = rig.scrape();
        scrape
            .has(OUTPUT_TOKENS, labels, 10)
            .has("cost_total", labels, 50)
            .has(REQUESTS, labels, 1);
        scrape.has("runtime_count", labels, 1).has(FIRST_TOKENS, "", 1).has(OVERFLOW, "", 1);
    }
}

#[test]
fn a_first_token_is_sampled_once_whenever_it_is_marked() {
    for is_marked_early in [true, false] {
        let rig = Rig::with_endpoint(billing());
        let request = rig.start(asking(""));
        let task = request.clone();
        is_marked_early.then(|| task.mark_first_token());
        request.end(200);
        task.mark_first_token();
        rig.scrape().has(FIRST_TOKENS, "", 1);
        task.mark_tokens(3);
        rig.scrape().has(FIRST_TOKENS, "", 1).has(OUTPUT_TOKENS, "", 3);
    }
}

#[test]
fn late_counts_are_bounded_and_outlive_their_value_and_an_exclusion_holds() {
    let builder = billing().max_label_sets(10).keep_retired_for(Duration::ZERO).exclude_route("/b");
    let rig = Rig::with_endpoint(builder);
    let ended = |call| {
        let request = rig.start(call);
        let task = request.clone();
        request.end(200);
        task
    };
    let tasks = Vec::from_iter((0..200).map(|n| ended(asking(&format!("m{n}")))));
    rig.meter.retire("model", ["m0"]).unwrap();
    for task in tasks.iter().chain([&ended(call("POST /b"))]) {
        task.observe("runtime", 0.5);
    }
    let scrape = rig.scrape();
    scrape.has("runtime_count", "", 200).lacks("runtime_count", "model=m0");
    assert!(scrape.count("runtime_count", "") <= 10 + 2);
}

#[test]
fn a_request_that_loses_a_label_is_counted_once_however_many_tokens_it_has() {
    let rig = Rig::with_endpoint(
        billing().max_label_sets(5).allow("model", ["a", "b", "c", "d", "e", "f"]),
    );
    let run = |model, tokens| {
        let stream = rig.start(asking(model)).stream(200);
        let task = stream.clone();
        (0..tokens).for_each(|_| task.mark_tokens(1));
        stream.end();
        task.mark_tokens(1);
    };
    ["a", "b", "c", "d", "e"].into_iter().for_each(|model| run(model, 2));
    rig.scrape().lacks(OVERFLOW_SERVED, "");
    run("f", 1_000);
    rig.scrape().has(OVERFLOW_SERVED, "label=model", 1).has(OUTPUT_TOKENS, "model=f", 1_001);
}

#[test]
fn a_value_that_would_spoil_a_sum_is_ignored_and_counted() {
    let rig = Rig::with_endpoint(billing());
    let request = rig.start(asking(""));
    for value in [f64::MAX, f64::MAX, f64::NAN, 1.0] {
        request.observe("cost_total", value);
        request.observe("runtime", value);
    }
    request.observe("cost_total", -1.0);
    [u64::MAX, 2].into_iter().for_each(|count| request.mark_tokens(count));
    request.end(200);
    let scrape = rig.scrape();
    scrape.has("cost_total", "", 1).has("runtime_sum", "", 1).has(OUTPUT_TOKENS, "", 2);
    scrape.has(APP_REFUSED, "reason=sample", 8);
}
