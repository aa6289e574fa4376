//! What the reader finds in an answer.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Finding {
    /// A streamed event with text, reasoning or a tool call. It comes before that event's totals.
    Token,
    /// The total so far, cached tokens included. Each is greater than the one before.
    InputTokens(u64),
    /// The total so far. Each is greater than the one before.
    OutputTokens(u64),
    /// The last event of a stream. At most once.
    Complete,
    /// An error event, or a whole answer that holds an error. At most once.
    Failed,
    /// At most once. The other events of a stream are still read.
    Unreadable(Unreadable),
}

/// Why an answer, or a part of it, could not be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unreadable {
    Compressed,
    /// The answer or an event is not the JSON object that it should be.
    Malformed,
    /// The answer is of no known API, or a count in its `usage` is no count.
    OtherShape,
}
