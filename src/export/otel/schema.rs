//! How a meter's families differ with OpenTelemetry: in their buckets, their labels and their budgets.

use metrics::Unit;

use super::{
    attributes::ADDED_LABELS,
    conventions::{Convention, Topic},
};
use crate::{
    error::BuildError,
    request::Setup,
    schema::{Families, Kind, LabelDef, LabelId, LabelMask, Labels},
};

/// The default of `max_label_sets`. The SDK's limit is 2,000 for an instrument, which also has to
/// hold the 360 of the pools on top of the budget, the [`UNBUDGETED`], and the few label sets that
/// have lost their status.
pub(crate) const LABEL_SETS: usize = 1_500;

/// The label sets that an instrument may have outside its budget before they lose their status.
const UNBUDGETED: usize = 120;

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
            other @ (Kind::Counter(_) | Kind::Gauge(_)) => other,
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
    for family in &mut families.all {
        family.limit = family.limit.min(label_sets);
        family.max_unbudgeted = Some(UNBUDGETED);
        family.labels = family.labels.without(LabelId::SERVER.into());

        let Some(convention) = Convention::of(&family.name) else { continue };
        let mut gained = convention.labels;
        if !family.labels.has(LabelId::STATUS) {
            gained = gained.without(LabelId::SENT_STATUS.into());
        }
        let replaced = match convention.topic {
            Topic::Http(_) => LabelId::STATUS.into(),
            Topic::Grpc(_) => {
                LabelMask::of(&[LabelId::METHOD, LabelId::STATUS, LabelId::GRPC_STATUS])
            }
            Topic::Model(_) => LabelMask::NONE,
        };
        family.labels = family.labels.without(replaced) | gained;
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
