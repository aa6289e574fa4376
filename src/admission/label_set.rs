//! Label sets, and the order in which their labels are folded.

use std::ops::{Index, IndexMut};

use super::values::Scope;
use crate::schema::{LabelId, LabelMask};

/// A value's position in the table of known values. It is used again once the value is freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct ValueId(u32);

impl ValueId {
    /// The label has no value.
    pub(super) const NONE: Self = Self(0);
    pub(super) const OTHER: Self = Self(1);
    pub(super) const UNMATCHED: Self = Self(2);

    pub(super) fn at(index: usize) -> Self {
        Self(index as u32)
    }

    pub(super) fn index(self) -> usize {
        self.0 as usize
    }

    /// Whether it is a real value: neither empty nor `_OTHER`.
    pub(super) fn is_named(self) -> bool {
        self != Self::NONE && self != Self::OTHER
    }
}

/// The steps by which labels give way when a budget is full. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum FoldStep {
    Nothing,
    UndeclaredValues,
    DeclaredValues,
    Method,
    /// The last resort, which is outside every budget.
    Route,
    /// Only for a family that has all of its `max_unbudgeted` label sets.
    Status,
}

impl FoldStep {
    /// The steps whose label sets need room in a budget.
    pub(super) const BUDGETED: [Self; 4] =
        [Self::Nothing, Self::UndeclaredValues, Self::DeclaredValues, Self::Method];
}

/// A value for each label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct LabelSet([ValueId; LabelId::COUNT]);

impl LabelSet {
    pub(super) const EMPTY: Self = Self([ValueId::NONE; LabelId::COUNT]);

    /// The set with no value for any label but these.
    pub(super) fn only(&self, labels: LabelMask) -> Self {
        let mut kept = Self::EMPTY;
        for label in labels.iter() {
            kept[label] = self[label];
        }
        kept
    }

    /// The set with `value` for each of these labels.
    pub(super) fn with(mut self, labels: LabelMask, value: ValueId) -> Self {
        for label in labels.iter() {
            self[label] = value;
        }
        self
    }

    /// The foldable labels whose values pass the test.
    pub(super) fn select(&self, test: impl Fn(ValueId) -> bool) -> LabelMask {
        LabelMask::FOLDABLE.iter().filter(|label| test(self[*label])).collect()
    }

    /// The dynamic labels that have a value other than `_OTHER`.
    pub(super) fn dynamic_with_value(&self) -> LabelMask {
        self.select(ValueId::is_named).within(LabelMask::DYNAMIC)
    }

    /// Where the set's value of `label` competes for a place.
    pub(super) fn scope_of(&self, label: LabelId) -> Scope {
        let route = if label == LabelId::ROUTE { ValueId::NONE } else { self[LabelId::ROUTE] };
        Scope { client: self[LabelId::CLIENT], route }
    }

    /// The labels that are `_OTHER`.
    pub(super) fn folded(&self) -> LabelMask {
        self.select(|value| value == ValueId::OTHER)
    }

    /// The set in a family with these `labels`, after `step`. The `undeclared` labels go first.
    pub(super) fn fold(&self, step: FoldStep, labels: LabelMask, undeclared: LabelMask) -> Self {
        let set = self.only(labels);
        let dynamic = set.select(|value| value != ValueId::NONE).within(LabelMask::DYNAMIC);
        // From the method on, all dynamic labels are `_OTHER` or none is, so few sets remain.
        let all = if dynamic.is_empty() { dynamic } else { LabelMask::DYNAMIC };
        let folded = match step {
            FoldStep::Nothing => return set,
            FoldStep::UndeclaredValues => dynamic.within(undeclared),
            FoldStep::DeclaredValues => dynamic,
            FoldStep::Method => all | LabelMask::of(&[LabelId::METHOD]),
            FoldStep::Route => all | LabelMask::of(&[LabelId::METHOD, LabelId::ROUTE]),
            FoldStep::Status => labels.without(LabelMask::of(&[LabelId::OUTCOME, LabelId::REASON])),
        };
        let folded = set.with(folded.within(labels), ValueId::OTHER);
        #[cfg(feature = "opentelemetry")]
        let folded = folded.with_attributes_of(&set, step);
        folded
    }

    /// Corrects OpenTelemetry's labels after `set` was folded. The version and the scheme, which a
    /// client chooses, go with the method. A request that had no error does not gain one.
    #[cfg(feature = "opentelemetry")]
    fn with_attributes_of(mut self, set: &Self, step: FoldStep) -> Self {
        if step >= FoldStep::Method {
            self[LabelId::VERSION] = ValueId::NONE;
            self[LabelId::SCHEME] = ValueId::NONE;
        }
        if set[LabelId::ERROR_TYPE] == ValueId::NONE {
            self[LabelId::ERROR_TYPE] = ValueId::NONE;
        }
        self
    }

    pub(super) fn has_any_of(&self, values: &foldhash::HashSet<ValueId>) -> bool {
        !self.select(|value| value.is_named() && values.contains(&value)).is_empty()
    }
}

impl Index<LabelId> for LabelSet {
    type Output = ValueId;

    fn index(&self, label: LabelId) -> &ValueId {
        &self.0[label.index()]
    }
}

impl IndexMut<LabelId> for LabelSet {
    fn index_mut(&mut self, label: LabelId) -> &mut ValueId {
        &mut self.0[label.index()]
    }
}

/// Label sets that are remembered without being series, up to a limit.
#[derive(Debug)]
pub(super) struct BoundedSet {
    sets: foldhash::HashSet<LabelSet>,
    limit: usize,
}

impl BoundedSet {
    pub(super) fn new(limit: usize) -> Self {
        Self { sets: Default::default(), limit }
    }

    pub(super) fn has(&self, set: &LabelSet) -> bool {
        self.sets.contains(set)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &LabelSet> {
        self.sets.iter()
    }

    /// Adds a set, and returns whether it was new and had room.
    pub(super) fn add(&mut self, set: LabelSet) -> bool {
        self.sets.len() < self.limit && self.sets.insert(set)
    }

    pub(super) fn remove(&mut self, set: &LabelSet) {
        self.sets.remove(set);
    }

    /// Removes the sets that have any of these values.
    pub(super) fn forget(&mut self, values: &foldhash::HashSet<ValueId>) {
        self.sets.retain(|set| !set.has_any_of(values));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn labels_give_way_in_order_and_the_status_never_does() {
        let [model, tenant] = [1, 2].map(LabelId::dynamic);
        let order = [tenant, model, LabelId::METHOD, LabelId::ROUTE, LabelId::STATUS];
        let labels = LabelMask::of(&order);
        let set = LabelSet::EMPTY.with(labels, ValueId::UNMATCHED);
        for (count, step) in FoldStep::BUDGETED.into_iter().chain([FoldStep::Route]).enumerate() {
            let folded = set.fold(step, labels, tenant.into());
            assert_eq!(folded, set.with(LabelMask::of(&order[..count]), ValueId::OTHER));
        }
    }
}
