use metrics_exporter_otel::OpenTelemetryRecorder;
use opentelemetry::metrics::MeterProvider;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use tower_meter::{BuildError, Meter, MetricsBuilder};

/// `provider` has your OTLP exporter.
pub fn meter(builder: MetricsBuilder, provider: &SdkMeterProvider) -> Result<Meter, BuildError> {
    let recorder = OpenTelemetryRecorder::new(provider.meter("tower-meter"));
    for (name, bounds) in builder.histograms()? {
        recorder.set_histogram_bounds(&name.into(), bounds);
    }
    builder.build_with_recorder_024(recorder)
}
