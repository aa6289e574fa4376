//! A cached verdict of admission, with the counts of the events that it has served.

use std::sync::Arc;

use metrics::Label;
use smallvec::SmallVec;

use super::{Samples, key::Key, tally::Tally};
use crate::{
    admission::SeriesId,
    histogram::Trace,
    recorder::ForeignSeries,
    schema::{FamilyId, LabelMask},
};

/// What the store tells a request about its event.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Receipt {
    /// The samples were not taken, since one of the request's values may yet earn a series.
    pub(crate) is_deferred: bool,
    /// The shard had no entry for the event, which is rare enough to pay for slow checks.
    pub(crate) was_miss: bool,
    /// The series that the event [held](crate::schema::FamilyMask::HELD), for a later one to release.
    pub(crate) held: Option<SeriesId>,
    /// The series of the gauge of stalled requests, if that is among the event's families. Since that
    /// has no label but `route`, objectives use it as the route's id.
    pub(crate) stalled: Option<SeriesId>,
    /// The labels that were `_OTHER` in every family.
    pub(crate) folded: LabelMask,
    /// The `losses_counted` of the request's next event.
    pub(crate) losses_counted: LabelMask,
}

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

/// A usual entry is one allocation, since among thousands each further one costs a cache miss.
#[derive(Debug)]
pub(super) struct Entry {
    pub(super) key: Key,
    /// The epoch in which a provisional verdict holds. `None` for a lasting one.
    pub(super) epoch: Option<u32>,
    pub(super) receipt: Receipt,
    /// The events since the last collection.
    pub(super) events: u64,
    pub(super) cells: SmallVec<[Cell; 1]>,
    pub(super) increments: SmallVec<[Increment; 3]>,
    /// The increments are for a foreign recorder, so they cannot wait for a collection.
    pub(super) is_foreign: bool,
    /// The series that each event releases.
    pub(super) releases: Option<SeriesId>,
    pub(super) app_labels: Option<Arc<[Label]>>,
}

impl Entry {
    /// Counts one event. Returns by how many bytes the entry has grown.
    #[inline]
    pub(super) fn add(&mut self, samples: &Samples, trace: Trace<'_>) -> usize {
        self.events += 1;
        let mut grown = 0;
        for Cell { family, tally, .. } in &mut self.cells {
            grown += tally.add(samples.first(*family).into(), trace);
        }
        if self.is_foreign || !samples.more().is_empty() && !self.cells.is_empty() {
            grown += self.add_rest(samples, trace);
        }
        grown
    }

    fn add_rest(&mut self, samples: &Samples, trace: Trace<'_>) -> usize {
        for Increment { by, foreign, .. } in &self.increments {
            foreign.iter().for_each(|series| series.add(f64::from(*by).into()));
        }
        let grown = samples.more().iter().filter_map(|&(family, amount)| {
            Some(self.cells.iter_mut().find(|cell| cell.family == family)?.tally.add(amount, trace))
        });
        grown.sum()
    }

    /// About how much memory the entry takes, with its place in a shard's table.
    pub(super) fn bytes(&self) -> usize {
        let spilled = |is_spilled: bool, bytes: usize| if is_spilled { bytes } else { 0 };
        let labels = self.app_labels.iter().flat_map(|labels| labels.iter());
        size_of::<(Self, [Box<Self>; 2])>()
            + self.key.heap_bytes()
            + spilled(self.cells.spilled(), size_of_val(&*self.cells))
            + spilled(self.increments.spilled(), size_of_val(&*self.increments))
            + self.cells.iter().map(|cell| cell.tally.heap_bytes()).sum::<usize>()
            + labels.map(|label| size_of_val(label) + label.value().len()).sum::<usize>()
    }
}
