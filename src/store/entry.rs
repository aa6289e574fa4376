//! A verdict of admission, with the counts of the events that it was for.

use std::{
    hash::{BuildHasher, Hash, Hasher},
    sync::Arc,
};

use foldhash::fast::RandomState;

use super::{Sample, tally::Tally};
use crate::{
    admission::{Event, Head, SeriesId},
    histogram::Trace,
    recorder::ForeignSeries,
    schema::{Kind, LabelId, Schema},
};

/// Ends each text in a key. This byte and those that stand for a fold are never in UTF-8.
const END: u8 = 0xff;
const FOLDS: [u8; 8] = [0xf7, 0xf8, 0xf9, 0xfa, 0xfb, 0xfc, 0xfd, 0xfe];

/// What tells one event from another: its head, and the texts that it proposes.
#[derive(Debug)]
pub(super) struct Key {
    head: Head,
    texts: Box<[u8]>,
}

impl Key {
    pub(super) fn of(event: &Event<'_>) -> Self {
        let texts = texts(event).flat_map(|text| text.iter().copied().chain([END]));
        Self { head: event.head, texts: texts.collect() }
    }

    pub(super) fn is_of(&self, event: &Event<'_>) -> bool {
        let rest = texts(event).try_fold(&*self.texts, |rest, text| {
            let rest = if text.is_empty() { rest } else { rest.strip_prefix(text)? };
            rest.strip_prefix(&[END])
        });
        self.head == event.head && rest.is_some()
    }

    pub(super) fn hash_of(event: &Event<'_>, state: &RandomState) -> u64 {
        let mut hasher = state.build_hasher();
        event.head.hash(&mut hasher);
        texts(event).for_each(|text| hasher.write(text));
        hasher.finish()
    }
}

fn texts<'e>(event: &Event<'e>) -> impl Iterator<Item = &'e [u8]> {
    let proposal = event.proposal;
    event.head.texts.iter().map(|label: LabelId| match proposal.value(label) {
        Ok(text) => text.as_bytes(),
        Err(reason) => std::slice::from_ref(&FOLDS[reason as usize]),
    })
}

#[derive(Debug)]
pub(super) struct Cell {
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
    pub(super) fn add(&mut self, schema: &Schema, samples: &[Sample], trace: Trace<'_>) {
        self.has_counts = true;
        let (cells, overflow) = self.cells.split_at_mut(self.families.into());
        let families = self.key.head.families;
        for sample in samples.iter().filter(|sample| families.has(sample.family)) {
            let tally = &mut cells[families.rank(sample.family)].tally;
            tally.add(&schema[sample.family].kind, sample.amount, trace);
        }
        overflow.iter_mut().for_each(|cell| cell.tally.add(&Kind::Counter, 1.0.into(), None));
    }

    /// For an event whose one family is a gauge.
    pub(super) fn place(&self) -> Option<Place> {
        self.cells.first().map(|cell| Place { series: cell.series, foreign: cell.tally.foreign() })
    }

    /// What it takes of memory, counting the free half of its table.
    pub(super) fn bytes(&self) -> usize {
        let cells = self.cells.iter().map(|cell| size_of::<Cell>() + cell.tally.heap_bytes());
        2 * size_of::<Self>() + self.key.texts.len() + cells.sum::<usize>()
    }
}
