//! Admission's answer to an event.

use smallvec::SmallVec;

use super::SeriesId;

/// How long a verdict holds for events that look the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Validity {
    /// Until a value is retired.
    #[default]
    Lasting,
    /// It folded something, so until admission's epoch changes.
    Provisional,
    /// It depends on when the request began.
    Once,
}

#[derive(Debug, Default)]
pub(crate) struct Verdict {
    /// One for each of the event's families, in their order.
    pub(crate) series: SmallVec<[SeriesId; 4]>,
    /// The overflow counters to add 1 to.
    pub(crate) overflow: SmallVec<[SeriesId; 4]>,
    pub(crate) validity: Validity,
    /// A value may yet earn its series, so the request should keep its samples for now.
    pub(crate) wait: bool,
}
