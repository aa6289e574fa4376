//! What the reader finds in an answer.

use crate::wire::{FinishReason, Usage};

/// Something that matters at the moment when it passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Finding {
    /// A streamed event with something that the model generated. It holds `size` tokens if a running
    /// total tells that, and is otherwise taken for one.
    Tokens { kind: TokenKind, size: u64 },
    /// The server is at work though it has no token to show, as when it runs a tool of its own. A
    /// keep-alive is no progress.
    Progress,
    /// The body has begun with an object. It has no keep-alives, so any more of it is progress.
    PlainJson,
    /// The last event of a stream, or the end of a whole answer. At most once.
    Complete,
    /// The answer holds an error, or is a stream that stopped short. At most once.
    Error(Blame),
    /// At most once. The other events of a stream are still read if they can be.
    Unreadable(Unreadable),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum TokenKind {
    /// Reasoning, or a summary of it.
    Reasoning,
    /// Text, a refusal or a tool call.
    Reply,
}

/// Whose fault an error is, in the provider's opinion.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Blame {
    Client,
    Server,
}

/// Why an answer, or a part of it, could not be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unreadable {
    /// Its content encoding is unknown, or the compressed data is corrupt or cut short.
    Compressed,
    /// It expands past the decoder's limit.
    TooLarge,
    /// The answer or an event is not the JSON that it should be.
    Malformed,
    /// The answer is of no known API, or its usage is of no known shape.
    OtherShape,
}

/// What an answer has said so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct AnswerSummary<'a> {
    /// The latest counts that the provider has reported.
    pub(crate) usage: Option<Usage>,
    /// Whether `usage` covers every token that has passed.
    pub(crate) is_usage_current: bool,
    /// Whether `usage` is the provider's last report, and all of it was understood.
    pub(crate) is_usage_final: bool,
    /// The output that no event may have shown as a reply: reasoning, the compaction of a long
    /// context, and the advice of another model.
    pub(crate) unseen_output: u64,
    pub(crate) finish_reason: Option<FinishReason>,
    pub(crate) model: Option<&'a str>,
    /// Whether a [`Finding::Unreadable`] has been reported.
    pub(crate) is_unreadable: bool,
    /// Whether it is of a known API, and has come to its end without an error.
    pub(crate) has_ended_well: bool,
}
