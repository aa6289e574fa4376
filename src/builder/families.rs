//! The settings of the layer's metrics, and the families that they make of the declarations.

use std::collections::BTreeMap;

use metrics::Unit;

use super::{
    MetricsBuilder,
    buckets::{BucketSettings, check_buckets},
    measures::MeasureSettings,
    strings, subjects,
};
use crate::{
    error::BuildError,
    names,
    schema::{
        Families, Family, FamilyId, FamilyMask, Kind, LabelMask, Labels, Limits, Metric,
        MetricType, Subject, Use, Write, clashes,
        histogram::{HISTOGRAM_SUFFIXES, Layout},
        syntax::{Syntax, ValueRules},
    },
};

/// # The layer's metrics
impl MetricsBuilder {
    /// Puts `prefix` and an underscore before the names of the layer's metrics, except those that
    /// are renamed. There is none by default.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.families.prefix = prefix.into();
        self
    }

    /// Exposes one of the layer's metrics, from [`names`](crate::names), as exactly `exposed`.
    pub fn rename_metric(mut self, metric: impl Into<String>, exposed: impl Into<String>) -> Self {
        self.families.renames.insert(metric.into(), exposed.into());
        self
    }

    /// Chooses the labels of one metric, out of the request labels, `status_class` (`5xx`),
    /// `grpc_code` (`NotFound`) and `outcome`. By default a metric has
    /// [all the request labels](crate::names).
    ///
    /// The in-flight gauge can have `method`, `route` and dynamic labels. The counter of incomplete
    /// requests always has `reason` too. Tokens count before there is an `outcome`.
    ///
    /// ```
    /// use tower_meter::{Metrics, Source, names};
    ///
    /// // `tenant` is on the counters alone.
    /// let metrics = Metrics::builder()
    ///     .label("tenant", Source::header("x-tenant"))
    ///     .labels_for(names::DURATION, ["route", "status_class"])
    ///     .disable(names::FIRST_BYTE)
    ///     .build()?;
    /// # Ok::<(), tower_meter::BuildError>(())
    /// ```
    pub fn labels_for(
        mut self,
        metric: impl Into<String>,
        labels: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        self.families.labels.push((metric.into(), strings(labels)));
        self
    }

    /// Leaves a label off every histogram of the layer, your measures included, and on the counters.
    /// By default the histograms have every label. [`labels_for`](Self::labels_for) overrides this.
    ///
    /// Use it for a label with many values, such as a tenant. In a counter each value is one series,
    /// and in a histogram it is one for each bucket.
    pub fn keep_off_histograms(mut self, label: impl Into<String>) -> Self {
        self.families.off_histograms.push(label.into());
        self
    }

    /// Turns off one of the layer's metrics, from [`names`](crate::names).
    pub fn disable(mut self, metric: impl Into<String>) -> Self {
        self.families.disabled.push(metric.into());
        self
    }

    /// Splits the in-flight gauge by `method` as well as `route`; off by default. It is short for a
    /// call of [`labels_for`](Self::labels_for), which overrides it.
    pub fn in_flight_by_method(mut self, enabled: bool) -> Self {
        let labels = || (names::IN_FLIGHT.into(), strings(["method", "route"]));
        self.families.implied_labels = enabled.then(labels);
        self
    }
}

/// A metric, and the labels that were chosen for it.
type LabelChoice = (String, Vec<String>);

#[derive(Clone, Debug, Default)]
pub(super) struct FamilySettings {
    prefix: String,
    renames: BTreeMap<String, String>,
    /// The call of `labels_for` that another setter stands for.
    implied_labels: Option<LabelChoice>,
    labels: Vec<LabelChoice>,
    off_histograms: Vec<String>,
    disabled: Vec<String>,
    pub(super) measures: MeasureSettings,
    pub(super) buckets: BucketSettings,
    pub(super) native_histograms: bool,
}

