//! The `metrics` recorder for the app's own metrics.

use std::sync::{Arc, Mutex, Weak};

use crossbeam_utils::CachePadded;
use foldhash::HashMap;
use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};

use super::{
    app_family::Passage,
    app_series::AppSeries,
    app_settings::AppSettings,
    folded_counter::FoldedCounter,
    gate::{Gate, Macro},
};
use crate::{
    clock::{self, Seconds},
    lock::lock,
    refusals::Refusal,
    schema::Schema,
    store::MetricFamily,
};

/// The cache of keys has this many locks, so that threads seldom wait for each other.
const STRIPES: usize = 32;

/// The series of the keys that the gate has admitted, with one map for each [`Macro`].
type AdmittedKeys = [HashMap<Key, Weak<AppSeries>>; 3];

#[derive(Debug)]
pub(crate) struct AppRecorder {
    /// A cache in front of the gate, because the macros register their key on every call. A thread
    /// that needs both the gate's lock and a stripe's takes the gate's first.
    admitted: Box<[CachePadded<Mutex<AdmittedKeys>>; STRIPES]>,
    gate: Mutex<Gate>,
    schema: Arc<Schema>,
    idle: Option<Seconds>,
    max_series: Option<usize>,
}

impl AppRecorder {
    pub(crate) fn new(schema: Arc<Schema>, settings: AppSettings) -> Self {
        Self {
            admitted: Box::default(),
            idle: settings.idle,
            max_series: settings.max_series,
            gate: Gate::new(Arc::clone(&schema), settings).into(),
            schema,
        }
    }

    /// The series that a key records into, or `None` if the key is refused.
    fn register(&self, from: Macro, key: &Key) -> Option<Passage> {
        let stripe = &self.admitted[key.get_hash() as usize % STRIPES];
        let cached = lock(stripe)[from as usize].get(key).and_then(Weak::upgrade);
        let passage = match cached {
            Some(series) => Passage { series, folded: None },
            None => self.ask_gate(from, key, stripe)?,
        };
        if self.idle.is_some() {
            passage.series.mark_used(clock::now());
        }
        Some(passage)
    }

    fn ask_gate(&self, from: Macro, key: &Key, stripe: &Mutex<AdmittedKeys>) -> Option<Passage> {
        let mut gate = lock(&self.gate);
        let passage = gate.pass(from, key);
        let refusal = match &passage {
            Ok(Passage { series, folded: None }) => {
                lock(stripe)[from as usize].insert(key.to_retained(), Arc::downgrade(series));
                return passage.ok();
            }
            Ok(_) => Refusal::SeriesLimit,
            Err(refusal) => *refusal,
        };
        drop(gate);
        self.report(refusal, key.name());
        passage.ok()
    }

    /// Counts a refusal. Its warning leaves out the key's labels, since a client may have chosen
    /// their values.
    fn report(&self, refusal: Refusal, name: &str) {
        let advice = match refusal {
            Refusal::SeriesLimit => {
                "has more label sets than `max_app_series`, so the rest are folded to _OTHER; \
                 raise the limit, or use fewer values"
            }
            Refusal::Label => {
                "is dropped where it has a label name that is empty, starts with `__`, is `le` on a \
                 histogram or `quantile` on a summary, or equals another once it is made ASCII; \
                 rename the label"
            }
            _ => {
                "is dropped, because its name is empty or, once made ASCII, is that of another \
                 metric or of one of another type; rename it"
            }
        };
        self.schema.refuse(
            refusal,
            name,
            format_args!("the app's metric \"{name:.200}\" {advice}"),
        );
    }

    pub(crate) fn idle(&self) -> Option<Seconds> {
        self.idle
    }

    pub(crate) fn max_series(&self) -> Option<usize> {
        self.max_series
    }

    /// Drops the idle series.
    pub(crate) fn upkeep(&self) {
        let Some(idle) = self.idle else { return };
        let mut gate = lock(&self.gate);
        // With every stripe locked, no thread can get a handle to a series that is about to go.
        let mut stripes = self.admitted.each_ref().map(|stripe| lock(stripe));
        gate.expire(idle, clock::now());
        for keys in stripes.iter_mut().flat_map(|stripe| stripe.iter_mut()) {
            keys.retain(|_, series| series.strong_count() > 0);
        }
    }

    pub(crate) fn snapshot(&self) -> Vec<MetricFamily> {
        self.upkeep();
        lock(&self.gate).snapshot()
    }
}

impl Recorder for AppRecorder {
    fn describe_counter(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
        lock(&self.gate).describe(name.as_str(), unit, &help);
    }

    fn describe_gauge(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
        self.describe_counter(name, unit, help);
    }

    fn describe_histogram(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
        self.describe_counter(name, unit, help);
    }

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        match self.register(Macro::Counter, key) {
            Some(Passage { series, folded: None }) => series.into(),
            Some(Passage { series, folded: Some(label_set) }) => {
                Arc::new(FoldedCounter { series, label_set }).into()
            }
            None => Counter::noop(),
        }
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        self.register(Macro::Gauge, key).map_or_else(Gauge::noop, |passage| passage.series.into())
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        self.register(Macro::Histogram, key)
            .map_or_else(Histogram::noop, |passage| passage.series.into())
    }
}
