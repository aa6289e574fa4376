/// How a request measured up to its objective: the value of the label `outcome`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    // From 1, so that 0 can stand for no outcome.
    Good = 1,
    Failed,
    Slow,
    Abandoned,
    Rejected,
}

impl Outcome {
    /// The outcomes that an objective has a budget for.
    pub(crate) const BUDGETED: [Self; 2] = [Self::Failed, Self::Slow];

    pub(crate) fn as_str(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Failed => "failed",
            Self::Slow => "slow",
            Self::Abandoned => "abandoned",
            Self::Rejected => "rejected",
        }
    }
}
