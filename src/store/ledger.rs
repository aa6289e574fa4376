//! Admission, and the total of each series that it has made.

use std::{fmt::Debug, sync::Arc};

use foldhash::HashSet;
use metrics::Label;
use smallvec::SmallVec;

use super::{
    accumulator::Accumulator,
    foreign::{Foreign, ForeignWrites},
    key::{KeyRef, Unseen},
    shard::{Cell, Entry, Increment, Receipt, Shard},
    snapshot::{LabelText, MetricFamily, MetricPoint, TimeSeries},
};
use crate::{
    admission::{Admission, Event, SeriesId, Validity},
    schema::{
        FamilyId, FamilyMask, LabelId, MetricType, Pair, Schema, Write, histogram::Histogram,
    },
    util::clock::{self, Seconds},
};

/// A feature's gauges that are written [by upkeep](Write::ByUpkeep), and not on a request's path.
/// The store calls it under the ledger's lock, before each scrape and every few seconds.
pub(crate) trait Gauges: Debug + Send + Sync {
    /// Makes the series that exist before any request.
    fn start(&self, ledger: &mut Ledger);

    fn set(&self, ledger: &mut Ledger, now: Seconds);

    /// The shortest time whose passing the gauges have to show.
    fn resolution(&self) -> Option<Seconds>;

    /// The series that open requests refer to, which must not be freed.
    fn in_use(&self) -> Vec<SeriesId>;

    /// Forgets series that have been freed, since their numbers will be others'.
    fn forget(&self, freed: &[SeriesId]);
}

/// What one series has counted, as of the last collection.
#[derive(Debug)]
struct SeriesTotal {
    family: FamilyId,
    labels: LabelText,
    accumulator: Accumulator<Box<Histogram>>,
    /// The Unix time at which the series began at zero.
    start: Seconds,
    /// The requests that hold the series, as of the last collection. It is not freed until they go.
    holders: i64,
}

/// What the store keeps behind its one shared lock.
#[derive(Debug)]
pub(crate) struct Ledger {
    schema: Arc<Schema>,
    foreign: Option<Arc<Foreign>>,
    /// The writes that whoever holds the lock has to make after releasing it.
    pub(super) writes: ForeignWrites,
    pub(crate) admission: Admission,
    /// Indexed by series.
    totals: Vec<Option<SeriesTotal>>,
    /// When idle values were last looked for.
    pub(super) last_expiry: Seconds,
    /// Exports take the counters' totals, so one that is above zero has yet to be exported.
    pub(super) keeps_counts_until_taken: bool,
}

impl Ledger {
    pub(super) fn new(schema: Arc<Schema>, foreign: Option<Arc<Foreign>>) -> Self {
        Self {
            admission: Admission::new(Arc::clone(&schema)),
            schema,
            foreign,
            writes: ForeignWrites::default(),
            totals: Vec::new(),
            last_expiry: clock::now(),
            keeps_counts_until_taken: false,
        }
    }

    /// A series's total, which starts at zero with the first call.
    fn total(&mut self, series: SeriesId) -> &mut SeriesTotal {
        if self.totals.len() <= series.index() {
            self.totals.resize_with(series.index() + 1, || None);
        }
        self.totals[series.index()].get_or_insert_with(|| {
            let (family, pairs) = self.admission.describe(series);
            let foreign = self.foreign.as_ref().filter(|_| self.schema.enabled.has(family));
            let accumulator = match foreign.and_then(|to| to.series(&self.schema[family], &pairs)) {
                Some(series) => {
                    self.writes.register(&series);
                    Accumulator::Foreign(series)
                }
                None => Accumulator::new(&self.schema[family].kind),
            };
            let (labels, start) = (LabelText::new(pairs), clock::unix_time());
            SeriesTotal { family, labels, accumulator, start, holders: 0 }
        })
    }

    /// Puts a series in the scrape, at zero if it is new.
    pub(crate) fn expose(&mut self, series: SeriesId) {
        self.total(series);
    }

