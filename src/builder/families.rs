//! The settings of metric families, and the families that they make of the table.

use std::collections::BTreeMap;

use metrics::Unit;

use super::buckets::{BucketSettings, app_name, check_buckets};
use crate::{
    encode::ExposedType,
    error::BuildError,
    histogram::Layout,
    labels::{
        MethodLabel, check_declared,
        syntax::{check_identifier, check_label_name},
    },
    schema::{
        Family, FamilyId, FamilyMask, LabelId, LabelMask, Labels, Limits, MAX_MEASURES, MetricType,
        table::{BUILT_IN, LabelChoice, OptIn, Quantity, REQUEST, Row},
    },
};

/// The labels that tell how a request ended.
const OF_ENDING: LabelMask = LabelMask::of(&[
    LabelId::STATUS,
    LabelId::STATUS_CLASS,
    LabelId::GRPC_STATUS,
    LabelId::GRPC_CODE,
]);
/// The labels that a family has only if `labels_for` asks for them.
const ON_REQUEST: LabelMask =
    LabelMask::of(&[LabelId::STATUS_CLASS, LabelId::GRPC_CODE, LabelId::OUTCOME]);

/// A family that the app declares: a counter, unless it has bounds.
#[derive(Clone, Debug)]
pub(super) struct Measure {
    pub(super) name: String,
    pub(super) help: String,
    pub(super) bounds: Option<Vec<f64>>,
}

impl Measure {
    fn row(&self) -> Row<'_> {
        let quantity = match &self.bounds {
            None => Quantity::Count,
            Some(_) if self.name.ends_with("seconds") => Quantity::Seconds,
            Some(_) if self.name.ends_with("bytes") => Quantity::Bytes,
            Some(_) => Quantity::Amounts,
        };
        Row { name: &self.name, quantity, labels: REQUEST, opt_in: OptIn::None, help: &self.help }
    }
}

/// The arguments of one call of `measure_label`.
#[derive(Clone, Debug)]
pub(super) struct MeasureLabel {
    pub(super) measure: String,
    pub(super) label: String,
    pub(super) values: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct FamilySettings {
    pub(super) prefix: String,
    pub(super) renames: BTreeMap<String, String>,
    pub(super) measures: Vec<Measure>,
    pub(super) measure_labels: Vec<MeasureLabel>,
    pub(super) labels: Vec<(String, Vec<String>)>,
    pub(super) disabled: Vec<String>,
    pub(super) buckets: BucketSettings,
    pub(super) opted_in: Vec<OptIn>,
    pub(super) in_flight_by_method: bool,
    pub(super) exemplars: bool,
    pub(super) native_histograms: bool,
}

impl FamilySettings {
    pub(super) fn opt_in(&mut self, setting: OptIn, is_on: bool) {
        self.opted_in.retain(|other| *other != setting);
        self.opted_in.extend(is_on.then_some(setting));
    }

    /// Whether `labels_for` gives any family this label.
    pub(super) fn asks_for(&self, label: &str) -> bool {
        self.labels.iter().flat_map(|(_, labels)| labels).any(|asked| asked == label)
    }

    /// The families, and those of them that are enabled.
    pub(super) fn check(
        &self,
        labels: &Labels,
        limits: Limits,
    ) -> Result<(Vec<Family>, FamilyMask), BuildError> {
        self.measures.get(MAX_MEASURES).map_or(Ok(()), |extra| Err(too_many(&extra.name)))?;
        let rows =
            Vec::from_iter(BUILT_IN.iter().copied().chain(self.measures.iter().map(Measure::row)));
        let known = Vec::from_iter(rows.iter().map(|row| row.name));
        super::check_renames("metric name", &self.renames, &known)?;
        let families = rows.iter().enumerate().map(|(index, row)| self.family(index, row, labels));
        let mut families = families.collect::<Result<Vec<_>, _>>()?;

        let mut enabled = FamilyMask::NONE;
        let is_on =
            |row: &Row<'_>| row.opt_in == OptIn::None || self.opted_in.contains(&row.opt_in);
        families
            .iter()
            .zip(&rows)
            .filter(|(_, row)| is_on(row))
            .for_each(|(family, _)| enabled.add(family.id));
        for id in self.given_way(&families).iter() {
            // With no name, it cannot be taken for the app's family by any setting.
            (families[id.index()].name, families[id.index()].exposed) = Default::default();
            enabled.remove(id);
        }
        for metric in &self.disabled {
            enabled.remove(find(&families, metric)?);
        }
        if !enabled.has(FamilyId::IN_FLIGHT) || !enabled.has(FamilyId::FIRST_BYTE) {
            enabled.remove(FamilyId::STREAMS_STARTED);
            enabled.remove(FamilyId::STREAMS_ENDED);
        }

        let mut chosen = FamilyMask::NONE;
        for (metric, names) in &self.labels {
            let id = find(&families, metric)?;
            families[id.index()].labels = choose(&rows[id.index()], names, labels)?;
            chosen.add(id);
        }
        if !chosen.has(FamilyId::STARTED) {
            families[FamilyId::STARTED.index()].labels =
                families[FamilyId::IN_FLIGHT.index()].labels;
        }
        for (family, row) in families.iter_mut().zip(&rows) {
            family.limit = budget(row, family.labels, limits.label_sets);
        }
        self.buckets.apply(&mut families)?;
        check_apart(&families, enabled)?;
        for setting in &self.measure_labels {
            split_measure(setting, &mut families, &mut enabled, limits)?;
        }
        // `client_layer` checks the families of outbound calls, which most apps never have.
        let served = enabled.iter().map(|id| &families[id.index()]);
        served
            .filter(|family| !family.labels.has(LabelId::CLIENT))
            .try_for_each(|family| labels.check_distinct(family))?;
        Ok((families, enabled))
    }

