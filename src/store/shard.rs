//! The counts of the threads that share a shard, which are also their cache of verdicts.

use hashbrown::HashTable;

use super::{entry::Entry, key::KeyRef};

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
