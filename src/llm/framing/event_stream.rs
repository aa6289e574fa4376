//! The framing of server-sent events, read without keeping a line.

use std::mem;

use super::prefix::Prefix;

pub(super) enum EventPart<'a> {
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

#[derive(Debug, Default)]
pub(super) struct EventStream {
    line: EventLine,
    /// Whether the last byte was a carriage return, so that a line feed now ends no other line.
    after_return: bool,
    /// The `event` field of the current event.
    name: Prefix,
}

impl EventStream {
    /// Takes the next part from the front of `bytes`. Returns `None` once they are used up.
    pub(super) fn next<'a>(&mut self, bytes: &mut &'a [u8]) -> Option<EventPart<'a>> {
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
