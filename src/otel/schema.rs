//! How a meter's families differ with OpenTelemetry: in their buckets, their labels and their budgets.

use metrics::Unit;

use super::{
    attributes::ADDED_LABELS,
    conventions::{Convention, Topic},
    instrument::siblings,
};
use crate::{
    error::BuildError,
    request::Setup,
    schema::{Families, Kind, LabelDef, LabelId, Labels},
};

/// The default of `max_label_sets`. The SDK's limit is 2,000 for an instrument, which also has to
/// hold the extra share of 75, the [`UNBUDGETED`], and the few label sets that have lost their status.
pub(crate) const LABEL_SETS: usize = 1_500;

/// The label sets that an instrument may have outside its budget before they lose their status.
const UNBUDGETED: usize = 300;

/// Gives the metrics the conventions' buckets as their defaults. If the app `has_buckets` of its
/// own for all durations, those stay.
pub(crate) fn adapt_metrics(setup: &mut Setup, has_buckets: bool) {
    for (metric, _) in &mut setup.metrics {
        let Some(bounds) = Convention::of(metric.name).and_then(|convention| convention.bounds)
        else {
            continue;
        };
        metric.kind = match metric.kind {
            Kind::Durations if has_buckets => Kind::Durations,
            Kind::Durations => Kind::Histogram(Some(Unit::Seconds), bounds),
            Kind::Histogram(unit, _) => Kind::Histogram(unit, bounds),
            Kind::Counter(_) | Kind::Gauge(_) => Kind::Histogram(None, bounds),
        };
    }
}

/// Gives the families the conventions' labels, and budgets that keep each instrument within
/// `label_sets`.
pub(crate) fn adapt_families(
    labels: &mut Labels,
    families: &mut Families,
    label_sets: usize,
) -> Result<(), BuildError> {
    add_labels(labels)?;
    let sharing =
        Vec::from_iter(families.all.iter().map(|one| siblings(&families.all, one).count()));
    for (family, sharing) in families.all.iter_mut().zip(sharing) {
        family.limit = family.limit.min(label_sets) / sharing;
        family.max_unbudgeted = Some(UNBUDGETED / sharing);
        family.labels = family.labels.without(LabelId::SERVER.into());

        let Some(convention) = Convention::of(&family.name) else { continue };
        let mut gained = convention.labels;
        if !family.labels.has(LabelId::STATUS) {
            gained = gained.without(LabelId::SENT_STATUS.into());
        }
        family.labels = family.labels | gained;
        if matches!(convention.topic, Topic::HttpServer | Topic::HttpClient) {
            family.labels = family.labels.without(LabelId::STATUS.into());
        }
    }
    Ok(())
}

fn add_labels(labels: &mut Labels) -> Result<(), BuildError> {
    if labels.dynamic.has(LabelId::SERVER) {
        let cause = "with OpenTelemetry, the last dynamic label is kept for `server.address`";
        return Err(BuildError::invalid("label name", &labels[LabelId::SERVER].name, cause));
    }
    // The `model` of outbound calls takes the first dynamic label that is free, which may be this.
    if labels.model.take_if(|model| *model == LabelId::SERVER).is_some() {
        labels.all.retain(|label| label.id != LabelId::SERVER);
    }
    for (id, name) in ADDED_LABELS {
        labels.all.push(LabelDef { id, name: name.into(), exposed: name.into() });
        labels.present.add(id);
    }
    // A server that cannot be reached has to have its name too.
    labels.trusted.add(LabelId::SERVER);
    Ok(())
}
