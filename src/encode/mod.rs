//! A snapshot of families, and the formats that it is written in.

mod format;
mod label_text;
mod lines;
mod open_metrics;
#[cfg(feature = "protobuf")]
mod protobuf;

use std::sync::Arc;

pub(crate) use self::{format::Format, label_text::LabelText, lines::text};
use crate::{histogram::Histogram, schema};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Kind {
    Counter,
    Gauge,
    /// With its bounds.
    Histogram(Arc<[f64]>),
    /// With its quantiles.
    Summary(Arc<[f64]>),
}

impl Kind {
    /// What its lines add to the family's name.
    pub(crate) fn suffixes(&self) -> &'static [&'static str] {
        match self {
            Self::Counter | Self::Gauge => &[""],
            Self::Histogram(_) => &["_bucket", "_sum", "_count"],
            Self::Summary(_) => &["", "_sum", "_count"],
        }
    }

    /// The names that no other family may have or make.
    pub(crate) fn names(&self, name: &str) -> impl Iterator<Item = String> {
        let suffixes = self.suffixes().iter().filter(|suffix| !suffix.is_empty());
        suffixes.chain(&[""]).map(move |suffix| format!("{name}{suffix}"))
    }
}

impl From<&schema::Kind> for Kind {
    fn from(kind: &schema::Kind) -> Self {
        match kind {
            schema::Kind::Counter => Self::Counter,
            schema::Kind::Gauge => Self::Gauge,
            schema::Kind::Histogram(layout) => Self::Histogram(Arc::clone(&layout.bounds)),
        }
    }
}

#[derive(Debug)]
pub(crate) enum Value {
    Integer(u64),
    Float(f64),
    Histogram(Box<Histogram>),
    Summary { quantiles: Vec<f64>, sum: f64, count: u64 },
}

#[derive(Debug)]
pub(crate) struct Series {
    pub(crate) labels: LabelText,
    pub(crate) value: Value,
}

#[derive(Debug)]
pub(crate) struct Family {
    pub(crate) name: Arc<str>,
    pub(crate) help: Option<Arc<str>>,
    pub(crate) kind: Kind,
    pub(crate) series: Vec<Series>,
}

impl Family {
    /// One of the layer's, with no series yet.
    pub(crate) fn of(family: &schema::Family) -> Self {
        Self {
            name: Arc::clone(&family.exposed),
            help: Some(Arc::clone(&family.help)),
            kind: Kind::from(&family.kind),
            series: Vec::new(),
        }
    }
}

/// Families in the order of their names, each with series in the order of their labels.
#[derive(Debug)]
pub(crate) struct Snapshot(Vec<Family>);

impl Snapshot {
    /// Families that share a name must be of one kind, and are joined.
    pub(crate) fn new(mut families: Vec<Family>) -> Self {
        families.retain(|family| !family.series.is_empty());
        families.sort_by(|a, b| a.name.cmp(&b.name));
        families.dedup_by(|later, first| {
            let is_same = later.name == first.name;
            if is_same {
                first.series.append(&mut later.series);
            }
            is_same
        });
        for family in &mut families {
            family.series.sort_unstable_by(|a, b| a.labels.cmp(&b.labels));
        }
        Self(families)
    }
}
