//! Which series the app's keys become. Whatever the app records, the scrape stays valid.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::{HashMap, HashSet};
use metrics::Key;
use metrics_exporter_prometheus::formatting::{sanitize_label_key, sanitize_metric_name};

use super::app_series::AppSeries;
use crate::{
    clock::Seconds,
    encode::{self, ExposedType, LabelText, MetricPoint},
    labels::OTHER,
    schema::{FamilyId, LabelId, Schema},
};

#[derive(Clone, Debug)]
pub(crate) struct AppSettings {
    pub(crate) default_buckets: Arc<[f64]>,
    /// By exposed name.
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

/// The `reason` of the counter of refusals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Refusal {
    Name,
    Label,
    SeriesLimit,
}

impl Refusal {
    fn as_str(self) -> &'static str {
        match self {
            Self::Name => "name",
            Self::Label => "label",
            Self::SeriesLimit => "series_limit",
        }
    }
}

pub(super) enum Passage {
    Admitted(Arc<AppSeries>),
    /// The key's metric is full, and this series takes all that does not fit.
    Folded(Arc<AppSeries>),
    Refused,
}

#[derive(Debug)]
struct AppFamily {
    kind: ExposedType,
    /// By their labels as Prometheus tells them apart: in any order, and without the empty ones.
    series: HashMap<LabelText, Arc<AppSeries>>,
    /// The labels of the series that takes what is past the limit.
    overflow: Option<Vec<(String, String)>>,
}

impl AppFamily {
    /// The series that count towards the limit.
    fn places_taken(&self) -> usize {
        let is_there = |labels: &Vec<_>| self.series.contains_key(&identity(labels));
        self.series.len() - usize::from(self.overflow.as_ref().is_some_and(is_there))
    }
}

#[derive(Debug)]
pub(super) struct Gate {
    schema: Arc<Schema>,
    settings: AppSettings,
    families: HashMap<Arc<str>, AppFamily>,
    /// The names of all families, the layer's too, and of their lines.
    taken: HashSet<String>,
    help: HashMap<String, Arc<str>>,
    refusals: BTreeMap<Refusal, u64>,
}

impl Gate {
    pub(super) fn new(schema: Arc<Schema>, settings: AppSettings) -> Self {
        let (families, taken, help, refusals) = Default::default();
        let mut gate = Self { schema, settings, families, taken, help, refusals };
        gate.list_taken();
        gate
    }

    fn list_taken(&mut self) {
        self.taken.clear();
        for family in self.schema.enabled() {
            self.taken.extend(ExposedType::from(&family.kind).names(&family.exposed));
        }
        for (name, family) in &self.families {
            self.taken.extend(family.kind.names(name));
        }
    }

    pub(super) fn describe(&mut self, name: &str, help: &str) {
        self.help.entry(sanitize_metric_name(name)).or_insert_with(|| help.into());
    }

    pub(super) fn pass(&mut self, from: Macro, key: &Key) -> Passage {
        let (passage, refusal) = match self.admit(from, key) {
            Ok(passage @ Passage::Folded(_)) => (passage, Refusal::SeriesLimit),
            Ok(passage) => return passage,
            Err(refusal) => (Passage::Refused, refusal),
        };
        *self.refusals.entry(refusal).or_default() += 1;
        passage
    }

    fn admit(&mut self, from: Macro, key: &Key) -> Result<Passage, Refusal> {
        let name = sanitize_metric_name(key.name());
        let kind = match from {
            Macro::Counter => ExposedType::Counter,
            Macro::Gauge => ExposedType::Gauge,
            Macro::Histogram => {
                (self.settings.histograms.get(&name).cloned()).unwrap_or_else(|| {
                    ExposedType::Histogram(Arc::clone(&self.settings.default_buckets))
                })
            }
        };
        let labels = self.labels(key, &kind)?;
        self.claim(&name, &kind, &labels)?;

        let family = self.families.entry(name.into()).or_insert_with(|| AppFamily {
            kind,
            series: HashMap::default(),
            overflow: None,
        });
        let is_own = |label: &(String, String)| is_own(&self.schema, label);
        // A metric has one series without labels of its own, and `_OTHER` has no place in it.
        let is_full = self.settings.max_series.is_some_and(|max| family.places_taken() >= max)
            && labels.iter().any(is_own)
            && !family.series.contains_key(&identity(&labels));
        let labels = if is_full {
            let fold = |label| if is_own(&label) { (label.0, OTHER.to_owned()) } else { label };
            family.overflow.get_or_insert_with(|| labels.into_iter().map(fold).collect())
        } else {
            &labels
        };
        let series = family.series.entry(identity(labels)).or_insert_with(|| {
            let text = LabelText::new(labels.iter().map(|(name, value)| (name, value)));
            Arc::new(AppSeries::new(&family.kind, text))
        });
        let series = Arc::clone(series);
        Ok(if is_full { Passage::Folded(series) } else { Passage::Admitted(series) })
    }

