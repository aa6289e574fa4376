//! An OpenTelemetry SDK provider whose exporter only counts what it is given.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use opentelemetry_sdk::{
    error::OTelSdkResult,
    metrics::{
        SdkMeterProvider, Temporality,
        data::{AggregatedMetrics, MetricData, ResourceMetrics},
        exporter::PushMetricExporter,
    },
};

use crate::contenders::Recorded;

#[derive(Clone, Default)]
struct Counting(Arc<Mutex<Recorded>>);

impl PushMetricExporter for Counting {
    async fn export(&self, batch: &ResourceMetrics) -> OTelSdkResult {
        let mut recorded = Recorded::default();
        for metric in batch.scope_metrics().flat_map(|scope| scope.metrics()) {
            if let AggregatedMetrics::F64(MetricData::Histogram(histogram)) = metric.data()
                && metric.name() == "http.server.request.duration"
            {
                recorded.label_sets = histogram.data_points().count();
                recorded.seconds = histogram.data_points().map(|point| point.sum()).sum();
                recorded.requests = histogram.data_points().map(|point| point.count()).sum();
            }
        }
        *self.0.lock().unwrap() = recorded;
        Ok(())
    }

    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }

    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        Ok(())
    }

    fn temporality(&self) -> Temporality {
        Temporality::Cumulative
    }
}

/// The provider, and a way to read what it holds.
pub fn provider() -> (SdkMeterProvider, impl Fn() -> Recorded + Send + Sync) {
    let exporter = Counting::default();
    let provider = SdkMeterProvider::builder().with_periodic_exporter(exporter.clone()).build();
    let flushed = provider.clone();
    (provider, move || {
        flushed.force_flush().unwrap();
        *exporter.0.lock().unwrap()
    })
}
