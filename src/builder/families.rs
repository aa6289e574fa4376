//! The settings of metric families, and the table that they make.

use std::collections::BTreeMap;

use metrics::Unit;

use super::{
    buckets::{BucketSettings, app_name, check_buckets},
    labels::STATUS_CLASS,
};
use crate::{
    encode,
    error::BuildError,
    histogram::Layout,
    labels::{MethodLabel, syntax::check_identifier},
    schema::{
        Family, FamilyId, LabelId, LabelMask, Labels, Limits, MetricType,
        family::{BUILT_IN, LabelChoice, MAX_DECLARED, Quantity, REQUEST, Row},
    },
};

/// A family that the app declares: a counter, unless it has bounds.
#[derive(Clone, Debug)]
pub(super) struct Declared {
    pub(super) name: String,
    pub(super) help: String,
    pub(super) bounds: Option<Vec<f64>>,
}

impl Declared {
    fn row(&self) -> Row<'_> {
        let quantity = match &self.bounds {
            None => Quantity::Count,
            Some(_) if self.name.ends_with("seconds") => Quantity::Seconds,
            Some(_) if self.name.ends_with("bytes") => Quantity::Bytes,
            Some(_) => Quantity::Amounts,
        };
        Row { name: &self.name, quantity, labels: REQUEST, help: &self.help }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct FamilySettings {
    pub(super) prefix: String,
    pub(super) renames: BTreeMap<String, String>,
    pub(super) declared: Vec<Declared>,
    pub(super) labels: Vec<(String, Vec<String>)>,
    pub(super) disabled: Vec<String>,
    pub(super) buckets: BucketSettings,
    pub(super) body_sizes: bool,
    pub(super) in_flight_by_method: bool,
    pub(super) exemplars: bool,
    pub(super) native_histograms: bool,
}

impl FamilySettings {
    pub(super) fn wants_status_class(&self) -> bool {
        self.labels.iter().flat_map(|(_, labels)| labels).any(|label| label == STATUS_CLASS)
    }

    /// The table, with the default buckets.
    pub(super) fn check(&self, labels: &Labels, limits: Limits) -> Result<Vec<Family>, BuildError> {
        if let Some(extra) = self.declared.get(MAX_DECLARED) {
            let cause = format!("there can be {MAX_DECLARED} request counters and histograms");
            return Err(BuildError::invalid("metric name", &extra.name, cause));
        }
        let rows =
            Vec::from_iter(BUILT_IN.iter().copied().chain(self.declared.iter().map(Declared::row)));
        super::check_renames(
            "metric name",
            &self.renames,
            &Vec::from_iter(rows.iter().map(|row| row.name)),
        )?;
        let families = rows.iter().enumerate().map(|(index, row)| self.family(index, row, labels));
        let mut families = families.collect::<Result<Vec<_>, _>>()?;

        for (metric, names) in &self.labels {
            let index = position(&families, metric)?;
            families[index].labels = choose(&rows[index], names, labels)?;
        }
        for metric in &self.disabled {
            let index = position(&families, metric)?;
            families[index].enabled = false;
        }
        let is_on = |family: FamilyId| families[family.index()].enabled;
        let shows_streams = is_on(FamilyId::IN_FLIGHT) && is_on(FamilyId::FIRST_BYTE);
        for streams in [FamilyId::STREAMS_STARTED, FamilyId::STREAMS_ENDED] {
            families[streams.index()].enabled &= shows_streams;
        }
        for (family, row) in families.iter_mut().zip(&rows) {
            family.limit = budget(row, family.labels, limits.label_sets);
        }
        check_apart(&families)?;
        Ok(families)
    }

