//! The layer's counts. An event locks its thread's shard and makes one lookup; only a miss takes
//! the ledger's lock and asks admission. Whoever holds both locks took the ledger's first.

mod accumulator;
mod foreign;
mod key;
mod ledger;
mod samples;
mod shard;
mod snapshot;

use std::sync::{
    Arc, Mutex, MutexGuard,
    atomic::{AtomicU32, AtomicUsize, Ordering},
};

use crossbeam_utils::CachePadded;
use foldhash::HashSet;
use metrics::Label;

pub(crate) use self::{
    foreign::{Backend, Foreign, ForeignWrites, Writer},
    ledger::{Gauges, Ledger},
    samples::{NO_SAMPLES, Samples},
    shard::Receipt,
    snapshot::{
        Distribution, ExposedType, LabelText, MetricFamily, MetricPoint, TimeSeries, escape,
        is_taken,
    },
};
use self::{
    key::{KeyRef, Unseen},
    shard::{Entry, Shard},
};
use crate::{
    admission::{Admission, Event, FixedLabels, Validity, ValueFilter},
    schema::{FamilyId, LabelId, Schema, histogram::Trace},
    util::{
        SHARDS,
        clock::{self, Seconds},
        lock,
    },
};

/// When all entries together take more than this, the shards are emptied into the totals.
const MAX_CACHED_BYTES: usize = 48 << 20;

#[derive(Debug)]
pub(crate) struct Store {
    pub(crate) schema: Arc<Schema>,
    /// Admission's epoch, as of the last time that the ledger was unlocked.
    epoch: AtomicU32,
    filter: Arc<ValueFilter>,
    shards: Box<[CachePadded<Mutex<Shard>>; SHARDS]>,
    /// About what the entries of all shards take.
    cached_bytes: CachePadded<AtomicUsize>,
    ledger: CachePadded<Mutex<Ledger>>,
    gauges: Vec<Arc<dyn Gauges>>,
    foreign: Option<Arc<Foreign>>,
}

impl Store {
    pub(crate) fn new(
        schema: Arc<Schema>,
        gauges: Vec<Arc<dyn Gauges>>,
        foreign: Option<Foreign>,
    ) -> Self {
        let foreign = foreign.map(Arc::new);
        let mut ledger = Ledger::new(Arc::clone(&schema), foreign.clone());
        for gauges in &gauges {
            gauges.start(&mut ledger);
        }
        let store = Self {
            epoch: AtomicU32::new(0),
            filter: Arc::clone(ledger.admission.filter()),
            shards: Box::new(std::array::from_fn(|_| CachePadded::default())),
            cached_bytes: CachePadded::default(),
            ledger: Mutex::new(ledger).into(),
            gauges,
            foreign,
            schema,
        };
        store.upkeep();
        store
    }

    /// Counts an event in all of its families, in one step that no scrape can come between.
    ///
    /// What is for a foreign recorder goes to `writes`, which the caller must [`flush`](Self::flush).
    #[inline(always)]
    pub(crate) fn add_event(
        &self,
        shard: usize,
        event: &Event<'_>,
        samples: &Samples,
        trace: Trace<'_>,
        writes: &mut ForeignWrites,
    ) -> Receipt {
        let (receipt, grown) = self.with_entry(
            shard,
            event,
            writes,
            #[inline(always)]
            |entry, was_miss, writes| {
                (Receipt { was_miss, ..entry.receipt }, entry.add(samples, trace, writes))
            },
        );
        if grown > 0 {
            self.grow(grown, writes);
        }
        receipt
    }

    /// [`add_event`](Self::add_event) with at most one `sample` for each family, if the shard has the
    /// event's entry and there is no foreign recorder. Returns whether it has counted the event.
    #[inline]
    pub(crate) fn add_if_known(
        &self,
        shard: usize,
        event: &Event<'_>,
        sample: impl Fn(FamilyId) -> Option<f64>,
    ) -> bool {
        if self.foreign.is_some() {
            return false;
        }
        let key = KeyRef::new(event, Unseen::default());
        let mut locked = lock(&self.shards[shard]);
        let Some(entry) = locked.find(&key, self.epoch.load(Ordering::Acquire)) else {
            return false;
        };
        entry.events += 1;
        let mut grown = 0;
        for cell in &mut entry.cells {
            if let Some(value) = sample(cell.family) {
                grown += cell.accumulator.add(value.into(), None, &mut ForeignWrites::default());
            }
        }
        drop(locked);
        if grown > 0 {
            self.grow(grown, &mut ForeignWrites::default());
        }
        true
    }

