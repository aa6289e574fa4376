//! The one rule for names: the layer reserves a metric's name only if it uses that metric, and a
//! label's name only in the metrics that have it. It does not use `grpc_status` or `model` unasked
//! if the app has a label of that name.

use std::collections::BTreeMap;

use crate::{
    error::BuildError,
    schema::{FamilyMask, LabelId, Schema, Use},
    store::ExposedType,
};

/// Refuses two families in use under one name, and two labels of one name in such a family.
/// Of the families that are written on demand, those in `demanded` are in use.
pub(crate) fn check(schema: &Schema, demanded: FamilyMask) -> Result<(), BuildError> {
    let mut owners = BTreeMap::new();
    for family in schema.enabled() {
        let is_used = family.used != Use::OnDemand || demanded.has(family.id);
        // A handler's demand comes too late for an error, and `client_layer`'s does not.
        if is_used || !family.labels.has(LabelId::CLIENT) {
            schema.labels.check_distinct(family)?;
        }
        // The parts of a measure with a label of its own are one metric.
        if !is_used || schema.first_part(family).id != family.id {
            continue;
        }
        for line in ExposedType::from(&family.kind).names(&family.exposed) {
            if let Some(other) = owners.insert(line.clone(), &family.name) {
                let cause = format!("both {other} and {} would be exposed under it", family.name);
                return Err(BuildError::invalid("metric name", line, cause));
            }
        }
    }
    Ok(())
}
