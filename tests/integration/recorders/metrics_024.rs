//! The recorders and macros of `metrics` 0.24.

#![cfg(all(feature = "axum", feature = "metrics-024"))]

use crate::support::*;
use metrics_024::{counter, gauge, histogram};
use metrics_exporter_024::{Matcher, PrometheusBuilder, PrometheusRecorder};
use tower_meter::{Meter, Metrics, MetricsBuilder, RequestMetrics, Source, names};

/// An exporter with the buckets of [`builder`].
fn exporter() -> PrometheusRecorder {
    let mut exporter = PrometheusBuilder::new();
    for (name, bounds) in builder().histograms().unwrap() {
        exporter = exporter.set_buckets_for_metric(Matcher::Full(name), &bounds).unwrap();
    }
    exporter.build_recorder()
}

fn builder() -> MetricsBuilder {
    Metrics::builder()
        .default_label("zone", "a")
        .label("model", Source::header("model"))
        .allow("model", ["known"])
        .labels_for(names::IN_FLIGHT, ["model"])
        .request_histogram("runtime_seconds", "Time in the model.", [0.1, 1.0])
        .request_counter("cost_total", "Money spent.")
}

#[test]
fn a_given_recorder_gets_every_kind_of_series() {
    let recorder = exporter();
    let handle = recorder.handle();
    let rig =
        Rig::new(builder().build_with_recorder_024(recorder).unwrap(), move || handle.render());
    let streams = ["known", "new"].map(|model| {
        let stream = rig.start(call("POST /a").header("model", model)).stream(200);
        (0..50).for_each(|_| stream.mark_tokens(2));
        (0..100).for_each(|_| stream.observe("runtime_seconds", 0.1));
        stream.observe("cost_total", 3.0);
        stream
    });
    rig.scrape().has(names::OUTPUT_TOKENS, "", 100).has(IN_FLIGHT, "model=known zone=a", 1).has(
        IN_FLIGHT,
        "model=_OTHER",
        1,
    );

    streams.into_iter().for_each(Open::end);
    drop(rig.start(call("GET /b")));
    let export = rig.scrape();
    for model in ["known", "new"] {
        let labels = &format!("method=POST route=/a status=200 model={model} zone=a");
        export
            .has(REQUESTS, labels, 1)
            .has(DURATION_COUNT, labels, 1)
            .has(names::OUTPUT_TOKENS, labels, 100)
            .has("http_time_between_tokens_seconds_count", labels, 49)
            .has("cost_total", labels, 3);
    }
    export
        .has("runtime_seconds_bucket", "le=0.1", 200)
        .has(INCOMPLETE, "route=/b status=499", 1)
        .has(IN_FLIGHT, "", 0)
        .has(names::LABEL_SETS, "", 3);
    assert_eq!(export.values("runtime_seconds_bucket", "le"), ["+Inf", "0.1", "1"]);
    assert!(export.text.contains("# HELP runtime_seconds Time in the model.\n"), "{}", export.text);
}

#[test]
fn the_global_recorder_is_found_late_and_shared_with_the_apps_macros() {
    in_own_process(|| {
        let recorder = exporter();
        let handle = recorder.handle();
        let rig =
            Rig::new(builder().build_with_global_recorder_024().unwrap(), move || handle.render());
        rig.meter.declare_series("GET".parse().unwrap(), "/a", &[500], &[]).unwrap();
        let early = rig.start(call("GET /a").header("model", "known"));

        metrics_024::set_global_recorder(recorder).unwrap();
        rig.start(call("GET /a")).end(200);
        metrics_024::counter!("cache_hits_total", early.labels_024()).increment(1);
        let export = rig.scrape();
        export
            .has(REQUESTS, "status=200 zone=a", 1)
            .has(REQUESTS, "status=500", 0)
            .has(IN_FLIGHT, "model=known", 1)
            .has("cache_hits_total", "model=known signature= zone=a", 1);
        assert!(
            export.text.contains("# HELP http_request_duration_seconds Time"),
            "{}",
            export.text
        );

        early.end(200);
        rig.scrape().has(REQUESTS, "", 2).has(IN_FLIGHT, "", 0);
    });
}

#[test]
fn the_endpoints_settings_are_refused() {
    let cases = [
        ("exemplars", builder().exemplars(true)),
        #[cfg(feature = "protobuf")]
        ("native_histograms", builder().native_histograms(true)),
        ("before_scrape", builder().before_scrape(|| {})),
        ("quantiles_for", builder().quantiles_for("load", [0.5])),
        ("max_app_series", builder().max_app_series(10)),
        ("expire_idle_app_series", builder().expire_idle_app_series(std::time::Duration::MAX)),
    ];
    for (setter, builder) in cases {
        let given = builder.clone().build_with_recorder_024(metrics_024::NoopRecorder);
        let of_025 = builder.clone().build_with_global_recorder();
        for result in [given, of_025, builder.build_with_global_recorder_024()] {
            let message = result.unwrap_err().to_string();
            assert!(message.contains(&format!("`{setter}` cannot configure")), "{message}");
        }
    }
}

/// A request's labels in the macros of `metrics` 0.24, bridged to the endpoint.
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