    /// The answer to an event that asks for the labels of the app's own metrics.
    pub(crate) fn app_labels(
        &self,
        shard: usize,
        event: &Event<'_>,
        writes: &mut ForeignWrites,
    ) -> Arc<[Label]> {
        self.with_entry(shard, event, writes, |entry, _, _| entry.app_labels.clone())
            .unwrap_or_default()
    }

    /// Runs `visit` on the event's entry, and tells it whether that had to be made.
    #[inline(always)]
    fn with_entry<T>(
        &self,
        shard: usize,
        event: &Event<'_>,
        writes: &mut ForeignWrites,
        visit: impl FnOnce(&mut Entry, bool, &mut ForeignWrites) -> T,
    ) -> T {
        let key = KeyRef::new(event, Unseen::default());
        let mut locked = lock(&self.shards[shard]);
        match locked.find(&key, self.epoch.load(Ordering::Acquire)) {
            Some(entry) => visit(entry, false, writes),
            None => self.with_entry_of_unseen((shard, locked), event, writes, visit),
        }
    }

    /// Tries the entry that serves all events like this one whose values admission has never seen.
    #[cold]
    fn with_entry_of_unseen<T>(
        &self,
        (shard, mut locked): (usize, MutexGuard<'_, Shard>),
        event: &Event<'_>,
        writes: &mut ForeignWrites,
        visit: impl FnOnce(&mut Entry, bool, &mut ForeignWrites) -> T,
    ) -> T {
        let key = KeyRef::new(event, Unseen::of(event, &self.filter, self.schema.value_rules()));
        if let Some(entry) = locked.find(&key, self.epoch.load(Ordering::Acquire)) {
            return visit(entry, false, writes);
        }
        drop(locked);
        self.with_ledger(writes, |ledger| {
            self.drain_shards_if_full(ledger);
            let (mut entry, validity) = ledger.entry(event);
            let bytes = entry.bytes();
            let result = visit(&mut entry, true, &mut ledger.writes);
            let shard = &mut *lock(&self.shards[shard]);
            if let Some(mut stale) = shard.remove(entry.key.hash) {
                ledger.take_from(&mut stale, clock::unix_offset());
            }
            if validity != Validity::Once && shard.has_room_for(&entry) {
                self.cached_bytes.fetch_add(bytes, Ordering::Relaxed);
                shard.insert(entry);
            } else {
                ledger.take_from(&mut entry, clock::unix_offset());
            }
            result
        })
    }

    /// Notes that an entry has grown, as one does for a new exemplar or native bucket.
    #[cold]
    fn grow(&self, bytes: usize, writes: &mut ForeignWrites) {
        if self.cached_bytes.fetch_add(bytes, Ordering::Relaxed) > MAX_CACHED_BYTES {
            self.with_ledger(writes, |ledger| self.drain_shards_if_full(ledger));
        }
    }

    /// Makes the writes to a foreign recorder. That is the app's code, so the caller must hold no
    /// lock.
    pub(crate) fn flush(&self, writes: &mut ForeignWrites) {
        let Some(foreign) = &self.foreign else { return };
        if foreign.has_new_recorder() {
            self.with_ledger(writes, Ledger::register_all);
        }
        foreign.write(writes, &self.schema);
    }

    /// Runs `change` under the ledger's lock, with the refusals counted, and then publishes
    /// admission's epoch.
    fn with_ledger<T>(
        &self,
        writes: &mut ForeignWrites,
        change: impl FnOnce(&mut Ledger) -> T,
    ) -> T {
        let ledger = &mut *lock(&self.ledger);
        for (reason, times) in self.schema.refusals.take() {
            ledger.count(FamilyId::APP_REFUSED, reason, times);
        }
        let label_sets = ledger.admission.label_sets(FamilyId::DURATION);
        let result = change(ledger);
        if ledger.admission.label_sets(FamilyId::DURATION) != label_sets {
            ledger.update_budget_gauges();
        }
        // Every request reads this cache line, so it is written only when it has to be.
        if self.epoch.load(Ordering::Relaxed) != ledger.admission.epoch() {
            self.epoch.store(ledger.admission.epoch(), Ordering::Release);
        }
        writes.take_from(&mut ledger.writes);
        result
    }

    /// For a caller that holds no lock.
    fn with_ledger_then_flush<T>(&self, change: impl FnOnce(&mut Ledger) -> T) -> T {
        let mut writes = ForeignWrites::default();
        let result = self.with_ledger(&mut writes, change);
        self.flush(&mut writes);
        result
    }

    /// Counts a failure of one of the app's hooks. The caller must hold no lock.
    pub(crate) fn count_hook_failure(&self, reason: &str) {
        self.with_ledger_then_flush(|ledger| ledger.count(FamilyId::HOOK_FAILURES, reason, 1));
    }

    /// For what the app asks of admission outside a request, short of retiring a value.
    pub(crate) fn with_admission<T>(&self, ask: impl FnOnce(&mut Admission) -> T) -> T {
        self.with_ledger_then_flush(|ledger| ask(&mut ledger.admission))
    }

    /// Exposes the series of [`Admission::declare_series`] at zero.
    pub(crate) fn declare_series(
        &self,
        texts: &[(LabelId, &str)],
        rows: &[(FamilyId, FixedLabels)],
    ) -> Result<(), usize> {
        self.with_ledger_then_flush(|ledger| {
            let all = ledger.admission.declare_series(texts, rows)?;
            for series in all {
                ledger.expose(series);
            }
            Ok(())
        })
    }

    /// Retires values, and returns those that stay since they are route templates.
    pub(crate) fn retire<'t>(&self, label: LabelId, mut texts: Vec<&'t str>) -> Vec<&'t str> {
        self.with_ledger_then_flush(|ledger| {
            self.drain_shards(ledger);
            let now = clock::now();
            texts.retain(|text| !ledger.admission.retire(label, text, now));
            self.free_and_set_gauges(ledger, now);
            texts
        })
    }

    /// Collects the shards, sets the gauges, expires idle values and frees those that are due.
    pub(crate) fn upkeep(&self) {
        self.with_ledger_then_flush(|ledger| self.upkeep_locked(ledger));
    }

    /// The layer's families, but for the counter of refusals. Each event is in all of its families,
    /// or in none.
    pub(crate) fn snapshot(&self) -> Vec<MetricFamily> {
        let mut chosen = self.schema.enabled;
        chosen.remove(FamilyId::APP_REFUSED);
        self.with_ledger_then_flush(|ledger| {
            self.upkeep_locked(ledger);
            ledger.snapshot(chosen)
        })
    }

    /// The counter of refusals. A scrape reads it last, since making the scrape can add to it.
    pub(crate) fn snapshot_of_refusals(&self) -> MetricFamily {
        let counter = FamilyId::APP_REFUSED;
        let mut families = self.with_ledger_then_flush(|ledger| ledger.snapshot(counter.into()));
        families.swap_remove(counter.index())
    }

    fn upkeep_locked(&self, ledger: &mut Ledger) {
        let now = clock::now();
        self.collect_and_expire(ledger, now);
        self.free_and_set_gauges(ledger, now);
        ledger.update_budget_gauges();
    }

    fn collect_and_expire(&self, ledger: &mut Ledger, now: Seconds) {
        match self.schema.limits.idle.filter(|idle| now - ledger.last_expiry >= idle / 8.0) {
            Some(idle) => {
                self.drain_shards(ledger);
                ledger.admission.expire(idle, now);
                ledger.last_expiry = now;
            }
            None => {
                let offset = clock::unix_offset();
                let bytes =
                    self.shards.iter().map(|shard| ledger.collect(&mut lock(shard), offset));
                self.cached_bytes.store(bytes.sum(), Ordering::Relaxed);
            }
        }
    }

    /// Frees the values that are due and that no open request needs, and sets the features' gauges.
    fn free_and_set_gauges(&self, ledger: &mut Ledger, now: Seconds) {
        let in_use = HashSet::from_iter(self.gauges.iter().flat_map(|gauges| gauges.in_use()));
        let freed = ledger.free(&in_use, now);
        if freed.is_some() {
            // An entry may name a freed series, whose number will be another's.
            self.drain_shards(ledger);
        }
        for gauges in &self.gauges {
            gauges.forget(freed.as_deref().unwrap_or_default());
            gauges.set(ledger, now);
        }
    }

    fn drain_shards_if_full(&self, ledger: &mut Ledger) {
        if self.cached_bytes.load(Ordering::Relaxed) > MAX_CACHED_BYTES {
            self.drain_shards(ledger);
        }
    }

    /// Collects the shards, and forgets every verdict.
    fn drain_shards(&self, ledger: &mut Ledger) {
        let offset = clock::unix_offset();
        for shard in self.shards.iter() {
            let mut shard = std::mem::take(&mut *lock(shard));
            ledger.collect(&mut shard, offset);
        }
        self.cached_bytes.store(0, Ordering::Relaxed);
    }
}

