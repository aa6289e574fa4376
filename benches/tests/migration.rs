//! The recipe in `docs/migrating.md`, against axum-prometheus itself.

mod support;

use axum::{Router, routing::get};
use axum_prometheus::{
    PrometheusMetricLayer, PrometheusMetricLayerBuilder, utils::SECONDS_DURATION_BUCKETS,
};
use metrics_exporter_prometheus::PrometheusBuilder;
use support::*;
use tower_meter::{Metrics, MetricsBuilder, names};

const BUCKETS: [f64; 11] = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

fn recipe() -> MetricsBuilder {
    // The recipe begins.
    Metrics::builder()
        .prefix("axum")
        .rename_metric(names::DURATION, "axum_http_requests_duration_seconds")
        .rename_metric(names::IN_FLIGHT, "axum_http_requests_pending")
        .rename_label("route", "endpoint")
        .in_flight_by_method(true)
        .buckets_for(names::DURATION, BUCKETS)
    // The recipe ends.
}

fn allow_patterns(builder: MetricsBuilder) -> MetricsBuilder {
    // The patterns begin.
    builder.exclude_if(|request| {
        let path = request.uri.path();
        !(path.starts_with("/api/") || path == "/login")
    })
    // The patterns end.
}

#[test]
fn this_is_the_recipe_in_the_manual() {
    let squeeze = |text: &str| text.split_whitespace().collect::<String>().replace(",]", "]");
    let code = include_str!("migration.rs").split("// The recipe").nth(1).unwrap();
    let manual = squeeze(include_str!("../../docs/migrating.md"));
    assert!(manual.contains(&squeeze(code.strip_prefix(" begins.").unwrap())));
    assert!(manual.contains(&squeeze(&format!("{BUCKETS:?}"))));
    let code = include_str!("migration.rs").split("// The patterns").nth(1).unwrap();
    assert!(manual.contains(&squeeze(code.strip_prefix(" begin.").unwrap())));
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

#[test]
fn the_recipe_leaves_the_apps_histograms_alone() {
    let buckets = |builder: MetricsBuilder| {
        let metrics = builder.build().unwrap();
        tower_meter::metrics::with_local_recorder(&metrics.recorder(), || {
            tower_meter::metrics::histogram!("upload_bytes").record(5_000);
            tower_meter::metrics::histogram!("export_seconds").record(90);
        });
        let scrape = Scrape::of(&metrics);
        ["upload_bytes_bucket", "export_seconds_bucket"].map(|name| scrape.values(name, "le"))
    };
    assert_eq!(buckets(recipe()), buckets(Metrics::builder()));
}

#[test]
fn an_api_below_nest_service_is_named_as_the_manual_says() {
    const TOTAL: &str = "axum_http_requests_total";
    let api = || Router::new().route("/users/{id}", get(async || "ok"));
    let mount = |api: Router| Router::new().nest_service("/api/v1", api);
    let request = || call("GET /api/v1/users/7");

    let exporter = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&exporter, || {
        request().to(&mount(api()).layer(PrometheusMetricLayer::new()))
    });
    Scrape::parse(exporter.handle().render()).has(TOTAL, "endpoint=/api/v1/users/7", 1);

    let metrics = recipe().build().unwrap();
    request().to(&mount(api()).layer(metrics.layer()));
    request().to(&mount(api().layer(metrics.layer())).layer(metrics.layer()));
    request().to(&Router::new().nest("/api/v1", api()).layer(metrics.layer()));
    let scrape = Scrape::of(&metrics);
    scrape.has(TOTAL, "endpoint=/api/v1/{*path}", 1).has(TOTAL, "endpoint=/api/v1/users/{id}", 2);
}

#[test]
fn the_same_requests_pass_the_allow_patterns() {
    const TOTAL: &str = "axum_http_requests_total";
    let api = || Router::new().route("/users/{id}", get("Ada"));
    let app = || {
        let pages = Router::new().route("/login", get("form")).route("/about", get("A shop"));
        pages.nest("/api/v1", api()).nest_service("/api/v2", api())
    };
    let theirs = PrometheusMetricLayerBuilder::new()
        .with_allow_patterns(&["/api/{*path}", "/login"])
        .build();
    let theirs = app().layer(theirs);
    let exporter = PrometheusBuilder::new().build_recorder();
    let (metrics, ours) = build(allow_patterns(recipe()), app());

    let allowed = ["/login", "/login?next=1", "/api/v1/users/7", "/api/v2/users/7", "/api/none"];
    for path in allowed.into_iter().chain(["/about", "/api", "/apis/1", "/login/old", "/wp.php"]) {
        metrics::with_local_recorder(&exporter, || call(&format!("GET {path}")).to(&theirs));
        call(&format!("GET {path}")).to(&ours);
        let counted = Scrape::parse(exporter.handle().render()).sum(TOTAL, "");
        Scrape::of(&metrics).has(TOTAL, "", counted);
    }
    Scrape::of(&metrics).has(TOTAL, "", allowed.len() as f64);
}
