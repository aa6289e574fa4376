//! The recipe in `docs/migrating.md`, against axum-prometheus itself.

mod support;

use axum::Router;
use axum_prometheus::{PrometheusMetricLayer, utils::SECONDS_DURATION_BUCKETS};
use metrics_exporter_prometheus::PrometheusBuilder;
use support::*;
use tower_meter::{Metrics, MetricsBuilder, names};

fn recipe() -> MetricsBuilder {
    // The recipe begins.
    Metrics::builder()
        .prefix("axum")
        .rename_metric(names::DURATION, "axum_http_requests_duration_seconds")
        .rename_metric(names::IN_FLIGHT, "axum_http_requests_pending")
        .rename_label("route", "endpoint")
        .in_flight_by_method(true)
        .buckets([0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0])
    // The recipe ends.
}

#[test]
fn this_is_the_recipe_in_the_manual() {
    let squeeze = |text: &str| text.split_whitespace().collect::<String>().replace(",]", "]");
    let code = include_str!("migration.rs").split("// The recipe").nth(1).unwrap();
    assert!(
        squeeze(include_str!("../../docs/migrating.md"))
            .contains(&squeeze(code.strip_prefix(" begins.").unwrap()))
    );
}

#[test]
fn every_series_of_axum_prometheus_is_kept() {
    let traffic = |app: &Router| {
        call("GET /r0").to(app);
        call("GET /r0").to(app);
        call("POST /r1").status(500).to(app);
    };
    let exporter =
        PrometheusBuilder::new().set_buckets(SECONDS_DURATION_BUCKETS).unwrap().build_recorder();
    metrics::with_local_recorder(&exporter, || {
        traffic(&routes(2).layer(PrometheusMetricLayer::new()))
    });
    let theirs = Scrape::parse(exporter.handle().render());
    let (metrics, app) = build(recipe(), routes(2));
    traffic(&app);

    // Prometheus drops empty labels as it scrapes.
    let mut ours = std::collections::BTreeMap::new();
    for ((name, mut labels), value) in Scrape::of(&metrics).samples {
        labels.retain(|_, value| !value.is_empty());
        ours.insert((name, labels), value);
    }
    ours.retain(|(name, _), _| !name.starts_with("axum_http_metrics_"));
    assert!(theirs.samples.keys().eq(ours.keys()), "{}", theirs.text);
    for name in [
        "axum_http_requests_total",
        "axum_http_requests_duration_seconds_count",
        "axum_http_requests_pending",
    ] {
        assert!(
            theirs.count(name, "") == 2
                && theirs
                    .select(name, "")
                    .all(|(labels, value)| ours[&(name.into(), labels.clone())] == value)
        );
    }
}
