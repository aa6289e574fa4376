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
