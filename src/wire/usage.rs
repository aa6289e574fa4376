//! What a model's answer comes to: its tokens, and why it stopped.

use std::fmt;

/// The tokens of one request, from [`Ended::usage`](crate::Ended::usage). The fields mean the same
/// whichever API reported them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The whole prompt, with the parts that a cache gave and took.
    pub input: u64,
    /// All that the model made, with its reasoning.
    pub output: u64,
    /// The part of `input` that a cache gave.
    pub cache_read: u64,
    /// The part of `input` that a cache took.
    pub cache_write: u64,
    /// The part of `output` that was reasoning.
    pub reasoning: u64,
}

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
