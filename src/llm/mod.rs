//! Reading the answers of language models' APIs as they pass. Nothing here knows of requests or
//! metrics.
//!
//! The bytes go through these steps, each in constant memory:
//!
//! 1. `decoder` undoes the content encoding.
//! 2. `framing` finds the JSON objects: one whole answer, or the events of a stream.
//! 3. `scanner` picks the facts of one object into a `payload`. The tables in `shapes` say where
//!    they are.
//! 4. `transcript` adds them up, and reports each [`Finding`] as it is made.

mod counts;
mod decoder;
mod fact;
mod finding;
mod framing;
mod paths;
mod payload;
mod reader;
mod scanner;
mod shapes;
mod transcript;

pub(crate) use self::{
    finding::{Blame, Finding, Summary, TokenKind, Unreadable},
    reader::AnswerReader,
};
