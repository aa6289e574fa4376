//! Records what the reader finds in a model's answer.

use super::count::{TokenCount, TokenSource};
use crate::{
    labels::Reason,
    llm::{AnswerReader, Finding, Unreadable},
    piece::Piece,
    request::{Awaited, Head, Interest, Record, Signal},
    response::{BodyLength, Report},
};

/// Reads the response body of one request on a route of `llm_routes`.
#[derive(Default)]
pub(super) struct Answer {
    /// `None` unless the response is a success with a body.
    reader: Option<AnswerReader>,
    /// The input and output tokens that the answer has reported so far.
    reported: [u64; 2],
}

impl Answer {
    pub(super) fn begin(&mut self, record: &mut Record<'_>, head: &Head<'_>) -> Interest {
        if !head.status.is_success() || head.length == BodyLength::NoneDue {
            return Interest::Nothing;
        }
        self.reader = Some(AnswerReader::new(head.headers));
        record.signal(Signal::Awaits(Awaited::Tokens));
        Interest::Frames
    }

    pub(super) fn read(
        &mut self,
        record: &mut Record<'_>,
        count: &mut TokenCount,
        data: &Piece<'_>,
    ) {
        let Some(reader) = &mut self.reader else { return };
        let was_whole_answer = reader.is_whole_answer();
        reader.read(data, &mut |finding| apply(finding, record, count, &mut self.reported));
        if reader.is_whole_answer() && !was_whole_answer {
            record.signal(Signal::Awaits(Awaited::Bytes));
        }
    }

    /// The whole body has passed.
    pub(super) fn finish(&mut self, record: &mut Record<'_>, count: &mut TokenCount) {
        if let Some(reader) = &mut self.reader {
            reader.finish(&mut |finding| apply(finding, record, count, &mut self.reported));
        }
    }
}

fn apply(
    finding: Finding,
    record: &mut Record<'_>,
    count: &mut TokenCount,
    [input, output]: &mut [u64; 2],
) {
    let rise =
        |reported: &mut u64, total: u64| total.saturating_sub(std::mem::replace(reported, total));
    match finding {
        Finding::Token => count.add_output(record, TokenSource::Events, 1),
        // Past this, a counter would no longer notice an increment of 1.
        Finding::InputTokens(total) | Finding::OutputTokens(total) if total > 1 << 52 => {
            record.count_reason(count.families.unreadable, Reason::OtherShape);
        }
        Finding::InputTokens(total) => count.add_input(record, rise(input, total)),
        Finding::OutputTokens(total) => {
            count.add_output(record, TokenSource::Usage, rise(output, total))
        }
        Finding::Complete => record.report(Report::Complete),
        Finding::Failed => record.report(Report::Failed),
        Finding::Unreadable(cause) => {
            let reason = match cause {
                Unreadable::Compressed => Reason::Compressed,
                Unreadable::Malformed => Reason::Malformed,
                Unreadable::OtherShape => Reason::OtherShape,
            };
            record.count_reason(count.families.unreadable, reason);
            // The other events of a malformed stream are still read.
            if reason != Reason::Malformed {
                record.signal(Signal::Awaits(Awaited::Nothing));
            }
        }
    }
}
