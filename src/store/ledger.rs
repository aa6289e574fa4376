//! Admission, and the total of each series that it has made.

use std::sync::Arc;

use metrics::Label;
use smallvec::SmallVec;

use super::{
    entry::{Cell, Entry, Increment, Receipt},
    key::{KeyRef, Unseen},
    shard::Shard,
    tally::Tally,
};
use crate::{
    admission::{Admission, Event, SeriesId, Validity},
    clock::{self, Seconds},
    encode::{self, LabelText, MetricPoint},
    histogram::Histogram,
    labels::Outcome,
    objective::Survey,
    recorder::{Foreign, ForeignSeries},
    schema::{Family, FamilyId, FamilyMask, LabelId, Pair, Schema},
};

#[derive(Debug)]
struct Total {
    family: FamilyId,
    labels: LabelText,
    tally: Tally<Box<Histogram>>,
    /// The Unix time at which the series began at zero.
    start: Seconds,
    /// The requests that hold the series, as of the last collection. It is not freed until they go.
    holders: i64,
}

#[derive(Debug)]
pub(super) struct Ledger {
    schema: Arc<Schema>,
    foreign: Option<Arc<Foreign>>,
    pub(super) admission: Admission,
    /// Indexed by series.
    totals: Vec<Option<Total>>,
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
            last_expiry: clock::now(),
        }
    }

    /// A series's total, which starts at zero with the first call.
    fn total(&mut self, series: SeriesId) -> &mut Total {
        if self.totals.len() <= series.index() {
            self.totals.resize_with(series.index() + 1, || None);
        }
        self.totals[series.index()].get_or_insert_with(|| {
            let (family, pairs) = self.admission.describe(series);
            let tally = match self.foreign.as_ref().filter(|_| self.schema.enabled.has(family)) {
                Some(foreign) => Tally::Foreign(foreign.series(&self.schema[family], &pairs)),
                None => Tally::new(&self.schema[family].kind),
            };
            let (labels, start) = (LabelText::new(pairs), clock::unix_time());
            Total { family, labels, tally, start, holders: 0 }
        })
    }

    /// Puts a series in the scrape, at zero if it is new.
    pub(super) fn expose(&mut self, series: SeriesId) {
        self.total(series);
    }

    /// Asks admission about an event, and makes an entry of the verdict.
    pub(super) fn entry(&mut self, event: &Event<'_>) -> (Entry, Validity) {
        let verdict = self.admission.judge(event, clock::now());
        let mut entry = Entry {
            // The key comes after the verdict, since a value that was just admitted is no longer
            // one of the unseen, and its verdict is for it alone.
            key: KeyRef::new(event, Unseen::of(event, self.admission.filter())).to_key(),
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
            is_foreign: self.foreign.is_some(),
            releases: event.releases,
            // The texts are copied, so that threads share no reference count.
            app_labels: verdict.app_labels.map(|pairs| pairs.iter().map(copy_label).collect()),
        };
        verdict.zeros.into_iter().for_each(|series| self.expose(series));
        for series in verdict.series {
            let total = self.total(series);
            let (family, foreign) = (total.family, total.tally.foreign());
            if FamilyMask::HELD.has(family) {
                entry.receipt.held = Some(series);
            }
            match family {
                FamilyId::STALLED => entry.receipt.stalled = Some(series),
                // It rises when it is released.
                FamilyId::STREAMS_ENDED => {}
                _ if FamilyMask::COUNTS_EVENTS.has(family) => {
                    entry.increments.push(Increment { series, by: 1, foreign });
                }
                _ => {
                    let new = || Tally::new(&self.schema[family].kind);
                    let tally = foreign.map_or_else(new, Tally::Foreign);
                    entry.cells.push(Cell { family, series, tally });
                }
            }
        }
        if let Some(series) = event.releases {
            let Total { family, tally, .. } = self.total(series);
            let by = if *family == FamilyId::STREAMS_ENDED { 1 } else { -1 };
            entry.increments.push(Increment { series, by, foreign: tally.foreign() });
        }
        entry.cells.shrink_to_fit();
        entry.increments.shrink_to_fit();
        (entry, verdict.validity)
    }

    /// Moves an entry's counts to the totals. `offset` turns the clock's readings into Unix time.
    pub(super) fn take_from(&mut self, entry: &mut Entry, offset: Seconds) {
        let events = std::mem::take(&mut entry.events);
        if events == 0 {
            return;
        }
        for cell in &mut entry.cells {
            self.total(cell.series).tally.take_from(&mut cell.tally, offset);
        }
        for increment in &entry.increments {
            if let Tally::Sum(total) = &mut self.total(increment.series).tally {
                *total += f64::from(increment.by) * events as f64;
            }
        }
        entry.receipt.held.inspect(|series| self.total(*series).holders += events as i64);
        entry.releases.inspect(|series| self.total(*series).holders -= events as i64);
    }

    /// Moves a shard's counts to the totals, and returns the bytes that it still holds.
    pub(super) fn collect(&mut self, shard: &mut Shard, offset: Seconds) -> usize {
        shard.collect(|entry| self.take_from(entry, offset))
    }

    /// Frees the values that are due, and returns the series that went with them, or `None` if
    /// none was due. The shards must have been collected.
    pub(super) fn free(&mut self, open: &Survey, now: Seconds) -> Option<Vec<SeriesId>> {
        let is_held = |series: SeriesId| {
            let total = self.totals.get(series.index()).and_then(Option::as_ref);
            open.contains_key(&series) || total.is_some_and(|total| total.holders != 0)
        };
        let freed = self.admission.free(now, is_held)?;
        for series in &freed {
            self.totals.get_mut(series.index()).map(Option::take);
        }
        Some(freed)
    }

    /// Sets one of the gauges that the layer works out itself, if it is enabled.
    pub(super) fn set_gauge(&mut self, family: FamilyId, labels: &[(LabelId, &str)], level: f64) {
        if self.schema.enabled.has(family) {
            let series = self.admission.grant(family, labels);
            match &mut self.total(series).tally {
                Tally::Foreign(gauge) => gauge.set(level),
                tally => *tally = Tally::Sum(level),
            }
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

    /// Sets the gauges of each route with an objective. Those are the routes that have a series of
    /// stalled requests, which is kept for this purpose even if that gauge is disabled.
    pub(super) fn update_objective_gauges(&mut self, open: &Survey) {
        for series in self.series_of(FamilyId::STALLED) {
            let (waits, name) = (open.get(&series).copied(), self.admission.route_of(series));
            let (waits, route) = (waits.unwrap_or_default(), (LabelId::ROUTE, &*name));
            self.set_gauge(FamilyId::STALLED, &[route], waits.stalled.into());
            self.set_gauge(FamilyId::LONGEST_WAIT, &[route], waits.longest);
            let Some(&targets) = self.schema.objectives.of(name.as_bytes()) else { continue };
            for (outcome, ratio) in Outcome::BUDGETED.into_iter().zip(targets.allowed_ratios) {
                let labels = [route, (LabelId::OUTCOME, outcome.as_str())];
                self.set_gauge(FamilyId::BUDGET_RATIO, &labels, ratio);
            }
        }
    }

    fn series_of(&self, family: FamilyId) -> Vec<SeriesId> {
        let is_of_family =
            |total: &Option<Total>| total.as_ref().is_some_and(|t| t.family == family);
        let found = (0..).zip(&self.totals).filter(|(_, total)| is_of_family(total));
        found.map(|(index, _)| SeriesId::at(index)).collect()
    }

    /// The series of these families in a foreign recorder.
    pub(super) fn foreign_series(&self, families: FamilyMask) -> Vec<Arc<ForeignSeries>> {
        let totals = self.totals.iter().flatten().filter(|total| families.has(total.family));
        totals.filter_map(|total| total.tally.foreign()).collect()
    }

    /// A copy of the totals, with one item for each family of the schema.
    pub(super) fn snapshot(&self) -> Vec<encode::MetricFamily> {
        let mut families =
            Vec::from_iter(self.schema.families.iter().map(encode::MetricFamily::of));
        // A measure with a label of its own has several rows, and is one family in the scrape.
        let first_rows = Vec::from_iter(self.schema.families.iter().map(|family| {
            let is_sibling = |row: &&Family| family.own_label.is_some() && row.name == family.name;
            self.schema.measures().iter().find(is_sibling).unwrap_or(family).id.index()
        }));
        for Total { family, labels, tally, start, .. } in self.totals.iter().flatten() {
            let value = match tally {
                _ if !self.schema.enabled.has(*family) => continue,
                Tally::Sum(sum) => MetricPoint::Float(*sum),
                Tally::Histogram(histogram, _) => MetricPoint::Histogram(histogram.clone()),
                Tally::Foreign(_) => continue,
            };
            let series = encode::TimeSeries { labels: labels.clone(), value, start: Some(*start) };
            families[first_rows[family.index()]].series.push(series);
        }
        families
    }
}

fn copy_label((name, value): &Pair) -> Label {
    Label::new(Arc::<str>::from(&**name), Arc::<str>::from(&**value))
}
