//! One series of the app's own, behind its `metrics` handles.

use std::sync::{Mutex, atomic::Ordering::Relaxed};

use metrics::{CounterFn, GaugeFn, HistogramFn, atomics::AtomicU64};
use metrics_util::storage;

use crate::{
    clock::Seconds,
    encode::{Kind, LabelText, Value},
    histogram::{Histogram, Summary},
    lock::lock,
};

#[derive(Debug)]
pub(super) struct AppSeries {
    pub(super) labels: LabelText,
    /// A counter's value, or a gauge's bits.
    scalar: AtomicU64,
    distribution: Option<Mutex<Distribution>>,
    /// When it was last known to be in use, as `f64` bits.
    used: AtomicU64,
}

#[derive(Debug)]
enum Distribution {
    Histogram(storage::Histogram),
    Summary(Summary),
}

impl AppSeries {
    pub(super) fn new(kind: &Kind, labels: LabelText) -> Self {
        let distribution = match kind {
            Kind::Counter | Kind::Gauge => None,
            Kind::Histogram(bounds) => storage::Histogram::new(bounds).map(Distribution::Histogram),
            Kind::Summary(_) => Some(Distribution::Summary(Summary::default())),
        };
        let [scalar, used] = [0; 2].map(AtomicU64::new);
        Self { labels, scalar, distribution: distribution.map(Mutex::new), used }
    }

    pub(super) fn mark_used(&self, now: Seconds) {
        self.used.store(now.to_bits(), Relaxed);
    }

    pub(super) fn last_used(&self) -> Seconds {
        f64::from_bits(self.used.load(Relaxed))
    }

    pub(super) fn value(&self, kind: &Kind) -> Value {
        let mut distribution = self.distribution.as_ref().map(lock);
        match (distribution.as_deref_mut(), kind) {
            (Some(Distribution::Histogram(histogram)), _) => {
                let cumulative = histogram.buckets().into_iter().map(|(_, count)| count);
                let buckets = cumulative
                    .chain([histogram.count()])
                    .scan(0, |below, count| Some(count - std::mem::replace(below, count)));
                Value::Histogram(Box::new(Histogram {
                    sum: histogram.sum(),
                    buckets: buckets.collect(),
                    extras: None,
                }))
            }
            (Some(Distribution::Summary(summary)), Kind::Summary(quantiles)) => Value::Summary {
                quantiles: summary.quantiles(quantiles),
                sum: summary.sum,
                count: summary.count,
            },
            (_, Kind::Counter) => Value::Integer(self.scalar.load(Relaxed)),
            _ => Value::Float(f64::from_bits(self.scalar.load(Relaxed))),
        }
    }
}

impl CounterFn for AppSeries {
    fn increment(&self, value: u64) {
        CounterFn::increment(&self.scalar, value);
    }

    fn absolute(&self, value: u64) {
        self.scalar.absolute(value);
    }
}

impl GaugeFn for AppSeries {
    fn increment(&self, value: f64) {
        GaugeFn::increment(&self.scalar, value);
    }

    fn decrement(&self, value: f64) {
        self.scalar.decrement(value);
    }

    fn set(&self, value: f64) {
        self.scalar.set(value);
    }
}

impl HistogramFn for AppSeries {
    fn record(&self, value: f64) {
        // One NaN would be the sum for good.
        let Some(distribution) = self.distribution.as_ref().filter(|_| !value.is_nan()) else {
            return;
        };
        match &mut *lock(distribution) {
            Distribution::Histogram(histogram) => histogram.record(value),
            Distribution::Summary(summary) => summary.record(value),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_summary_has_every_sample_of_the_last_minute_also_after_an_idle_one() {
        let kind = Kind::Summary([0.5].into());
        let series = AppSeries::new(&kind, LabelText::new([("a", "b")]));
        let (clock, time) = quanta::Clock::mock();
        quanta::with_clock(&clock, || {
            for scale in [1.0, 10.0] {
                time.increment(Duration::from_secs(61));
                for value in 1..=1_000 {
                    time.increment(Duration::from_millis(30));
                    series.record(scale * f64::from(value));
                }
                let Value::Summary { quantiles, .. } = series.value(&kind) else { panic!() };
                assert!((quantiles[0] / scale - 500.0).abs() < 2.0, "{quantiles:?}");
            }
            time.increment(Duration::from_secs(61));
            let Value::Summary { quantiles, count, .. } = series.value(&kind) else { panic!() };
            assert_eq!((quantiles[0], count), (0.0, 2_000));
        });
    }
}
