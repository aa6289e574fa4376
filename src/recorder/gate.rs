//! Which series the app's keys become. Each name is one metric, with valid names and labels.

use std::sync::Arc;

use foldhash::HashMap;
use metrics::{Key, Unit};
use metrics_exporter_prometheus::formatting::sanitize_metric_name;

use super::{
    app_family::{AppFamily, Passage},
    app_labels::AppLabels,
    app_series::AppMetric,
    app_settings::AppSettings,
    spelling::Spelling,
};
use crate::{
    clock::Seconds,
    histogram::Layout,
    refusals::Refusal,
    schema::{MetricType, Schema},
    store::{ExposedType, MetricFamily},
};

/// The macro that a key came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Macro {
    Counter,
    Gauge,
    Histogram,
}

/// What a `describe_` macro has said of a metric.
#[derive(Debug)]
struct Description {
    help: Arc<str>,
    unit: Option<Unit>,
}

/// All of the app's metrics, and the way by which a key gets a series in one of them.
#[derive(Debug)]
pub(super) struct Gate {
    schema: Arc<Schema>,
    settings: AppSettings,
    families: HashMap<Arc<str>, AppFamily>,
    /// How many families there have been, which numbers the next.
    made: u64,
    descriptions: HashMap<Spelling, Description>,
}

impl Gate {
    pub(super) fn new(schema: Arc<Schema>, settings: AppSettings) -> Self {
        Self {
            schema,
            settings,
            families: HashMap::default(),
            made: 0,
            descriptions: HashMap::default(),
        }
    }

    /// Keeps the first description of each metric.
    pub(super) fn describe(&mut self, name: &str, unit: Option<Unit>, help: &str) {
        let entry = self.descriptions.entry(Spelling::of(name));
        entry.or_insert_with(|| Description { help: help.into(), unit });
    }

    /// Finds or makes the key's series. The first key with a name decides what metric that is.
    pub(super) fn pass(&mut self, from: Macro, key: &Key) -> Result<Passage, Refusal> {
        let name = sanitize_metric_name(key.name());
        let spelling = Spelling::of(key.name());
        if let Some(family) = self.families.get_mut(&*name) {
            if family.spelling != spelling || macro_of(&family.metric.kind) != from {
                return Err(Refusal::Name);
            }
            let labels = AppLabels::of(key, &family.metric.kind, &self.schema)?;
            return family.series_for(labels, self.settings.max_series);
        }
        if name.is_empty() {
            return Err(Refusal::Name);
        }
        let metric = self.new_metric(from, &name, &spelling);
        let labels = AppLabels::of(key, &metric.kind, &self.schema)?;
        self.made += 1;
        let entry = self.families.entry(Arc::clone(&metric.name));
        let family = entry.or_insert(AppFamily::new(metric, spelling, self.made));
        family.series_for(labels, self.settings.max_series)
    }

    fn new_metric(&self, from: Macro, name: &str, spelling: &Spelling) -> AppMetric {
        // A histogram with the name of one of the layer's is laid out alike, so that it can join it.
        let of_layer = self.layout_of_layer(name);
        let kind = match (from, self.settings.histograms.get(name), of_layer) {
            (Macro::Counter, ..) => ExposedType::Counter,
            (Macro::Gauge, ..) => ExposedType::Gauge,
            (Macro::Histogram, Some(chosen), _) => chosen.clone(),
            (Macro::Histogram, None, Some(layout)) => ExposedType::Histogram(layout.bounds.clone()),
            (Macro::Histogram, None, None) => {
                ExposedType::Histogram(self.default_bounds(name, spelling))
            }
        };
        let is_native = of_layer.is_some_and(|layout| layout.native);
        AppMetric { name: name.into(), kind, is_native, schema: Arc::clone(&self.schema) }
    }

    fn default_bounds(&self, name: &str, spelling: &Spelling) -> Arc<[f64]> {
        let unit = self.descriptions.get(spelling).and_then(|description| description.unit);
        if unit == Some(Unit::Seconds) || name.split('_').any(|word| word == "seconds") {
            Arc::clone(&self.settings.bounds_for_seconds)
        } else {
            Arc::clone(&self.settings.bounds_for_others)
        }
    }

    fn layout_of_layer(&self, name: &str) -> Option<&Layout> {
        match &self.schema.enabled().find(|family| *family.exposed == *name)?.kind {
            MetricType::Histogram(layout) => Some(layout),
            _ => None,
        }
    }

    /// Drops the series that have had no handle for `idle`, and the families that have no other.
    pub(super) fn expire(&mut self, idle: Seconds, now: Seconds) {
        self.families.retain(|_, family| family.expire(idle, now));
    }

    /// The families in the order of their first use, so that in a scrape the older keeps a name.
    pub(super) fn snapshot(&self) -> Vec<MetricFamily> {
        let mut families = Vec::from_iter(self.families.values());
        families.sort_unstable_by_key(|family| family.number);
        let read = |family: &AppFamily| {
            let description = self.descriptions.get(&family.spelling);
            family.read(description.map(|description| Arc::clone(&description.help)))
        };
        families.into_iter().map(read).collect()
    }
}

fn macro_of(kind: &ExposedType) -> Macro {
    match kind {
        ExposedType::Counter => Macro::Counter,
        ExposedType::Gauge | ExposedType::Untyped => Macro::Gauge,
        ExposedType::Histogram(_) | ExposedType::Summary(_) => Macro::Histogram,
    }
}
