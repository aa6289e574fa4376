//! Forwards `metrics` 0.24, whose global recorder is separate from that of 0.25.

use std::sync::{Arc, OnceLock};

use metrics::{Counter, Gauge, Histogram, Key, Label, Level, Metadata, Recorder, Unit};
use metrics_024 as old;

use super::AppRecorder;
use crate::error::BuildError;

/// Stands in for each call site's metadata, which the endpoint's recorder never reads.
const METADATA: Metadata<'static> = Metadata::new("metrics_024", Level::INFO, None);

/// Makes `recorder` the global one of 0.24. That is no error if it is so already.
pub(crate) fn install(recorder: &Arc<AppRecorder>) -> Result<(), BuildError> {
    /// The recorder that 0.24 forwards to, or `None` if it had one that is not this crate's.
    static BRIDGED: OnceLock<Option<Arc<AppRecorder>>> = OnceLock::new();
    let bridged = BRIDGED.get_or_init(|| {
        let is_set = old::set_global_recorder(Bridge(Arc::clone(recorder))).is_ok();
        is_set.then(|| Arc::clone(recorder))
    });
    match bridged {
        Some(bridged) if Arc::ptr_eq(bridged, recorder) => Ok(()),
        _ => Err(BuildError::AlreadyInstalled { version: "0.24" }),
    }
}

/// Runs `code` so that its macros of 0.24 record into `recorder`.
pub(crate) fn with_local_recorder<T>(recorder: &Arc<AppRecorder>, code: impl FnOnce() -> T) -> T {
    old::with_local_recorder(&Bridge(Arc::clone(recorder)), code)
}

/// A recorder or handle of 0.25 behind the traits of 0.24.
struct Bridge<T>(T);

fn key(key: &old::Key) -> Key {
    let labels: Vec<_> = key
        .labels()
        .map(|label| Label::new(label.key().to_owned(), label.value().to_owned()))
        .collect();
    Key::from_parts(key.name().to_owned(), labels)
}

fn unit(unit: Option<old::Unit>) -> Option<Unit> {
    Unit::from_string(unit?.as_str())
}

impl old::Recorder for Bridge<Arc<AppRecorder>> {
    fn describe_counter(&self, name: old::KeyName, of: Option<old::Unit>, help: old::SharedString) {
        self.0.describe_counter(
            name.as_str().to_owned().into(),
            unit(of),
            help.into_owned().into(),
        );
    }

    fn describe_gauge(&self, name: old::KeyName, of: Option<old::Unit>, help: old::SharedString) {
        self.0.describe_gauge(name.as_str().to_owned().into(), unit(of), help.into_owned().into());
    }

    fn describe_histogram(
        &self,
        name: old::KeyName,
        of: Option<old::Unit>,
        help: old::SharedString,
    ) {
        self.0.describe_histogram(
            name.as_str().to_owned().into(),
            unit(of),
            help.into_owned().into(),
        );
    }

    fn register_counter(&self, old_key: &old::Key, _: &old::Metadata<'_>) -> old::Counter {
        Arc::new(Bridge(self.0.register_counter(&key(old_key), &METADATA))).into()
    }

    fn register_gauge(&self, old_key: &old::Key, _: &old::Metadata<'_>) -> old::Gauge {
        Arc::new(Bridge(self.0.register_gauge(&key(old_key), &METADATA))).into()
    }

    fn register_histogram(&self, old_key: &old::Key, _: &old::Metadata<'_>) -> old::Histogram {
        Arc::new(Bridge(self.0.register_histogram(&key(old_key), &METADATA))).into()
    }
}

impl old::CounterFn for Bridge<Counter> {
    fn increment(&self, value: u64) {
        self.0.increment(value);
    }

    fn absolute(&self, value: u64) {
        self.0.absolute(value);
    }
}

impl old::GaugeFn for Bridge<Gauge> {
    fn increment(&self, value: f64) {
        self.0.increment(value);
    }

    fn decrement(&self, value: f64) {
        self.0.decrement(value);
    }

    fn set(&self, value: f64) {
        self.0.set(value);
    }
}

impl old::HistogramFn for Bridge<Histogram> {
    fn record(&self, value: f64) {
        self.0.record(value);
    }
}
