//! The layer's counts. A request locks its thread's shard and makes one lookup; only a miss takes
//! the ledger's lock and asks admission. Whoever holds both locks took the ledger's first.

mod entry;
mod key;
mod ledger;
mod samples;
mod shard;
mod tally;

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicU32, Ordering},
};

use crossbeam_utils::CachePadded;

pub(crate) use self::samples::Samples;
use self::{entry::Entry, key::Probe, ledger::Ledger, shard::Shard};
use crate::{
    admission::{Admission, Event, SeriesId, Validity},
    clock::{self, Seconds},
    encode,
    histogram::Trace,
    lock::lock,
    recorder::{Foreign, ForeignSeries},
    schema::{FamilyId, LabelId, Schema},
};

/// Threads take shards in turn. One that no thread has used costs a few hundred bytes.
pub(crate) const SHARDS: usize = 64;

/// Past this, all shards are emptied into the totals and start again.
const MAX_CACHED_BYTES: usize = 48 << 20;

/// Whether a request's samples were taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Taken {
    Whole,
    /// They were, under fewer labels than it has.
    Folded,
    /// One of its values may yet earn a series.
    NotYet,
}

#[derive(Debug)]
pub(crate) struct Store {
    schema: Arc<Schema>,
    /// Admission's, as of the last time that the ledger was unlocked.
    epoch: AtomicU32,
    shards: Box<[CachePadded<Mutex<Shard>>; SHARDS]>,
    ledger: CachePadded<Mutex<Ledger>>,
    foreign: Option<Arc<Foreign>>,
    /// The budget's gauges in a foreign recorder, which may let them expire.
    budget: Vec<Arc<ForeignSeries>>,
}

impl Store {
    pub(crate) fn new(schema: Arc<Schema>, foreign: Option<Foreign>) -> Self {
        let foreign = foreign.map(Arc::new);
        if let Some(foreign) = foreign.as_ref().filter(|foreign| foreign.is_new()) {
            foreign.describe(&schema);
        }
        let mut ledger = Ledger::new(Arc::clone(&schema), foreign.clone());
        ledger.update_budget();
        let budget = [FamilyId::LABEL_SETS, FamilyId::LABEL_SETS_LIMIT].into_iter();
        let budget = budget.filter(|family| schema[*family].enabled).filter_map(|family| {
            let series = ledger.admission.single(family);
            ledger.open(series).1.foreign()
        });
        Self {
            budget: budget.collect(),
            epoch: AtomicU32::new(0),
            shards: Box::new(std::array::from_fn(|_| CachePadded::default())),
            ledger: Mutex::new(ledger).into(),
            foreign,
            schema,
        }
    }

    /// Counts a request in flight, and returns its series. It `leaves` the one it had until now.
    #[inline(always)]
    pub(crate) fn enter(
        &self,
        shard: usize,
        event: Event<'_>,
        leaves: Option<SeriesId>,
    ) -> Option<SeriesId> {
        self.with_entry(
            shard,
            event,
            leaves,
            #[inline(always)]
            |entry| {
                entry.step();
                entry.increments.first().map(|step| step.series)
            },
        )
    }

    /// Adds the samples and `leaves` a series in flight, in one step that no scrape can come between.
    #[inline(always)]
    pub(crate) fn record(
        &self,
        shard: usize,
        event: Event<'_>,
        samples: &Samples,
        trace: Trace<'_>,
        leaves: Option<SeriesId>,
    ) -> Taken {
        self.with_entry(
            shard,
            event,
            leaves,
            #[inline(always)]
            move |entry| {
                if entry.waits {
                    return Taken::NotYet;
                }
                entry.add(samples, trace);
                if entry.epoch.is_some() { Taken::Folded } else { Taken::Whole }
            },
        )
    }

    /// Brings back the budget's gauges, in case a foreign recorder has let them expire.
    #[inline]
    pub(crate) fn refresh_budget(&self) {
        self.budget.iter().for_each(|gauge| gauge.register());
    }

    #[inline(always)]
    fn with_entry<T>(
        &self,
        shard: usize,
        event: Event<'_>,
        leaves: Option<SeriesId>,
        write: impl FnOnce(&mut Entry) -> T,
    ) -> T {
        if let Some(foreign) = &self.foreign {
            self.introduce_to(foreign);
        }
        let probe = &Probe::new(event, leaves);
        let epoch = self.epoch.load(Ordering::Acquire);
        if let Some(entry) = lock(&self.shards[shard]).find(probe, epoch) {
            return write(entry);
        }
        self.miss(shard, event, leaves, write)
    }

