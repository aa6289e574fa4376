//! Where each API puts its facts, and the words in which it says so. To read another API, add a file
//! and list it in [`SHAPES`].

mod chat;
mod errors;
mod gemini;
mod messages;
mod ollama;
mod responses;

use super::{counts::Count, finding::TokenKind};
use crate::wire::FinishReason;

pub(super) const SHAPES: [&[FactTable]; 6] =
    [chat::SHAPE, responses::SHAPE, messages::SHAPE, gemini::SHAPE, ollama::SHAPE, errors::SHAPE];

/// Facts that an API puts in the same places. A path is keys joined by dots. It passes through
/// arrays, so `choices.text` is the text of any choice.
pub(super) struct FactTable {
    /// The paths of the objects that hold the facts. The empty path is the outermost object.
    pub(super) under: &'static [&'static str],
    pub(super) facts: &'static [(&'static str, Fact)],
}

/// What the value at a path means.
#[derive(Clone, Copy, Debug)]
pub(super) enum Fact {
    /// The sign holds if the key is there, whatever its value.
    Key(Sign),
    /// The name of the model that answered.
    Model,
    /// A number of tokens.
    Count(Count),
    /// Text that the model generated, unless it is empty.
    Text(TokenKind),
    /// Text that the model generated, if the event also has [`Sign::Delta`].
    DeltaText,
    /// The sign holds if the value is `true`, or a string or object that is not empty.
    Shows(Sign),
    /// A string or other scalar, and the function that knows what it says.
    Word(fn(&str) -> &'static [Sign]),
    /// An HTTP status, as a number or a string, that says whose fault an error is.
    ErrorStatus,
    /// An object with the usage of one step on the way to the answer. The answer's own counts
    /// cover some of the steps, but never one that has [`Sign::ExtraStep`].
    Step,
    /// A number of tokens in a [`Fact::Step`].
    StepCount(Count),
}

/// Something that an event or a whole answer says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sign {
    /// It is of a known API.
    Known,
    /// It holds something that the model generated.
    Token(TokenKind),
    /// Its [`Fact::DeltaText`] is of this kind.
    Delta(TokenKind),
    /// Its text is reasoning, wherever that stands.
    Thought,
    /// The server is at work on something other than tokens.
    Progress,
    /// The model has called a tool, in an API that has no finish reason for that.
    ToolCall,
    /// The model has called a shell. That is a [`Sign::ToolCall`] unless the answer also has a
    /// [`Sign::HostedShell`].
    ShellCall,
    /// The server runs the shell itself.
    HostedShell,
    /// It is about one of the answer's choices, each of which finishes on its own.
    Choice,
    Finish(FinishReason),
    /// It is one line of a stream, though it looks like a whole answer.
    Unfinished,
    /// It is the last event.
    Last,
    /// It is the last event of its choice, in an API that does not mark the last of all.
    LastOfChoice,
    /// It only keeps the connection open.
    KeepAlive,
    Error,
    /// If it is an error, that is the client's fault.
    BlamesClient,
    /// It has a usage, whether or not the names in that are known.
    Usage,
    /// Its usage has a part that cannot be read as tokens.
    BadCount,
    /// Its usage leaves out the counts that are zero.
    OmitsZeros,
    /// It holds embeddings, so all its tokens are input.
    Embeddings,
    /// The present [`Fact::Step`] is left out of the answer's own counts.
    ExtraStep,
}
