//! A verdict of admission, with the counts of the events that it was for.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Samples, key::Key, tally::Tally};
use crate::{admission::SeriesId, histogram::Trace, recorder::ForeignSeries, schema::FamilyId};

/// A series that takes the events' samples.
#[derive(Debug)]
pub(super) struct Cell {
    pub(super) family: FamilyId,
    pub(super) series: SeriesId,
    pub(super) tally: Tally,
}

/// A series that every event changes by the same amount, so that counting the events will do.
#[derive(Debug)]
pub(super) struct Increment {
    pub(super) series: SeriesId,
    pub(super) by: i8,
    pub(super) foreign: Option<Arc<ForeignSeries>>,
}

/// The usual one is a single allocation, since with thousands each costs a request a cache miss.
#[derive(Debug)]
pub(super) struct Entry {
    pub(super) key: Key,
    /// How many there have been since the last collection.
    pub(super) events: u64,
    pub(super) cells: SmallVec<[Cell; 1]>,
    /// Those of the event's families, then the overflow counters, then the gauge that it leaves.
    pub(super) increments: SmallVec<[Increment; 2]>,
    /// The epoch that a provisional verdict holds in.
    pub(super) epoch: Option<u32>,
    /// The verdict was to wait, and there is no series.
    pub(super) waits: bool,
    /// The increments cannot wait for a collection.
    pub(super) is_foreign: bool,
}

impl Entry {
    #[inline(always)]
    pub(super) fn add(&mut self, samples: &Samples, trace: Trace<'_>) {
        for Cell { family, tally, .. } in &mut self.cells {
            tally.add(samples.first(*family).into(), trace);
        }
        for &(family, amount) in samples.more() {
            if let Some(cell) = self.cells.iter_mut().find(|cell| cell.family == family) {
                cell.tally.add(amount, trace);
            }
        }
        self.step();
    }

    #[inline]
    pub(super) fn step(&mut self) {
        self.events += 1;
        if self.is_foreign {
            for Increment { by, foreign, .. } in &self.increments {
                foreign.iter().for_each(|series| series.add(f64::from(*by).into()));
            }
        }
    }

    /// About what it takes of memory.
    pub(super) fn bytes(&self) -> usize {
        let cells =
            if self.cells.spilled() { self.cells.capacity() * size_of::<Cell>() } else { 0 };
        let increments = if self.increments.spilled() {
            self.increments.capacity() * size_of::<Increment>()
        } else {
            0
        };
        let tallies = self.cells.iter().map(|cell| cell.tally.heap_bytes());
        size_of::<Self>() + self.key.heap_bytes() + cells + increments + tallies.sum::<usize>()
    }
}
