//! Recording the layer's series into a recorder that the app owns.
//!
//! That recorder is the app's code, and must not run under one of our locks. So a write joins a
//! list on the caller's stack, and is made once the caller has unlocked everything.

use std::{
    fmt,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering, fence},
    },
};

use metrics::atomics::AtomicU64;

use crate::schema::{Family, FamilyId, MetricType, Pair, Schema, histogram::Amount};

/// Where a meter's series go in place of the endpoint.
pub(crate) trait Backend: Send + Sync {
    /// Changes when another recorder takes this one's place.
    fn identity(&self) -> usize {
        0
    }

    /// Gives a family's help to a recorder that has not had it.
    fn describe(&self, _: &Family) {}

    /// `None` for a family whose series the store should keep itself. This runs under a lock.
    fn writer(self: Arc<Self>, family: &Family, labels: &[Pair]) -> Option<Box<dyn Writer>>;
}

/// Writes to one series. A recorder may expire a series or be installed late, and either leaves a
/// cached handle silently dead, so a writer holds a key and registers it on every use.
pub(crate) trait Writer: Send + Sync {
    fn increment(&self, count: u64);
    fn set(&self, level: f64);
    fn record(&self, value: f64, count: usize);
}

/// A write that changes nothing, but makes the recorder expose the series.
const NOTHING: Amount = Amount { value: 0.0, count: 0, sum: 0.0 };

/// Writes that wait for a lock to be released: the series, and what to add to each.
#[derive(Debug, Default)]
pub(crate) struct ForeignWrites(Vec<(Arc<ForeignSeries>, Amount)>);

impl ForeignWrites {
    pub(crate) fn add(&mut self, series: &Arc<ForeignSeries>, amount: Amount) {
        self.0.push((Arc::clone(series), amount));
    }

    /// Makes the recorder expose the series, without changing it.
    pub(crate) fn register(&mut self, series: &Arc<ForeignSeries>) {
        self.add(series, NOTHING);
    }

    pub(crate) fn set(&mut self, gauge: &Arc<ForeignSeries>, level: f64) {
        gauge.level.store(level.to_bits(), Ordering::SeqCst);
        self.register(gauge);
    }

    pub(crate) fn take_from(&mut self, other: &mut Self) {
        self.0.append(&mut other.0);
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

/// A recorder that the app owns.
pub(crate) struct Foreign {
    backend: Arc<dyn Backend>,
    /// The identity of the recorder that was last seen.
    known: AtomicUsize,
}

impl Foreign {
    pub(crate) fn new(backend: Arc<dyn Backend>) -> Self {
        Self { backend, known: AtomicUsize::new(0) }
    }

    /// True once for each recorder that appears, such as a global one that is installed late.
    pub(crate) fn has_new_recorder(&self) -> bool {
        let identity = self.backend.identity();
        self.known.load(Ordering::Relaxed) != identity
            && self.known.swap(identity, Ordering::Relaxed) != identity
    }

    /// Makes the writes, and empties the list. The caller must hold no lock.
    pub(crate) fn write(&self, writes: &mut ForeignWrites, schema: &Schema) {
        for (series, amount) in writes.0.drain(..) {
            // Help comes with a series, since the app may have the name of a family that is unused.
            let recorder = self.known.load(Ordering::Relaxed);
            if series.described_to.load(Ordering::Relaxed) != recorder {
                contain(schema, || self.backend.describe(&schema[series.family]));
                series.described_to.store(recorder, Ordering::Relaxed);
            }
            contain(schema, || series.write(amount));
        }
    }

    /// `None` if the recorder leaves this family's series to the store.
    pub(crate) fn series(&self, family: &Family, labels: &[Pair]) -> Option<Arc<ForeignSeries>> {
        Some(Arc::new(ForeignSeries {
            writer: Arc::clone(&self.backend).writer(family, labels)?,
            family: family.id,
            described_to: AtomicUsize::new(0),
            kind: family.kind.clone(),
            level: AtomicU64::new(0),
        }))
    }
}

/// Keeps a recorder's panic from the request, where it would abort a handler that is unwinding.
fn contain(schema: &Schema, call: impl FnOnce()) {
    if catch_unwind(AssertUnwindSafe(call)).is_err() {
        let warning = "the app's recorder panicked, and a write to it was lost. The panic's own \
                       message says where";
        schema.warnings.once(warning, warning);
    }
}

impl fmt::Debug for Foreign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Foreign").finish_non_exhaustive()
    }
}

/// One of the layer's series in a foreign recorder.
pub(crate) struct ForeignSeries {
    writer: Box<dyn Writer>,
    family: FamilyId,
    /// The identity of the recorder that has been given the family's help.
    described_to: AtomicUsize,
    kind: MetricType,
    /// As `f64` bits: the sum of the fractions that a counter was given, or a gauge's value. If the
    /// recorder kept that, a gauge that expired during a long request would come back as -1.
    level: AtomicU64,
}

impl ForeignSeries {
    fn write(&self, Amount { value, count, sum }: Amount) {
        match &self.kind {
            // The recorder's counters are whole numbers, so fractions wait until they add up.
            MetricType::Counter if sum.fract() > 0.0 => {
                let before = self.raise(sum.fract());
                let carry = (before + sum.fract()).floor() - before.floor();
                self.writer.increment((sum.floor() + carry) as u64);
            }
            MetricType::Counter => self.writer.increment(sum as u64),
            MetricType::Gauge => {
                if count > 0 {
                    self.raise(sum);
                }
                self.publish();
            }
            MetricType::Histogram(layout) => {
                // The mean keeps the sum, but rounding can carry it over a bound.
                let mean = sum / count as f64;
                let is_sound = count > 1 && layout.bins(mean) == layout.bins(value);
                self.writer.record(if is_sound { mean } else { value }, count as usize);
            }
        }
    }

    fn level(&self) -> f64 {
        f64::from_bits(self.level.load(Ordering::SeqCst))
    }

    /// Adds to the level, and returns what that was before.
    fn raise(&self, by: f64) -> f64 {
        let raised = |bits| Some((f64::from_bits(bits) + by).to_bits());
        let (Ok(before) | Err(before)) =
            self.level.fetch_update(Ordering::SeqCst, Ordering::SeqCst, raised);
        f64::from_bits(before)
    }

    fn publish(&self) {
        // Another thread may publish a newer level just before this one publishes its own.
        loop {
            let level = self.level();
            self.writer.set(level);
            fence(Ordering::SeqCst);
            if self.level() == level {
                break;
            }
        }
    }
}

impl fmt::Debug for ForeignSeries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ForeignSeries").finish_non_exhaustive()
    }
}
