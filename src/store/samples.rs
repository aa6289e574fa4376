//! What a request has to add to its families, while that waits for its labels.

use crate::{
    histogram::Amount,
    schema::{Family, FamilyId, FamilyMask, MetricType},
};

/// Past this many, a sample joins one that falls in the same buckets. Counts, sums and buckets stay
/// exact, and an endless stream takes bounded memory.
const KEPT_APART: usize = 16;

#[derive(Debug)]
pub(crate) struct Samples {
    families: FamilyMask,
    /// For each of `families`: a counter's sum, or a histogram's first sample.
    first: [f64; FamilyId::COUNT],
    /// The histograms' further samples.
    more: Vec<(FamilyId, Amount)>,
}

impl Default for Samples {
    fn default() -> Self {
        Self { families: FamilyMask::default(), first: [0.0; FamilyId::COUNT], more: Vec::new() }
    }
}

impl Samples {
    /// Gives a family its one sample.
    pub(crate) fn set(&mut self, family: FamilyId, value: f64) {
        self.families.add(family);
        self.first[family.index()] = value;
    }

    pub(crate) fn add(&mut self, family: &Family, value: f64) {
        if !self.families.has(family.id) {
            return self.set(family.id, value);
        }
        let MetricType::Histogram(layout) = &family.kind else {
            return self.first[family.id.index()] += value;
        };
        let mut others = self.more.iter_mut().skip(KEPT_APART).filter(|(id, _)| *id == family.id);
        let bins = layout.bins(value);
        match others.find(|(_, other)| layout.bins(other.value) == bins) {
            Some((_, alike)) => (alike.count, alike.sum) = (alike.count + 1, alike.sum + value),
            None => self.more.push((family.id, value.into())),
        }
    }

    /// `other` must have none of the same families.
    pub(crate) fn take_from(&mut self, other: &mut Self) {
        other.families.iter().for_each(|family| self.set(family, other.first(family)));
        self.more.append(&mut other.more);
        other.clear();
    }

    pub(crate) fn families(&self) -> FamilyMask {
        self.families
    }

    pub(super) fn first(&self, family: FamilyId) -> f64 {
        self.first[family.index()]
    }

    pub(super) fn more(&self) -> &[(FamilyId, Amount)] {
        &self.more
    }

    pub(crate) fn clear(&mut self) {
        self.families = FamilyMask::default();
        self.more.clear();
    }
}
