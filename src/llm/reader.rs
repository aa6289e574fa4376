//! From the bytes of an answer to findings.

use std::mem;

use http::{HeaderMap, header::CONTENT_ENCODING};

use super::{
    event_stream::{EventPart, EventStream},
    finding::{Finding, Unreadable},
    payload::{LONGEST_WORD, Payload},
    prefix::Prefix,
    transcript::Transcript,
};
use crate::{
    json::{BYTE_ORDER_MARK, ObjectParser, is_whitespace},
    piece::Piece,
};

/// How the body is laid out. Its first byte tells, since servers mislabel their `Content-Type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Framing {
    /// Only whitespace and a byte order mark have come.
    Unknown,
    Whole,
    Events,
    /// None of the remaining bytes can be read.
    Opaque(Unreadable),
}

/// Reads one response body as it passes, in constant memory. What it finds does not depend on how
/// the body is cut into pieces.
#[derive(Debug)]
pub(crate) struct AnswerReader {
    framing: Framing,
    events: EventStream,
    /// The start of the current event's data, which may be `[DONE]` and not JSON.
    data: Prefix,
    parser: ObjectParser,
    has_trailer: bool,
    payload: Payload,
    transcript: Transcript,
}

impl AnswerReader {
    pub(crate) fn new(response_headers: &HeaderMap) -> Self {
        let compressed = response_headers.get_all(CONTENT_ENCODING).iter().any(|coding| {
            !coding.is_empty() && !coding.as_bytes().eq_ignore_ascii_case(b"identity")
        });
        Self {
            framing: if compressed {
                Framing::Opaque(Unreadable::Compressed)
            } else {
                Framing::Unknown
            },
            events: EventStream::default(),
            data: Prefix::default(),
            parser: ObjectParser::new(LONGEST_WORD),
            has_trailer: false,
            payload: Payload::default(),
            transcript: Transcript::default(),
        }
    }

    /// Whether the body has begun as one JSON object, and not as a stream of events.
    pub(crate) fn is_whole_answer(&self) -> bool {
        self.framing == Framing::Whole
    }

    /// Reads the next piece, and reports what each event that ends in it says.
    pub(crate) fn read(&mut self, piece: &Piece<'_>, report: &mut impl FnMut(Finding)) {
        if !piece.read(|chunk| self.read_chunk(chunk, report)) {
            // What follows a gap means nothing.
            self.framing = Framing::Opaque(Unreadable::Malformed);
            self.transcript.cannot_read(Unreadable::Malformed, report);
        }
    }

    /// The body has ended cleanly. An empty one has nothing to read, and so is not unreadable.
    pub(crate) fn finish(&mut self, report: &mut impl FnMut(Finding)) {
        match self.framing {
            Framing::Whole if !self.is_whole() => {
                self.transcript.cannot_read(Unreadable::Malformed, report);
            }
            Framing::Events => {
                // The last event may lack its blank line.
                let name = self.events.take_name();
                self.end_event(name, report);
                self.transcript.check_recognised(report);
            }
            _ => {}
        }
    }

    fn read_chunk(&mut self, mut bytes: &[u8], report: &mut impl FnMut(Finding)) {
        if self.framing == Framing::Unknown {
            let is_padding =
                |byte: &u8| byte.is_ascii_whitespace() || BYTE_ORDER_MARK.contains(byte);
            let Some(start) = bytes.iter().position(|byte| !is_padding(byte)) else { return };
            bytes = &bytes[start..];
            self.framing = if bytes[0] == b'{' { Framing::Whole } else { Framing::Events };
        }
        match self.framing {
            Framing::Whole => self.read_whole(bytes, report),
            Framing::Events => self.read_events(bytes, report),
            Framing::Opaque(reason) if !bytes.is_empty() => {
                self.transcript.cannot_read(reason, report);
            }
            _ => {}
        }
    }

    fn parse(&mut self, bytes: &[u8]) {
        let after_object = self.parser.read(bytes, &mut self.payload);
        self.has_trailer |= !after_object.iter().copied().all(is_whitespace);
    }

    fn is_whole(&self) -> bool {
        self.parser.has_closed() && !self.has_trailer
    }

    fn read_whole(&mut self, bytes: &[u8], report: &mut impl FnMut(Finding)) {
        let had_closed = self.parser.has_closed();
        self.parse(bytes);
        if !had_closed && self.parser.has_closed() {
            self.transcript.add_whole_answer(&self.payload, report);
        }
    }

    fn read_events(&mut self, mut bytes: &[u8], report: &mut impl FnMut(Finding)) {
        while let Some(part) = self.events.next(&mut bytes) {
            match part {
                EventPart::Data(data) => {
                    self.data.extend(data);
                    self.parse(data);
                }
                EventPart::End { name } => self.end_event(name, report),
            }
        }
    }

    fn end_event(&mut self, name: Prefix, report: &mut impl FnMut(Finding)) {
        match (name.get(), mem::take(&mut self.data).get()) {
            (b"error", _) => self.transcript.fail(report),
            (b"ping", _) | (_, b"") => {}
            _ if self.is_whole() => self.transcript.add_event(&self.payload, report),
            (_, data) if data.starts_with(b"[DONE]") => self.transcript.complete(report),
            _ => self.transcript.cannot_read(Unreadable::Malformed, report),
        }
        self.parser.restart();
        self.has_trailer = false;
        self.payload = Payload::default();
    }
}