impl FamilySettings {
    /// The families of the layer's `metrics`, and of the app's measures.
    pub(super) fn check(
        &self,
        metrics: &[(Metric<'static>, Use)],
        labels: &Labels,
        limits: Limits,
        exemplars: bool,
    ) -> Result<Families, BuildError> {
        let mut all = Vec::new();
        for (metric, used) in metrics {
            let exposed = format!("{}{}", self.checked_prefix(labels.syntax)?, metric.name);
            all.push(self.family(
                FamilyId::at(all.len()),
                metric,
                exposed,
                used.clone(),
                exemplars,
            )?);
        }
        for metric in self.measures.metrics()? {
            let exposed = labels.syntax.app_name(metric.name)?;
            all.push(self.family(
                FamilyId::at(all.len()),
                &metric,
                exposed,
                Use::Always,
                exemplars,
            )?);
        }
        for family in &all {
            labels.syntax.check_metric_name("metric name", &family.exposed)?;
            // A measure's name is the app's own, so it is refused only where it would do harm.
            if family.id.index() < metrics.len() || labels.syntax == Syntax::ForeignRecorder {
                check_histogram_name(family)?;
            }
        }
        let known = Vec::from_iter(all.iter().map(|family| &*family.name));
        super::check_renames("metric name", &self.renames, &known)?;

        self.give_labels(&mut all, labels)?;
        for family in &mut all {
            family.limit = subjects::budget(family, limits.label_sets);
        }
        self.buckets.apply(&mut all)?;
        let enabled = self.enabled(&all)?;
        let mut families = Families { all, first_measure: metrics.len(), enabled };
        let rules = ValueRules { max_bytes: limits.value_bytes, syntax: labels.syntax };
        self.measures.split(&mut families, rules)?;
        Ok(families)
    }

    /// The family of `metric`, which is `exposed` under that name unless it is renamed. It has no
    /// labels and no budget yet.
    fn family(
        &self,
        id: FamilyId,
        metric: &Metric<'_>,
        exposed: String,
        used: Use,
        exemplars: bool,
    ) -> Result<Family, BuildError> {
        let exposed = self.renames.get(metric.name).unwrap_or(&exposed);
        let histogram = |unit, bounds| {
            let exemplars = exemplars && unit == Some(Unit::Seconds);
            let layout = Layout { bounds, native: self.native_histograms, exemplars };
            (MetricType::Histogram(layout), Write::Samples, unit)
        };
        let (kind, write, unit) = match metric.kind {
            Kind::Counter(write) => (MetricType::Counter, write, None),
            Kind::Gauge(write) => (MetricType::Gauge, write, None),
            Kind::Durations => histogram(Some(Unit::Seconds), self.buckets.durations()?),
            Kind::Histogram(unit, bounds) => histogram(unit, check_buckets(bounds)?),
        };
        Ok(Family {
            id,
            name: metric.name.into(),
            exposed: exposed.as_str().into(),
            help: metric.help.into(),
            kind,
            write,
            subject: metric.subject,
            used,
            unit,
            labels: LabelMask::NONE,
            own_label: None,
            limit: 0,
            max_unbudgeted: None,
        })
    }

    fn give_labels(&self, families: &mut [Family], labels: &Labels) -> Result<(), BuildError> {
        let mut chosen = BTreeMap::new();
        for (metric, names) in self.implied_labels.iter().chain(&self.labels) {
            let family = require(families, metric)?;
            chosen.insert(family.id.index(), subjects::choose_labels(family, names, labels)?);
        }
        let of_in_flight = chosen.get(&FamilyId::IN_FLIGHT.index());
        let mut off_histograms = LabelMask::NONE;
        for name in &self.off_histograms {
            off_histograms.add(labels.require_dynamic(name)?);
        }
        for family in families {
            let inherited = of_in_flight.filter(|_| family.subject == Subject::Running);
            if let Some(chosen) = chosen.get(&family.id.index()).or(inherited) {
                family.labels = *chosen;
                continue;
            }
            family.labels = subjects::default_labels(family.subject, labels);
            if matches!(family.kind, MetricType::Histogram(_)) {
                family.labels = family.labels.without(off_histograms);
            }
            clashes::give_way(family, labels);
        }
        Ok(())
    }

    fn enabled(&self, families: &[Family]) -> Result<FamilyMask, BuildError> {
        let mut enabled = FamilyMask::NONE;
        for family in families.iter().filter(|family| family.used != Use::Never) {
            enabled.add(family.id);
        }
        for metric in &self.disabled {
            enabled.remove(require(families, metric)?.id);
        }
        if !enabled.has(FamilyId::IN_FLIGHT) || !enabled.has(FamilyId::FIRST_BYTE) {
            enabled.remove(FamilyId::STREAMS_STARTED);
            enabled.remove(FamilyId::STREAMS_ENDED);
        }
        Ok(enabled)
    }

    /// Replaces each name that a setter was given for a metric with its `alias`, if it has one.
    #[cfg(feature = "opentelemetry")]
    pub(super) fn resolve_aliases(&mut self, alias: impl Fn(&str) -> Option<&'static str>) {
        let resolve = |name: &str| alias(name).unwrap_or(name).to_owned();
        let of_labels = self.labels.iter_mut().map(|(name, _)| name);
        let of_buckets = self.buckets.by_metric.iter_mut().map(|(name, _)| name);
        for name in of_labels.chain(of_buckets).chain(&mut self.disabled) {
            *name = resolve(name);
        }
        self.renames = self.renames.iter().map(|(name, to)| (resolve(name), to.clone())).collect();
    }

    /// Whether a setter has chosen this family's labels.
    #[cfg(feature = "opentelemetry")]
    pub(super) fn chooses_labels_of(&self, family: &Family) -> bool {
        self.implied_labels.iter().chain(&self.labels).any(|(metric, _)| family.is_called(metric))
    }

    fn checked_prefix(&self, syntax: Syntax) -> Result<String, BuildError> {
        if self.prefix.is_empty() {
            return Ok(String::new());
        }
        syntax.check_metric_name("prefix", &self.prefix)?;
        Ok(format!("{}_", self.prefix.strip_suffix('_').unwrap_or(&self.prefix)))
    }
}

/// The family that a setter means by `metric`.
fn require<'a>(families: &'a [Family], metric: &str) -> Result<&'a Family, BuildError> {
    Family::position(families, metric).map(|position| &families[position]).ok_or_else(|| {
        let known = Vec::from_iter(families.iter().map(|family| &family.name));
        BuildError::invalid(
            "metric name",
            metric,
            format!("it is not one of the layer's: {known:?}"),
        )
    })
}

/// metrics-exporter-prometheus does not add `_count` to a name that ends in `count`, and so on.
fn check_histogram_name(family: &Family) -> Result<(), BuildError> {
    let mut endings = HISTOGRAM_SUFFIXES.iter().map(|suffix| suffix.trim_start_matches('_'));
    match (&family.kind, endings.find(|ending| family.exposed.ends_with(ending))) {
        (MetricType::Histogram(_), Some(ending)) => {
            let cause = format!(
                "a histogram's name cannot end in {ending:?}, or metrics-exporter-prometheus would \
                 misname its `_{ending}` line"
            );
            Err(BuildError::invalid("metric name", &family.exposed, cause))
        }
        _ => Ok(()),
    }
}
