//! Why a model stopped.

use std::fmt;

/// Why a model stopped generating, from [`Ended::finish_reason`](crate::Ended::finish_reason).
/// The variants mean the same whichever API reported them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FinishReason {
    /// It came to its natural end, or to a stop sequence.
    // From 1, so that 0 can stand for no reason.
    Stop = 1,
    /// It reached the limit on output tokens, or the end of its context.
    Length,
    /// It wants the client to call a tool.
    ToolCall,
    /// The provider's filter blocked the prompt or the output.
    Filtered,
    /// The provider gave some other reason.
    Other,
}

impl FinishReason {
    pub(crate) const ALL: [Self; 5] =
        [Self::Stop, Self::Length, Self::ToolCall, Self::Filtered, Self::Other];

    /// The value of the label `finish_reason`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Stop => "stop",
            Self::Length => "length",
            Self::ToolCall => "tool_call",
            Self::Filtered => "filtered",
            Self::Other => "_OTHER",
        }
    }

    /// The reason of an answer that gives several, as one with several choices does: the first
    /// that is not `Stop`.
    #[cfg(feature = "llm")]
    pub(crate) fn first_notable(earlier: Option<Self>, later: Option<Self>) -> Option<Self> {
        earlier.filter(|reason| *reason != Self::Stop).or(later).or(earlier)
    }
}

impl fmt::Display for FinishReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}
