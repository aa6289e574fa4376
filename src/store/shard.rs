//! One thread's counts, which are also its cache of verdicts.

use hashbrown::HashTable;

use super::{entry::Entry, key::Probe};

/// A flood of junk values gets this many entries, until the next collection.
const MAX_PROVISIONAL: usize = 512;

/// It has one entry for each hash. Should two keys share one, they take turns.
#[derive(Debug, Default)]
pub(super) struct Shard {
    entries: HashTable<Box<Entry>>,
    provisional: usize,
}

impl Shard {
    /// The event's entry, unless it is provisional and from another `epoch`.
    #[inline(always)]
    pub(super) fn find(&mut self, probe: &Probe<'_>, epoch: u32) -> Option<&mut Entry> {
        let entry = self.entries.find_mut(probe.hash, |entry| entry.key.hash == probe.hash)?;
        (entry.epoch.is_none_or(|valid| valid == epoch) && probe.matches(&entry.key))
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