/// For OpenTelemetry, which keeps the totals that its SDK is shown, and asks for what is new.
#[cfg(feature = "opentelemetry")]
impl Store {
    /// From now on, a value is not freed while one of its counters has counts that
    /// [`take_counts`](Self::take_counts) has yet to return.
    pub(crate) fn keep_counts_until_taken(&self) {
        lock(&self.ledger).keeps_counts_until_taken = true;
    }

    /// Does the upkeep, and returns what each series of a counter has gained since the last call.
    pub(crate) fn take_counts(&self) -> Vec<ledger::SeriesValue> {
        self.with_ledger_then_flush(|ledger| {
            let now = clock::now();
            self.collect_and_expire(ledger, now);
            let counts = ledger.take_counts();
            self.free_and_set_gauges(ledger, now);
            ledger.update_budget_gauges();
            counts
        })
    }

    /// Each series of a gauge, as of the last upkeep.
    pub(crate) fn levels(&self, gauge: FamilyId) -> Vec<ledger::SeriesValue> {
        lock(&self.ledger).levels(gauge)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Metrics, admission::Purpose, source::RawLabels};

    fn requests(store: &Store) -> Vec<String> {
        let show = |series: &TimeSeries| {
            let from_status = series.labels.pairs().skip(2).map(|(_, value)| value);
            format!("{} {:?}", Vec::from_iter(from_status).join(" "), series.value)
        };
        let mut shown =
            Vec::from_iter(store.snapshot()[FamilyId::REQUESTS.index()].series.iter().map(show));
        shown.sort();
        shown
    }

