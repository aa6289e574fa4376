//! The values that a request has yet to add to its families, while those wait for its labels.

use std::collections::BTreeMap;

use crate::schema::{Family, FamilyId, FamilyMask, MetricType, histogram::Amount};

/// Past this many, a histogram's sample joins one that falls in the same buckets. Counts, sums and
/// buckets stay exact, and an endless stream takes bounded memory.
const KEPT_APART: usize = 16;

/// The families that an event writes to, and what it adds to those that take samples.
#[derive(Debug, Default)]
pub(crate) struct Samples {
    families: FamilyMask,
    amounts: Vec<(FamilyId, Amount)>,
    /// Past [`KEPT_APART`], the position in `amounts` for each family and pair of buckets.
    positions: BTreeMap<(usize, (usize, i16)), usize>,
}

/// For an event whose families take no samples.
pub(crate) static NO_SAMPLES: Samples =
    Samples { families: FamilyMask::NONE, amounts: Vec::new(), positions: BTreeMap::new() };

impl Samples {
    /// Includes a family that takes no sample, such as a count of requests.
    #[inline]
    pub(crate) fn include(&mut self, family: FamilyId) {
        self.families.add(family);
    }

    /// Adds to a counter's sum, or gives a histogram one more sample.
    #[inline]
    pub(crate) fn add(&mut self, family: &Family, value: f64) {
        let alike =
            if self.families.has(family.id) { self.find_alike(family, value) } else { None };
        match alike {
            Some((_, amount)) => {
                amount.count += 1;
                amount.sum += value;
            }
            None => self.push(family.id, value),
        }
    }

    /// Adds a sample that joins no other.
    #[inline]
    pub(crate) fn push(&mut self, family: FamilyId, value: f64) {
        self.amounts.push((family, value.into()));
        self.families.add(family);
    }

    /// The amount that a further value of `family` can join. If there is none, the caller has to
    /// add one at the end.
    fn find_alike(&mut self, family: &Family, value: f64) -> Option<&mut (FamilyId, Amount)> {
        let MetricType::Histogram(layout) = &family.kind else {
            return self.amounts.iter_mut().find(|(id, _)| *id == family.id);
        };
        let end = self.amounts.len();
        if end < KEPT_APART {
            return None;
        }
        let position = self.positions.entry((family.id.index(), layout.bins(value))).or_insert(end);
        self.amounts.get_mut(*position)
    }

    /// Moves all of `other` here.
    pub(crate) fn take_from(&mut self, other: &mut Self) {
        self.families = self.families | other.families;
        self.amounts.append(&mut other.amounts);
        other.clear();
    }

    pub(crate) fn families(&self) -> FamilyMask {
        self.families
    }

    pub(super) fn amounts(&self) -> &[(FamilyId, Amount)] {
        &self.amounts
    }

    #[inline]
    pub(crate) fn clear(&mut self) {
        self.families = FamilyMask::NONE;
        self.amounts.clear();
        if !self.positions.is_empty() {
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
            for n in 0..10_000 {
                samples.add(family, f64::from(1 << (n % 4)));
            }
            let amounts = || samples.amounts().iter().map(|(_, amount)| amount);
            assert_eq!(amounts().count(), KEPT_APART + 4);
            assert_eq!(amounts().map(|amount| amount.count).sum::<u64>(), 10_000);
            let sum = amounts().map(|amount| amount.sum).sum::<f64>();
            assert_eq!(sum, 2_500.0 * 15.0);
            samples.clear();
        }
    }
}
