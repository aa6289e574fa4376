//! The values of the labels `outcome` and `reason`.

use std::fmt;

/// How a request went: the value of the label `outcome`. The manual has
/// [the table](crate::manual::metrics#how-a-request-went) that decides it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Outcome {
    /// The server did what was asked.
    // From 1, so that 0 can stand for no outcome.
    Good = 1,
    /// The server failed.
    Failed,
    /// The client waited for longer than the route's [objective](crate::Objective) allows.
    Slow,
    /// The client gave up before it had an answer.
    Abandoned,
    /// The client made a mistake or asked for what is not implemented, or it left at once.
    Rejected,
}

impl Outcome {
    /// The outcomes that an objective has a budget for.
    pub(crate) const BUDGETED: [Self; 2] = [Self::Failed, Self::Slow];

    /// The value of the label, such as `good`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Failed => "failed",
            Self::Slow => "slow",
            Self::Abandoned => "abandoned",
            Self::Rejected => "rejected",
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// The label `reason` of a request: why it is incomplete, or why its answer could not be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "llm"), expect(dead_code))]
pub(crate) enum Reason {
    // From 1, so that 0 can stand for no reason.
    Cancelled = 1,
    Error,
    Panic,
    Timeout,
    Connect,
    Compressed,
    Malformed,
    OtherShape,
    TooLarge,
    NoUsage,
}

impl Reason {
    /// The reasons for which a request can be incomplete.
    pub(crate) const INCOMPLETE: [Self; 3] = [Self::Cancelled, Self::Error, Self::Panic];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Cancelled => "cancelled",
            Self::Error => "error",
            Self::Panic => "panic",
            Self::Timeout => "timeout",
            Self::Connect => "connect",
            Self::Compressed => "compressed",
            Self::Malformed => "malformed",
            Self::OtherShape => "other_shape",
            Self::TooLarge => "too_large",
            Self::NoUsage => "no_usage",
        }
    }
}