    fn family(&self, index: usize, row: &Row<'_>, labels: &Labels) -> Result<Family, BuildError> {
        let declared = index.checked_sub(BUILT_IN.len()).map(|index| &self.declared[index]);
        let unit = match row.quantity {
            Quantity::Seconds | Quantity::TokenGaps => Some(Unit::Seconds),
            Quantity::Bytes => Some(Unit::Bytes),
            Quantity::Count | Quantity::Level | Quantity::Amounts => None,
        };
        let kind = match row.quantity {
            Quantity::Count => MetricType::Counter,
            Quantity::Level => MetricType::Gauge,
            quantity => MetricType::Histogram(Layout {
                bounds: match declared.and_then(|declared| declared.bounds.as_ref()) {
                    Some(bounds) => check_buckets(bounds)?,
                    None => self.buckets.default_bounds(quantity)?,
                },
                native: self.native_histograms,
                exemplars: self.exemplars && unit == Some(Unit::Seconds),
            }),
        };
        let exposed = match (self.renames.get(row.name), declared) {
            (Some(renamed), _) => renamed.clone(),
            (None, Some(_)) => app_name(row.name)?,
            (None, None) => format!("{}{}", self.checked_prefix()?, row.name),
        };
        check_identifier("metric name", &exposed, true)?;
        // metrics-exporter-prometheus would take such an ending for the suffix of a line.
        if let Some(end) = ["bucket", "sum", "count"].into_iter().find(|end| exposed.ends_with(end))
            && declared.is_none()
            && matches!(kind, MetricType::Histogram(_))
        {
            let cause = format!("a histogram's name cannot end in {end:?}");
            return Err(BuildError::invalid("metric name", exposed, cause));
        }
        let not_asked_for =
            LabelMask::of(&[LabelId::STATUS_CLASS, LabelId::LABEL, LabelId::REASON]);
        Ok(Family {
            id: FamilyId::at(index),
            name: row.name.into(),
            exposed: exposed.into(),
            help: row.help.into(),
            kind,
            unit,
            labels: match row.labels {
                LabelChoice::Request(always) => labels.present.without(not_asked_for) | always,
                LabelChoice::Running if self.in_flight_by_method => {
                    LabelMask::of(&[LabelId::METHOD, LabelId::ROUTE])
                }
                LabelChoice::Running => LabelMask::of(&[LabelId::ROUTE]),
                LabelChoice::Fixed(labels) => labels,
            },
            limit: 0,
            enabled: self.body_sizes || declared.is_some() || row.quantity != Quantity::Bytes,
        })
    }

    fn checked_prefix(&self) -> Result<String, BuildError> {
        if self.prefix.is_empty() {
            return Ok(String::new());
        }
        check_identifier("prefix", &self.prefix, true)?;
        Ok(format!("{}_", self.prefix.strip_suffix('_').unwrap_or(&self.prefix)))
    }
}

/// A counter's or a gauge's label set is one series and a histogram's some twenty, so they have more.
fn budget(row: &Row<'_>, labels: LabelMask, max_label_sets: usize) -> usize {
    match (row.labels, row.quantity) {
        (LabelChoice::Fixed(_), _) => max_label_sets / 2,
        (LabelChoice::Running, _) if labels.has(LabelId::METHOD) => {
            2 * MethodLabel::COUNT * max_label_sets
        }
        (LabelChoice::Running, _) => 2 * max_label_sets,
        (LabelChoice::Request(_), Quantity::Count) => 4 * max_label_sets,
        (LabelChoice::Request(_), _) => max_label_sets,
    }
}

fn position(families: &[Family], metric: &str) -> Result<usize, BuildError> {
    families.iter().position(|family| family.is_called(metric)).ok_or_else(|| {
        let known = Vec::from_iter(families.iter().map(|family| &family.name));
        BuildError::invalid(
            "metric name",
            metric,
            format!("it is not one of the layer's: {known:?}"),
        )
    })
}

/// The labels that `labels_for` gives a row.
fn choose(row: &Row<'_>, names: &[String], labels: &Labels) -> Result<LabelMask, BuildError> {
    let (possible, mut chosen) = match row.labels {
        LabelChoice::Request(always) => {
            let not_of_requests = LabelMask::of(&[LabelId::LABEL, LabelId::REASON]);
            (labels.present.without(not_of_requests) | always, always)
        }
        LabelChoice::Running => (labels.present.within(LabelMask::FOLDABLE), LabelMask::default()),
        LabelChoice::Fixed(_) => {
            return Err(BuildError::invalid("metric name", row.name, "its labels are fixed"));
        }
    };
    for name in names {
        let is_called =
            |label: &LabelId| labels[*label].name == *name || *labels[*label].exposed == **name;
        chosen.add(possible.iter().find(is_called).ok_or_else(|| {
            let cause = format!("{} can have only {:?}", row.name, labels.names(possible));
            BuildError::invalid("label name", name, cause)
        })?);
    }
    Ok(chosen)
}

fn check_apart(families: &[Family]) -> Result<(), BuildError> {
    let mut owners = BTreeMap::new();
    for family in families.iter().filter(|family| family.enabled) {
        for line in encode::ExposedType::from(&family.kind).names(&family.exposed) {
            if let Some(other) = owners.insert(line.clone(), &family.name) {
                let cause = format!("both {other} and {} would be exposed under it", family.name);
                return Err(BuildError::invalid("metric name", line, cause));
            }
        }
    }
    Ok(())
}
