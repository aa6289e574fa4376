//! Finding the JSON objects in a body.
//!
//! The first byte tells how the body is laid out, since servers mislabel their `Content-Type`.

mod array;
mod event_stream;
mod events;
mod objects;
mod prefix;

use self::{array::Array, events::Events, objects::Objects};
use super::{
    finding::Finding,
    scanner::Scanner,
    transcript::{Report, Transcript},
};
use crate::json::BYTE_ORDER_MARK;

#[derive(Debug, Default)]
pub(super) enum Framing {
    /// Only whitespace and a byte order mark have come.
    #[default]
    Unknown,
    Objects(Objects),
    Array(Array),
    Events(Events),
}

impl Framing {
    /// Reads more of the body, and adds each object that ends in it to `transcript`.
    pub(super) fn read(
        &mut self,
        mut bytes: &[u8],
        scanner: &mut Scanner,
        transcript: &mut Transcript,
        report: Report<'_>,
    ) {
        if let Self::Unknown = self {
            let is_padding =
                |byte: &u8| byte.is_ascii_whitespace() || BYTE_ORDER_MARK.contains(byte);
            let Some(start) = bytes.iter().position(|byte| !is_padding(byte)) else { return };
            bytes = &bytes[start..];
            *self = match bytes[0] {
                b'{' => {
                    report(Finding::PlainJson);
                    Self::Objects(Objects::default())
                }
                b'[' => Self::Array(Array::default()),
                _ => Self::Events(Events::default()),
            };
        }
        match self {
            Self::Unknown => {}
            Self::Objects(objects) => objects.read(bytes, scanner, transcript, report),
            Self::Array(array) => array.read(bytes, scanner, transcript, report),
            Self::Events(events) => events.read(bytes, scanner, transcript, report),
        }
    }

    /// The body has ended.
    pub(super) fn end(
        &mut self,
        scanner: &mut Scanner,
        transcript: &mut Transcript,
        report: Report<'_>,
    ) {
        match self {
            Self::Unknown => {}
            Self::Objects(objects) => objects.end(transcript, report),
            Self::Array(array) => array.end(transcript, report),
            // The last event may lack its blank line.
            Self::Events(events) => events.read(b"\n\n\n", scanner, transcript, report),
        }
    }
}
