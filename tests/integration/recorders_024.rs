//! Recording into a recorder of `metrics` 0.24: OpenTelemetry's, with the SDK's in-memory exporter.

#![cfg(all(feature = "axum", feature = "metrics-024"))]

#[path = "recipes/otlp.rs"]
mod otlp;

use std::fmt::Write;

use crate::support::*;
use metrics_exporter_otel::OpenTelemetryRecorder;
use opentelemetry::{KeyValue, metrics::MeterProvider};
use opentelemetry_sdk::metrics::{
    InMemoryMetricExporter, SdkMeterProvider,
    data::{AggregatedMetrics, Metric, MetricData},
};
use tower_meter::{Metrics, MetricsBuilder, Source, names};

#[derive(Clone)]
struct Sdk {
    provider: SdkMeterProvider,
    exporter: InMemoryMetricExporter,
}

impl Sdk {
    fn new() -> Self {
        let exporter = InMemoryMetricExporter::default();
        let provider = SdkMeterProvider::builder().with_periodic_exporter(exporter.clone()).build();
        Self { provider, exporter }
    }

    /// An export in the shape of a scrape. Its buckets are not cumulative.
    fn export(&self) -> String {
        self.provider.force_flush().unwrap();
        let export = self.exporter.get_finished_metrics().unwrap().pop().unwrap();
        export.scope_metrics().flat_map(|scope| scope.metrics()).map(lines).collect()
    }
}

fn lines(metric: &Metric) -> String {
    let name = metric.name();
    let mut text = format!("# {name} [{}] {}\n", metric.unit(), metric.description());
    let mut line = |suffix: &str, labels: Vec<&KeyValue>, value: f64| {
        let pairs = labels.iter().map(|pair| format!("{}=\"{}\"", pair.key, pair.value));
        let labels = format!("{{{}}}", Vec::from_iter(pairs).join(","));
        writeln!(text, "{name}{suffix}{} {value}", labels.trim_start_matches("{}")).unwrap();
    };
    match metric.data() {
        AggregatedMetrics::U64(MetricData::Sum(sum)) => {
            sum.data_points().for_each(|at| line("", at.attributes().collect(), at.value() as f64));
        }
        AggregatedMetrics::F64(MetricData::Gauge(gauge)) => {
            gauge.data_points().for_each(|at| line("", at.attributes().collect(), at.value()));
        }
        AggregatedMetrics::F64(MetricData::Histogram(histogram)) => {
            for at in histogram.data_points() {
                line("_count", at.attributes().collect(), at.count() as f64);
                for (bound, count) in at.bounds().zip(at.bucket_counts()) {
                    let le = KeyValue::new("le", bound.to_string());
                    line("_bucket", at.attributes().chain([&le]).collect(), count as f64);
                }
            }
        }
        other => panic!("{name} is {other:?}"),
    }
    text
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
fn the_manual_has_the_code_that_is_tested() {
    assert!(include_str!("../../docs/recorders.md").contains(include_str!("recipes/otlp.rs")));
}

#[test]
fn a_given_recorder_gets_every_kind_of_series() {
    let sdk = Sdk::new();
    let rig = Rig::new(otlp::meter(builder(), &sdk.provider).unwrap(), move || sdk.export());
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
    assert_eq!(export.values("runtime_seconds_bucket", "le"), ["0.1", "1"]);
    assert!(export.text.contains("# runtime_seconds [s] Time in the model.\n"), "{}", export.text);
}

#[test]
fn the_global_recorder_is_found_late_and_shared_with_the_apps_macros() {
    in_own_process(|| {
        let sdk = Sdk::new();
        let recorder = OpenTelemetryRecorder::new(sdk.provider.meter("app"));
        let rig =
            Rig::new(builder().build_with_global_recorder_024().unwrap(), move || sdk.export());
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
            export.text.contains("# http_request_duration_seconds [s] Time"),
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
