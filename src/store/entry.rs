//! A verdict of admission, with the counts of the events that it was for.

use std::{hash::Hasher, sync::Arc};

use foldhash::{SharedSeed, fast::FoldHasher};

use super::{Samples, tally::Tally};
use crate::{
    admission::{Event, SeriesId},
    histogram::Trace,
    labels::{Fold, Proposal},
    recorder::ForeignSeries,
    schema::{FamilyId, LabelMask, Schema},
};

/// Ends each text in a key. This byte and those that stand for a fold are never in UTF-8.
const END: u8 = 0xff;
const FOLDS: [u8; 8] = [0xf7, 0xf8, 0xf9, 0xfa, 0xfb, 0xfc, 0xfd, 0xfe];

/// What tells one event from another: its head, and the texts that it proposes.
#[derive(Debug)]
pub(super) struct Key {
    head: [u64; 2],
    /// The values, each followed by [`END`], and then the route.
    texts: Box<[u8]>,
}

/// An event's key, without a copy of its texts.
pub(super) struct Probe<'e> {
    pub(super) hash: u64,
    head: [u64; 2],
    proposal: &'e Proposal,
    values: LabelMask,
}

impl<'e> Probe<'e> {
    #[inline(always)]
    pub(super) fn new(Event { head, proposal, .. }: Event<'e>) -> Self {
        let hasher = |seed| FoldHasher::with_seed(seed, SharedSeed::global_random());
        let mut hash = proposal.route_hash();
        for label in head.values.iter() {
            let mut hasher = hasher(hash);
            hasher.write(bytes(proposal.value(label)));
            hash = hasher.finish();
        }
        let (mut hasher, packed) = (hasher(hash), head.packed());
        packed.into_iter().for_each(|word| hasher.write_u64(word));
        Self { hash: hasher.finish(), head: packed, proposal, values: head.values }
    }

    #[inline(always)]
    pub(super) fn matches(&self, key: &Key) -> bool {
        let mut rest = &*key.texts;
        for label in self.values.iter() {
            match rest.strip_prefix(bytes(self.proposal.value(label))) {
                Some([END, after @ ..]) => rest = after,
                _ => return false,
            }
        }
        self.head == key.head && rest == bytes(self.proposal.route())
    }

    pub(super) fn to_key(&self) -> Key {
        let values =
            self.values.iter().flat_map(|label| [bytes(self.proposal.value(label)), &[END]]);
        let texts = Vec::from_iter(values.chain([bytes(self.proposal.route())]));
        Key { head: self.head, texts: texts.concat().into() }
    }
}

fn bytes(text: Result<&str, Fold>) -> &[u8] {
    text.map_or_else(|reason| std::slice::from_ref(&FOLDS[reason as usize]), str::as_bytes)
}

#[derive(Debug)]
pub(super) struct Cell {
    pub(super) family: FamilyId,
    pub(super) series: SeriesId,
    pub(super) tally: Tally,
}

/// A request's place in a gauge. It leaves by this, whatever has become of its labels meanwhile.
#[derive(Debug)]
pub(crate) struct Place {
    pub(super) series: SeriesId,
    pub(super) foreign: Option<Arc<ForeignSeries>>,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub(super) hash: u64,
    pub(super) key: Key,
    /// One for each of the event's families, then the overflow counters.
    pub(super) cells: Box<[Cell]>,
    /// How many of them are for the event's families.
    pub(super) families: u8,
    /// The epoch that a provisional verdict holds in.
    pub(super) epoch: Option<u32>,
    /// The verdict was to wait, and there is no cell.
    pub(super) waits: bool,
    pub(super) has_counts: bool,
}

impl Entry {
    #[inline]
    pub(super) fn add(&mut self, schema: &Schema, samples: &Samples, trace: Trace<'_>) {
        self.has_counts = true;
        let (cells, overflow) = self.cells.split_at_mut(self.families.into());
        for Cell { family, tally, .. } in &mut *cells {
            tally.add(schema, *family, samples.first(*family).into(), trace);
        }
        for &(family, amount) in samples.more() {
            if let Some(cell) = cells.iter_mut().find(|cell| cell.family == family) {
                cell.tally.add(schema, family, amount, trace);
            }
        }
        overflow.iter_mut().for_each(|cell| cell.tally.add_to_sum(1.0));
    }

    /// Adds 1 to the gauge that is the event's one family.
    #[inline]
    pub(super) fn enter(&mut self) -> Option<Place> {
        self.has_counts = true;
        self.cells.iter_mut().for_each(|cell| cell.tally.add_to_sum(1.0));
        self.cells.first().map(|cell| Place { series: cell.series, foreign: cell.tally.foreign() })
    }

    /// What it takes of memory, counting the free half of its table.
    pub(super) fn bytes(&self) -> usize {
        let cells = self.cells.iter().map(|cell| size_of::<Cell>() + cell.tally.heap_bytes());
        2 * size_of::<Self>() + self.key.texts.len() + cells.sum::<usize>()
    }
}
