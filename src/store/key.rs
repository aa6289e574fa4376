//! What tells one event from another.

use std::hash::Hasher;

use foldhash::{SharedSeed, fast::FoldHasher};

use crate::{
    admission::{Event, SeriesId},
    labels::{Fold, Proposal},
    schema::LabelMask,
};

/// Ends each value in a key. This byte and those that stand for a fold are never in UTF-8.
const END: u8 = 0xff;
const FOLDS: [u8; 8] = [0xf7, 0xf8, 0xf9, 0xfa, 0xfb, 0xfc, 0xfd, 0xfe];

#[derive(Debug)]
pub(super) struct Key {
    pub(super) hash: u64,
    /// The event's head, and the gauge that it leaves.
    words: [u64; 3],
    /// The values, each followed by [`END`], and then the route.
    texts: Box<[u8]>,
}

impl Key {
    pub(super) fn heap_bytes(&self) -> usize {
        self.texts.len()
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
            hasher.write(bytes(proposal.value(label)));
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
            match rest.strip_prefix(bytes(self.proposal.value(label))) {
                Some([END, after @ ..]) => rest = after,
                _ => return false,
            }
        }
        rest == bytes(self.proposal.route())
    }

    pub(super) fn to_key(&self) -> Key {
        let values =
            self.values.iter().flat_map(|label| [bytes(self.proposal.value(label)), &[END]]);
        let texts = Vec::from_iter(values.chain([bytes(self.proposal.route())]));
        Key { hash: self.hash, words: self.words, texts: texts.concat().into() }
    }
}

fn bytes(text: Result<&str, Fold>) -> &[u8] {
    text.map_or_else(|reason| std::slice::from_ref(&FOLDS[reason as usize]), str::as_bytes)
}
