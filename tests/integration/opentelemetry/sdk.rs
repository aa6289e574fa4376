//! An SDK at its defaults, and what it exports.

use std::{collections::BTreeMap, ops::Deref, time::Duration};

use opentelemetry::{KeyValue, Value, metrics::MeterProvider};
use opentelemetry_sdk::metrics::{
    InMemoryMetricExporter, InMemoryMetricExporterBuilder, MeterProviderBuilder, PeriodicReader,
    SdkMeterProvider, Temporality,
    data::{AggregatedMetrics, Metric, MetricData, ResourceMetrics},
    reader::MetricReader,
};
use tower_meter::{BuildError, Meter, MetricsBuilder};

use crate::support::{Labels, Rig, Scrape};

pub const DURATION: &str = "http.server.request.duration_count";
pub const ACTIVE: &str = "http.server.active_requests";
pub const CLIENT_DURATION: &str = "http.client.request.duration_count";

/// A provider with one reader, of cumulative temporality.
pub struct Sdk {
    provider: SdkMeterProvider,
    reader: Reader,
}

/// One of a provider's readers. It exports on the calling thread, and only when it is told to.
pub struct Reader(PeriodicReader<InMemoryMetricExporter>);

/// One instrument of an export.
#[derive(Debug, Default)]
pub struct Instrument {
    /// As the conventions spell it.
    pub kind: &'static str,
    pub unit: String,
    pub description: String,
    pub bounds: Vec<f64>,
    pub points: Vec<Point>,
}

#[derive(Debug)]
pub struct Point {
    pub attributes: BTreeMap<String, Value>,
    /// The value, or a histogram's count and sum, each with the suffix that Prometheus would give it.
    values: Vec<(&'static str, f64)>,
}

impl Sdk {
    pub fn new() -> Self {
        let reader = Reader::new(Temporality::Cumulative);
        Self { provider: reader.join(SdkMeterProvider::builder()).build(), reader }
    }

    pub fn build(&self, builder: MetricsBuilder) -> Result<Meter, BuildError> {
        builder.build_with_opentelemetry(&self.provider.meter("test"))
    }

    pub fn with_meter(builder: MetricsBuilder) -> (Self, Meter) {
        let sdk = Self::new();
        let meter = sdk.build(builder).unwrap();
        (sdk, meter)
    }

    pub fn with_rig(builder: MetricsBuilder) -> (Self, Rig) {
        let (sdk, meter) = Self::with_meter(builder);
        (sdk, Rig::new(meter, || unreachable!("the SDK has the series")))
    }
}

impl Deref for Sdk {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.reader
    }
}

impl Reader {
    pub fn new(temporality: Temporality) -> Self {
        let exporter = InMemoryMetricExporterBuilder::new().with_temporality(temporality).build();
        Self(PeriodicReader::builder(exporter).with_interval(Duration::from_secs(86_400)).build())
    }

    pub fn join(&self, provider: MeterProviderBuilder) -> MeterProviderBuilder {
        provider.with_reader(self.0.clone())
    }

    /// A meter whose provider has a reader of each of these temporalities.
    pub fn all<const N: usize>(
        temporalities: [Temporality; N],
        builder: MetricsBuilder,
    ) -> ([Self; N], Meter, SdkMeterProvider) {
        let readers = temporalities.map(Self::new);
        let provider =
            readers.iter().fold(SdkMeterProvider::builder(), |to, one| one.join(to)).build();
        (readers, builder.build_with_opentelemetry(&provider.meter("test")).unwrap(), provider)
    }

    /// Exports now, and returns the instruments by name.
    pub fn instruments(&self) -> BTreeMap<String, Instrument> {
        let mut export = ResourceMetrics::default();
        self.0.collect(&mut export).unwrap();
        let metrics = export.scope_metrics().flat_map(|scope| scope.metrics());
        metrics.map(|metric| (metric.name().to_owned(), Instrument::of(metric))).collect()
    }

    /// Exports now, and returns the points as the series of a scrape. None is the SDK's overflow.
    pub fn export(&self) -> Scrape {
        let mut scrape = Scrape { text: String::new(), samples: BTreeMap::new() };
        for (name, instrument) in self.instruments() {
            for Point { attributes, values } in instrument.points {
                assert!(!attributes.contains_key("otel.metric.overflow"), "{name} overflowed");
                let labels = attributes.into_iter().map(|(key, value)| (key, value.to_string()));
                let labels = Labels::from_iter(labels);
                for (suffix, value) in values {
                    scrape.text += &format!("{name}{suffix} {labels:?} {value}\n");
                    scrape.samples.insert((format!("{name}{suffix}"), labels.clone()), value);
                }
            }
        }
        scrape
    }
}

impl Instrument {
    fn of(metric: &Metric) -> Self {
        let (unit, description) = (metric.unit().into(), metric.description().into());
        let mut instrument = Self { unit, description, ..Self::default() };
        match metric.data() {
            AggregatedMetrics::F64(data) => instrument.read(data, |value| value),
            AggregatedMetrics::U64(data) => instrument.read(data, |value| value as f64),
            AggregatedMetrics::I64(data) => instrument.read(data, |value| value as f64),
        }
        instrument
    }

    fn read<T: Copy>(&mut self, data: &MetricData<T>, float: fn(T) -> f64) {
        match data {
            MetricData::Gauge(gauge) => {
                self.kind = "gauge";
                for point in gauge.data_points() {
                    self.add(point.attributes(), vec![("", float(point.value()))]);
                }
            }
            MetricData::Sum(sum) => {
                self.kind = if sum.is_monotonic() { "counter" } else { "updowncounter" };
                for point in sum.data_points() {
                    self.add(point.attributes(), vec![("", float(point.value()))]);
                }
            }
            MetricData::Histogram(histogram) => {
                self.kind = "histogram";
                for point in histogram.data_points() {
                    self.bounds = point.bounds().collect();
                    let (count, sum) = (point.count() as f64, float(point.sum()));
                    self.add(point.attributes(), vec![("_count", count), ("_sum", sum)]);
                }
            }
            MetricData::ExponentialHistogram(_) => unreachable!("no view asks for one"),
        }
    }

    fn add<'a>(
        &mut self,
        attributes: impl Iterator<Item = &'a KeyValue>,
        values: Vec<(&'static str, f64)>,
    ) {
        let attributes = attributes.map(|pair| (pair.key.to_string(), pair.value.clone()));
        self.points.push(Point { attributes: attributes.collect(), values });
    }
}
