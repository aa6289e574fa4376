//! The label sets past `max_app_series`, which share one series of their metric: its overflow.
//!
//! A flood of label sets is just when an app is busy, and their keys are too many to cache. So each
//! thread keeps a view of the metrics that are full, and folds a key without a shared lock.

use std::sync::{Arc, Mutex};

use crossbeam_utils::CachePadded;
use foldhash::{HashMap, HashSet};
use metrics::{CounterFn, Key};

use super::{
    labels::AppLabels,
    registry::Macro,
    series::{AppMetric, AppSeries},
};
use crate::util::{SHARDS, current_shard, lock};

/// A metric that has no room. That lasts until one of its series expires.
#[derive(Debug)]
pub(super) struct FullMetric {
    pub(super) metric: Arc<AppMetric>,
    pub(super) overflow: Arc<AppSeries>,
    /// The fingerprints of the label sets that have a series.
    pub(super) kept: HashSet<u64>,
}

/// The full metrics that each thread has met, by [`Macro`] and by the name as the app writes it.
#[derive(Debug)]
pub(super) struct FullMetrics(Box<[CachePadded<Mutex<[FullByName; 3]>>]>);

type FullByName = HashMap<String, Arc<FullMetric>>;

impl FullMetrics {
    pub(super) fn new() -> Self {
        Self((0..SHARDS).map(|_| CachePadded::default()).collect())
    }

    /// Where the key goes, if this thread can tell that it is past its metric's limit.
    pub(super) fn fold(&self, from: Macro, key: &Key) -> Option<Folded> {
        let shard = lock(&self.0[current_shard()]);
        let FullMetric { metric, overflow, kept } = &**shard[from as usize].get(key.name())?;
        let labels = AppLabels::of(key, &metric.kind, &metric.schema).ok()?;
        let label_set = labels.fingerprint(&metric.hasher);
        let is_folded = !kept.contains(&label_set) && labels.has_own(&metric.schema);
        is_folded.then(|| Folded { overflow: Arc::clone(overflow), label_set })
    }

    /// The caller must hold the registry's lock, so that the metric is still full.
    pub(super) fn remember(&self, from: Macro, name: &str, metric: Arc<FullMetric>) {
        lock(&self.0[current_shard()])[from as usize].insert(name.to_owned(), metric);
    }

    pub(super) fn forget_all(&self) {
        for shard in &self.0 {
            *lock(shard) = Default::default();
        }
    }
}

/// One label set that is folded into its metric's overflow.
pub(super) struct Folded {
    pub(super) overflow: Arc<AppSeries>,
    /// The fingerprint of its labels.
    pub(super) label_set: u64,
}

impl CounterFn for Folded {
    fn increment(&self, value: u64) {
        CounterFn::increment(&*self.overflow, value);
    }

    /// Adds what this label set has gained, since setting the series would lose the others.
    fn absolute(&self, value: u64) {
        self.overflow.absolute_of_folded(self.label_set, value);
    }
}

/// The folded label sets of one metric whose totals are kept apart, in about 300 KiB.
const MAX_TOTALS: usize = 10_000;

/// The highest value that `absolute` has given each folded label set.
#[derive(Debug, Default)]
pub(super) struct FoldedTotals {
    /// By the label set's hash.
    totals: HashMap<u64, u64>,
    /// The label sets past [`MAX_TOTALS`] count as one.
    of_the_rest: u64,
}

impl FoldedTotals {
    /// Notes a label set's new total, and returns how much it has risen.
    pub(super) fn raise(&mut self, label_set: u64, total: u64) -> u64 {
        let has_room = self.totals.len() < MAX_TOTALS || self.totals.contains_key(&label_set);
        let known = if has_room {
            self.totals.entry(label_set).or_default()
        } else {
            &mut self.of_the_rest
        };
        let rise = total.saturating_sub(*known);
        *known += rise;
        rise
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn label_sets_past_the_bound_count_as_one_and_take_no_memory() {
        let mut totals = FoldedTotals::default();
        let mut raise_all =
            |total| (0..2 * MAX_TOTALS as u64).map(|set| totals.raise(set, total)).sum::<u64>();
        let counted = MAX_TOTALS as u64 + 1;
        assert_eq!([5, 5, 4, 7].map(&mut raise_all), [5 * counted, 0, 0, 2 * counted]);
        assert_eq!(totals.totals.len(), MAX_TOTALS);
    }
}
