//! What the SDK is told of a family.

use metrics::Unit;

use super::{attributes::Attributes, conventions::Convention};
use crate::{
    error::BuildError,
    schema::{Family, FamilyId, Schema},
};

/// The instrument of one family.
#[derive(Debug)]
pub(crate) struct Instrument {
    pub(super) family: FamilyId,
    pub(super) name: String,
    pub(super) description: String,
    pub(super) unit: &'static str,
    pub(super) attributes: Attributes,
}

impl Instrument {
    /// The instruments of all enabled families.
    pub(crate) fn all(schema: &Schema) -> Result<Vec<Self>, BuildError> {
        let all = Vec::from_iter(schema.enabled().map(|family| Self::new(family, schema)));
        let is_conventions = |one: &&Self| Convention::of(&schema[one.family].name).is_some();
        for other in all.iter().filter(|other| !is_conventions(other)) {
            if all.iter().filter(is_conventions).any(|ours| ours.name == other.name) {
                let cause =
                    "it is the name that OpenTelemetry's conventions give one of the layer's";
                return Err(BuildError::invalid("metric name", &other.name, cause));
            }
        }
        Ok(all)
    }

    fn new(family: &Family, schema: &Schema) -> Self {
        let Some(convention) = Convention::of(&family.name) else {
            return Self {
                family: family.id,
                name: family.exposed.to_string(),
                description: family.help.to_string(),
                unit: match family.unit {
                    Some(Unit::Seconds) => "s",
                    Some(Unit::Bytes) => "By",
                    _ => "",
                },
                attributes: Attributes::default(),
            };
        };
        let name = match family.exposed.strip_suffix(&family.name) {
            Some("") => convention.name.into(),
            Some(prefix) => format!("{}.{}", prefix.trim_end_matches('_'), convention.name),
            // The app has renamed it.
            None => family.exposed.to_string(),
        };
        Self {
            family: family.id,
            name,
            description: convention.description.into(),
            unit: convention.unit,
            attributes: Attributes::new(family, convention, &schema.labels),
        }
    }
}

/// The family that a setter means by the name of one of the conventions' instruments.
pub(crate) fn family_of_instrument(name: &str) -> Option<&'static str> {
    Convention::named(name).map(|convention| convention.family)
}
