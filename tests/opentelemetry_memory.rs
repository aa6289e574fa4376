//! The heap under OpenTelemetry's SDK. It is counted for the whole process, so there is one test.

#![cfg(all(feature = "axum", feature = "opentelemetry"))]

mod support;

use std::{alloc::System, time::Duration};

use opentelemetry::metrics::MeterProvider;
use opentelemetry_sdk::metrics::{
    InMemoryMetricExporterBuilder, SdkMeterProvider, Temporality,
    data::{AggregatedMetrics, MetricData, ResourceMetrics},
};
use stats_alloc::{INSTRUMENTED_SYSTEM as ALLOCATOR, StatsAlloc};
use support::*;
use tower_meter::Metrics;

#[global_allocator]
static GLOBAL: &StatsAlloc<System> = &ALLOCATOR;

const VALUES: usize = 100_000;
const AT_ONCE: usize = 250;

fn live_bytes() -> usize {
    let stats = ALLOCATOR.stats();
    stats.bytes_allocated - stats.bytes_deallocated
}

/// The requests in an export that have their own signature.
fn named_requests(export: &ResourceMetrics) -> u64 {
    let mut metrics = export.scope_metrics().flat_map(|scope| scope.metrics());
    let requests = metrics.find(|metric| metric.name() == REQUESTS).unwrap();
    let AggregatedMetrics::U64(MetricData::Sum(sum)) = requests.data() else {
        panic!("{requests:?} is no counter");
    };
    let named = sum.data_points().filter(|point| {
        point.attributes().any(|attribute| attribute.value.as_str().starts_with("tenant"))
    });
    named.map(|point| point.value()).sum()
}

#[test]
fn memory_stays_flat_while_values_come_and_go() {
    let exporter =
        InMemoryMetricExporterBuilder::new().with_temporality(Temporality::Delta).build();
    let provider = SdkMeterProvider::builder().with_periodic_exporter(exporter.clone()).build();
    let builder = Metrics::builder().keep_retired_for(Duration::ZERO);
    let meter = builder.build_with_opentelemetry(&provider.meter("test")).unwrap();
    let app = measured(routes(1), &meter);

    let (mut exported, mut heap) = (0, Vec::with_capacity(VALUES / AT_ONCE));
    for first in (0..VALUES).step_by(AT_ONCE) {
        let tenants = Vec::from_iter((first..first + AT_ONCE).map(|n| format!("tenant{n:06}")));
        meter.allow("signature", &tenants).unwrap();
        for tenant in &tenants {
            call("GET /r0").signature(tenant).to(&app);
        }
        meter.retire("signature", &tenants).unwrap();
        provider.force_flush().unwrap();
        exported +=
            exporter.get_finished_metrics().unwrap().iter().map(named_requests).sum::<u64>();
        exporter.reset();
        heap.push(live_bytes());
    }

    assert_eq!(exported, VALUES as u64);
    let peaks = Vec::from_iter(heap.chunks(heap.len() / 4).map(|part| *part.iter().max().unwrap()));
    println!("The most bytes in each quarter: {peaks:?}");
    // Less than two bytes for each value that came between them.
    assert!(peaks[3] < peaks[1] + VALUES, "{peaks:?}");
}
