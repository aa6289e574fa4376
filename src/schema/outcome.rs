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
