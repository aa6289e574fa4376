//! The tokens of one answer.

/// The tokens of one model call. The fields mean the same whichever API reported them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// All tokens of the prompt, `cache_read` and `cache_write` included.
    pub input: u64,
    /// All generated tokens, `reasoning` included.
    pub output: u64,
    /// The part of the input that the provider's cache gave.
    pub cache_read: u64,
    /// The part of the input that the provider wrote to its cache.
    pub cache_write: u64,
    /// The part of the output that the provider reported as reasoning.
    pub reasoning: u64,
}

impl Usage {
    pub(super) fn plus(self, other: Self) -> Self {
        Self {
            input: self.input.saturating_add(other.input),
            output: self.output.saturating_add(other.output),
            cache_read: self.cache_read.saturating_add(other.cache_read),
            cache_write: self.cache_write.saturating_add(other.cache_write),
            reasoning: self.reasoning.saturating_add(other.reasoning),
        }
    }
}
