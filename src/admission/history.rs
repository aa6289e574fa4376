//! Which combinations of method, route and values have had a success, so that their errors
//! can be told from a scanner's.

use foldhash::HashSet;
use smallvec::SmallVec;

use super::label_set::{BoundedSet, LabelSet, ValueId};
use crate::schema::{FamilyId, LabelId, LabelMask, Schema};

#[derive(Debug)]
pub(super) struct History {
    /// The distinct choices of labels among the families. A success is noted under each.
    views: Vec<LabelMask>,
    /// The labels that tell combinations apart. A trusted one may be set on failures alone, so it
    /// is left out.
    telling: LabelMask,
    /// Declared traffic is kept apart, so that junk which succeeds cannot take its room.
    declared: BoundedSet,
    others: BoundedSet,
}

impl History {
    pub(super) fn new(schema: &Schema) -> Self {
        let telling = LabelMask::FOLDABLE.without(schema.labels.trusted.within(LabelMask::DYNAMIC));
        let mut views = Vec::new();
        for family in schema.enabled().filter(|family| !family.labels.has(LabelId::CLIENT)) {
            let view = family.labels.within(telling);
            if !views.contains(&view) {
                views.push(view);
            }
        }
        // Each view has room for a counter's whole budget.
        let limit = views.len() * schema[FamilyId::REQUESTS].limit;
        Self { views, telling, declared: BoundedSet::new(limit), others: BoundedSet::new(limit) }
    }

    /// What to note for a success with these labels: one key for each view.
    pub(super) fn keys(&self, set: &LabelSet) -> SmallVec<[LabelSet; 4]> {
        self.views.iter().map(|view| set.only(*view)).collect()
    }

    /// Notes a key, and returns whether it was new and had room.
    pub(super) fn add(&mut self, key: LabelSet, is_declared: bool) -> bool {
        if is_declared { self.declared.add(key) } else { self.others.add(key) }
    }

    /// Whether a request with these labels has succeeded.
    pub(super) fn has(&self, set: &LabelSet) -> bool {
        let key = set.only(self.telling);
        self.declared.has(&key) || self.others.has(&key)
    }

    pub(super) fn forget(&mut self, values: &HashSet<ValueId>) {
        self.declared.forget(values);
        self.others.forget(values);
    }
}
