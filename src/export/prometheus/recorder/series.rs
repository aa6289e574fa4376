//! One series of the app's own, behind its `metrics` handles.

use std::sync::{
    Arc, Mutex, OnceLock,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use foldhash::quality::RandomState;
use metrics::{CounterFn, GaugeFn, HistogramFn, atomics::AtomicU64};

use super::{labels::SeriesLabels, overflow::FoldedTotals};
use crate::{
    schema::{
        SampleRange, Schema,
        histogram::{Histogram, Layout, RollingSummary},
    },
    store::{Distribution, ExposedType, MetricPoint, TimeSeries},
    util::{
        SHARDS,
        clock::{self, Seconds},
        current_shard, lock,
    },
};

/// What all the series of one of the app's metrics have in common.
#[derive(Debug)]
pub(super) struct AppMetric {
    pub(super) name: Arc<str>,
    pub(super) kind: ExposedType,
    /// Whether it joins a family of the layer's that has native buckets, and so needs them too.
    pub(super) is_native: bool,
    /// For the fingerprints of its label sets.
    pub(super) hasher: RandomState,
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
    pub(super) labels: SeriesLabels,
    /// A counter's value, or a gauge's bits.
    scalar: AtomicU64,
    samples: Option<Aggregator>,
    /// Only the overflow series of a counter that is set with `absolute` has them.
    folded_totals: OnceLock<Box<Mutex<FoldedTotals>>>,
    /// The Unix time at which the series was made.
    start: Seconds,
    /// Whether `absolute` has set it. What it counts then began at a time that is not known.
    is_absolute: AtomicBool,
    /// When it was last known to be in use, as `f64` bits.
    used: AtomicU64,
}

/// Where the samples of a histogram or a summary go.
#[derive(Debug)]
enum Aggregator {
    /// Threads take the parts in turn, and a scrape moves them all to the first.
    Histogram(Box<[Mutex<Histogram>]>, Layout),
    Summary(Box<Mutex<RollingSummary>>, Arc<[f64]>),
}

impl Aggregator {
    fn record(&self, value: f64) {
        match self {
            Self::Histogram(parts, layout) => {
                let part = if parts.len() == SHARDS { current_shard() } else { 0 };
                lock(&parts[part]).add(layout, value.into(), None);
            }
            Self::Summary(summary, _) => lock(summary).record(value, clock::now()),
        }
    }

    fn read(&self) -> MetricPoint {
        match self {
            Self::Histogram(parts, _) => {
                let mut total = lock(&parts[0]);
                for part in &parts[1..] {
                    total.take_from(&mut lock(part), 0.0);
                }
                MetricPoint::Histogram(Box::new(total.clone()))
            }
            Self::Summary(summary, ranks) => {
                let summary = &mut *lock(summary);
                let quantiles = summary.quantiles(ranks, clock::now());
                MetricPoint::Distribution(Box::new(Distribution {
                    points: ranks.iter().copied().zip(quantiles).collect(),
                    sum: Some(summary.sum),
                    count: Some(summary.count as f64),
                }))
            }
        }
    }
}

impl AppSeries {
    pub(super) fn new(metric: Arc<AppMetric>, labels: SeriesLabels) -> Self {
        Self::with_parts(metric, labels, 1)
    }

    /// The series that all label sets past the limit share. Each thread has its own buckets in it.
    pub(super) fn new_overflow(metric: Arc<AppMetric>, labels: SeriesLabels) -> Self {
        Self::with_parts(metric, labels, SHARDS)
    }

    fn with_parts(metric: Arc<AppMetric>, labels: SeriesLabels, parts: usize) -> Self {
        let samples = match &metric.kind {
            ExposedType::Counter | ExposedType::Gauge | ExposedType::Untyped => None,
            ExposedType::Histogram(bounds) => {
                let bounds = Arc::clone(bounds);
                let layout = Layout { bounds, native: metric.is_native, exemplars: false };
                let parts = (0..parts).map(|_| Mutex::new(Histogram::new(&layout))).collect();
                Some(Aggregator::Histogram(parts, layout))
            }
            ExposedType::Summary(ranks) => {
                Some(Aggregator::Summary(Box::default(), Arc::clone(ranks)))
            }
        };
        Self {
            metric,
            labels,
            scalar: AtomicU64::new(0),
            samples,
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
        let value = match &self.samples {
            Some(samples) => samples.read(),
            None if self.metric.kind == ExposedType::Counter => MetricPoint::Integer(scalar),
            None => MetricPoint::Float(f64::from_bits(scalar)),
        };
        let start = (!self.is_absolute.load(Relaxed)).then_some(self.start);
        TimeSeries { labels: self.labels.text.clone(), value, start }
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
        if let Some(samples) = &self.samples
            && self.metric.accepts(value)
        {
            samples.record(value);
        }
    }
}
