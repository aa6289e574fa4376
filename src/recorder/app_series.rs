//! One series of the app's own, behind its `metrics` handles.

use std::sync::{
    Arc, Mutex, OnceLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use metrics::{CounterFn, GaugeFn, HistogramFn, atomics::AtomicU64};

use super::{app_labels::AppLabels, folded_totals::FoldedTotals, spelling::Spelling};
use crate::{
    clock::{self, Seconds},
    histogram::{Histogram, Layout, RollingSummary},
    lock::lock,
    schema::{SampleRange, Schema},
    store::{Distribution, ExposedType, LabelText, MetricPoint, TimeSeries},
};

/// What all the series of one of the app's metrics have in common.
#[derive(Debug)]
pub(super) struct AppMetric {
    pub(super) name: Arc<str>,
    pub(super) kind: ExposedType,
    /// Whether it joins a family of the layer's that has native buckets, and so needs them too.
    pub(super) is_native: bool,
    pub(super) schema: Arc<Schema>,
}

impl AppMetric {
    /// Whether the metric can add a sample. One that would spoil its total for good is counted as
    /// refused, so the caller must hold no lock.
    fn accepts(&self, sample: f64) -> bool {
        let bounds =
            if let ExposedType::Histogram(bounds) = &self.kind { &bounds[..] } else { &[] };
        self.schema.accepts_sample(&self.name, SampleRange::Amount(bounds), sample)
    }
}

#[derive(Debug)]
pub(super) struct AppSeries {
    metric: Arc<AppMetric>,
    labels: LabelText,
    /// What the label names of the key that made the series lost in being made valid. A key that
    /// lost something else is another series, though it looks the same.
    pub(super) lost_spellings: Vec<Spelling>,
    /// A counter's value, or a gauge's bits.
    scalar: AtomicU64,
    /// Only a histogram or a summary has one.
    aggregator: Option<Box<Mutex<Aggregator>>>,
    /// Only the overflow series of a counter that is set with `absolute` has them.
    folded_totals: OnceLock<Box<Mutex<FoldedTotals>>>,
    /// The Unix time at which the series was made.
    start: Seconds,
    /// Whether `absolute` has set it. What it counts then began at a time that is not known.
    is_absolute: AtomicBool,
    /// When it was last known to be in use, as `f64` bits.
    used: AtomicU64,
}

#[derive(Debug)]
enum Aggregator {
    Histogram(Box<Histogram>, Layout),
    Summary(RollingSummary, Arc<[f64]>),
}

impl AppSeries {
    pub(super) fn new(metric: Arc<AppMetric>, labels: &AppLabels) -> Self {
        let aggregator = match &metric.kind {
            ExposedType::Counter | ExposedType::Gauge | ExposedType::Untyped => None,
            ExposedType::Histogram(bounds) => {
                let layout = Layout {
                    bounds: Arc::clone(bounds),
                    native: metric.is_native,
                    exemplars: false,
                };
                Some(Aggregator::Histogram(Histogram::new(&layout).into(), layout))
            }
            ExposedType::Summary(ranks) => {
                Some(Aggregator::Summary(RollingSummary::default(), Arc::clone(ranks)))
            }
        };
        Self {
            metric,
            labels: labels.text(),
            lost_spellings: labels.lost_spellings.clone(),
            scalar: AtomicU64::new(0),
            aggregator: aggregator.map(|aggregator| Box::new(Mutex::new(aggregator))),
            folded_totals: OnceLock::new(),
            start: clock::unix_time(),
            is_absolute: AtomicBool::new(false),
            used: AtomicU64::new(0),
        }
    }

    pub(super) fn mark_used(&self, now: Seconds) {
        self.used.store(now.to_bits(), Relaxed);
    }

    pub(super) fn last_used(&self) -> Seconds {
        f64::from_bits(self.used.load(Relaxed))
    }

    /// Sets the total of one of the label sets that are folded into this counter.
    pub(super) fn absolute_of_folded(&self, label_set: u64, total: u64) {
        if self.metric.accepts(total as f64) {
            self.is_absolute.store(true, Relaxed);
            let rise = lock(self.folded_totals.get_or_init(Box::default)).raise(label_set, total);
            CounterFn::increment(&self.scalar, rise);
        }
    }

    pub(super) fn read(&self) -> TimeSeries {
        let scalar = self.scalar.load(Relaxed);
        let value = match self.aggregator.as_deref().map(lock).as_deref_mut() {
            Some(Aggregator::Histogram(histogram, _)) => MetricPoint::Histogram(histogram.clone()),
            Some(Aggregator::Summary(summary, ranks)) => {
                MetricPoint::Distribution(Box::new(Distribution {
                    points: ranks
                        .iter()
                        .copied()
                        .zip(summary.quantiles(ranks, clock::now()))
                        .collect(),
                    sum: Some(summary.sum),
                    count: Some(summary.count as f64),
                }))
            }
            None if self.metric.kind == ExposedType::Counter => MetricPoint::Integer(scalar),
            None => MetricPoint::Float(f64::from_bits(scalar)),
        };
        let start = (!self.is_absolute.load(Relaxed)).then_some(self.start);
        TimeSeries { labels: self.labels.clone(), value, start }
    }
}

impl CounterFn for AppSeries {
    fn increment(&self, value: u64) {
        if self.metric.accepts(value as f64) {
            CounterFn::increment(&self.scalar, value);
        }
    }

    fn absolute(&self, value: u64) {
        if self.metric.accepts(value as f64) {
            self.is_absolute.store(true, Relaxed);
            self.scalar.absolute(value);
        }
    }
}

impl GaugeFn for AppSeries {
    fn increment(&self, value: f64) {
        if self.metric.accepts(value) {
            GaugeFn::increment(&self.scalar, value);
        }
    }

    fn decrement(&self, value: f64) {
        if self.metric.accepts(value) {
            self.scalar.decrement(value);
        }
    }

    /// Takes any value, since the next call replaces it.
    fn set(&self, value: f64) {
        self.scalar.set(value);
    }
}

impl HistogramFn for AppSeries {
    fn record(&self, value: f64) {
        if !self.metric.accepts(value) {
            return;
        }
        match self.aggregator.as_deref().map(lock).as_deref_mut() {
            Some(Aggregator::Histogram(histogram, layout)) => {
                histogram.add(layout, value.into(), None);
            }
            Some(Aggregator::Summary(summary, _)) => summary.record(value, clock::now()),
            None => {}
        }
    }
}
