//! Which series the app's keys become. Each name is one metric, with valid names and labels.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use metrics::{Key, Unit};
use metrics_exporter_prometheus::formatting::sanitize_metric_name;

use super::{
    labels::{AppLabels, SeriesLabels, Spelling},
    overflow::{Folded, FullMetric},
    series::{AppMetric, AppSeries},
};
use crate::{
    schema::{MetricType, Refusal, Schema, histogram::Layout},
    store::{ExposedType, LabelText, MetricFamily},
    util::clock::Seconds,
};

/// The builder's settings for the app's own metrics.
#[derive(Clone, Debug)]
pub(crate) struct AppSettings {
    /// The default bounds of a histogram whose name or unit says seconds.
    pub(crate) bounds_for_seconds: Arc<[f64]>,
    /// The default bounds of any other histogram.
    pub(crate) bounds_for_others: Arc<[f64]>,
    /// The buckets or quantiles of each histogram that has its own, by its exposed name.
    pub(crate) histograms: BTreeMap<String, ExposedType>,
    /// The limit of `max_app_series`.
    pub(crate) max_series: Option<usize>,
    /// The time of `expire_idle_app_series`.
    pub(crate) idle: Option<Seconds>,
}

/// The series that a key records into.
pub(super) enum Registered {
    Own(Arc<AppSeries>),
    /// Its metric has no room for it.
    Folded(Folded),
}

impl Registered {
    pub(super) fn series(&self) -> &Arc<AppSeries> {
        match self {
            Self::Own(series) | Self::Folded(Folded { overflow: series, .. }) => series,
        }
    }

    pub(super) fn into_series(self) -> Arc<AppSeries> {
        match self {
            Self::Own(series) | Self::Folded(Folded { overflow: series, .. }) => series,
        }
    }
}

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
pub(super) struct AppRegistry {
    schema: Arc<Schema>,
    settings: AppSettings,
    families: HashMap<Arc<str>, AppFamily>,
    /// How many families there have been, which numbers the next.
    made: u64,
    descriptions: HashMap<Spelling, Description>,
}

impl AppRegistry {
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
    pub(super) fn register(&mut self, from: Macro, key: &Key) -> Result<Registered, Refusal> {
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

    /// The metric of this name, if it has folded a key and still has no room.
    pub(super) fn full_metric(&mut self, name: &str) -> Option<Arc<FullMetric>> {
        self.families.get_mut(&*sanitize_metric_name(name))?.full_view(self.settings.max_series)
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
        let schema = Arc::clone(&self.schema);
        AppMetric { name: name.into(), kind, is_native, hasher: Default::default(), schema }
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

/// The series of one of the app's metrics.
#[derive(Debug)]
struct AppFamily {
    metric: Arc<AppMetric>,
    /// The spelling of the name by which the app first used the metric.
    spelling: Spelling,
    /// A family that was first used later has a higher number.
    number: u64,
    /// By the [identity](LabelText::identity) of their labels.
    series: HashMap<LabelText, Arc<AppSeries>>,
    /// The identity and labels of the series that takes the label sets past the limit.
    overflow: Option<(LabelText, SeriesLabels)>,
    /// One copy for all threads.
    full_view: Option<Arc<FullMetric>>,
}

impl AppFamily {
    fn new(metric: AppMetric, spelling: Spelling, number: u64) -> Self {
        let (metric, series) = (Arc::new(metric), HashMap::default());
        Self { metric, spelling, number, series, overflow: None, full_view: None }
    }

    /// Finds or makes the series for these labels, or the overflow series if the metric is full.
    fn series_for(
        &mut self,
        labels: AppLabels<'_>,
        max_series: Option<usize>,
    ) -> Result<Registered, Refusal> {
        let AppMetric { schema, hasher, .. } = &*self.metric;
        let own = labels.identify(hasher);
        let identity = own.text.identity();
        if let Some(series) = self.series.get(&identity) {
            if series.labels.lost_spellings != own.lost_spellings {
                return Err(Refusal::Label);
            }
            return Ok(Registered::Own(Arc::clone(series)));
        }
        // The series without labels of its own is always kept, as it has no value to fold.
        if self.has_room(max_series) || !labels.has_own(schema) {
            let series = Arc::new(AppSeries::new(Arc::clone(&self.metric), own));
            self.series.insert(identity, Arc::clone(&series));
            return Ok(Registered::Own(series));
        }
        let (identity, folded) = self.overflow.get_or_insert_with(|| {
            let folded = labels.folded(schema).identify(hasher);
            (folded.text.identity(), folded)
        });
        let new = || Arc::new(AppSeries::new_overflow(Arc::clone(&self.metric), folded.clone()));
        let overflow = Arc::clone(self.series.entry(identity.clone()).or_insert_with(new));
        Ok(Registered::Folded(Folded { overflow, label_set: own.fingerprint }))
    }

    /// The overflow series does not count towards the limit.
    fn has_room(&self, max_series: Option<usize>) -> bool {
        let limited = self.series.len() - usize::from(self.overflow_series().is_some());
        max_series.is_none_or(|max| limited < max)
    }

    fn overflow_series(&self) -> Option<&Arc<AppSeries>> {
        self.series.get(&self.overflow.as_ref()?.0)
    }

    fn full_view(&mut self, max_series: Option<usize>) -> Option<Arc<FullMetric>> {
        if self.full_view.is_none() && !self.has_room(max_series) {
            self.full_view = Some(Arc::new(FullMetric {
                metric: Arc::clone(&self.metric),
                overflow: Arc::clone(self.overflow_series()?),
                kept: self.series.values().map(|series| series.labels.fingerprint).collect(),
            }));
        }
        self.full_view.clone()
    }

    /// Drops the series that have had no handle for `idle`, and returns whether any is left.
    fn expire(&mut self, idle: Seconds, now: Seconds) -> bool {
        self.full_view = None;
        self.series.retain(|_, series| {
            let is_held = Arc::strong_count(series) > 1;
            if is_held {
                series.mark_used(now);
            }
            is_held || now - series.last_used() < idle
        });
        !self.series.is_empty()
    }

    fn read(&self, help: Option<Arc<str>>) -> MetricFamily {
        MetricFamily {
            name: Arc::clone(&self.metric.name),
            help,
            kind: self.metric.kind.clone(),
            series: self.series.values().map(|series| series.read()).collect(),
        }
    }
}
