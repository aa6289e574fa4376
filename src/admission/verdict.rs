//! Admission's answer to an event.

use smallvec::SmallVec;

use super::SeriesId;
use crate::schema::{LabelMask, Pair};

/// How long a verdict holds for events that look the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Validity {
    /// It holds until a value is retired.
    #[default]
    Lasting,
    /// It folded a label, so it holds only until admission's epoch changes.
    Provisional,
    /// It depends on when the request began, so it must not be cached.
    Once,
}

#[derive(Debug, Default)]
pub(crate) struct Verdict {
    /// One for each of the event's families, then the overflow counters to add 1 to.
    pub(crate) series: SmallVec<[SeriesId; 4]>,
    /// Further series, which only have to be exposed at zero.
    pub(crate) zeros: Vec<SeriesId>,
    pub(crate) validity: Validity,
    /// A value may yet earn its series, so the request should keep its samples for now.
    pub(crate) is_deferred: bool,
    /// The labels that are `_OTHER` in every family, since their values were not admitted.
    pub(crate) folded: LabelMask,
    /// The event's `losses_counted`, with those that this verdict counts.
    pub(crate) losses_counted: LabelMask,
    /// The answer to [`Purpose::AppLabels`](super::Purpose::AppLabels).
    pub(crate) app_labels: Option<Vec<Pair>>,
}
