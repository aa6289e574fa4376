//! A plain success is counted in a short way, unless a handle is still out. Both ways count alike.

#![cfg(feature = "axum")]

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex},
    time::Duration,
};

use axum::{Router, body::Body, extract::Request, response::Response};
use futures_util::FutureExt;
use tower_meter::{Metrics, MetricsBuilder, Objective, RequestMetrics, Source, names};

use crate::support::{Act::*, *};

/// A status, a body, and what the handler does with its handle.
type Answer = (u16, &'static [Act], fn(&RequestMetrics));

/// The served rows of the manual's table of endings, and what else a handler can add to a success.
const ANSWERS: &[Answer] = &[
    (200, &[], |_| {}),
    (200, &[Send("a")], |_| {}),
    (206, &[Send("a"), Send("b")], |_| {}),
    (200, &[Send("a"), Send("b"), Trailer("checksum", "7")], |_| {}),
    (101, &[], |_| {}),
    (204, &[], |_| {}),
    (304, &[], |_| {}),
    (302, &[], |_| {}),
    (404, &[Send("a")], |_| {}),
    (408, &[], |_| {}),
    (501, &[], |_| {}),
    (503, &[], |_| {}),
    (200, &[Trailer("grpc-status", "0")], |_| {}),
    (200, &[Trailer("grpc-status", "5")], |_| {}),
    (200, &[Send("a"), Trailer("grpc-status", "14")], |_| {}),
    (200, &[Hang], |_| {}),
    (200, &[Send("a"), Hang], |_| {}),
    (200, &[Send("a"), Hang], RequestMetrics::mark_complete),
    (200, &[Send("a")], RequestMetrics::mark_failed),
    (200, &[Send("a"), Fail], |_| {}),
    (200, &[Send("a"), Panic], |_| {}),
    (200, &[], |_| quiet_panic()),
    (200, &[], |handle| handle.set_signature("rank")),
    (200, &[], |handle| handle.set_route("/named")),
    (200, &[], |handle| handle.observe("rows_total", 3.0)),
    (200, &[], |handle| handle.set_trace_id("4bf92f35")),
    (200, &[], |handle| drop(handle.labels())),
    (200, &[Send("a"), Send("b")], |handle| handle.mark_tokens(2)),
];

/// The scrape after each answer has been given several times, to each kind of request.
fn scrape_after_all(builder: MetricsBuilder, keeps_handles: bool) -> String {
    let kept = Arc::new(Mutex::new(Vec::new()));
    let handler = async move |handle: RequestMetrics, request: Request| {
        let (status, acts, act): Answer = *request.extensions().get().unwrap();
        kept.lock().unwrap().extend(keeps_handles.then(|| handle.clone()));
        act(&handle);
        TestClock::advance(Duration::from_millis(250));
        let mut response = Response::builder().status(status);
        if let Some(kind) = request.headers().get("content-type") {
            response = response.header("content-type", kind);
        }
        response.body(if acts.is_empty() { Body::empty() } else { scripted(acts) }).unwrap()
    };
    let app = Router::new().route("/a", axum::routing::any(handler));
    let (metrics, app) = build(builder.request_counter("rows_total", ""), app);
    let _clock = TestClock::stop();
    for answer in ANSWERS.iter().cycle().take(3 * ANSWERS.len()) {
        let grpc = call("POST /a").header("content-type", "application/grpc");
        for mut call in [call("GET /a").header("tenant", "acme"), call("HEAD /a"), grpc] {
            call.0.extensions_mut().insert(*answer);
            let _ = catch_unwind(AssertUnwindSafe(|| call.send(&app).now_or_never()));
        }
    }
    Scrape::of(&metrics).has(REQUESTS, "", 9 * ANSWERS.len() as u32).has(IN_FLIGHT, "", 0);
    metrics.render()
}

#[test]
fn every_ending_counts_the_same_with_a_handle_out_and_without() {
    let labels = ["method", "status", "outcome", "grpc_code", "signature"];
    for builder in [
        Metrics::builder(),
        Metrics::builder().labels_for(names::REQUESTS, labels),
        Metrics::builder().label("tenant", Source::header("tenant")).max_label_sets(10),
        Metrics::builder().disable(names::DURATION),
        Metrics::builder().objective(Objective::new()),
    ] {
        assert_eq!(scrape_after_all(builder.clone(), false), scrape_after_all(builder, true));
    }
}
