//! One series of the app's own, behind its `metrics` handles.

use std::sync::{Mutex, atomic::Ordering::Relaxed};

use metrics::{CounterFn, GaugeFn, HistogramFn, atomics::AtomicU64};
use metrics_util::storage;

use crate::{
    clock::{self, Seconds},
    encode::{ExposedType, LabelText, MetricPoint},
    histogram::{Histogram, Summary},
    lock::lock,
};

#[derive(Debug)]
pub(super) struct AppSeries {
    pub(super) labels: LabelText,
    /// The Unix time at which the series began at zero.
    pub(super) start: Seconds,
    /// A counter's value, or a gauge's bits.
    scalar: AtomicU64,
    aggregator: Option<Mutex<Aggregator>>,
    /// When it was last known to be in use, as `f64` bits.
    used: AtomicU64,
}

#[derive(Debug)]
enum Aggregator {
    Histogram(storage::Histogram),
    Summary(Summary),
}

impl AppSeries {
    pub(super) fn new(kind: &ExposedType, labels: LabelText) -> Self {
        let aggregator = match kind {
            ExposedType::Counter | ExposedType::Gauge => None,
            ExposedType::Histogram(bounds) => {
                storage::Histogram::new(bounds).map(Aggregator::Histogram)
            }
            ExposedType::Summary(_) => Some(Aggregator::Summary(Summary::default())),
        };
        let [scalar, used] = [0; 2].map(AtomicU64::new);
        Self {
            labels,
            start: clock::unix_time(),
            scalar,
            aggregator: aggregator.map(Mutex::new),
            used,
        }
    }

    pub(super) fn mark_used(&self, now: Seconds) {
        self.used.store(now.to_bits(), Relaxed);
    }

    pub(super) fn last_used(&self) -> Seconds {
        f64::from_bits(self.used.load(Relaxed))
    }

    pub(super) fn value(&self, kind: &ExposedType) -> MetricPoint {
        let mut aggregator = self.aggregator.as_ref().map(lock);
        match (aggregator.as_deref_mut(), kind) {
            (Some(Aggregator::Histogram(histogram)), _) => {
                let cumulative = histogram.buckets().into_iter().map(|(_, count)| count);
                let buckets = cumulative
                    .chain([histogram.count()])
                    .scan(0, |below, count| Some(count - std::mem::replace(below, count)));
                MetricPoint::Histogram(Box::new(Histogram {
                    sum: histogram.sum(),
                    buckets: buckets.collect(),
                    extras: None,
                }))
            }
            (Some(Aggregator::Summary(summary)), ExposedType::Summary(quantiles)) => {
                MetricPoint::Summary {
                    quantiles: summary.quantiles(quantiles),
                    sum: summary.sum,
                    count: summary.count,
                }
            }
            (_, ExposedType::Counter) => MetricPoint::Integer(self.scalar.load(Relaxed)),
            _ => MetricPoint::Float(f64::from_bits(self.scalar.load(Relaxed))),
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
        let Some(aggregator) = self.aggregator.as_ref().filter(|_| !value.is_nan()) else {
            return;
        };
        match &mut *lock(aggregator) {
            Aggregator::Histogram(histogram) => histogram.record(value),
            Aggregator::Summary(summary) => summary.record(value),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_summary_has_every_sample_of_the_last_minute_also_after_an_idle_one() {
        let kind = ExposedType::Summary([0.5].into());
        let series = AppSeries::new(&kind, LabelText::new([("a", "b")]));
        let (clock, time) = quanta::Clock::mock();
        quanta::with_clock(&clock, || {
            for scale in [1.0, 10.0] {
                time.increment(Duration::from_secs(61));
                for value in 1..=1_000 {
                    time.increment(Duration::from_millis(30));
                    series.record(scale * f64::from(value));
                }
                let MetricPoint::Summary { quantiles, .. } = series.value(&kind) else { panic!() };
                assert!((quantiles[0] / scale - 500.0).abs() < 2.0, "{quantiles:?}");
            }
            time.increment(Duration::from_secs(61));
            let MetricPoint::Summary { quantiles, count, .. } = series.value(&kind) else {
                panic!()
            };
            assert_eq!((quantiles[0], count), (0.0, 2_000));
        });
    }
}
