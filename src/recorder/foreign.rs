//! Recording the layer's series into a recorder that the app owns.

use std::{
    fmt,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering, fence},
    },
};

use metrics::atomics::AtomicU64;

use super::backend::{Backend, Writer};
use crate::{
    histogram::Amount,
    schema::{Family, MetricType, Pair, Schema},
};

pub(crate) struct Foreign {
    backend: Arc<dyn Backend>,
    /// The identity of the recorder that was last seen.
    known: AtomicUsize,
}

impl Foreign {
    pub(super) fn new(backend: Arc<dyn Backend>) -> Self {
        Self { backend, known: AtomicUsize::new(0) }
    }

    /// True once for each recorder that appears, such as a global one that is installed late.
    pub(crate) fn is_new(&self) -> bool {
        let identity = self.backend.identity();
        self.known.load(Ordering::Relaxed) != identity
            && self.known.swap(identity, Ordering::Relaxed) != identity
    }

    pub(crate) fn describe(&self, schema: &Schema) {
        schema.enabled().for_each(|family| self.backend.describe(family));
    }

    pub(crate) fn series(&self, family: &Family, labels: &[Pair]) -> Arc<ForeignSeries> {
        let series = ForeignSeries {
            writer: Arc::clone(&self.backend).writer(&family.exposed, labels),
            kind: family.kind.clone(),
            level: AtomicU64::new(0),
        };
        series.register();
        Arc::new(series)
    }
}

impl fmt::Debug for Foreign {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Foreign").finish_non_exhaustive()
    }
}

pub(crate) struct ForeignSeries {
    writer: Box<dyn Writer>,
    kind: MetricType,
    /// As `f64` bits: a gauge's value, or the sum of the fractions that a counter was given. A
    /// gauge that expired during a long request would come back at zero and fall to -1.
    level: AtomicU64,
}

impl ForeignSeries {
    /// Writes no change, which makes the recorder expose the series.
    pub(crate) fn register(&self) {
        match self.kind {
            MetricType::Counter => self.writer.increment(0),
            MetricType::Gauge => self.publish(),
            MetricType::Histogram(_) => self.writer.record(0.0, 0),
        }
    }

    pub(crate) fn add(&self, Amount { value, count, sum }: Amount) {
        match &self.kind {
            // The recorder's counters are whole numbers, so fractions wait until they add up.
            MetricType::Counter if sum.fract() > 0.0 => {
                let before = self.raise(sum.fract());
                let carry = (before + sum.fract()).floor() - before.floor();
                self.writer.increment((sum.floor() + carry) as u64);
            }
            MetricType::Counter => self.writer.increment(sum as u64),
            MetricType::Gauge => {
                self.raise(sum);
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

    pub(crate) fn set(&self, level: f64) {
        self.level.store(level.to_bits(), Ordering::SeqCst);
        self.publish();
    }

    pub(crate) fn level(&self) -> f64 {
        f64::from_bits(self.level.load(Ordering::SeqCst))
    }

    /// Returns the level before.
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
