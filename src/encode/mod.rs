//! A snapshot of families, and the formats that it is written in.

mod format;
mod label_text;
mod lines;
mod open_metrics;
#[cfg(feature = "protobuf")]
mod protobuf;

use std::sync::Arc;

pub(crate) use self::{format::Format, label_text::LabelText, lines::text};
use crate::{
    clock::Seconds,
    histogram::Histogram,
    reason_counts::ReasonCounts,
    schema::{self, FamilyId, LabelId, Schema},
};

/// A family's type as a scrape shows it. Unlike the layer's own types, it can be a summary.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ExposedType {
    Counter,
    Gauge,
    /// Merged text gave no type.
    Untyped,
    /// Holds the finite upper bounds of the buckets.
    Histogram(Arc<[f64]>),
    /// Holds the ranks of the quantiles, from 0 to 1.
    Summary(Arc<[f64]>),
}

impl ExposedType {
    /// The endings that the samples of such a family add to its name.
    pub(crate) fn suffixes(&self) -> &'static [&'static str] {
        match self {
            Self::Counter | Self::Gauge | Self::Untyped => &[""],
            Self::Histogram(_) => &["_bucket", "_sum", "_count"],
            Self::Summary(_) => &["", "_sum", "_count"],
        }
    }

    /// Every name that such a family takes up in a scrape: `name`, and those of its samples.
    pub(crate) fn names(&self, name: &str) -> impl Iterator<Item = String> {
        let suffixes = self.suffixes().iter().filter(|suffix| !suffix.is_empty());
        suffixes.chain(&[""]).map(move |suffix| format!("{name}{suffix}"))
    }
}

impl From<&schema::MetricType> for ExposedType {
    fn from(kind: &schema::MetricType) -> Self {
        match kind {
            schema::MetricType::Counter => Self::Counter,
            schema::MetricType::Gauge => Self::Gauge,
            schema::MetricType::Histogram(layout) => Self::Histogram(Arc::clone(&layout.bounds)),
        }
    }
}

/// The value of one series at the time of a scrape.
#[derive(Debug)]
pub(crate) enum MetricPoint {
    Integer(u64),
    Float(f64),
    Histogram(Box<Histogram>),
    Summary { quantiles: Vec<f64>, sum: f64, count: u64 },
}

/// One label set of a family, with its value.
#[derive(Debug)]
pub(crate) struct TimeSeries {
    pub(crate) labels: LabelText,
    pub(crate) value: MetricPoint,
    /// The Unix time at which the series began at zero, if that is known. Only protobuf carries it.
    #[cfg_attr(not(feature = "protobuf"), expect(dead_code))]
    pub(crate) start: Option<Seconds>,
}

/// All the series of one metric name, as a scrape shows them.
#[derive(Debug)]
pub(crate) struct MetricFamily {
    pub(crate) name: Arc<str>,
    pub(crate) help: Option<Arc<str>>,
    pub(crate) kind: ExposedType,
    pub(crate) series: Vec<TimeSeries>,
}

impl MetricFamily {
    /// One of the layer's families, with no series yet.
    pub(crate) fn of(family: &schema::Family) -> Self {
        Self {
            name: Arc::clone(&family.exposed),
            help: Some(Arc::clone(&family.help)),
            kind: ExposedType::from(&family.kind),
            series: Vec::new(),
        }
    }

    /// One of the layer's counters whose only label is `reason`, unless it is disabled.
    pub(crate) fn by_reason(schema: &Schema, id: FamilyId, counts: &ReasonCounts) -> Option<Self> {
        let family = schema.enabled().find(|family| family.id == id)?;
        let series = counts.read().into_iter().map(|(reason, counted)| {
            let reason = (Arc::clone(&schema.labels[LabelId::REASON].exposed), reason.into());
            TimeSeries {
                labels: LabelText::new([reason].into_iter().chain(schema.labels.defaults.clone())),
                value: MetricPoint::Integer(counted.count),
                start: Some(counted.start),
            }
        });
        Some(Self { series: series.collect(), ..Self::of(family) })
    }
}

/// Families in the order of their names, each with series in the order of their labels.
#[derive(Debug)]
pub(crate) struct Snapshot(Vec<MetricFamily>);

impl Snapshot {
    /// No two families may share a name, or the name of a sample.
    pub(crate) fn new(mut families: Vec<MetricFamily>) -> Self {
        families.retain(|family| !family.series.is_empty());
        families.sort_by(|a, b| a.name.cmp(&b.name));
        for family in &mut families {
            family.series.sort_unstable_by(|a, b| a.labels.cmp(&b.labels));
        }
        Self(families)
    }
}
