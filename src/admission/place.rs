//! Places: how many undeclared values a label can have on a route.

use super::value_id::ValueId;
use crate::schema::{LabelId, Schema};

/// How many [extra](Place::Extra) places a label has in each scope.
pub(super) const EXTRA_PLACES: usize = 10;

/// What an undeclared value has to hold to appear under its own name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Place {
    /// Earned by a success.
    Main,
    /// Earned by a redirect or a failure of the server. Junk can cause those too, so these places
    /// are few, and are counted apart from the main ones.
    Extra,
}

impl Place {
    /// How many places of this kind `label` has in each scope.
    pub(super) fn limit(self, label: LabelId, schema: &Schema) -> usize {
        let own = schema.labels.max_values.iter().find(|(limited, _)| *limited == label);
        match (self, own.map_or(schema.limits.undeclared_values, |(_, limit)| *limit)) {
            (Self::Main, limit) => limit,
            // The app has asked for no undeclared values at all.
            (Self::Extra, 0) => 0,
            (Self::Extra, _) => EXTRA_PLACES,
        }
    }
}

/// The traffic whose values compete for the same places: one route of the server or of one client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Scope {
    /// `NONE` for served requests.
    pub(super) client: ValueId,
    /// `NONE` for the places of the routes themselves.
    pub(super) route: ValueId,
}
