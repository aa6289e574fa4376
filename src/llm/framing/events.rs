//! A body of server-sent events, each with one object as its data.

use std::mem;

use super::{
    event_stream::{EventPart, EventStream},
    prefix::Prefix,
};
use crate::{
    json::is_whitespace,
    llm::{
        fact::Sign,
        finding::{Blame, Unreadable},
        scanner::Scanner,
        transcript::{Report, Transcript},
    },
};

#[derive(Debug, Default)]
pub(in crate::llm) struct Events {
    stream: EventStream,
    /// The start of the current event's data, which may be `[DONE]` and not JSON.
    data: Prefix,
    /// Whether the data goes on after its object.
    has_trailer: bool,
}

impl Events {
    pub(super) fn read(
        &mut self,
        mut bytes: &[u8],
        scanner: &mut Scanner,
        transcript: &mut Transcript,
        report: Report<'_>,
    ) {
        while let Some(part) = self.stream.next(&mut bytes) {
            match part {
                EventPart::Data(data) => {
                    self.data.extend(data);
                    self.has_trailer |= !scanner.read(data).iter().copied().all(is_whitespace);
                }
                EventPart::End { name } => self.end_event(name, scanner, transcript, report),
                EventPart::Foreign => transcript.add_foreign(),
            }
        }
    }

    fn end_event(
        &mut self,
        name: Prefix,
        scanner: &mut Scanner,
        transcript: &mut Transcript,
        report: Report<'_>,
    ) {
        let has_trailer = mem::take(&mut self.has_trailer);
        let payload = scanner.payload().filter(|_| !has_trailer);
        match (name.get(), mem::take(&mut self.data).get(), payload) {
            (b"error", _, Some(payload)) => {
                payload.note(Sign::Error);
                transcript.add_event(payload, report);
            }
            (b"error", _, None) => transcript.fail(Blame::Server, report),
            (b"ping", ..) | (_, b"", _) => {}
            (_, _, Some(payload)) => transcript.add_event(payload, report),
            (_, data, None) if data.starts_with(b"[DONE]") => transcript.complete(report),
            _ => transcript.cannot_read(Unreadable::Malformed, report),
        }
        scanner.restart();
    }
}
