//! The process's global recorders.

#![cfg(feature = "axum")]

use crate::support::*;
use axum::routing::get;
use tokio::runtime::Runtime;
use tower_meter::{BuildError, Metrics, metrics::counter};

#[test]
fn the_apps_metrics_share_the_endpoint_and_a_second_install_fails() {
    in_own_process(|| {
        Runtime::new().unwrap().block_on(async {
            assert!(Metrics::builder().default_label("le", "").install().is_err());
            let metrics = Metrics::builder().default_label("zone", "a").install().unwrap();
            let work = |when: &'static str| counter!("work_total", "when" => when).increment(1);
            work("start");
            std::thread::spawn(move || work("background")).join().unwrap();
            let app = measured(routes(1).route("/", get(async move || work("request"))), &metrics);
            let address = serve(app.route("/metrics", metrics.endpoint())).await;
            fetch(address, "GET /", "").await;

            let error = Metrics::builder().install().unwrap_err();
            assert!(matches!(error, BuildError::AlreadyInstalled { .. }));
            assert!(error.to_string().contains("already installed"));
            drop(metrics);
            scrape(address).await.has("work_total", "zone=a", 3).has(REQUESTS, "zone=a", 1);
        })
    });
}

#[cfg(feature = "metrics-024")]
#[test]
fn code_on_metrics_024_appears_with_the_default_labels() {
    in_own_process(|| {
        let metrics = Metrics::builder().default_label("zone", "a").build().unwrap();
        metrics.bridge_metrics_024().unwrap();
        let collector = metrics_process::Collector::default();
        collector.describe();
        collector.collect();
        metrics_024::counter!("old_total", "path" => r"a\b").increment(2);
        metrics_024::gauge!("old_level", "zone" => "b").decrement(3);
        metrics_024::histogram!("old_seconds").record(0.2);

        let scrape = Scrape::of(&metrics);
        assert!(scrape.sum("process_resident_memory_bytes", "zone=a") > 0.0);
        assert!(scrape.text.contains("# HELP process_resident_memory_bytes "));
        scrape.has("old_total", r"zone=a path=a\b", 2).has("old_level", "zone=b", -3).has(
            "old_seconds_bucket",
            "le=0.25",
            1,
        );
        metrics.bridge_metrics_024().unwrap();
        let other = Metrics::builder().build().unwrap();
        let error = other.bridge_metrics_024().unwrap_err().to_string();
        assert!(error.contains("0.24 is already installed"), "{error}");
    });
}

#[cfg(feature = "metrics-024")]
#[test]
fn install_bridges_metrics_024() {
    in_own_process(|| {
        let metrics = Metrics::builder().install().unwrap();
        metrics_024::counter!("old_total").increment(2);
        Scrape::of(&metrics).has("old_total", "", 2);
        metrics.bridge_metrics_024().unwrap();
    });
}

#[cfg(feature = "metrics-024")]
#[test]
fn install_leaves_metrics_024_the_recorder_that_it_has_and_says_so() {
    in_own_process(|| {
        let theirs = metrics_exporter_024::PrometheusBuilder::new().install_recorder().unwrap();
        warnings_about("");
        let metrics = Metrics::builder().install().unwrap();
        metrics_024::counter!("old_total").increment(2);
        assert!(theirs.render().contains("old_total 2"));
        Scrape::of(&metrics).lacks("old_total", "");
        assert_eq!(warnings_about("`metrics` 0.24 has a global recorder").len(), 1);
    });
}
