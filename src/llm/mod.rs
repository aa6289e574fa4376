//! Token metrics from the answers of OpenAI's and Anthropic's APIs, read as they pass.
//!
//! [`AnswerReader`] turns the bytes of an answer into [`Finding`]s. `event_stream` splits a stream
//! into events, `payload` picks out what an event or a whole answer says, and `transcript` decides
//! what of that is reported.

#[cfg(test)]
mod differential;
mod event_stream;
mod finding;
#[expect(dead_code, unreachable_pub, unused_imports, reason = "it will replace its siblings")]
mod next;
mod payload;
mod prefix;
mod reader;
#[cfg(test)]
mod shapes;
mod transcript;
mod usage;

pub(crate) use self::{
    finding::{Finding, Unreadable},
    reader::AnswerReader,
};
