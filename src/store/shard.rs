//! One thread's counts, which are also its cache of verdicts.

use foldhash::HashMap;
use hashbrown::HashTable;

use super::entry::{Entry, Place, Probe};
use crate::admission::SeriesId;

/// A flood of junk values gets this many entries, until the next collection.
const MAX_PROVISIONAL: usize = 512;

/// How many requests have left each gauge since the last collection.
#[derive(Debug, Default)]
pub(super) struct Departures(HashMap<SeriesId, u32>);

impl Departures {
    #[inline]
    pub(super) fn add(&mut self, place: Place) {
        match place.foreign {
            Some(gauge) => gauge.add((-1.0).into()),
            None => *self.0.entry(place.series).or_default() += 1,
        }
    }

    pub(super) fn drain(&mut self) -> impl Iterator<Item = (SeriesId, u32)> {
        self.0.drain()
    }
}

#[derive(Debug, Default)]
pub(super) struct Shard {
    entries: HashTable<Entry>,
    provisional: usize,
    pub(super) departures: Departures,
}

impl Shard {
    /// The event's entry, unless it is provisional and from another `epoch`.
    #[inline(always)]
    pub(super) fn find(
        &mut self,
        probe: &Probe<'_>,
        epoch: u32,
    ) -> Option<(&mut Entry, &mut Departures)> {
        let entry = self.entries.find_mut(
            probe.hash,
            #[inline(always)]
            |entry| probe.matches(&entry.key),
        )?;
        entry.epoch.is_none_or(|valid| valid == epoch).then_some((entry, &mut self.departures))
    }

    pub(super) fn remove(&mut self, probe: &Probe<'_>) -> Option<Entry> {
        let (entry, _) =
            self.entries.find_entry(probe.hash, |entry| probe.matches(&entry.key)).ok()?.remove();
        self.provisional -= usize::from(entry.epoch.is_some());
        Some(entry)
    }

    pub(super) fn has_room_for(&self, entry: &Entry) -> bool {
        entry.epoch.is_none() || self.provisional < MAX_PROVISIONAL
    }

    pub(super) fn insert(&mut self, entry: Entry) {
        self.provisional += usize::from(entry.epoch.is_some());
        self.entries.insert_unique(entry.hash, entry, |entry| entry.hash);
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
