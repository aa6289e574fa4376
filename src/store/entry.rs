//! A verdict of admission, with the counts of the events that it was for.

use std::{
    hash::{BuildHasher, Hasher},
    sync::Arc,
};

use foldhash::fast::RandomState;

use super::{Samples, tally::Tally};
use crate::{
    admission::{Event, SeriesId},
    histogram::Trace,
    labels::Fold,
    recorder::ForeignSeries,
    schema::{FamilyId, Schema},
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
    pub(super) event: &'e Event<'e>,
    pub(super) hash: u64,
    head: [u64; 2],
    route: &'e [u8],
}

impl<'e> Probe<'e> {
    #[inline(always)]
    pub(super) fn new(event: &'e Event<'e>, state: &RandomState) -> Self {
        let route = bytes(event.proposal.route());
        let mut probe = Self { event, hash: 0, head: event.head.packed(), route };
        let mut hasher = state.build_hasher();
        hasher.write_u64(event.proposal.route_hash());
        probe.values().for_each(|value| hasher.write(value));
        hasher.write_u64(probe.head[0].rotate_left(32) ^ probe.head[1]);
        probe.hash = hasher.finish();
        probe
    }

    #[inline(always)]
    pub(super) fn matches(&self, key: &Key) -> bool {
        let rest = || {
            self.values()
                .try_fold(&*key.texts, |rest, value| rest.strip_prefix(value)?.strip_prefix(&[END]))
        };
        self.head == key.head && rest() == Some(self.route)
    }

    pub(super) fn to_key(&self) -> Key {
        let values = self.values().flat_map(|value| [value, &[END]]);
        Key { head: self.head, texts: Vec::from_iter(values.chain([self.route])).concat().into() }
    }

    fn values(&self) -> impl Iterator<Item = &'e [u8]> {
        let Event { head, proposal, .. } = self.event;
        head.values.iter().map(|label| bytes(proposal.value(label)))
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
