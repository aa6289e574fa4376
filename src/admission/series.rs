//! The series that exist, and the budgets that they are charged to.

use std::{hash::BuildHasher, num::NonZeroU32};

use foldhash::{HashSet, fast::RandomState};
use hashbrown::HashTable;
use slab::Slab;

use super::{
    budget::{Budget, Charge, Claim},
    label_set::{LabelSet, ValueId},
};
use crate::schema::{Family, FamilyId, Schema};

/// One label set of one family. The number is used again once the series is freed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SeriesId(NonZeroU32);

impl SeriesId {
    pub(crate) fn at(index: usize) -> Self {
        Self(NonZeroU32::MIN.saturating_add(index as u32))
    }

    pub(crate) fn index(self) -> usize {
        self.0.get() as usize - 1
    }

    /// A series as a number, in which 0 is none.
    #[inline]
    pub(crate) fn to_bits(series: Option<Self>) -> u32 {
        series.map_or(0, |series| series.0.get())
    }

    pub(crate) fn from_bits(bits: u32) -> Option<Self> {
        NonZeroU32::new(bits).map(Self)
    }
}

#[derive(Debug)]
struct KnownSeries {
    key: (FamilyId, LabelSet),
    /// `None` for a series that is outside the budgets.
    charge: Option<Charge>,
}

/// Every series, by its id and by its family and labels.
#[derive(Debug)]
pub(super) struct SeriesTable {
    all: Slab<KnownSeries>,
    index: HashTable<SeriesId>,
    hasher: RandomState,
    /// By family.
    budgets: Vec<Budget>,
    /// By family, how many series have lost their route.
    last_resorts: Vec<usize>,
}

impl SeriesTable {
    pub(super) fn new(schema: &Schema) -> Self {
        Self {
            all: Slab::new(),
            index: HashTable::new(),
            hasher: RandomState::default(),
            budgets: schema.families.iter().map(Budget::new).collect(),
            last_resorts: vec![0; schema.families.len()],
        }
    }

    pub(super) fn get(&self, id: SeriesId) -> &(FamilyId, LabelSet) {
        &self.all[id.index()].key
    }

    /// The label sets that count towards a family's budget.
    pub(super) fn used(&self, family: FamilyId) -> usize {
        self.budgets[family.index()].used()
    }

    pub(super) fn find(&self, family: FamilyId, set: LabelSet) -> Option<SeriesId> {
        let key = (family, set);
        self.index.find(self.hasher.hash_one(key), |id| *self.get(*id) == key).copied()
    }

    /// Adds a series that [`find`](Self::find) does not know, if there is room for it.
    pub(super) fn claim(
        &mut self,
        family: FamilyId,
        set: LabelSet,
        claim: &Claim,
    ) -> Option<SeriesId> {
        let charge = self.budgets[family.index()].charge(claim)?;
        Some(self.insert(KnownSeries { key: (family, set), charge: Some(charge) }))
    }

    /// Finds or adds a series that is outside the budgets.
    pub(super) fn grant(&mut self, family: FamilyId, set: LabelSet) -> SeriesId {
        let found = self.find(family, set);
        found.unwrap_or_else(|| self.insert(KnownSeries { key: (family, set), charge: None }))
    }

    /// Finds or adds a series that has lost its route, unless its family has all that it may.
    pub(super) fn grant_last_resort(&mut self, family: &Family, set: LabelSet) -> Option<SeriesId> {
        if self.find(family.id, set).is_none() {
            let granted = &mut self.last_resorts[family.id.index()];
            if family.max_unbudgeted.is_some_and(|most| *granted >= most) {
                return None;
            }
            *granted += 1;
        }
        Some(self.grant(family.id, set))
    }

    fn insert(&mut self, series: KnownSeries) -> SeriesId {
        let id = SeriesId::at(self.all.insert(series));
        let hash = |id: &SeriesId| self.hasher.hash_one(self.all[id.index()].key);
        self.index.insert_unique(hash(&id), id, hash);
        id
    }

    /// The series that have any of these values.
    pub(super) fn with_any_of(&self, values: &HashSet<ValueId>) -> Vec<SeriesId> {
        if values.is_empty() {
            return Vec::new();
        }
        let holders = self.all.iter().filter(|(_, series)| series.key.1.has_any_of(values));
        holders.map(|(id, _)| SeriesId::at(id)).collect()
    }

    /// Frees a series, and its room in the budget.
    pub(super) fn remove(&mut self, id: SeriesId) {
        let KnownSeries { key, charge } = self.all.remove(id.index());
        if let Ok(entry) = self.index.find_entry(self.hasher.hash_one(key), |found| *found == id) {
            entry.remove();
        }
        if let Some(charge) = charge {
            self.budgets[key.0.index()].refund(charge);
        }
    }
}
