//! Samples that wait for their request's labels.

use crate::{
    schema::{Family, FamilyMask, Kind},
    store::Sample,
};

/// Past this many, a sample joins one that falls in the same buckets. Counts, sums and buckets stay
/// exact, and an endless stream takes bounded memory.
const KEPT_APART: usize = 16;

#[derive(Debug, Default)]
pub(super) struct Samples {
    list: Vec<Sample>,
    /// The families that have any.
    families: FamilyMask,
}

impl Samples {
    #[inline]
    pub(super) fn add(&mut self, family: &Family, value: f64) {
        if family.enabled && (self.list.len() < KEPT_APART || !self.merge(family, value)) {
            self.list.push(Sample::new(family.id, value));
            self.families.add(family.id);
        }
    }

    #[cold]
    fn merge(&mut self, family: &Family, value: f64) -> bool {
        let is_alike = |other: f64| match &family.kind {
            Kind::Histogram(layout) => layout.are_alike(value, other),
            Kind::Counter | Kind::Gauge => true,
        };
        let mut of_family = self.list.iter_mut().filter(|sample| sample.family == family.id);
        let Some(sample) = of_family.find(|sample| is_alike(sample.amount.value)) else {
            return false;
        };
        sample.amount.count += 1;
        sample.amount.sum += value;
        true
    }

    #[inline]
    pub(super) fn take_from(&mut self, other: &mut Self) {
        if !other.list.is_empty() {
            other.families.iter().for_each(|family| self.families.add(family));
            self.list.extend_from_slice(&other.list);
            other.clear();
        }
    }

    pub(super) fn list(&self) -> &[Sample] {
        &self.list
    }

    pub(super) fn families(&self) -> FamilyMask {
        self.families
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        self.list.clear();
        self.families = FamilyMask::default();
    }
}