    /// The layer's families whose names the app has given to a measure, or by a rename.
    fn given_way(&self, families: &[Family]) -> FamilyMask {
        let mut given_way = FamilyMask::NONE;
        for ours in families.iter().filter(|family| family.id.gives_way()) {
            let is_renamed = self.renames.contains_key(&ours.name);
            let clashes = |other: &Family| {
                other.name == ours.name
                    || !is_renamed && lines(other).any(|line| lines(ours).any(|own| own == line))
            };
            if families.iter().any(|other| !other.id.gives_way() && clashes(other)) {
                given_way.add(ours.id);
            }
        }
        given_way
    }

    fn family(&self, index: usize, row: &Row<'_>, labels: &Labels) -> Result<Family, BuildError> {
        let measure = index.checked_sub(BUILT_IN.len()).map(|index| &self.measures[index]);
        let unit = match row.quantity {
            Quantity::Seconds | Quantity::TokenGaps | Quantity::SessionLengths => {
                Some(Unit::Seconds)
            }
            Quantity::Bytes => Some(Unit::Bytes),
            Quantity::Count | Quantity::Level | Quantity::Amounts => None,
        };
        let kind = match row.quantity {
            Quantity::Count => MetricType::Counter,
            Quantity::Level => MetricType::Gauge,
            quantity => MetricType::Histogram(Layout {
                bounds: match measure.and_then(|measure| measure.bounds.as_ref()) {
                    Some(bounds) => check_buckets(bounds)?,
                    None => self.buckets.default_bounds(quantity)?,
                },
                native: self.native_histograms,
                exemplars: self.exemplars && unit == Some(Unit::Seconds),
            }),
        };
        let exposed = match (self.renames.get(row.name), measure) {
            (Some(renamed), _) => renamed.clone(),
            (None, Some(_)) => app_name(row.name)?,
            (None, None) => format!("{}{}", self.checked_prefix()?, row.name),
        };
        check_identifier("metric name", &exposed, true)?;
        // metrics-exporter-prometheus would take such an ending for the suffix of a line.
        if let Some(end) = ["bucket", "sum", "count"].into_iter().find(|end| exposed.ends_with(end))
            && measure.is_none()
            && matches!(kind, MetricType::Histogram(_))
        {
            let cause = format!("a histogram's name cannot end in {end:?}");
            return Err(BuildError::invalid("metric name", exposed, cause));
        }
        Ok(Family {
            id: FamilyId::at(index),
            name: row.name.into(),
            exposed: exposed.into(),
            help: row.help.into(),
            kind,
            unit,
            labels: self.default_labels(row.labels, labels),
            own_label: None,
            limit: 0,
        })
    }

    fn default_labels(&self, choice: LabelChoice, labels: &Labels) -> LabelMask {
        let (possible, always) = options(choice, labels);
        always
            | match choice {
                LabelChoice::Outcomes => {
                    let model = labels.find_dynamic("model");
                    [LabelId::ROUTE, LabelId::SIGNATURE].into_iter().chain(model).collect()
                }
                LabelChoice::Running if self.in_flight_by_method => {
                    LabelMask::of(&[LabelId::METHOD, LabelId::ROUTE])
                }
                LabelChoice::Running => LabelId::ROUTE.into(),
                _ => possible.without(ON_REQUEST),
            }
    }