    /// The key's labels under valid names, then the default ones that it does not set itself.
    fn labels(&self, key: &Key, kind: &ExposedType) -> Result<Vec<(String, String)>, Refusal> {
        let mut labels = Vec::<(String, String)>::new();
        for label in key.labels() {
            let name = sanitize_label_key(label.key());
            let is_of_lines = matches!(
                (&*name, kind),
                ("le", ExposedType::Histogram(_)) | ("quantile", ExposedType::Summary(_))
            );
            if is_of_lines || name.is_empty() || name.starts_with("__") {
                return Err(Refusal::Label);
            }
            labels.retain(|(earlier, _)| *earlier != name);
            labels.push((name, label.value().to_owned()));
        }
        for (name, value) in &self.schema.labels.defaults {
            if labels.iter().all(|(own, _)| **own != **name) {
                labels.push((name.to_string(), value.to_string()));
            }
        }
        Ok(labels)
    }

    /// The first to use a name keeps it, with the names of its lines.
    fn claim(
        &mut self,
        name: &str,
        kind: &ExposedType,
        labels: &[(String, String)],
    ) -> Result<(), Refusal> {
        let known = &self.schema.labels;
        let is_free = if let Some(ours) = self.schema.enabled().find(|ours| *ours.exposed == *name)
        {
            // A series may join one of the layer's families if it has a label that the layer's own
            // series never have, as those of a second meter do.
            let is_apart = |label: &(String, String)| {
                is_own(&self.schema, label)
                    && ours.labels.iter().all(|id| *known[id].exposed != *label.0)
            };
            ExposedType::from(&ours.kind) == *kind && labels.iter().any(is_apart)
        } else if let Some(family) = self.families.get(name) {
            family.kind == *kind
        } else if name.is_empty() || kind.names(name).any(|name| self.taken.contains(&name)) {
            false
        } else {
            self.taken.extend(kind.names(name));
            true
        };
        if is_free { Ok(()) } else { Err(Refusal::Name) }
    }

    /// Drops the series that have had no handle for `idle`.
    pub(super) fn expire(&mut self, idle: Seconds, now: Seconds) {
        self.families.retain(|_, family| {
            family.series.retain(|_, series| {
                let is_held = Arc::strong_count(series) > 1;
                if is_held {
                    series.mark_used(now);
                }
                is_held || now - series.last_used() < idle
            });
            !family.series.is_empty()
        });
        self.list_taken();
    }

    pub(super) fn snapshot(&self) -> Vec<encode::MetricFamily> {
        let family = |(name, AppFamily { kind, series, .. }): (&Arc<str>, &AppFamily)| {
            let read = |series: &Arc<AppSeries>| encode::TimeSeries {
                labels: series.labels.clone(),
                value: series.value(kind),
                start: Some(series.start),
            };
            encode::MetricFamily {
                name: Arc::clone(name),
                help: self.help.get(&**name).cloned(),
                kind: kind.clone(),
                series: series.values().map(read).collect(),
            }
        };
        self.families.iter().map(family).chain(self.refused()).collect()
    }

    fn refused(&self) -> Option<encode::MetricFamily> {
        let (family, labels) = (&self.schema[FamilyId::APP_REFUSED], &self.schema.labels);
        let series = self.refusals.iter().map(|(refusal, count)| {
            let reason = (labels[LabelId::REASON].exposed.clone(), refusal.as_str().into());
            let labels = LabelText::new([reason].into_iter().chain(labels.defaults.clone()));
            encode::TimeSeries { labels, value: MetricPoint::Integer(*count), start: None }
        });
        family.enabled.then(|| encode::MetricFamily {
            series: series.collect(),
            ..encode::MetricFamily::of(family)
        })
    }
}

/// Whether a label sets a series apart from one that has only the default labels.
fn is_own(schema: &Schema, (name, value): &(String, String)) -> bool {
    let mut defaults = schema.labels.defaults.iter();
    !value.is_empty() && defaults.all(|default| (&*default.0, &*default.1) != (&**name, &**value))
}

fn identity(labels: &[(String, String)]) -> LabelText {
    let present = labels.iter().filter(|(_, value)| !value.is_empty());
    LabelText::new(BTreeMap::from_iter(present.map(|(name, value)| (name, value))))
}