    /// Asks admission about an event, and makes an entry of the verdict.
    pub(super) fn entry(&mut self, event: &Event<'_>) -> (Entry, Validity) {
        let verdict = self.admission.judge(event, clock::now());
        // The key comes after the verdict, since a value that was just admitted is no longer one of
        // the unseen, and its verdict is for it alone.
        let unseen = Unseen::of(event, self.admission.filter(), self.schema.value_rules());
        let mut entry = Entry {
            key: KeyRef::new(event, unseen).to_key(),
            epoch: (verdict.validity != Validity::Lasting).then(|| self.admission.epoch()),
            receipt: Receipt {
                is_deferred: verdict.is_deferred,
                folded: verdict.folded,
                losses_counted: verdict.losses_counted,
                ..Receipt::default()
            },
            events: 0,
            cells: SmallVec::new(),
            increments: SmallVec::new(),
            foreign_increments: Vec::new(),
            releases: event.releases,
            // The texts are copied, so that threads share no reference count.
            app_labels: verdict.app_labels.map(|pairs| pairs.iter().map(copy_label).collect()),
        };
        for series in verdict.zeros {
            self.expose(series);
        }
        for series in verdict.series {
            let total = self.total(series);
            let (family, foreign) = (total.family, total.accumulator.foreign());
            let write = self.schema[family].write;
            if matches!(write, Write::WhileHeld | Write::OnRelease) {
                entry.receipt.held = Some(series);
            }
            match write {
                Write::One | Write::WhileHeld => self.add_increment(&mut entry, series, 1),
                Write::Samples => {
                    let new = || Accumulator::new(&self.schema[family].kind);
                    let accumulator = foreign.map_or_else(new, Accumulator::Foreign);
                    entry.cells.push(Cell { family, series, accumulator });
                }
                Write::ByUpkeep => entry.receipt.gauge = Some(series),
                Write::OnRelease => {}
            }
        }
        for series in event.releases.into_iter().flatten() {
            let family = self.total(series).family;
            let by = if self.schema[family].write == Write::OnRelease { 1 } else { -1 };
            self.add_increment(&mut entry, series, by);
        }
        entry.cells.shrink_to_fit();
        entry.increments.shrink_to_fit();
        (entry, verdict.validity)
    }

    fn add_increment(&mut self, entry: &mut Entry, series: SeriesId, by: i8) {
        match self.total(series).accumulator.foreign() {
            Some(foreign) => entry.foreign_increments.push((foreign, by)),
            None => entry.increments.push(Increment { series, by }),
        }
    }

    /// Moves an entry's counts to the totals. `offset` turns the clock's readings into Unix time.
    pub(super) fn take_from(&mut self, entry: &mut Entry, offset: Seconds) {
        let events = std::mem::take(&mut entry.events);
        if events == 0 {
            return;
        }
        for cell in &mut entry.cells {
            self.total(cell.series).accumulator.take_from(&mut cell.accumulator, offset);
        }
        for increment in &entry.increments {
            if let Accumulator::Sum(total) = &mut self.total(increment.series).accumulator {
                *total += f64::from(increment.by) * events as f64;
            }
        }
        if let Some(series) = entry.receipt.held {
            self.total(series).holders += events as i64;
        }
        for series in entry.releases.into_iter().flatten() {
            self.total(series).holders -= events as i64;
        }
    }

    /// Moves a shard's counts to the totals, and returns the bytes that it still holds.
    pub(super) fn collect(&mut self, shard: &mut Shard, offset: Seconds) -> usize {
        shard.collect(|entry| self.take_from(entry, offset))
    }

    /// Frees the values that are due, and returns the series that went with them, or `None` if
    /// none was due. A series keeps its values while it is held, is `in_use` or awaits an export.
    /// The shards must have been collected.
    pub(super) fn free(
        &mut self,
        in_use: &HashSet<SeriesId>,
        now: Seconds,
    ) -> Option<Vec<SeriesId>> {
        let awaits_export = |total: &SeriesTotal| {
            self.keeps_counts_until_taken
                && matches!(self.schema[total.family].kind, MetricType::Counter)
                && matches!(total.accumulator, Accumulator::Sum(sum) if sum > 0.0)
        };
        let is_held = |series: SeriesId| {
            let total = self.totals.get(series.index()).and_then(Option::as_ref);
            in_use.contains(&series)
                || total.is_some_and(|total| total.holders != 0 || awaits_export(total))
        };
        let freed = self.admission.free(now, is_held)?;
        for series in &freed {
            self.totals.get_mut(series.index()).map(Option::take);
        }
        Some(freed)
    }

