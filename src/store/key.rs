//! What tells one event from another.

use std::hash::Hasher;

use foldhash::{SharedSeed, fast::FoldHasher};

use smallvec::SmallVec;

use crate::{
    admission::{Event, SeriesId},
    labels::Proposal,
    schema::LabelMask,
};

/// Ends each value in a key. No spelling holds it.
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
    proposal: &'e Proposal,
    values: LabelMask,
}

impl<'e> Probe<'e> {
    #[inline(always)]
    pub(super) fn new(Event { head, proposal, .. }: Event<'e>, leaves: Option<SeriesId>) -> Self {
        let mut hasher = FoldHasher::with_seed(proposal.route_hash(), SharedSeed::global_random());
        for label in head.values.iter() {
            hasher.write(proposal.spelling(label));
        }
        let [families, rest] = head.packed();
        let words = [families, rest, leaves.map_or(u64::MAX, |series| series.index() as u64)];
        words.into_iter().for_each(|word| hasher.write_u64(word));
        Self { hash: hasher.finish(), words, proposal, values: head.values }
    }

    #[inline(always)]
    pub(super) fn matches(&self, key: &Key) -> bool {
        if self.words.iter().zip(&key.words).any(|(ours, theirs)| ours != theirs) {
            return false;
        }
        let mut rest = &*key.texts;
        for label in self.values.iter() {
            match rest.strip_prefix(self.proposal.spelling(label)) {
                Some([END, after @ ..]) => rest = after,
                _ => return false,
            }
        }
        rest == self.proposal.route_spelling()
    }

    pub(super) fn to_key(&self) -> Key {
        let values = self.values.iter().flat_map(|label| [self.proposal.spelling(label), &[END]]);
        let texts = Vec::from_iter(values.chain([self.proposal.route_spelling()]));
        Key { hash: self.hash, words: self.words, texts: SmallVec::from_slice(&texts.concat()) }
    }
}