    /// Shows every family and series to a foreign recorder, if it has just appeared.
    fn introduce_to(&self, foreign: &Foreign) {
        if foreign.is_new() {
            foreign.describe(&self.schema);
            lock(&self.ledger).introduce();
        }
    }

    #[cold]
    #[inline(never)]
    fn miss<T>(
        &self,
        shard: usize,
        event: Event<'_>,
        leaves: Option<SeriesId>,
        write: impl FnOnce(&mut Entry) -> T,
    ) -> T {
        self.change(|ledger| {
            if ledger.cached_bytes > MAX_CACHED_BYTES {
                self.clear(ledger);
            }
            let (mut entry, validity) = ledger.entry(event, leaves);
            let result = write(&mut entry);
            let shard = &mut *lock(&self.shards[shard]);
            if let Some(mut stale) = shard.remove(entry.key.hash) {
                ledger.take_from(&mut stale, clock::unix_offset());
            }
            if validity != Validity::Once && shard.has_room_for(&entry) {
                ledger.cached_bytes += entry.bytes();
                shard.insert(entry);
            } else {
                ledger.take_from(&mut entry, clock::unix_offset());
            }
            result
        })
    }

    /// Runs `change` under the ledger's lock, and makes its effects known.
    fn change<T>(&self, change: impl FnOnce(&mut Ledger) -> T) -> T {
        let ledger = &mut *lock(&self.ledger);
        let label_sets = ledger.admission.label_sets(FamilyId::DURATION);
        let result = change(ledger);
        if ledger.admission.label_sets(FamilyId::DURATION) != label_sets {
            ledger.update_budget();
        }
        // Every request reads this cache line, so it is written only when it has to be.
        if self.epoch.load(Ordering::Relaxed) != ledger.admission.epoch() {
            self.epoch.store(ledger.admission.epoch(), Ordering::Release);
        }
        result
    }

    /// For what the app asks of admission, short of taking a value back.
    pub(crate) fn with_admission<T>(&self, ask: impl FnOnce(&mut Admission) -> T) -> T {
        self.change(|ledger| ask(&mut ledger.admission))
    }

    /// Exposes the series that `declare` makes, at zero. Returns whether it made them.
    pub(crate) fn declare(
        &self,
        declare: impl FnOnce(&mut Admission) -> Option<Vec<SeriesId>>,
    ) -> bool {
        self.change(|ledger| {
            let series = declare(&mut ledger.admission);
            series.iter().flatten().for_each(|series| _ = ledger.open(*series));
            series.is_some()
        })
    }

    pub(crate) fn retire(&self, label: LabelId, texts: &[&str]) {
        self.change(|ledger| {
            self.clear(ledger);
            let now = clock::now();
            texts.iter().for_each(|text| ledger.admission.retire(label, text, now));
            self.free(ledger, now);
        });
    }

    /// Collects the shards, expires idle values and frees those that are due.
    pub(crate) fn upkeep(&self) {
        self.change(|ledger| self.keep_up(ledger));
    }

    /// All the layer's families. Each request is in all of its families, or in none.
    pub(crate) fn snapshot(&self) -> Vec<encode::MetricFamily> {
        self.change(|ledger| {
            self.keep_up(ledger);
            ledger.update_budget();
            ledger.snapshot()
        })
    }

    fn keep_up(&self, ledger: &mut Ledger) {
        let now = clock::now();
        match self.schema.limits.idle.filter(|idle| now - ledger.last_expiry >= idle / 8.0) {
            Some(idle) => {
                self.clear(ledger);
                ledger.admission.expire(idle, now);
                ledger.last_expiry = now;
            }
            None => {
                let offset = clock::unix_offset();
                let shards = self.shards.iter();
                ledger.cached_bytes =
                    shards.map(|shard| ledger.collect(&mut lock(shard), offset)).sum();
            }
        }
        self.free(ledger, now);
    }

    fn free(&self, ledger: &mut Ledger, now: Seconds) {
        // An entry may leave a freed series, whose number will be another's.
        if ledger.free(now) {
            self.clear(ledger);
        }
    }

    /// Collects the shards, and forgets every verdict.
    fn clear(&self, ledger: &mut Ledger) {
        let offset = clock::unix_offset();
        for shard in self.shards.iter() {
            let mut shard = std::mem::take(&mut *lock(shard));
            ledger.collect(&mut shard, offset);
        }
        ledger.cached_bytes = 0;
    }
}
