//! For servers with an engine of their own: started requests, and a measure's own label.

#![cfg(feature = "axum")]

use std::convert::Infallible;

use axum::{Router, body::Body, routing::post};
use futures_util::{FutureExt, stream};
use tower::ServiceExt;
use tower_meter::{
    Metrics, MetricsBuilder, RequestMetrics, Source,
    metrics::counter,
    names::{self, STARTED},
};

use crate::support::*;

#[test]
fn requests_are_counted_as_they_arrive_only_on_request() {
    let rig = Rig::with_endpoint(Metrics::builder());
    rig.start(call("POST /a")).end(200);
    rig.scrape().lacks(STARTED, "");
    for rig in Rig::both(Metrics::builder().requests_started(true).in_flight_by_method(true)) {
        let request = rig.start(call("POST /a"));
        rig.scrape().has(STARTED, "method=POST route=/a", 1).lacks(REQUESTS, "");
        request.end(200);
        rig.scrape().has(STARTED, "", 1);
    }
}

#[test]
fn a_started_request_has_the_label_that_its_handler_read_from_the_body() {
    let builder = Metrics::builder()
        .requests_started(true)
        .label("model", Source::handler())
        .allow("model", ["m"])
        .labels_for(names::IN_FLIGHT, ["route", "model"]);
    let handler = async |request: RequestMetrics, model: String| {
        request.set_label("model", model);
        std::future::pending::<()>().await
    };
    let (metrics, app) = build(builder, Router::new().route("/", post(handler)));
    let (send, sent) = tokio::sync::oneshot::channel();
    let body =
        Body::from_stream(stream::once(sent.map(|text| Ok::<&str, Infallible>(text.unwrap()))));
    let mut running = Box::pin(app.clone().oneshot(call("POST /").body(body).0));
    assert!((&mut running).now_or_never().is_none());
    send.send("m").unwrap();
    assert!((&mut running).now_or_never().is_none());
    Scrape::of(&metrics).has(STARTED, "model=m", 1).has(STARTED, "", 1);
    // One that is answered at once counts too.
    call("GET /").to(&app);
    drop(running);
    Scrape::of(&metrics).has(STARTED, "", 2).has(REQUESTS, "", 2);
}

#[cfg(feature = "json")]
#[test]
fn a_queued_request_has_started_unless_the_counter_needs_a_field_of_its_body() {
    for (labels, started) in [(&["route"][..], 1), (&["route", "model"], 0)] {
        let builder = Metrics::builder()
            .requests_started(true)
            .label("model", Source::json_field("model").on_routes(["/a"]))
            .labels_for(STARTED, labels);
        let rig = Rig::with_endpoint(builder);
        let _queued = rig.start(call("POST /a").body(r#"{"model":"m"}"#));
        assert_eq!(rig.scrape().sum(STARTED, ""), f64::from(started));
    }
}

fn usage() -> MetricsBuilder {
    Metrics::builder().request_histogram("usage", "Tokens.", [10.0])
}

#[test]
fn a_measure_has_a_series_for_each_value_of_its_own_label() {
    let builder = usage()
        .measure_label("usage", "token_type", ["input", "output", "input"])
        .labels_for("usage", ["route"])
        .buckets_for("usage", [5.0])
        .default_label("zone", "a");
    for rig in Rig::both(builder) {
        let request = rig.start(call("POST /a"));
        for (kind, tokens) in [("input", 7.0), ("output", 2.0), ("output", 1.0), ("other", 9.0)] {
            request.observe_as("usage", kind, tokens);
        }
        request.end(200);
        let scrape = rig.scrape();
        scrape.has("usage_sum", "route=/a token_type=input zone=a", 7).has("usage_sum", "", 10);
        scrape.has("usage_bucket", "token_type=output le=5", 2);
    }
}

#[test]
#[rustfmt::skip]
fn a_bad_label_of_a_measure_is_refused_by_name() {
    let many = Vec::from_iter((0..33).map(|n| n.to_string()));
    for (builder, value, cause) in [
        (usage().measure_label("usages", "kind", ["a"]), "usages", "request_counter"),
        (usage().measure_label(names::DURATION, "kind", ["a"]), names::DURATION, "request_counter"),
        (usage().measure_label("usage", "route", ["a"]), "route", "twice"),
        (usage().measure_label("usage", "le", ["a"]), "le", "reserves"),
        (usage().measure_label("usage", "kind", ["_OTHER"]), "_OTHER", "placeholders"),
        (usage().measure_label("usage", "kind", [""; 0]), "usage", "no value"),
        (usage().measure_label("usage", "kind", many), "usage", "32"),
        (usage().measure_label("usage", "a", ["a"]).measure_label("usage", "b", ["b"]), "usage", "one label"),
    ] {
        let message = refusal(builder);
        assert!(message.contains(value) && message.contains(cause), "{message}");
    }
}

#[test]
fn a_name_that_the_layer_does_not_use_is_the_apps() {
    let builder = Metrics::builder()
        .request_counter(names::INPUT_TOKENS, "The app's.")
        .labels_for(names::INPUT_TOKENS, ["route"])
        .rename_metric(names::REQUESTS, names::CLIENT_REQUESTS)
        .labels_for(names::REQUESTS, ["signature", "reason"])
        .disable(names::INCOMPLETE)
        .label("reason", tower_meter::Source::handler().default_value("own"))
        .default_label("client", "web");
    let handler = async |request: RequestMetrics| request.observe(names::INPUT_TOKENS, 4.0);
    let (metrics, app) = build(builder, Router::new().route("/", post(handler)));
    call("POST /").to(&app);
    record(&metrics, || counter!(names::SESSIONS_OPEN).increment(3));
    Scrape::of(&metrics)
        .has(names::INPUT_TOKENS, "route=/", 4)
        .has(names::CLIENT_REQUESTS, "signature= reason=own client=web", 1)
        .has(names::SESSIONS_OPEN, "", 3);
}
