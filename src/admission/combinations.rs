//! The combinations of values that the app's own metrics may have.
//!
//! Bounding each value is not enough: a client could combine admitted values in more ways than any
//! budget allows.

use foldhash::HashSet;

use super::{
    label_set::{BoundedSet, LabelSet},
    values::ValueId,
};
use crate::schema::Limits;

/// Who brings a combination in. Each has its own limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Requester {
    /// A request that succeeded with it.
    Success,
    /// A request that is still running, such as one with a model and no signature yet.
    Request,
    /// The app, outside any request.
    App,
}

#[derive(Debug)]
pub(super) struct Combinations([BoundedSet; 3]);

impl Combinations {
    pub(super) fn new(limits: Limits) -> Self {
        Self([limits.label_sets, limits.label_sets, limits.undeclared_values].map(BoundedSet::new))
    }

    /// Adds a combination unless it is known. Returns false if there was no room for it.
    pub(super) fn admit(&mut self, combination: LabelSet, requester: Requester) -> bool {
        self.0.iter().any(|sets| sets.has(&combination))
            || self.0[requester as usize].add(combination)
    }

    pub(super) fn values(&self) -> HashSet<ValueId> {
        let all = self.0.iter().flat_map(BoundedSet::iter);
        all.flat_map(|set| set.dynamic_with_value().iter().map(|label| set[label])).collect()
    }

    pub(super) fn forget(&mut self, values: &HashSet<ValueId>) {
        self.0.iter_mut().for_each(|sets| sets.forget(values));
    }
}
