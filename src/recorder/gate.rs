//! Which series the app's keys become. Whatever the app records, the scrape stays valid.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::{HashMap, HashSet};
use metrics::Key;
use metrics_exporter_prometheus::formatting::sanitize_metric_name;

use super::{
    app_family::AppFamily,
    app_labels::AppLabels,
    app_series::{AppMetric, AppSeries},
    spelling::Spelling,
};
use crate::{
    clock::Seconds,
    encode::{ExposedType, MetricFamily},
    labels::syntax::{is_misspelling, misspelt_histogram},
    refusals::Refusal,
    schema::{self, Family, Schema},
};

/// The builder's settings for the app's own metrics.
#[derive(Clone, Debug)]
pub(crate) struct AppSettings {
    pub(crate) default_buckets: Arc<[f64]>,
    /// The buckets or quantiles of each histogram that has its own, by its exposed name.
    pub(crate) histograms: BTreeMap<String, ExposedType>,
    pub(crate) max_series: Option<usize>,
    pub(crate) idle: Option<Seconds>,
}

/// The macro that a key came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Macro {
    Counter,
    Gauge,
    Histogram,
}

/// Where a key that passed the gate records.
pub(super) struct Passage {
    pub(super) series: Arc<AppSeries>,
    /// The hash of the key's labels, if its metric is full and `series` is the overflow series.
    pub(super) folded: Option<u64>,
}

#[derive(Debug)]
pub(super) struct Gate {
    schema: Arc<Schema>,
    settings: AppSettings,
    families: HashMap<Arc<str>, AppFamily>,
    /// The names of the app's families, of the layer's reserved ones, and of all their samples.
    taken: HashSet<String>,
    help: HashMap<Spelling, Arc<str>>,
}

impl Gate {
    pub(super) fn new(schema: Arc<Schema>, settings: AppSettings) -> Self {
        let (families, taken, help) = Default::default();
        let mut gate = Self { schema, settings, families, taken, help };
        gate.list_taken();
        gate
    }

    fn list_taken(&mut self) {
        self.taken.clear();
        for family in self.schema.reserved() {
            self.taken.extend(ExposedType::from(&family.kind).names(&family.exposed));
        }
        for (name, family) in &self.families {
            self.taken.extend(family.metric.kind.names(name));
        }
    }

    pub(super) fn describe(&mut self, name: &str, help: &str) {
        self.help.entry(Spelling::of(name)).or_insert_with(|| help.into());
    }

    pub(super) fn pass(&mut self, from: Macro, key: &Key) -> Result<Passage, Refusal> {
        let (name, spelling) = (sanitize_metric_name(key.name()), Spelling::of(key.name()));
        let kind = match from {
            Macro::Counter => ExposedType::Counter,
            Macro::Gauge => ExposedType::Gauge,
            Macro::Histogram => self.settings.histograms.get(&name).cloned().unwrap_or_else(|| {
                ExposedType::Histogram(Arc::clone(&self.settings.default_buckets))
            }),
        };
        let labels = AppLabels::of(key, &kind, &self.schema)?;

        // The first to use a name keeps it, with the names of its samples.
        let (of_layer, of_app) = (self.schema.reserved_as(&name), self.families.get(&*name));
        let is_allowed = match (of_layer, of_app) {
            (_, Some(family)) if family.spelling != spelling => false,
            (Some(family), _) => self.may_join(family, &kind, &labels),
            (None, Some(family)) => family.metric.kind == kind,
            (None, None) => {
                !name.is_empty() && kind.names(&name).all(|name| !self.taken.contains(&name))
            }
        };
        if !is_allowed {
            return Err(Refusal::Name);
        }

        let family = self.families.entry(name.into()).or_insert_with_key(|name| {
            self.taken.extend(kind.names(name));
            let (name, schema) = (Arc::clone(name), Arc::clone(&self.schema));
            let is_native = of_layer.is_some_and(is_native);
            AppFamily::new(AppMetric { name, kind, is_native, schema }, spelling)
        });
        family.series_for(labels, self.settings.max_series)
    }

    /// A warning if this histogram has the default buckets, and a setting that no histogram has
    /// used so far looks meant for it.
    pub(super) fn misspelt_setting(&self, name: &str) -> Option<String> {
        let (name, settings) = (sanitize_metric_name(name), &self.settings.histograms);
        let is_slip =
            |given: &&String| !self.taken.contains(*given) && is_misspelling(given, &name);
        let given = settings.keys().find(is_slip).filter(|_| !settings.contains_key(&name))?;
        Some(misspelt_histogram(given, &name))
    }

    /// A series may join one of the layer's families if it has a label that the layer's own series
    /// never have, as those of a second meter do.
    fn may_join(&self, family: &Family, kind: &ExposedType, labels: &AppLabels) -> bool {
        let is_foreign = |name: &str| {
            let names = family.labels.iter().map(|id| &self.schema.labels[id].exposed);
            names.chain(family.own_label.as_ref().map(|(own, _)| own)).all(|ours| **ours != *name)
        };
        ExposedType::from(&family.kind) == *kind && labels.own_names(&self.schema).any(is_foreign)
    }

    /// Drops the series that have had no handle for `idle`, and frees the names that go with them.
    pub(super) fn expire(&mut self, idle: Seconds, now: Seconds) {
        self.families.retain(|_, family| family.expire(idle, now));
        self.list_taken();
    }

    pub(super) fn snapshot(&self) -> Vec<MetricFamily> {
        let read = |family: &AppFamily| family.read(self.help.get(&family.spelling).cloned());
        self.families.values().map(read).collect()
    }
}

fn is_native(family: &Family) -> bool {
    matches!(&family.kind, schema::MetricType::Histogram(layout) if layout.native)
}
