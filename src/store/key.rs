//! What tells one event from another.

use std::hash::Hasher;

use foldhash::{SharedSeed, fast::FoldHasher};

use smallvec::SmallVec;

use crate::{
    admission::{Event, SeriesId},
    labels::RawLabels,
    schema::LabelMask,
};

/// Ends each value in a key. No key_bytes holds it.
const END: u8 = 0xff;

#[derive(Debug)]
pub(super) struct Key {
    pub(super) hash: u64,
    /// The event's head, and the gauge that it leaves.
    words: [u64; 3],
    /// The values, each followed by [`END`], and then the route.
    texts: SmallVec<[u8; 64]>,
}

impl Key {
    pub(super) fn heap_bytes(&self) -> usize {
        if self.texts.spilled() { self.texts.capacity() } else { 0 }
    }
}

/// An event's key, without a copy of its texts.
pub(super) struct Probe<'e> {
    pub(super) hash: u64,
    words: [u64; 3],
    raw: &'e RawLabels,
    values: LabelMask,
}

impl<'e> Probe<'e> {
    #[inline(always)]
    pub(super) fn new(Event { head, raw, .. }: Event<'e>, leaves: Option<SeriesId>) -> Self {
        let mut hasher = FoldHasher::with_seed(raw.route_hash(), SharedSeed::global_random());
        for label in head.values.iter() {
            hasher.write(raw.key_bytes(label));
        }
        let [families, rest] = head.packed();
        let words = [families, rest, leaves.map_or(u64::MAX, |series| series.index() as u64)];
        words.into_iter().for_each(|word| hasher.write_u64(word));
        Self { hash: hasher.finish(), words, raw, values: head.values }
    }

    #[inline(always)]
    pub(super) fn matches(&self, key: &Key) -> bool {
        if self.words.iter().zip(&key.words).any(|(ours, theirs)| ours != theirs) {
            return false;
        }
        let mut rest = &*key.texts;
        for label in self.values.iter() {
            match rest.strip_prefix(self.raw.key_bytes(label)) {
                Some([END, after @ ..]) => rest = after,
                _ => return false,
            }
        }
        rest == self.raw.route_bytes()
    }

    pub(super) fn to_key(&self) -> Key {
        let values = self.values.iter().flat_map(|label| [self.raw.key_bytes(label), &[END]]);
        let texts = Vec::from_iter(values.chain([self.raw.route_bytes()]));
        Key { hash: self.hash, words: self.words, texts: SmallVec::from_slice(&texts.concat()) }
    }
}
