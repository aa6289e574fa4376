//! Recording into a recorder that the app owns.

#![cfg(feature = "axum")]

use std::time::Duration;

use crate::support::*;
use axum::{http::Method, routing::get};
use metrics_util::MetricKindMask;
use tower::ServiceExt;
use tower_meter::{
    Metrics,
    metrics::{counter, set_global_recorder},
    metrics_exporter_prometheus::{Matcher, PrometheusBuilder},
};

#[test]
fn a_recorder_configured_from_our_histograms_matches_our_own() {
    let builder = Metrics::builder()
        .prefix("shop")
        .default_label("zone", "a")
        .body_sizes(true)
        .buckets([1.0, 60.0]);
    let mut exporter = PrometheusBuilder::new();
    for (name, bounds) in builder.histograms().unwrap() {
        exporter = exporter.set_buckets_for_metric(Matcher::Full(name), &bounds).unwrap();
    }
    let exporter = exporter.build_recorder();
    let handle = exporter.handle();
    let theirs = measured(routes(1), &builder.clone().build_with_recorder(exporter).unwrap());
    let (metrics, ours) = build(builder, routes(1));
    for app in [theirs, ours] {
        for _ in 0..50 {
            call("GET /r0").signature("s").to(&app);
            call("X /junk").to(&app);
        }
    }
    let [theirs, ours] = [handle.render(), metrics.render()].map(|text| {
        let mut lines: Vec<_> =
            text.lines().filter(|line| !line.contains("seconds_sum")).map(str::to_owned).collect();
        lines.sort();
        lines
    });
    assert_eq!(theirs, ours);
    Scrape::parse(handle.render()).has("shop_http_requests_total", "zone=a", 100);
}

#[tokio::test]
async fn an_expired_series_comes_back_and_the_gauge_stays_right() {
    let exporter = PrometheusBuilder::new()
        .idle_timeout(MetricKindMask::ALL, Some(Duration::from_millis(1)))
        .build_recorder();
    let handle = exporter.handle();
    let meter = Metrics::builder().build_with_recorder(exporter).unwrap();
    let app = measured(routes(1).route("/long", get(|| async { scripted(&[Act::Hang]) })), &meter);
    call("GET /r0").to(&app);
    let long = app.clone().oneshot(call("GET /long").0).await.unwrap();
    eventually("all to expire", async || {
        Scrape::parse(handle.render()).samples.is_empty().then_some(())
    })
    .await;

    call("GET /r0").to(&app);
    drop(long);
    Scrape::parse(handle.render())
        .has(REQUESTS, "route=/r0", 1)
        .has("http_request_duration_seconds_count", "route=/r0", 1)
        .has(IN_FLIGHT, "route=/long", 0)
        .has("http_metrics_label_sets", "", 2)
        .has("http_metrics_label_sets_limit", "", 5_000);
}

#[test]
fn a_global_recorder_installed_late_is_picked_up() {
    in_own_process(|| {
        let meter =
            Metrics::builder().default_label("zone", "a").build_with_global_recorder().unwrap();
        meter.declare_series(Method::GET, "/r0", &[500], &[]).unwrap();
        let app = measured(routes(1), &meter);
        call("GET /r0").to(&app);

        let exporter = PrometheusBuilder::new().build_recorder();
        let handle = exporter.handle();
        set_global_recorder(exporter).unwrap();
        call("GET /r0").to(&app);
        counter!("jobs").increment(1);
        let scrape = Scrape::parse(handle.render());
        scrape
            .has(REQUESTS, "status=200 zone=a", 1)
            .has(REQUESTS, "status=500", 0)
            .has(IN_FLIGHT, "", 0)
            .lacks("jobs", "zone=a");
        assert!(scrape.text.contains("# HELP http_requests_total "));
    });
}

#[test]
fn the_histograms_of_outbound_calls_and_sessions_are_listed_too() {
    let listed = Metrics::builder().histograms().unwrap();
    for name in [tower_meter::names::CLIENT_DURATION, tower_meter::names::SESSION_DURATION] {
        assert!(listed.iter().any(|(listed, _)| listed == name), "{name}");
    }
}

#[test]
fn names_of_the_layers_that_are_not_in_use_stay_the_apps() {
    use tower_meter::{metrics::*, names::*};
    let exporter = std::sync::Arc::new(PrometheusBuilder::new().build_recorder());
    let meter = Metrics::builder().build_with_recorder(exporter.clone()).unwrap();
    call("GET /r0").to(&measured(routes(1), &meter));
    with_local_recorder(&exporter, || {
        describe_counter!(CLIENT_REQUESTS, "The app's own.");
        counter!(CLIENT_REQUESTS).increment(1);
    });
    let text = exporter.handle().render();
    assert!(text.contains("The app's own.") && text.contains("requests that have ended"), "{text}");
}

#[test]
fn a_refused_sample_is_counted_on_every_back_end() {
    for rig in Rig::both(Metrics::builder().request_counter("work_total", "Work.")) {
        let request = rig.start(call("GET /a"));
        request.observe("work_total", f64::NAN);
        request.observe("work_total", -1.0);
        request.end(200);
        rig.scrape().has(tower_meter::names::APP_REFUSED, "reason=sample", 2);
    }
}

#[test]
fn a_backslash_is_kept_unless_the_exporter_would_write_two_values_alike() {
    let kept = [r"C:\models\m.gguf", r"a\", r"a\n", r#"a""#, r"a\b"];
    let doubtful = [r"a\\b", r#"a\""#, r"\\server\share"];
    let builder = Metrics::builder().allow("signature", [r"C:\declared"]);
    let rigs = [Rig::with_endpoint(builder.clone()), Rig::with_foreign_recorder(builder.clone())];
    for (rig, folded) in rigs.into_iter().zip([0, 3]) {
        for value in kept.iter().chain(&doubtful) {
            let request = rig.start(call("GET /a"));
            request.set_signature(*value);
            request.end(200);
        }
        let scrape = rig.scrape();
        for value in kept.iter().chain(&doubtful[folded..]) {
            scrape.has(REQUESTS, &format!("signature={value}"), 1);
        }
        assert_eq!(scrape.sum(OVERFLOW, "reason=invalid"), folded as f64);
    }

    let builder = builder.allow("signature", doubtful);
    builder.clone().build().unwrap();
    let error = builder.build_with_global_recorder().unwrap_err().to_string();
    assert!(error.contains(r"a\\\\b") && error.contains("backslash"), "{error}");
}
