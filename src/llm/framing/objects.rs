//! A body that starts with an object: a whole answer, or the first of a stream's lines.

use crate::llm::{
    finding::Unreadable,
    scanner::Scanner,
    transcript::{Report, Transcript},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::llm) enum Objects {
    #[default]
    InFirst,
    AfterWholeAnswer,
    BetweenLines,
    InLine,
}

impl Objects {
    pub(super) fn read(
        &mut self,
        mut bytes: &[u8],
        scanner: &mut Scanner,
        transcript: &mut Transcript,
        report: Report<'_>,
    ) {
        while !bytes.is_empty() {
            let is_blank = bytes.trim_ascii_start().is_empty();
            match self {
                Self::AfterWholeAnswer | Self::BetweenLines if is_blank => return,
                Self::AfterWholeAnswer => {
                    return transcript.cannot_read(Unreadable::Malformed, report);
                }
                Self::BetweenLines => *self = Self::InLine,
                Self::InFirst | Self::InLine => {}
            }
            bytes = scanner.read(bytes);
            let Some(payload) = scanner.payload() else { return };
            if *self == Self::InFirst && !payload.is_unfinished {
                transcript.add_whole_answer(payload, report);
                *self = Self::AfterWholeAnswer;
            } else {
                transcript.add_event(payload, report);
                *self = Self::BetweenLines;
            }
            scanner.restart();
        }
    }

    pub(super) fn end(self, transcript: &mut Transcript, report: Report<'_>) {
        if matches!(self, Self::InFirst | Self::InLine) {
            transcript.cannot_read(Unreadable::Malformed, report);
        }
    }
}
