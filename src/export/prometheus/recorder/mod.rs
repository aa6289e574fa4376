//! The endpoint's recorder, which takes the app's own metrics from the `metrics` crate.

#[cfg(feature = "metrics-024")]
pub(crate) mod bridge;
mod labels;
mod overflow;
mod registry;
mod series;

use std::sync::{Arc, Mutex, Weak};

use crossbeam_utils::CachePadded;
use foldhash::HashMap;
use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};

pub(crate) use self::registry::AppSettings;
use self::{
    overflow::FullMetrics,
    registry::{AppRegistry, Macro, Registered},
    series::AppSeries,
};
use crate::{
    schema::{Refusal, Schema},
    store::MetricFamily,
    util::{
        clock::{self, Seconds},
        lock,
    },
};

/// The cache of keys has this many locks, so that threads seldom wait for each other.
const STRIPES: usize = 32;

/// The keys that have a series of their own, with one map for each [`Macro`].
type KnownKeys = [HashMap<Key, Weak<AppSeries>>; 3];

/// The macros register their key on every call, so two caches stand in front of the registry. A
/// thread that needs both the registry's lock and a cache's takes the registry's first.
#[derive(Debug)]
pub(crate) struct AppRecorder {
    known: Box<[CachePadded<Mutex<KnownKeys>>; STRIPES]>,
    /// Only with `max_app_series`.
    full: Option<FullMetrics>,
    registry: Mutex<AppRegistry>,
    schema: Arc<Schema>,
    idle: Option<Seconds>,
    max_series: Option<usize>,
}

impl AppRecorder {
    pub(crate) fn new(schema: Arc<Schema>, settings: AppSettings) -> Self {
        Self {
            known: Box::default(),
            full: settings.max_series.map(|_| FullMetrics::new()),
            idle: settings.idle,
            max_series: settings.max_series,
            registry: AppRegistry::new(Arc::clone(&schema), settings).into(),
            schema,
        }
    }

    /// The series that a key records into, or `None` if the key is refused.
    fn register(&self, from: Macro, key: &Key) -> Option<Registered> {
        let found = match self.full.as_ref().and_then(|full| full.fold(from, key)) {
            Some(folded) => Ok(Registered::Folded(folded)),
            None => self.look_up(from, key),
        };
        let registered = found.inspect_err(|refusal| self.report(*refusal, key.name())).ok()?;
        if let Registered::Folded(_) = registered {
            self.report(Refusal::SeriesLimit, key.name());
        }
        if self.idle.is_some() {
            registered.series().mark_used(clock::now());
        }
        Some(registered)
    }

    fn look_up(&self, from: Macro, key: &Key) -> Result<Registered, Refusal> {
        let stripe = &self.known[key.get_hash() as usize % STRIPES];
        if let Some(series) = lock(stripe)[from as usize].get(key).and_then(Weak::upgrade) {
            return Ok(Registered::Own(series));
        }
        let mut registry = lock(&self.registry);
        let registered = registry.register(from, key)?;
        if let Registered::Own(series) = &registered {
            lock(stripe)[from as usize].insert(key.to_retained(), Arc::downgrade(series));
        } else if let (Some(full), Some(metric)) = (&self.full, registry.full_metric(key.name())) {
            full.remember(from, key.name(), metric);
        }
        Ok(registered)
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
        let mut registry = lock(&self.registry);
        if let Some(full) = &self.full {
            full.forget_all();
        }
        // With every stripe locked, no thread can get a handle to a series that is about to go.
        let mut stripes = self.known.each_ref().map(|stripe| lock(stripe));
        registry.expire(idle, clock::now());
        for keys in stripes.iter_mut().flat_map(|stripe| stripe.iter_mut()) {
            keys.retain(|_, series| series.strong_count() > 0);
        }
    }

    pub(crate) fn snapshot(&self) -> Vec<MetricFamily> {
        self.upkeep();
        lock(&self.registry).snapshot()
    }
}

impl Recorder for AppRecorder {
    fn describe_counter(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
        lock(&self.registry).describe(name.as_str(), unit, &help);
    }

    fn describe_gauge(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
        self.describe_counter(name, unit, help);
    }

    fn describe_histogram(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
        self.describe_counter(name, unit, help);
    }

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        match self.register(Macro::Counter, key) {
            Some(Registered::Own(series)) => series.into(),
            Some(Registered::Folded(folded)) => Arc::new(folded).into(),
            None => Counter::noop(),
        }
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        self.register(Macro::Gauge, key)
            .map_or_else(Gauge::noop, |found| found.into_series().into())
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        self.register(Macro::Histogram, key)
            .map_or_else(Histogram::noop, |found| found.into_series().into())
    }
}

#[cfg(test)]
mod tests {
    use metrics::{counter, gauge, histogram, with_local_recorder};

    use super::*;

    #[test]
    fn keys_past_the_limit_are_recorded_while_every_shared_lock_is_held() {
        let settings = AppSettings {
            bounds_for_seconds: [1.0].into(),
            bounds_for_others: [1.0].into(),
            histograms: Default::default(),
            max_series: Some(1),
            idle: None,
        };
        let recorder = AppRecorder::new(crate::Metrics::builder().schema(), settings);
        let record = |user: u32| {
            with_local_recorder(&recorder, || {
                counter!("logins", "user.id" => user.to_string()).increment(1);
                gauge!("open", "user" => user.to_string()).increment(1);
                histogram!("waits", "user" => user.to_string()).record(1);
            });
        };
        (0..2).for_each(record);
        let locks = (lock(&recorder.registry), recorder.known.each_ref().map(|keys| lock(keys)));
        (2..100).for_each(record);
        drop(locks);
        let text = crate::export::prometheus::encode::text(
            &crate::export::prometheus::encode::Snapshot::new(recorder.snapshot()),
        );
        for series in ["logins{user_id", "open{user", "waits_count{user"] {
            assert!(text.contains(&format!("{series}=\"_OTHER\"}} 99\n")), "{text}");
        }
    }
}
