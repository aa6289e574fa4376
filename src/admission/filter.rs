//! Tells without a lock that admission has never seen a value: a counting Bloom filter.

use std::{
    hash::BuildHasher,
    sync::atomic::{AtomicU8, Ordering::Relaxed},
};

use foldhash::quality::RandomState;

use crate::schema::LabelId;

/// With 5,000 known values, one unknown value in a hundred is taken for known.
const COUNTERS: usize = 1 << 16;

/// Any thread may read it, and only the one that has admission locked writes it.
#[derive(Debug)]
pub(crate) struct ValueFilter {
    counters: Box<[AtomicU8]>,
    hasher: RandomState,
}

impl ValueFilter {
    pub(super) fn new() -> Self {
        let counters = (0..COUNTERS).map(|_| AtomicU8::new(0)).collect();
        Self { counters, hasher: RandomState::default() }
    }

    /// False only if the value is unknown.
    pub(crate) fn may_know(&self, label: LabelId, text: &[u8]) -> bool {
        self.counters_of(label, text).all(|counter| counter.load(Relaxed) > 0)
    }

    /// Adds a value with a `change` of 1, or removes it with -1. A counter that has reached its
    /// maximum has lost count, and stays there.
    pub(super) fn change(&self, label: LabelId, text: &str, change: i8) {
        for counter in self.counters_of(label, text.as_bytes()) {
            let count = counter.load(Relaxed);
            if count < u8::MAX {
                counter.store(count.saturating_add_signed(change), Relaxed);
            }
        }
    }

    fn counters_of(&self, label: LabelId, text: &[u8]) -> impl Iterator<Item = &AtomicU8> {
        let hash = self.hasher.hash_one((label, text));
        (0..3).map(move |part| &self.counters[(hash >> (16 * part)) as usize % COUNTERS])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_knows_every_value_that_is_left_and_few_others() {
        let (filter, label) = (ValueFilter::new(), LabelId::SIGNATURE);
        for (values, change) in [(0..10_000, 1), (5_000..10_000, -1)] {
            for n in values {
                filter.change(label, &n.to_string(), change);
            }
        }
        let is_known = |n: &u32| filter.may_know(label, n.to_string().as_bytes());
        assert_eq!((0..5_000).filter(is_known).count(), 5_000);
        assert!((5_000..15_000).filter(is_known).count() < 200);
    }
}
