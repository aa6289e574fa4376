//! A body of server-sent events, each with one object as its data. No line of it is kept.

use std::mem;

use super::{
    finding::{Blame, Unreadable},
    framing::ObjectSink,
    shapes::Sign,
};
use crate::wire::json::is_whitespace;

#[derive(Debug, Default)]
pub(super) struct EventStream {
    syntax: EventSyntax,
    /// The start of the current event's data, which may be `[DONE]` and not JSON.
    data: Prefix,
    /// Whether the data goes on after its object.
    has_trailer: bool,
    /// Whether the body has ended, so that the current event may have been cut short.
    is_at_end: bool,
}

impl EventStream {
    pub(super) fn read(&mut self, mut bytes: &[u8], sink: &mut ObjectSink<'_>) {
        while let Some(part) = self.syntax.next(&mut bytes) {
            match part {
                EventPart::Data(data) => {
                    self.data.extend(data);
                    self.has_trailer |= !sink.scanner.read(data).iter().copied().all(is_whitespace);
                }
                EventPart::End { name } => self.end_event(name, sink),
                EventPart::Foreign => sink.transcript.add_foreign(),
            }
        }
    }

    /// The body has ended. Its last event may lack the blank line.
    pub(super) fn end(&mut self, sink: &mut ObjectSink<'_>) {
        self.is_at_end = true;
        self.read(b"\n\n\n", sink);
    }

    fn end_event(&mut self, name: Prefix, sink: &mut ObjectSink<'_>) {
        let has_trailer = mem::take(&mut self.has_trailer);
        let payload = sink.scanner.payload().filter(|_| !has_trailer);
        match (name.get(), mem::take(&mut self.data).get(), payload) {
            (b"error", _, Some(payload)) => {
                payload.note(Sign::Error);
                sink.transcript.add_event(payload, sink.report);
            }
            (b"error", _, None) => sink.transcript.fail(Blame::Server, sink.report),
            (b"ping", ..) | (_, b"", _) => {}
            (_, _, Some(payload)) => sink.transcript.add_event(payload, sink.report),
            (_, data, None) if data.starts_with(b"[DONE]") => sink.transcript.close(sink.report),
            _ if self.is_at_end => sink.transcript.cannot_read(Unreadable::Malformed, sink.report),
            _ => sink.transcript.add_malformed_event(sink.report),
        }
        sink.scanner.restart();
    }
}

enum EventPart<'a> {
    /// More of the event's data. Each of its lines is followed by a line feed.
    Data(&'a [u8]),
    /// The blank line that ends an event.
    End { name: Prefix },
    /// A line that is no field of an event, nor a comment.
    Foreign,
}

/// What the current line has turned out to be.
#[derive(Clone, Copy, Debug, Default)]
enum EventLine {
    #[default]
    Blank,
    BeforeColon(Prefix),
    Data,
    Name,
    /// A comment, or a field such as `id`.
    Ignored,
    Foreign,
}

/// Takes the lines of a stream apart, as the HTML standard describes.
#[derive(Debug, Default)]
struct EventSyntax {
    line: EventLine,
    /// Whether the last byte was a carriage return, so that a line feed now ends no other line.
    after_return: bool,
    /// The `event` field of the current event.
    name: Prefix,
}

impl EventSyntax {
    /// Takes the next part from the front of `bytes`. Returns `None` once they are used up.
    fn next<'a>(&mut self, bytes: &mut &'a [u8]) -> Option<EventPart<'a>> {
        loop {
            let first = *bytes.first()?;
            let after_return = mem::replace(&mut self.after_return, first == b'\r');
            if is_line_end(first) {
                *bytes = &bytes[1..];
                match mem::take(&mut self.line) {
                    EventLine::Blank if after_return && first == b'\n' => {}
                    EventLine::Blank => return Some(EventPart::End { name: self.take_name() }),
                    EventLine::Data => return Some(EventPart::Data(b"\n")),
                    EventLine::BeforeColon(field) if !is_known_field(field.get()) => {
                        return Some(EventPart::Foreign);
                    }
                    EventLine::Foreign => return Some(EventPart::Foreign),
                    _ => {}
                }
                continue;
            }
            match self.line {
                EventLine::Blank => self.read_field(Prefix::default(), bytes),
                EventLine::BeforeColon(field) => self.read_field(field, bytes),
                EventLine::Data => return Some(EventPart::Data(take_line(bytes))),
                EventLine::Name => self.name.extend(take_line(bytes)),
                EventLine::Ignored | EventLine::Foreign => _ = take_line(bytes),
            }
        }
    }

    /// The name of the current event, which is then forgotten.
    fn take_name(&mut self) -> Prefix {
        mem::take(&mut self.name)
    }

    /// Reads more of the name of a line's field, and the colon after it if that has come.
    fn read_field(&mut self, mut field: Prefix, bytes: &mut &[u8]) {
        let len = bytes.iter().position(|&byte| byte == b':' || is_line_end(byte));
        field.extend(take(bytes, len));
        let Some(value) = bytes.strip_prefix(b":") else {
            return self.line = EventLine::BeforeColon(field);
        };
        *bytes = value;
        self.line = match field.get() {
            b"data" => EventLine::Data,
            b"event" => {
                self.name = Prefix::default();
                EventLine::Name
            }
            // llama.cpp has sent errors in a field of their own.
            b"error" => {
                self.name = field;
                EventLine::Data
            }
            name if is_known_field(name) => EventLine::Ignored,
            _ => EventLine::Foreign,
        };
    }
}

/// A comment is a field with no name.
fn is_known_field(name: &[u8]) -> bool {
    matches!(name, b"" | b"data" | b"event" | b"id" | b"retry")
}

fn is_line_end(byte: u8) -> bool {
    matches!(byte, b'\r' | b'\n')
}

/// Takes the bytes before the end of the line.
fn take_line<'a>(bytes: &mut &'a [u8]) -> &'a [u8] {
    take(bytes, memchr::memchr2(b'\r', b'\n', bytes))
}

/// Takes `len` bytes, or all of them.
fn take<'a>(bytes: &mut &'a [u8], len: Option<usize>) -> &'a [u8] {
    let (taken, rest) = bytes.split_at(len.unwrap_or(bytes.len()));
    *bytes = rest;
    taken
}

/// The first bytes of a text, after any whitespace. It holds more than the longest word that it is
/// compared with, so a longer text equals none of them.
#[derive(Clone, Copy, Debug, Default)]
struct Prefix {
    bytes: [u8; 7],
    len: u8,
}

impl Prefix {
    fn extend(&mut self, more: &[u8]) {
        let more = if self.len == 0 { more.trim_ascii_start() } else { more };
        for (slot, byte) in self.bytes[self.len.into()..].iter_mut().zip(more) {
            *slot = *byte;
            self.len += 1;
        }
    }

    fn get(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
}