    fn checked_prefix(&self) -> Result<String, BuildError> {
        if self.prefix.is_empty() {
            return Ok(String::new());
        }
        check_identifier("prefix", &self.prefix, true)?;
        Ok(format!("{}_", self.prefix.strip_suffix('_').unwrap_or(&self.prefix)))
    }
}

/// The labels that `labels_for` may give a family, and those that it has in any case.
fn options(choice: LabelChoice, labels: &Labels) -> (LabelMask, LabelMask) {
    let ended = LabelMask::FOLDABLE | OF_ENDING | LabelId::OUTCOME.into();
    let call = LabelMask::of(&[LabelId::METHOD, LabelId::ROUTE]);
    let (possible, always) = match choice {
        LabelChoice::Request(always) => (ended, always),
        LabelChoice::Tokens => (LabelMask::FOLDABLE | OF_ENDING, LabelMask::NONE),
        LabelChoice::Outcomes => (ended, LabelId::OUTCOME.into()),
        LabelChoice::Running => (LabelMask::FOLDABLE, LabelMask::NONE),
        LabelChoice::Outbound { has_ended: true } => (call | OF_ENDING, LabelId::CLIENT.into()),
        LabelChoice::Outbound { has_ended: false } => (call, LabelId::CLIENT.into()),
        LabelChoice::Fixed(labels) => (LabelMask::NONE, labels),
    };
    ((possible | always).within(labels.present), always.within(labels.present))
}

/// The labels that `labels_for` gives a row.
fn choose(row: &Row<'_>, names: &[String], labels: &Labels) -> Result<LabelMask, BuildError> {
    if matches!(row.labels, LabelChoice::Fixed(_)) {
        return Err(BuildError::invalid("metric name", row.name, "its labels are fixed"));
    }
    let (possible, mut chosen) = options(row.labels, labels);
    for name in names {
        let is_called =
            |label: &LabelId| labels[*label].name == *name || *labels[*label].exposed == **name;
        chosen.add(possible.iter().find(is_called).ok_or_else(|| {
            let needs_objective = name == "outcome" && !labels.present.has(LabelId::OUTCOME);
            let hint = if needs_objective { ", and `outcome` needs an `objective`" } else { "" };
            let cause = format!("{} can have only {:?}{hint}", row.name, labels.names(possible));
            BuildError::invalid("label name", name, cause)
        })?);
    }
    Ok(chosen)
}

/// A counter's or a gauge's label set is one series and a histogram's some twenty, so they have more.
fn budget(row: &Row<'_>, labels: LabelMask, max_label_sets: usize) -> usize {
    match (row.labels, row.quantity) {
        (LabelChoice::Fixed(_), _) => max_label_sets / 2,
        (LabelChoice::Running, _) if labels.has(LabelId::METHOD) => {
            2 * MethodLabel::COUNT * max_label_sets
        }
        (LabelChoice::Running, _) | (_, Quantity::Level) => 2 * max_label_sets,
        (_, Quantity::Count) => 4 * max_label_sets,
        _ => max_label_sets,
    }
}

fn find(families: &[Family], metric: &str) -> Result<FamilyId, BuildError> {
    let named = || families.iter().filter(|family| !family.name.is_empty());
    named().find(|family| family.is_called(metric)).map(|family| family.id).ok_or_else(|| {
        let known = Vec::from_iter(named().map(|family| &family.name));
        BuildError::invalid(
            "metric name",
            metric,
            format!("it is not one of the layer's: {known:?}"),
        )
    })
}

/// Turns a measure into one family for each value of its own label.
fn split_measure(
    MeasureLabel { measure, label, values }: &MeasureLabel,
    families: &mut Vec<Family>,
    enabled: &mut FamilyMask,
    limits: Limits,
) -> Result<(), BuildError> {
    let refuse = |cause| Err(BuildError::invalid("metric name", measure, cause));
    let mut measures = families[BUILT_IN.len()..].iter();
    let Some(whole) = measures.find(|family| family.is_called(measure)).cloned() else {
        return refuse(
            "`measure_label` needs a `request_counter` or `request_histogram` of this name",
        );
    };
    if whole.own_label.is_some() {
        return refuse("a measure can have one label of its own");
    } else if values.is_empty() {
        return refuse("`measure_label` was given no value");
    }
    check_label_name(label)?;
    for (position, value) in
        values.iter().enumerate().filter(|(at, value)| !values[..*at].contains(value))
    {
        check_declared(label, value, limits.value_bytes)?;
        let own_label = Some((label.as_str().into(), value.as_str().into()));
        if position == 0 {
            families[whole.id.index()].own_label = own_label;
            continue;
        } else if families.len() == FamilyId::COUNT {
            return Err(too_many(measure));
        }
        let id = FamilyId::at(families.len());
        families.push(Family { id, own_label, ..whole.clone() });
        if enabled.has(whole.id) {
            enabled.add(id);
        }
    }
    Ok(())
}

fn too_many(measure: &str) -> BuildError {
    let cause = format!(
        "there can be {MAX_MEASURES} request counters and histograms, and each value of a \
         `measure_label` counts as one"
    );
    BuildError::invalid("metric name", measure, cause)
}

/// Every name that the family takes up in a scrape.
fn lines(family: &Family) -> impl Iterator<Item = String> {
    Vec::from_iter(ExposedType::from(&family.kind).names(&family.exposed)).into_iter()
}

fn check_apart(families: &[Family], enabled: FamilyMask) -> Result<(), BuildError> {
    let mut owners = BTreeMap::new();
    for family in enabled.iter().map(|id| &families[id.index()]) {
        for line in lines(family) {
            if let Some(other) = owners.insert(line.clone(), &family.name) {
                let cause = format!("both {other} and {} would be exposed under it", family.name);
                return Err(BuildError::invalid("metric name", line, cause));
            }
        }
    }
    Ok(())
}
