//! The tokens of one request.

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
