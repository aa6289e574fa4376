//! Admission, and the total of each series that it has made.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{
    entry::{Cell, Entry, Increment},
    key::Probe,
    shard::Shard,
    tally::Tally,
};
use crate::{
    admission::{Admission, Event, SeriesId, Validity},
    clock::{self, Seconds},
    encode::{self, LabelText, MetricPoint},
    histogram::Histogram,
    recorder::Foreign,
    schema::{Family, FamilyId, FamilyMask, MetricType, Schema},
};

#[derive(Debug)]
struct Total {
    family: FamilyId,
    labels: LabelText,
    tally: Tally<Box<Histogram>>,
    /// The Unix time at which the series began at zero.
    start: Seconds,
}

#[derive(Debug)]
pub(super) struct Ledger {
    schema: Arc<Schema>,
    foreign: Option<Arc<Foreign>>,
    pub(super) admission: Admission,
    /// By series.
    totals: Vec<Option<Total>>,
    /// About what all the shards' entries take.
    pub(super) cached_bytes: usize,
    /// When idle values were last looked for.
    pub(super) last_expiry: Seconds,
}

impl Ledger {
    pub(super) fn new(schema: Arc<Schema>, foreign: Option<Arc<Foreign>>) -> Self {
        Self {
            admission: Admission::new(Arc::clone(&schema)),
            schema,
            foreign,
            totals: Vec::new(),
            cached_bytes: 0,
            last_expiry: clock::now(),
        }
    }

    /// A series's total. It is exposed from the first call on.
    pub(super) fn open(&mut self, series: SeriesId) -> (&Family, &mut Tally<Box<Histogram>>) {
        if self.totals.len() <= series.index() {
            self.totals.resize_with(series.index() + 1, || None);
        }
        let total = self.totals[series.index()].get_or_insert_with(|| {
            let (id, pairs) = self.admission.describe(series);
            let family = &self.schema[id];
            let tally = match &self.foreign {
                Some(foreign) => Tally::Foreign(foreign.series(family, &pairs)),
                None => Tally::new(&family.kind),
            };
            Total { family: id, labels: LabelText::new(pairs), tally, start: clock::unix_time() }
        });
        (&self.schema[total.family], &mut total.tally)
    }

    /// Asks admission about an event.
    pub(super) fn entry(
        &mut self,
        event: Event<'_>,
        leaves: Option<SeriesId>,
    ) -> (Entry, Validity) {
        let verdict = self.admission.judge(&event, clock::now());
        let (mut cells, mut increments) = (SmallVec::new(), SmallVec::new());
        for &series in verdict.series.iter().chain(&verdict.overflow) {
            let (family, total) = self.open(series);
            if FamilyMask::COUNTS_EVENTS.has(family.id) {
                increments.push(Increment { series, by: 1, foreign: total.foreign() });
            } else {
                let tally =
                    total.foreign().map_or_else(|| Tally::new(&family.kind), Tally::Foreign);
                cells.push(Cell { family: family.id, series, tally });
            }
        }
        increments.extend(leaves.map(|series| Increment {
            series,
            by: -1,
            foreign: self.open(series).1.foreign(),
        }));
        cells.shrink_to_fit();
        let entry = Entry {
            key: Probe::new(event, leaves).to_key(),
            events: 0,
            cells,
            increments,
            epoch: (verdict.validity != Validity::Lasting).then(|| self.admission.epoch()),
            waits: verdict.wait,
            is_foreign: self.foreign.is_some(),
        };
        (entry, verdict.validity)
    }

    /// Moves an entry's counts to the totals. `offset` turns the clock's readings into Unix time.
    pub(super) fn take_from(&mut self, entry: &mut Entry, offset: Seconds) {
        let events = std::mem::take(&mut entry.events);
        if events == 0 {
            return;
        }
        for cell in &mut entry.cells {
            self.open(cell.series).1.take_from(&mut cell.tally, offset);
        }
        for step in &entry.increments {
            if let Tally::Sum(total) = self.open(step.series).1 {
                *total += f64::from(step.by) * events as f64;
            }
        }
    }

    /// Moves a shard's counts to the totals, and returns the bytes that it still holds.
    pub(super) fn collect(&mut self, shard: &mut Shard, offset: Seconds) -> usize {
        shard.collect(|entry| self.take_from(entry, offset))
    }

    /// Frees the values that are due, and returns whether any series went with them. The shards
    /// must have been collected.
    pub(super) fn free(&mut self, now: Seconds) -> bool {
        let is_busy = |series: SeriesId| match self.totals.get(series.index()) {
            Some(Some(Total { family, tally, .. })) => match (&self.schema[*family].kind, tally) {
                (MetricType::Gauge, Tally::Sum(level)) => *level != 0.0,
                (MetricType::Gauge, Tally::Foreign(gauge)) => gauge.level() != 0.0,
                _ => false,
            },
            _ => false,
        };
        let freed = self.admission.free(now, is_busy);
        for series in &freed {
            self.totals.get_mut(series.index()).map(Option::take);
        }
        !freed.is_empty()
    }

    /// Brings the two gauges of the budget up to date.
    pub(super) fn update_budget(&mut self) {
        for (family, level) in [
            (FamilyId::LABEL_SETS, self.admission.label_sets(FamilyId::DURATION)),
            (FamilyId::LABEL_SETS_LIMIT, self.schema.limits.label_sets),
        ] {
            if self.schema[family].enabled {
                let series = self.admission.single(family);
                match self.open(series).1 {
                    Tally::Foreign(gauge) => gauge.set(level as f64),
                    tally => *tally = Tally::Sum(level as f64),
                }
            }
        }
    }

    /// Shows every series to a foreign recorder that has just appeared.
    pub(super) fn introduce(&self) {
        let series = self.totals.iter().flatten().filter_map(|total| total.tally.foreign());
        series.for_each(|series| series.register());
    }

    /// A copy of the totals, with one item for each family of the schema.
    pub(super) fn snapshot(&self) -> Vec<encode::MetricFamily> {
        let mut families =
            Vec::from_iter(self.schema.families.iter().map(encode::MetricFamily::of));
        for Total { family, labels, tally, start } in self.totals.iter().flatten() {
            let value = match tally {
                Tally::Sum(sum) => MetricPoint::Float(*sum),
                Tally::Histogram(histogram, _) => MetricPoint::Histogram(histogram.clone()),
                Tally::Foreign(_) => continue,
            };
            let series = encode::TimeSeries { labels: labels.clone(), value, start: Some(*start) };
            families[family.index()].series.push(series);
        }
        families
    }
}
