//! The counts of the threads that share a shard, which are also their cache of verdicts.

use std::sync::Arc;

use hashbrown::HashTable;
use metrics::Label;
use smallvec::SmallVec;

use super::{
    Samples,
    accumulator::Accumulator,
    foreign::{ForeignSeries, ForeignWrites},
    key::{Key, KeyRef},
};
use crate::{
    admission::SeriesId,
    schema::{FamilyId, LabelMask, histogram::Trace},
};

/// The most entries with provisional verdicts, which a flood makes. A collection drops them.
const MAX_PROVISIONAL: usize = 2_048;

/// A shard has one entry for each hash. Should two keys share a hash, they replace each other.
#[derive(Debug, Default)]
pub(super) struct Shard {
    entries: HashTable<Box<Entry>>,
    provisional: usize,
}

impl Shard {
    /// The entry with this key, unless it is provisional and from another `epoch`.
    #[inline(always)]
    pub(super) fn find(&mut self, key: &KeyRef<'_>, epoch: u32) -> Option<&mut Entry> {
        let entry = self.entries.find_mut(key.hash, |entry| entry.key.hash == key.hash)?;
        (entry.epoch.is_none_or(|valid| valid == epoch) && key.matches(&entry.key))
            .then_some(&mut **entry)
    }

    pub(super) fn remove(&mut self, hash: u64) -> Option<Box<Entry>> {
        let (entry, _) =
            self.entries.find_entry(hash, |entry| entry.key.hash == hash).ok()?.remove();
        self.provisional -= usize::from(entry.epoch.is_some());
        Some(entry)
    }

    pub(super) fn has_room_for(&self, entry: &Entry) -> bool {
        entry.epoch.is_none() || self.provisional < MAX_PROVISIONAL
    }

    pub(super) fn insert(&mut self, entry: Entry) {
        self.provisional += usize::from(entry.epoch.is_some());
        self.entries.insert_unique(entry.key.hash, Box::new(entry), |entry| entry.key.hash);
    }

    /// Shows `take` every entry, then drops the provisional ones. Returns the bytes of the rest.
    pub(super) fn collect(&mut self, mut take: impl FnMut(&mut Entry)) -> usize {
        let mut bytes = 0;
        self.entries.retain(|entry| {
            take(entry);
            bytes += if entry.epoch.is_none() { entry.bytes() } else { 0 };
            entry.epoch.is_none()
        });
        self.provisional = 0;
        bytes
    }
}

/// What the store tells a request about its event.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Receipt {
    /// The samples were not taken, since one of the request's values may yet earn a series.
    pub(crate) is_deferred: bool,
    /// The shard had no entry for the event, which is rare enough to pay for slow checks.
    pub(crate) was_miss: bool,
    /// The series that the request now holds, and that a later event has to release.
    pub(crate) held: Option<SeriesId>,
    /// The event's series in a gauge that upkeep sets.
    pub(crate) gauge: Option<SeriesId>,
    /// The labels that were `_OTHER` in every family.
    pub(crate) folded: LabelMask,
    /// The `losses_counted` of the request's next event.
    pub(crate) losses_counted: LabelMask,
}

/// A series that takes the events' samples.
#[derive(Debug)]
pub(super) struct Cell {
    pub(super) family: FamilyId,
    pub(super) series: SeriesId,
    pub(super) accumulator: Accumulator,
}

/// A series that every event changes by the same amount, so that counting the events will do.
#[derive(Debug)]
pub(super) struct Increment {
    pub(super) series: SeriesId,
    pub(super) by: i8,
}

/// The series that events with one key go to, and their counts since the last collection.
///
/// The lists are inline, since a busy service has thousands of entries and each further allocation
/// would cost a request a cache miss.
#[derive(Debug)]
pub(super) struct Entry {
    pub(super) key: Key,
    /// The epoch in which a provisional verdict holds. `None` for a lasting one.
    pub(super) epoch: Option<u32>,
    pub(super) receipt: Receipt,
    /// The events since the last collection.
    pub(super) events: u64,
    pub(super) cells: SmallVec<[Cell; 1]>,
    pub(super) increments: SmallVec<[Increment; 3]>,
    /// The increments for a foreign recorder, which cannot wait for a collection.
    pub(super) foreign_increments: Vec<(Arc<ForeignSeries>, i8)>,
    /// The series that each event releases.
    pub(super) releases: [Option<SeriesId>; 2],
    pub(super) app_labels: Option<Arc<[Label]>>,
}

impl Entry {
    /// Counts one event. Returns by how many bytes the entry has grown.
    #[inline(always)]
    pub(super) fn add(
        &mut self,
        samples: &Samples,
        trace: Trace<'_>,
        writes: &mut ForeignWrites,
    ) -> usize {
        self.events += 1;
        for (series, by) in &self.foreign_increments {
            writes.add(series, f64::from(*by).into());
        }
        let mut grown = 0;
        for &(family, amount) in samples.amounts() {
            if let Some(cell) = self.cells.iter_mut().find(|cell| cell.family == family) {
                grown += cell.accumulator.add(amount, trace, writes);
            }
        }
        grown
    }

    /// About how much memory the entry takes, with its place in a shard's table.
    pub(super) fn bytes(&self) -> usize {
        let spilled = |is_spilled: bool, bytes: usize| if is_spilled { bytes } else { 0 };
        let labels = self.app_labels.iter().flat_map(|labels| labels.iter());
        size_of::<(Self, [Box<Self>; 2])>()
            + self.key.heap_bytes()
            + spilled(self.cells.spilled(), size_of_val(&*self.cells))
            + spilled(self.increments.spilled(), size_of_val(&*self.increments))
            + size_of_val(&*self.foreign_increments)
            + self.cells.iter().map(|cell| cell.accumulator.heap_bytes()).sum::<usize>()
            + labels.map(|label| size_of_val(label) + label.value().len()).sum::<usize>()
    }
}
