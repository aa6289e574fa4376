//! Finding the JSON objects in a body.
//!
//! The first byte tells how the body is laid out, since servers mislabel their `Content-Type`.

use super::{
    events::EventStream,
    finding::{Finding, Unreadable},
    scanner::PayloadScanner,
    transcript::{OnFinding, Transcript},
};
use crate::wire::json::BYTE_ORDER_MARK;

/// Where the objects of a body go: their bytes to `scanner`, and what each says to `transcript`.
pub(super) struct ObjectSink<'a> {
    pub(super) scanner: &'a mut PayloadScanner,
    pub(super) transcript: &'a mut Transcript,
    pub(super) report: OnFinding<'a>,
}

#[derive(Debug, Default)]
pub(super) enum Framing {
    /// Only whitespace and a byte order mark have come.
    #[default]
    Unknown,
    Objects(Objects),
    Array(StreamedArray),
    Events(EventStream),
}

impl Framing {
    /// Reads more of the body, and gives `sink` the objects in it.
    pub(super) fn read(&mut self, mut bytes: &[u8], sink: &mut ObjectSink<'_>) {
        if let Self::Unknown = self {
            let is_padding =
                |byte: &u8| byte.is_ascii_whitespace() || BYTE_ORDER_MARK.contains(byte);
            let Some(start) = bytes.iter().position(|byte| !is_padding(byte)) else { return };
            bytes = &bytes[start..];
            *self = match bytes[0] {
                b'{' => {
                    (sink.report)(Finding::PlainJson);
                    Self::Objects(Objects::default())
                }
                b'[' => Self::Array(StreamedArray::default()),
                _ => Self::Events(EventStream::default()),
            };
        }
        match self {
            Self::Unknown => {}
            Self::Objects(objects) => objects.read(bytes, sink),
            Self::Array(array) => array.read(bytes, sink),
            Self::Events(events) => events.read(bytes, sink),
        }
    }

    /// The body has ended.
    pub(super) fn end(&mut self, sink: &mut ObjectSink<'_>) {
        match self {
            Self::Unknown => {}
            Self::Objects(objects) => objects.end(sink),
            Self::Array(array) => array.end(sink),
            Self::Events(events) => events.end(sink),
        }
    }
}

/// A body that starts with an object: a whole answer, or the first of a stream's lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Objects {
    #[default]
    InFirst,
    AfterWholeAnswer,
    BetweenLines,
    InLine,
}

impl Objects {
    fn read(&mut self, mut bytes: &[u8], sink: &mut ObjectSink<'_>) {
        if *self == Self::InFirst {
            bytes = sink.scanner.read(bytes);
            let Some(payload) = sink.scanner.payload() else { return };
            if payload.is_unfinished {
                sink.transcript.add_event(payload, sink.report);
                *self = Self::BetweenLines;
            } else {
                sink.transcript.add_whole_answer(payload, sink.report);
                *self = Self::AfterWholeAnswer;
            }
            sink.scanner.restart();
        }
        if *self == Self::AfterWholeAnswer {
            if !bytes.trim_ascii_start().is_empty() {
                sink.transcript.add_malformed_event(sink.report);
            }
            return;
        }
        while let Some(len) = memchr::memchr2(b'\r', b'\n', bytes) {
            self.read_in_line(&bytes[..len], sink);
            if *self == Self::InLine {
                sink.transcript.add_malformed_event(sink.report);
                sink.scanner.restart();
                *self = Self::BetweenLines;
            }
            bytes = &bytes[len + 1..];
        }
        self.read_in_line(bytes, sink);
    }

    /// Reads bytes among which no line ends.
    fn read_in_line(&mut self, mut bytes: &[u8], sink: &mut ObjectSink<'_>) {
        loop {
            if *self == Self::BetweenLines {
                bytes = bytes.trim_ascii_start();
            }
            if bytes.is_empty() {
                return;
            }
            *self = Self::InLine;
            bytes = sink.scanner.read(bytes);
            let Some(payload) = sink.scanner.payload() else { return };
            sink.transcript.add_event(payload, sink.report);
            sink.scanner.restart();
            *self = Self::BetweenLines;
        }
    }

    fn end(self, sink: &mut ObjectSink<'_>) {
        if matches!(self, Self::InFirst | Self::InLine) {
            sink.transcript.cannot_read(Unreadable::Malformed, sink.report);
        }
    }
}

/// A body that is one array, whose items are the events of a stream. Gemini sends this.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum StreamedArray {
    #[default]
    Unopened,
    BeforeItem,
    InItem,
    AfterItem,
    Closed,
    /// After a flaw, nothing tells where the next item begins.
    Lost,
}

impl StreamedArray {
    fn read(&mut self, mut bytes: &[u8], sink: &mut ObjectSink<'_>) {
        while *self != Self::Lost {
            if *self == Self::InItem {
                bytes = sink.scanner.read(bytes);
                if sink.scanner.is_malformed() {
                    *self = Self::Lost;
                    return sink.transcript.add_malformed_event(sink.report);
                }
                let Some(payload) = sink.scanner.payload() else { return };
                sink.transcript.add_event(payload, sink.report);
                sink.scanner.restart();
                *self = Self::AfterItem;
            }
            bytes = bytes.trim_ascii_start();
            let Some((&next, rest)) = bytes.split_first() else { return };
            match (*self, next) {
                (Self::BeforeItem, b'{') => {
                    *self = Self::InItem;
                    continue;
                }
                (Self::Unopened, b'[') | (Self::AfterItem, b',') => *self = Self::BeforeItem,
                (Self::AfterItem, b']') => *self = Self::Closed,
                (state, _) => {
                    if state == Self::BeforeItem {
                        sink.transcript.cannot_read(Unreadable::OtherShape, sink.report);
                    }
                    *self = Self::Lost;
                    sink.transcript.add_malformed_event(sink.report);
                }
            }
            bytes = rest;
        }
    }

    fn end(self, sink: &mut ObjectSink<'_>) {
        if self != Self::Closed {
            sink.transcript.cannot_read(Unreadable::Malformed, sink.report);
        }
    }
}
