//! Which combinations of method, route and values have had a success, so that their errors
//! can be told from a scanner's.

use foldhash::HashSet;
use smallvec::SmallVec;

use super::{
    budget::Served,
    label_set::{BoundedSet, LabelSet},
    value_id::ValueId,
};
use crate::schema::{Family, LabelId, LabelMask, MetricType, Schema};

#[derive(Debug)]
pub(super) struct History {
    /// The distinct choices of labels among the counters and gauges. A success is noted under each.
    views: Vec<LabelMask>,
    /// A trusted label may be set on failures alone, so it is left out.
    trusted: LabelMask,
    /// Declared traffic is kept apart, so that junk which succeeds cannot take its room.
    declared: BoundedSet,
    others: BoundedSet,
}

impl History {
    pub(super) fn new(schema: &Schema) -> Self {
        let asks = |family: &&Family| {
            !matches!(family.kind, MetricType::Histogram(_)) && !family.labels.has(LabelId::CLIENT)
        };
        let mut views = Vec::new();
        for family in schema.enabled().filter(asks) {
            let view = family.labels.within(LabelMask::FOLDABLE);
            if !views.contains(&view) {
                views.push(view);
            }
        }
        let limit = views.len() * schema.limits.label_sets * 2;
        Self {
            views,
            trusted: schema.labels.trusted.within(LabelMask::DYNAMIC),
            declared: BoundedSet::new(limit),
            others: BoundedSet::new(limit),
        }
    }

    /// What `set` is noted as: without its folded values. `None` if its method or route is folded.
    fn key(&self, set: &LabelSet) -> Option<LabelSet> {
        let lost = set.folded();
        (!lost.has(LabelId::METHOD) && !lost.has(LabelId::ROUTE))
            .then(|| set.only(LabelMask::FOLDABLE.without(self.trusted | lost)))
    }

    /// What to note for a success with these labels: one key for each view.
    pub(super) fn keys(&self, set: &LabelSet) -> SmallVec<[LabelSet; 4]> {
        self.views.iter().filter_map(|view| self.key(&set.only(*view))).collect()
    }

    /// Notes a key, and returns whether it was new and had room.
    pub(super) fn add(&mut self, key: LabelSet, is_declared: bool) -> bool {
        if is_declared { self.declared.add(key) } else { self.others.add(key) }
    }

    /// Whether a request with these labels has succeeded.
    pub(super) fn served(&self, set: &LabelSet) -> Served {
        if !self.key(set).is_some_and(|key| self.declared.has(&key) || self.others.has(&key)) {
            Served::No
        } else if set.folded().is_empty() {
            Served::Yes
        } else {
            Served::InPart
        }
    }

    pub(super) fn forget(&mut self, values: &HashSet<ValueId>) {
        self.declared.forget(values);
        self.others.forget(values);
    }
}
