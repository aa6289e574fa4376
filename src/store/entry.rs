//! A verdict of admission, with the counts of the events that it was for.

use std::sync::Arc;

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
pub(super) struct Step {
    pub(super) series: SeriesId,
    pub(super) by: i8,
    pub(super) foreign: Option<Arc<ForeignSeries>>,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub(super) key: Key,
    /// How many there have been since the last collection.
    pub(super) events: u64,
    pub(super) cells: Box<[Cell]>,
    /// Those of the event's families, then the overflow counters, then the gauge that it leaves.
    pub(super) steps: Box<[Step]>,
    /// The epoch that a provisional verdict holds in.
    pub(super) epoch: Option<u32>,
    /// The verdict was to wait, and there is no series.
    pub(super) waits: bool,
    /// The steps cannot wait for a collection.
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
            for Step { by, foreign, .. } in &self.steps {
                foreign.iter().for_each(|series| series.add(f64::from(*by).into()));
            }
        }
    }

    /// What it takes of memory, counting the free half of its table.
    pub(super) fn bytes(&self) -> usize {
        let cells = self.cells.iter().map(|cell| size_of::<Cell>() + cell.tally.heap_bytes());
        let heap = self.key.heap_bytes() + cells.sum::<usize>() + size_of_val(&*self.steps);
        2 * size_of::<Self>() + heap
    }
}
