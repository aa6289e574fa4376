//! A snapshot of families, and the formats that it is written in.

mod format;
mod lines;
mod open_metrics;
#[cfg(feature = "protobuf")]
mod protobuf;

pub(crate) use self::{format::Format, lines::text};
use crate::store::MetricFamily;

/// Families in the order of their names, each with series in the order of their labels.
#[derive(Debug)]
pub(crate) struct Snapshot(Vec<MetricFamily>);

impl Snapshot {
    /// Keeps the families that have a series. No two of those may share a name, or that of a sample.
    pub(crate) fn new(mut families: Vec<MetricFamily>) -> Self {
        families.retain(|family| !family.series.is_empty());
        families.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        for family in &mut families {
            family.series.sort_unstable_by(|a, b| a.labels.cmp(&b.labels));
        }
        Self(families)
    }

    fn families(&self) -> &[MetricFamily] {
        &self.0
    }

    fn find(&self, name: &str) -> Option<&MetricFamily> {
        let position = self.0.binary_search_by_key(&name, |family| &family.name).ok()?;
        Some(&self.0[position])
    }
}
