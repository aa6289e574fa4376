//! The `metrics` recorder for the app's own metrics.

use std::sync::{Arc, Mutex, Weak};

use crossbeam_utils::CachePadded;
use foldhash::HashMap;
use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};

use super::{
    app_series::AppSeries,
    gate::{AppSettings, Gate, Macro, Passage},
};
use crate::{
    clock::{self, Seconds},
    encode,
    lock::lock,
    schema::Schema,
};

const STRIPES: usize = 32;

/// The series of keys that have passed the gate, by [`Macro`].
type Known = [HashMap<Key, Weak<AppSeries>>; 3];

#[derive(Debug)]
pub(crate) struct AppRecorder {
    /// The app's macros register their key on every call, so most must not wait for the gate.
    /// Whoever holds both kinds of lock took the gate's first.
    known: Box<[CachePadded<Mutex<Known>>; STRIPES]>,
    gate: Mutex<Gate>,
    idle: Option<Seconds>,
}

impl AppRecorder {
    pub(crate) fn new(schema: Arc<Schema>, settings: AppSettings) -> Self {
        Self {
            known: Box::default(),
            idle: settings.idle,
            gate: Gate::new(schema, settings).into(),
        }
    }

    fn register(&self, from: Macro, key: &Key) -> Option<Arc<AppSeries>> {
        let stripe = &self.known[key.get_hash() as usize % STRIPES];
        let known = lock(stripe)[from as usize].get(key).and_then(Weak::upgrade);
        let series = known.or_else(|| match lock(&self.gate).pass(from, key) {
            Passage::Admitted(series) => {
                lock(stripe)[from as usize].insert(key.to_retained(), Arc::downgrade(&series));
                Some(series)
            }
            Passage::Folded(series) => Some(series),
            Passage::Refused => None,
        })?;
        if self.idle.is_some() {
            series.mark_used(clock::now());
        }
        Some(series)
    }

    pub(crate) fn idle(&self) -> Option<Seconds> {
        self.idle
    }

    /// Drops the idle series.
    pub(crate) fn upkeep(&self) {
        let Some(idle) = self.idle else { return };
        let mut gate = lock(&self.gate);
        // With these locked, no series gains a handle while it is judged.
        let mut stripes = self.known.each_ref().map(|stripe| lock(stripe));
        gate.expire(idle, clock::now());
        for known in stripes.iter_mut().flat_map(|stripe| stripe.iter_mut()) {
            known.retain(|_, series| series.strong_count() > 0);
        }
    }

    pub(crate) fn snapshot(&self) -> Vec<encode::MetricFamily> {
        self.upkeep();
        lock(&self.gate).snapshot()
    }
}

impl Recorder for AppRecorder {
    fn describe_counter(&self, name: KeyName, _: Option<Unit>, help: SharedString) {
        lock(&self.gate).describe(name.as_str(), &help);
    }

    fn describe_gauge(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
        self.describe_counter(name, unit, help);
    }

    fn describe_histogram(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
        self.describe_counter(name, unit, help);
    }

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        self.register(Macro::Counter, key).map_or_else(Counter::noop, Counter::from)
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        self.register(Macro::Gauge, key).map_or_else(Gauge::noop, Gauge::from)
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        self.register(Macro::Histogram, key).map_or_else(Histogram::noop, Histogram::from)
    }
}
