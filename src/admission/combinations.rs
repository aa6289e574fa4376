//! The combinations of values that the app's own metrics may have.
//!
//! Bounding each value is not enough: a client could combine admitted values in more ways than any
//! budget allows.

use foldhash::HashSet;

use super::{
    Place,
    label_set::{BoundedSet, LabelSet, ValueId},
};
use crate::schema::Schema;

/// Who brings a combination in. Each has its own limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Requester {
    /// A request that succeeded with it.
    Success,
    /// A request that is still running, such as one with a model and no signature yet.
    Request,
    /// The app, outside any request.
    App,
    /// A request with a value that is known only from redirects and failures.
    Unproven,
}

/// The combinations with an undeclared value, by their [`Requester`].
#[derive(Debug)]
pub(super) struct Combinations([BoundedSet; 4]);

impl Combinations {
    pub(super) fn new(schema: &Schema) -> Self {
        let label_sets = schema.limits.label_sets;
        let places = schema.labels.dynamic.iter().map(|label| Place::Main.limit(label, schema));
        let limits = [label_sets, label_sets, places.max().unwrap_or(0), label_sets.div_ceil(20)];
        Self(limits.map(BoundedSet::new))
    }

    /// Adds a combination unless it is known. Returns false if there was no room for it.
    pub(super) fn admit(&mut self, combination: LabelSet, requester: Requester) -> bool {
        let [proven @ .., unproven] = &mut self.0;
        if proven.iter().any(|sets| sets.has(&combination)) {
            return true;
        }
        if requester == Requester::Unproven {
            unproven.add(combination);
        } else if proven[requester as usize].add(combination) {
            unproven.remove(&combination);
            return true;
        }
        unproven.has(&combination)
    }

    /// The values that are in any combination.
    pub(super) fn values(&self) -> HashSet<ValueId> {
        let all = self.0.iter().flat_map(BoundedSet::iter);
        all.flat_map(|set| set.dynamic_with_value().iter().map(|label| set[label])).collect()
    }

    /// Removes the combinations that have any of these values.
    pub(super) fn forget(&mut self, values: &HashSet<ValueId>) {
        for sets in &mut self.0 {
            sets.forget(values);
        }
    }
}
