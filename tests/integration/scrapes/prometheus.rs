//! An app under mixed traffic, scraped by a real Prometheus.

#![cfg(feature = "axum")]

use std::{path::Path, time::Duration};

use crate::support::*;
use axum::{
    Router,
    http::{Method, StatusCode, Uri},
    routing::{any, get},
};
use tower_meter::{Metrics, RequestMetrics};

async fn predict(request: RequestMetrics, uri: Uri) -> StatusCode {
    let signature = uri.query().unwrap_or_default();
    request.set_signature(signature);
    match signature {
        "slow" => tokio::time::sleep(Duration::from_millis(300)).await,
        "broken" => return StatusCode::INTERNAL_SERVER_ERROR,
        junk if junk.starts_with("bad") => return StatusCode::BAD_REQUEST,
        _ => {}
    }
    StatusCode::OK
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs prometheus and promtool on PATH"]
async fn prometheus_sees_exact_totals_bounded_series_and_latency() {
    const BUDGET: usize = 100;
    let builder = Metrics::builder()
        .default_label("note", "a\\\"b\n")
        .max_label_sets(BUDGET)
        .body_sizes(true)
        .allow("signature", ["slow", "fast"]);
    let stream = async |request: RequestMetrics| {
        request.mark_first_token();
        scripted(&[Act::Send("a")])
    };
    let (metrics, app) =
        build(builder, Router::new().route("/predict", any(predict)).route("/stream", get(stream)));
    metrics.declare_series(Method::GET, "/predict", &[500], &[("signature", "broken")]).unwrap();
    let address = serve(app.route("/metrics", metrics.endpoint())).await;
    let prometheus = Prometheus::start(&scrape_config(address, &["/metrics"], "1s")).await;
    prometheus.until("up == 1").await;

    let scanner = tokio::spawn(async move {
        let mut client = Client::connect(address, Protocol::Http1).await;
        for n in 0..2_000 {
            for line in [
                format!("GET /{n}.php"),
                format!("X{n} /predict"),
                format!("GET /predict?bad{n}"),
                format!("GET /predict?a\\{n}"),
                format!("GET /predict?{n}"),
            ] {
                client.send(call(&line).0).await.unwrap();
            }
        }
    });
    for _ in 0..10 {
        for path in ["/predict?slow", "/predict?fast", "/stream"] {
            fetch(address, &format!("GET {path}"), "").await;
        }
    }
    fetch(address, "GET /predict?broken", "").await;
    scanner.await.unwrap();
    prometheus.until("sum(http_requests_total) >= 10031").await;

    assert_eq!(prometheus.value("min_over_time(up[10m])").await, 1.0);
    assert_eq!(prometheus.value("sum(http_requests_total)").await, 10_031.0);
    assert_eq!(prometheus.value("sum(http_request_duration_seconds_count)").await, 10_031.0);
    assert_eq!(
        prometheus.value(r#"sum(http_requests_total{note="a\\\"b\n",route="_UNMATCHED"})"#).await,
        2_000.0
    );
    assert!(
        prometheus.value("count(last_over_time(http_requests_total[10m]))").await <= BUDGET as f64
    );
    assert!(
        prometheus.value(r#"sum(increase(http_requests_total{status="500"}[10m]))"#).await >= 1.0
    );
    let median = async |signature| {
        let buckets = format!(
            r#"rate(http_request_duration_seconds_bucket{{signature="{signature}"}}[10m])"#
        );
        prometheus.value(&format!("histogram_quantile(0.5, sum by (le) ({buckets}))")).await
    };
    let (slow, fast) = (median("slow").await, median("fast").await);
    assert!(slow > 0.25 && fast < slow / 2.0, "{slow} {fast}");
    promtool(Path::new("."), &["check", "metrics"], &metrics.render());
}