    /// Sets one of the gauges that the layer works out itself, if it is enabled.
    pub(crate) fn set_gauge(&mut self, family: FamilyId, labels: &[(LabelId, &str)], level: f64) {
        if self.schema.enabled.has(family) {
            let series = self.admission.grant(family, labels);
            let accumulator = &mut self.total(series).accumulator;
            match accumulator.foreign() {
                Some(gauge) => self.writes.set(&gauge, level),
                None => *accumulator = Accumulator::Sum(level),
            }
        }
    }

    /// Adds to a counter of the layer's own health, if it is enabled.
    pub(super) fn count(&mut self, family: FamilyId, reason: &str, times: u64) {
        if self.schema.enabled.has(family) {
            let series = self.admission.grant(family, &[(LabelId::REASON, reason)]);
            let mut writes = ForeignWrites::default();
            self.total(series).accumulator.add((times as f64).into(), None, &mut writes);
            self.writes.take_from(&mut writes);
        }
    }

    pub(super) fn update_budget_gauges(&mut self) {
        let used = self.admission.label_sets(FamilyId::DURATION);
        self.set_gauge(FamilyId::LABEL_SETS, &[], used as f64);
        self.set_gauge(FamilyId::LABEL_SETS_LIMIT, &[], self.schema.limits.label_sets as f64);
        for (share, is_full) in self.admission.full_shares() {
            self.set_gauge(FamilyId::SHARE_FULL, &[(LabelId::REASON, share)], is_full.into());
        }
    }

    pub(crate) fn series_of(&self, family: FamilyId) -> Vec<SeriesId> {
        let is_of_family =
            |total: &Option<SeriesTotal>| total.as_ref().is_some_and(|t| t.family == family);
        let found = (0..).zip(&self.totals).filter(|(_, total)| is_of_family(total));
        found.map(|(index, _)| SeriesId::at(index)).collect()
    }

    /// Has a foreign recorder expose every series, as one that was installed late does not yet.
    pub(super) fn register_all(&mut self) {
        for series in self.totals.iter().flatten().filter_map(|total| total.accumulator.foreign()) {
            self.writes.register(&series);
        }
    }

    /// A copy of the totals of the `chosen` families, with one item for each family of the schema.
    pub(super) fn snapshot(&self, chosen: FamilyMask) -> Vec<MetricFamily> {
        let mut families = Vec::from_iter(self.schema.families.iter().map(MetricFamily::of));
        let first_parts = Vec::from_iter(
            self.schema.families.iter().map(|family| self.schema.first_part(family).id.index()),
        );
        for SeriesTotal { family, labels, accumulator, start, .. } in self.totals.iter().flatten() {
            let value = match accumulator {
                _ if !chosen.has(*family) => continue,
                Accumulator::Sum(sum) => MetricPoint::Float(*sum),
                Accumulator::Histogram(histogram, _) => MetricPoint::Histogram(histogram.clone()),
                Accumulator::Foreign(_) => continue,
            };
            let series = TimeSeries { labels: labels.clone(), value, start: Some(*start) };
            families[first_parts[family.index()]].series.push(series);
        }
        families
    }
}

/// One series of a counter or a gauge.
#[cfg(feature = "opentelemetry")]
pub(crate) struct SeriesValue {
    pub(crate) family: FamilyId,
    pub(crate) labels: Vec<Pair>,
    pub(crate) value: f64,
}

#[cfg(feature = "opentelemetry")]
impl Ledger {
    /// Returns the series of all counters, which start again from zero.
    pub(super) fn take_counts(&mut self) -> Vec<SeriesValue> {
        let mut counts = Vec::new();
        for (index, total) in self.totals.iter_mut().enumerate() {
            if let Some(SeriesTotal { family, accumulator: Accumulator::Sum(sum), .. }) = total
                && matches!(self.schema[*family].kind, MetricType::Counter)
            {
                let (family, labels) = self.admission.describe(SeriesId::at(index));
                counts.push(SeriesValue { family, labels, value: std::mem::take(sum) });
            }
        }
        counts
    }

    pub(super) fn levels(&mut self, gauge: FamilyId) -> Vec<SeriesValue> {
        let mut levels = Vec::new();
        for series in self.series_of(gauge) {
            if let Accumulator::Sum(value) = self.total(series).accumulator {
                let (family, labels) = self.admission.describe(series);
                levels.push(SeriesValue { family, labels, value });
            }
        }
        levels
    }
}

fn copy_label((name, value): &Pair) -> Label {
    Label::new(Arc::<str>::from(&**name), Arc::<str>::from(&**value))
}
