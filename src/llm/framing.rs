//! Finding the JSON objects in a body.
//!
//! The first byte tells how the body is laid out, since servers mislabel their `Content-Type`.

use super::{
    events::EventStream,
    finding::{Finding, Unreadable},
    scanner::PayloadScanner,
    transcript::{OnFinding, Transcript},
};
use crate::json::BYTE_ORDER_MARK;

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
    /// Reads more of the body, and adds each object that ends in it to `transcript`.
    pub(super) fn read(
        &mut self,
        mut bytes: &[u8],
        scanner: &mut PayloadScanner,
        transcript: &mut Transcript,
        report: OnFinding<'_>,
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
                b'[' => Self::Array(StreamedArray::default()),
                _ => Self::Events(EventStream::default()),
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
        scanner: &mut PayloadScanner,
        transcript: &mut Transcript,
        report: OnFinding<'_>,
    ) {
        match self {
            Self::Unknown => {}
            Self::Objects(objects) => objects.end(transcript, report),
            Self::Array(array) => array.end(transcript, report),
            Self::Events(events) => events.end(scanner, transcript, report),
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
    fn read(
        &mut self,
        mut bytes: &[u8],
        scanner: &mut PayloadScanner,
        transcript: &mut Transcript,
        report: OnFinding<'_>,
    ) {
        if *self == Self::InFirst {
            bytes = scanner.read(bytes);
            let Some(payload) = scanner.payload() else { return };
            if payload.is_unfinished {
                transcript.add_event(payload, report);
                *self = Self::BetweenLines;
            } else {
                transcript.add_whole_answer(payload, report);
                *self = Self::AfterWholeAnswer;
            }
            scanner.restart();
        }
        if *self == Self::AfterWholeAnswer {
            if !bytes.trim_ascii_start().is_empty() {
                transcript.add_malformed_event(report);
            }
            return;
        }
        while let Some(len) = memchr::memchr2(b'\r', b'\n', bytes) {
            self.read_in_line(&bytes[..len], scanner, transcript, report);
            if *self == Self::InLine {
                transcript.add_malformed_event(report);
                scanner.restart();
                *self = Self::BetweenLines;
            }
            bytes = &bytes[len + 1..];
        }
        self.read_in_line(bytes, scanner, transcript, report);
    }

    /// Reads bytes among which no line ends.
    fn read_in_line(
        &mut self,
        mut bytes: &[u8],
        scanner: &mut PayloadScanner,
        transcript: &mut Transcript,
        report: OnFinding<'_>,
    ) {
        loop {
            if *self == Self::BetweenLines {
                bytes = bytes.trim_ascii_start();
            }
            if bytes.is_empty() {
                return;
            }
            *self = Self::InLine;
            bytes = scanner.read(bytes);
            let Some(payload) = scanner.payload() else { return };
            transcript.add_event(payload, report);
            scanner.restart();
            *self = Self::BetweenLines;
        }
    }

    fn end(self, transcript: &mut Transcript, report: OnFinding<'_>) {
        if matches!(self, Self::InFirst | Self::InLine) {
            transcript.cannot_read(Unreadable::Malformed, report);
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
    fn read(
        &mut self,
        mut bytes: &[u8],
        scanner: &mut PayloadScanner,
        transcript: &mut Transcript,
        report: OnFinding<'_>,
    ) {
        while *self != Self::Lost {
            if *self == Self::InItem {
                bytes = scanner.read(bytes);
                if scanner.is_malformed() {
                    *self = Self::Lost;
                    return transcript.add_malformed_event(report);
                }
                let Some(payload) = scanner.payload() else { return };
                transcript.add_event(payload, report);
                scanner.restart();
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
                        transcript.cannot_read(Unreadable::OtherShape, report);
                    }
                    *self = Self::Lost;
                    transcript.add_malformed_event(report);
                }
            }
            bytes = rest;
        }
    }

    fn end(self, transcript: &mut Transcript, report: OnFinding<'_>) {
        if self != Self::Closed {
            transcript.cannot_read(Unreadable::Malformed, report);
        }
    }
}
