//! A body that is one array, whose items are the events of a stream. Gemini sends this.

use crate::llm::{
    finding::Unreadable,
    scanner::Scanner,
    transcript::{Report, Transcript},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::llm) enum Array {
    #[default]
    Unopened,
    BeforeItem,
    InItem,
    AfterItem,
    Closed,
}

impl Array {
    pub(super) fn read(
        &mut self,
        mut bytes: &[u8],
        scanner: &mut Scanner,
        transcript: &mut Transcript,
        report: Report<'_>,
    ) {
        loop {
            if *self == Self::InItem {
                bytes = scanner.read(bytes);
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
                    *self = Self::Closed;
                    let is_other_item = state == Self::BeforeItem;
                    let reason =
                        if is_other_item { Unreadable::OtherShape } else { Unreadable::Malformed };
                    return transcript.cannot_read(reason, report);
                }
            }
            bytes = rest;
        }
    }

    pub(super) fn end(self, transcript: &mut Transcript, report: Report<'_>) {
        if self != Self::Closed {
            transcript.cannot_read(Unreadable::Malformed, report);
        }
    }
}
