//! The combinations of values that the app's own metrics may have.
//!
//! Bounding each value is not enough: a client could combine admitted values in more ways than any
//! budget allows.

use foldhash::HashSet;

use super::{
    label_set::{LabelSet, Roster},
    values::ValueId,
};
use crate::schema::Limits;

/// Who brings a combination in. Each has its own limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    /// A request that succeeded with it.
    Success,
    /// A request that is still running, such as one with a model and no signature yet.
    Request,
    /// The app, outside any request.
    App,
}

#[derive(Debug)]
pub(super) struct Combinations([Roster; 3]);

impl Combinations {
    pub(super) fn new(limits: Limits) -> Self {
        Self([limits.label_sets, limits.label_sets, limits.values].map(Roster::new))
    }

    /// Whether the combination is known, or had room.
    pub(super) fn admit(&mut self, combination: LabelSet, origin: Origin) -> bool {
        self.0.iter().any(|roster| roster.has(&combination))
            || self.0[origin as usize].add(combination)
    }

    pub(super) fn values(&self) -> HashSet<ValueId> {
        let all = self.0.iter().flat_map(Roster::iter);
        all.flat_map(|set| set.spelled().iter().map(|label| set[label])).collect()
    }

    pub(super) fn forget(&mut self, values: &HashSet<ValueId>) {
        self.0.iter_mut().for_each(|roster| roster.forget(values));
    }
}
