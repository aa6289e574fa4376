//! The one rule for when a name is reserved: only while something that is in use has it.
//!
//! A metric in use reserves its name and those of its lines, and within itself the names of its
//! labels. A clash is refused as soon as it is certain:
//!
//! | Between | Is found by | And gives |
//! |---|---|---|
//! | What the settings turn on | The builder, with [`check`] | A `BuildError` |
//! | Those and the metrics of outbound calls | `client_layer`, with [`check`] | A `BuildError` |
//! | Metrics that only show themselves by their first series | Each scrape | A warning and a count |
//!
//! The counter of refusals is always in use, since it is what reports a clash.
//!
//! What the layer adds unasked gives way to the app: `grpc_status`, `model`, and the labels of the
//! metrics that a handler may never use.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Family, FamilyMask, LabelId, Labels, MetricType, Schema, Use, histogram::HISTOGRAM_SUFFIXES,
};
use crate::error::BuildError;

/// Refuses two families in use under one name, and two labels of one name in such a family.
/// Of the families that are written on demand, those in `demanded` are in use.
pub(crate) fn check(schema: &Schema, demanded: FamilyMask) -> Result<(), BuildError> {
    let mut owners = BTreeMap::new();
    for family in schema.enabled() {
        let is_used = family.used != Use::OnDemand || demanded.has(family.id);
        // One that waits for a handler has given way, unless `labels_for` chose its labels.
        if is_used || waits_for_a_handler(family) {
            check_labels(family, &schema.labels)?;
        }
        // The parts of a measure with a label of its own are one metric.
        if !is_used || schema.first_part(family).id != family.id {
            continue;
        }
        for name in names_in_a_scrape(family) {
            if let Some(other) = owners.insert(name.clone(), &family.name) {
                let cause = format!("both {other} and {} would be exposed under it", family.name);
                return Err(BuildError::invalid("metric name", name, cause));
            }
        }
    }
    Ok(())
}

/// Takes from a family that a handler may never use each label whose name another label has.
///
/// Say the app exposes its label `rpc` as `method`, and has left the layer's `method` out of its
/// metrics. It need not do so for the metrics of tokens: they get `rpc` alone.
pub(crate) fn give_way(family: &mut Family, labels: &Labels) {
    if !waits_for_a_handler(family) {
        return;
    }
    let mut taken = BTreeSet::from_iter(labels.defaults.iter().map(|(name, _)| name));
    // The app's labels come first.
    for label in &labels.all {
        if family.labels.has(label.id) && !taken.insert(&label.exposed) {
            family.labels = family.labels.without(label.id.into());
        }
    }
}

/// Whether the family comes into use only if a handler asks for it, which is too late for an error.
fn waits_for_a_handler(family: &Family) -> bool {
    family.used == Use::OnDemand && !family.labels.has(LabelId::CLIENT)
}

fn check_labels(family: &Family, labels: &Labels) -> Result<(), BuildError> {
    let constant = family.own_label.iter().chain(&labels.defaults).map(|(name, _)| name);
    let mut names = family.labels.iter().map(|id| &labels[id].exposed).chain(constant);
    let mut taken = BTreeSet::new();
    let Some(twice) = names.find(|name| !taken.insert(*name)) else { return Ok(()) };
    let cause = format!(
        "it is reserved in {}, which would have it twice; rename one of the two",
        family.name
    );
    Err(BuildError::invalid("label name", twice, cause))
}

fn names_in_a_scrape(family: &Family) -> impl Iterator<Item = String> {
    let suffixes: &[&str] = match family.kind {
        MetricType::Histogram(_) => &HISTOGRAM_SUFFIXES,
        MetricType::Counter | MetricType::Gauge => &[],
    };
    suffixes.iter().chain(&[""]).map(|suffix| format!("{}{suffix}", family.exposed))
}
