//! The totals that the SDK is shown for a counter, none of which ever goes down.
//!
//! For a delta, a reader subtracts its last reading of the same attributes, and forgets that reading
//! after an export that lacks them. Say that `tenant="acme"` stands at 5, is freed, and then has one
//! more request:
//!
//! - If no export has lacked the series, every reader still has the 5. The total goes on to 6.
//! - Otherwise a fast reader has forgotten the 5 and needs a 1, while a slow one needs a 6. A callback
//!   can neither tell readers apart nor show them different totals. So the series starts again under
//!   attributes that no reader has seen: it gains `tower_meter.generation=1`.
//!
//! The SDK's synchronous counters have no such trouble, but with cumulative temporality they never
//! forget a series, so values that come and go would make them overflow.

use std::{hash::BuildHasher, mem};

use foldhash::{HashMap, fast::RandomState};
use opentelemetry::KeyValue;

use super::{LABEL_SETS, attributes::Attributes};
use crate::schema::Pair;

const GENERATION: &str = "tower_meter.generation";

/// The series of one counter.
pub(super) struct Totals {
    attributes: Attributes,
    /// By their attributes, but for the generation. Two of the store's series may have the same.
    series: HashMap<Vec<KeyValue>, Total>,
    dropped: Dropped,
    /// False for good if a view drops the instrument, since its callback then never runs.
    is_observed: bool,
}

struct Total {
    attributes: Vec<KeyValue>,
    generation: i64,
    sum: f64,
    /// The store has reported the series since the last [`Totals::drop_freed`].
    is_in_store: bool,
    /// The SDK has yet to be shown this sum.
    is_news: bool,
}

impl Totals {
    pub(super) fn new(attributes: Attributes, max_label_sets: usize) -> Self {
        // A reader has the sets of two exports at most. Its limit is a third above the budget, or
        // above the default budget if the app has lowered ours.
        let capacity = max_label_sets.max(LABEL_SETS).saturating_mul(3);
        let dropped = Dropped { capacity, ..Dropped::default() };
        Self { attributes, series: HashMap::default(), dropped, is_observed: false }
    }

    /// Adds what a series has gained since the last export, which may be nothing.
    pub(super) fn add(&mut self, labels: &[Pair], gain: f64) {
        let total = self.series.entry(self.attributes.of(labels)).or_insert_with_key(|key| {
            let generation = self.dropped.generation(key).map_or(0, |last| last + 1);
            let mut attributes = key.clone();
            attributes.extend((generation > 0).then(|| KeyValue::new(GENERATION, generation)));
            Total { attributes, generation, sum: 0.0, is_in_store: true, is_news: true }
        });
        total.sum += gain;
        total.is_in_store = true;
        total.is_news |= gain > 0.0;
    }

    /// Drops the series that were not [added](Self::add) to since the last call, once the SDK has
    /// been shown their last sums.
    pub(super) fn drop_freed(&mut self) {
        self.series.retain(|key, total| {
            let stays = mem::take(&mut total.is_in_store) || (total.is_news && self.is_observed);
            if !stays {
                self.dropped.insert(key, total.generation);
            }
            stays
        });
    }

    pub(super) fn observe(&mut self, observe: impl Fn(f64, &[KeyValue])) {
        self.is_observed = true;
        for total in self.series.values_mut() {
            observe(total.sum, &total.attributes);
            total.is_news = false;
        }
    }
}

/// The generations of at least the last `capacity` series that were dropped, by a hash of their keys.
#[derive(Default)]
struct Dropped {
    capacity: usize,
    hasher: RandomState,
    recent: HashMap<u64, i64>,
    earlier: HashMap<u64, i64>,
}

impl Dropped {
    fn generation(&self, key: &[KeyValue]) -> Option<i64> {
        let hash = self.hasher.hash_one(key);
        self.recent.get(&hash).or_else(|| self.earlier.get(&hash)).copied()
    }

    fn insert(&mut self, key: &[KeyValue], generation: i64) {
        if self.recent.len() >= self.capacity {
            self.earlier = mem::take(&mut self.recent);
        }
        self.recent.insert(self.hasher.hash_one(key), generation);
    }
}
