//! Which combinations of method, route and values have had a 2xx.

use foldhash::HashSet;
use smallvec::SmallVec;

use super::{
    budget::Served,
    label_set::{BoundedSet, LabelSet},
    values::ValueId,
};
use crate::schema::{Family, LabelId, LabelMask, MetricType, Schema};

#[derive(Debug)]
pub(super) struct History {
    /// The labels by which a counter or gauge will ask.
    views: Vec<LabelMask>,
    /// A trusted label may be set on failures alone, so it is left out.
    trusted: LabelMask,
    /// Apart from the others, so that junk which succeeds cannot take their room.
    own: BoundedSet,
    others: BoundedSet,
}

impl History {
    pub(super) fn new(schema: &Schema) -> Self {
        let asks = |family: &&Family| !matches!(family.kind, MetricType::Histogram(_));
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
            trusted: schema.labels.trusted,
            own: BoundedSet::new(limit),
            others: BoundedSet::new(limit),
        }
    }

    /// `None` if the set has lost its method or route, which no 2xx vouches for.
    fn key(&self, set: &LabelSet) -> Option<LabelSet> {
        let lost = set.folded();
        (!lost.has(LabelId::METHOD) && !lost.has(LabelId::ROUTE))
            .then(|| set.only(LabelMask::FOLDABLE.without(self.trusted | lost)))
    }

    /// What a 2xx with these labels vouches for, in each view.
    pub(super) fn keys(&self, set: &LabelSet) -> SmallVec<[LabelSet; 4]> {
        self.views.iter().filter_map(|view| self.key(&set.only(*view))).collect()
    }

    /// Whether it is news.
    pub(super) fn add(&mut self, key: LabelSet, is_declared_traffic: bool) -> bool {
        if is_declared_traffic { self.own.add(key) } else { self.others.add(key) }
    }

    pub(super) fn served(&self, set: &LabelSet) -> Served {
        if !self.key(set).is_some_and(|key| self.own.has(&key) || self.others.has(&key)) {
            Served::No
        } else if set.folded().is_empty() {
            Served::Yes
        } else {
            Served::InPart
        }
    }

    pub(super) fn forget(&mut self, values: &HashSet<ValueId>) {
        self.own.forget(values);
        self.others.forget(values);
    }
}