    #[test]
    fn a_flood_of_junk_asks_admission_once_and_hides_no_value_that_is_then_proven() {
        let store = Store::new(Metrics::builder().schema(), Vec::new(), None);
        let send = |signature: &str, status| {
            let raw = RawLabels::with_signature("/a", signature);
            store
                .add_event(
                    0,
                    &Event::ending(&raw, status),
                    &NO_SAMPLES,
                    None,
                    &mut ForeignWrites::default(),
                )
                .was_miss
        };
        assert_eq!((0..100).filter(|n| send(&format!("junk{n}"), 404)).count(), 1);
        assert!(send("junk1", 200) && send("junk2", 200) && send("junk1", 404));
        assert_eq!(
            requests(&store),
            [
                "200 junk1 Float(1.0)",
                "200 junk2 Float(1.0)",
                "404 _OTHER Float(100.0)",
                "404 junk1 Float(1.0)"
            ]
        );
    }

    #[test]
    fn junk_that_redirects_or_fails_stops_asking_admission_once_the_extra_places_are_taken() {
        for status in [302, 500] {
            let store = Store::new(Metrics::builder().schema(), Vec::new(), None);
            let misses = (0..1_000).filter(|n| {
                let raw = RawLabels::with_signature("/a", &format!("junk{n}"));
                let (event, writes) = (Event::ending(&raw, status), &mut ForeignWrites::default());
                store.add_event(0, &event, &NO_SAMPLES, None, writes).was_miss
            });
            // One for each place, and one for all the rest.
            assert_eq!(misses.count(), 11);
        }
    }

    #[test]
    fn a_shard_answers_for_labels_while_the_ledger_is_locked() {
        let store = Store::new(Metrics::builder().schema(), Vec::new(), None);
        let ask = |signature| {
            let raw = RawLabels::with_signature("/a", signature);
            let event = Event { purpose: Purpose::AppLabels, ..Event::ending(&raw, 200) };
            store.app_labels(0, &event, &mut ForeignWrites::default())[0].value().to_owned()
        };
        store.with_admission(|admission| admission.allow(LabelId::SIGNATURE, "known"));
        assert_eq!(["known", "junk"].map(ask), ["known", "_OTHER"]);
        let ledger = lock(&store.ledger);
        assert_eq!(["known", "other junk"].map(ask), ["known", "_OTHER"]);
        drop(ledger);
        store.with_admission(|admission| admission.allow(LabelId::SIGNATURE, "junk"));
        assert_eq!(ask("junk"), "junk");
    }
}
