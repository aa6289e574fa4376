//! The values that a request has yet to add to its families, while those wait for its labels.

use std::collections::BTreeMap;

use crate::{
    histogram::Amount,
    schema::{Family, FamilyId, FamilyMask, MetricType},
};

/// Past this many, a histogram's sample joins one that falls in the same buckets. Counts, sums and
/// buckets stay exact, and an endless stream takes bounded memory.
const KEPT_APART: usize = 16;

#[derive(Debug)]
pub(crate) struct Samples {
    families: FamilyMask,
    /// For each of `families`: a counter's sum, or a histogram's first sample.
    first: [f64; FamilyId::COUNT],
    /// The histograms' further samples.
    more: Vec<(FamilyId, Amount)>,
    /// Past [`KEPT_APART`], the position in `more` for each family and pair of buckets.
    positions: BTreeMap<(usize, (usize, i16)), usize>,
}

/// For an event that adds 1 to each of its families.
pub(crate) static NO_SAMPLES: Samples = Samples::new();

impl Default for Samples {
    fn default() -> Self {
        Self::new()
    }
}

impl Samples {
    const fn new() -> Self {
        Self {
            families: FamilyMask::NONE,
            first: [0.0; FamilyId::COUNT],
            more: Vec::new(),
            positions: BTreeMap::new(),
        }
    }

    /// Includes a family that [takes no sample](FamilyMask::COUNTS_EVENTS).
    #[inline]
    pub(crate) fn count_in(&mut self, family: FamilyId) {
        debug_assert!(FamilyMask::COUNTS_EVENTS.has(family));
        self.families.add(family);
    }

    /// Gives a family its one sample.
    #[inline]
    pub(crate) fn set(&mut self, family: FamilyId, value: f64) {
        self.families.add(family);
        self.first[family.index()] = value;
    }

    /// Adds to a counter's sum, or gives a histogram one more sample.
    pub(crate) fn add(&mut self, family: &Family, value: f64) {
        if !self.families.has(family.id) {
            return self.set(family.id, value);
        }
        let MetricType::Histogram(layout) = &family.kind else {
            return self.first[family.id.index()] += value;
        };
        let end = self.more.len();
        let position = match end {
            ..KEPT_APART => end,
            _ => *self.positions.entry((family.id.index(), layout.bins(value))).or_insert(end),
        };
        match self.more.get_mut(position) {
            Some((_, alike)) => (alike.count, alike.sum) = (alike.count + 1, alike.sum + value),
            None => self.more.push((family.id, value.into())),
        }
    }

    /// Moves all of `other` here. It must have none of the same families.
    pub(crate) fn take_from(&mut self, other: &mut Self) {
        other.families.iter().for_each(|family| self.set(family, other.first(family)));
        self.more.extend_from_slice(&other.more);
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

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.families = FamilyMask::NONE;
        if !self.more.is_empty() {
            self.more.clear();
            self.positions.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn endless_samples_take_bounded_room_and_keep_their_count_and_sum() {
        let schema = crate::Metrics::builder().schema();
        let (family, mut samples) = (&schema[FamilyId::DURATION], Samples::default());
        for _ in 0..2 {
            (0..10_000).for_each(|n| samples.add(family, f64::from(1 << (n % 4))));
            let amounts = || samples.more().iter().map(|(_, amount)| amount);
            assert_eq!(amounts().count(), KEPT_APART + 4);
            assert_eq!(amounts().map(|amount| amount.count).sum::<u64>(), 9_999);
            let sum = amounts().map(|amount| amount.sum).sum::<f64>() + samples.first(family.id);
            assert_eq!(sum, 2_500.0 * 15.0);
            samples.clear();
        }
    }
}
