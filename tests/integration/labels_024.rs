//! A request's labels in the macros of `metrics` 0.24, bridged to the endpoint.

#![cfg(all(feature = "axum", feature = "metrics-024"))]

use crate::support::*;
use metrics_024::{counter, gauge, histogram};
use tower_meter::{Meter, Metrics, RequestMetrics, Source};

#[test]
fn both_versions_write_the_same_bounded_series() {
    in_own_process(|| {
        let process = metrics_process::Collector::default();
        let metrics = Metrics::builder()
            .default_label("zone", "a\\b")
            .label("model", Source::header("model"))
            .allow("model", ["known"])
            .before_scrape(move || process.collect())
            .install()
            .unwrap();
        let rig = Rig::new(Meter::clone(&metrics), move || metrics.render());

        for model in ["known", "junk1", "junk2"] {
            let request = rig.start(call("GET /a").header("model", model));
            counter!("hits_total", request.labels_024()).increment(1);
            tower_meter::metrics::counter!("hits_total", request.labels()).increment(10);
            histogram!("wait_seconds", request.labels_024()).record(0.5);
        }
        gauge!("load_seconds", rig.meter.labels_024(&[("model", "known")]).unwrap()).set(2.0);

        let scrape = rig.scrape();
        let known = "model=known signature= zone=a\\b";
        scrape
            .has("hits_total", known, 11)
            .has("hits_total", "model=_OTHER", 22)
            .has("wait_seconds_sum", known, 0.5)
            .has("load_seconds", known, 2);
        assert_eq!(scrape.count("hits_total", ""), 2);
        assert_eq!(scrape.count("process_start_time_seconds", "zone=a\\b"), 1);
        assert!(
            rig.meter.labels_024(&[("route", "/a")]).unwrap_err().to_string().contains("route")
        );
        assert_eq!(RequestMetrics::default().labels_024(), []);
    });
}
