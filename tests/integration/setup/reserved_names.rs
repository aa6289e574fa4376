//! The layer reserves a metric's name only if it uses that metric, and a label's name only in the
//! metrics that have it.

#![cfg(all(feature = "axum", feature = "templates"))]

use crate::support::{upstream::*, *};
use tower_meter::{
    Metrics, Source,
    metrics::{counter, gauge, histogram, with_local_recorder},
    names::{self, APP_REFUSED},
};

#[test]
fn the_app_may_have_the_names_of_metrics_that_the_layer_does_not_use() {
    let builder = Metrics::builder().buckets_for("http_client_request_duration_seconds", [7.0]);
    let metrics = builder.build().unwrap();
    with_local_recorder(&metrics.recorder(), || {
        counter!(CALLS, "client" => "billing").increment(3);
        gauge!("http_sessions_open").set(4);
        counter!(CALLS_IN_FLIGHT).increment(5);
        histogram!("http_client_request_duration_seconds").record(1);
        histogram!("http_session_duration_seconds").record(1);
    });
    let scrape = Scrape::of(&metrics);
    scrape
        .has(CALLS, "client=billing", 3)
        .has("http_sessions_open", "", 4)
        .has(CALLS_IN_FLIGHT, "", 5)
        .has("http_client_request_duration_seconds_bucket", "le=7", 1)
        .has("http_session_duration_seconds_count", "", 1);
    scrape.lacks(APP_REFUSED, "");
}

#[test]
fn a_metric_that_is_disabled_or_off_reserves_nothing() {
    let builder =
        Metrics::builder().disable(REQUESTS).merge_text(|| "http_requests_stalled 2".into());
    let (metrics, app) = build(builder, routes(1));
    call("GET /r0").to(&app);
    record(&metrics, || {
        gauge!(REQUESTS).set(7);
        counter!(names::REQUEST_SIZE).increment(3);
    });
    let scrape = Scrape::of(&metrics);
    scrape.has(REQUESTS, "", 7).has(names::REQUEST_SIZE, "", 3).has(names::STALLED, "", 2);
    scrape.lacks(APP_REFUSED, "");
}

#[tokio::test]
async fn the_layer_takes_a_name_with_its_first_series_and_says_so_once() {
    let upstream = Upstream::start().await.address;
    let metrics = Metrics::builder().build().unwrap();
    record(&metrics, || counter!(CALLS, "client" => "mine").increment(3));
    Scrape::of(&metrics).has(CALLS, "", 3);

    read(&hyper_client(&metrics, "billing"), upstream, "GET /invoices/1").await;
    let warnings = warnings_during(|| {
        for scrapes in 1..=2 {
            Scrape::of(&metrics).has(CALLS, "", 1).has(APP_REFUSED, "reason=name", scrapes);
        }
    });
    assert!(matches!(&warnings[..], [only] if only.contains(CALLS)), "{warnings:?}");
}

#[test]
fn a_label_that_the_layers_metric_lacks_sets_the_apps_series_apart() {
    let (metrics, app) = build(Metrics::builder(), routes(1));
    call("GET /r0").to(&app);
    record(&metrics, || {
        gauge!(IN_FLIGHT, "status" => "queued").set(3);
        counter!(REQUESTS, "status" => "queued").increment(3);
    });
    assert_eq!(metrics.value(IN_FLIGHT, &[("status", "queued")]), 3.0);
    assert_eq!(metrics.value(REQUESTS, &[]), 1.0);
}

#[test]
fn a_measure_or_a_rename_keeps_its_name() {
    let builder = Metrics::builder()
        .request_counter(CALLS, "Calls that a request made.")
        .rename_metric(IN_FLIGHT, "http_sessions_open");
    for rig in Rig::both(builder) {
        let request = rig.start(call("GET /a"));
        request.observe(CALLS, 2.0);
        rig.scrape().has("http_sessions_open", "route=/a", 1);
        request.end(200);
        rig.scrape().has(CALLS, "route=/a status=200", 2);
    }
}

#[tokio::test]
async fn the_apps_labels_stay_on_served_requests_beside_a_client_layer() {
    let upstream = Upstream::start().await.address;
    let builder = Metrics::builder()
        .label("client", Source::header("x-client"))
        .label("grpc_code", Source::header("x-code"))
        .allow("client", ["ios"])
        .labels_for(REQUESTS, ["client", "grpc_code"]);
    let (metrics, app) = build(builder, routes(1));
    call("GET /r0").header("x-client", "ios").header("x-code", "mine").to(&app);
    read(&hyper_client(&metrics, "billing"), upstream, "GET /invoices/1").await;
    Scrape::of(&metrics).has(REQUESTS, "client=ios grpc_code=mine", 1).has(
        CALLS,
        "client=billing",
        1,
    );
}

#[test]
fn a_default_label_called_client_stands_in_the_way_of_a_client_layer_alone() {
    let builder = Metrics::builder().default_label("client", "acme");
    let (metrics, app) = build(builder.clone(), routes(1));
    call("GET /r0").to(&app);
    Scrape::of(&metrics).has(REQUESTS, "client=acme", 1);

    let error = metrics.client_layer("billing", TEMPLATES).unwrap_err().to_string();
    assert!(error.contains(r#""client""#) && error.contains("rename"), "{error}");
    let renamed = builder.rename_label("client", "upstream").build().unwrap();
    renamed.client_layer("billing", TEMPLATES).unwrap();
}
