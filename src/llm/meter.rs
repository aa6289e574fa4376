//! Records what the reader finds in an answer, through the calls that a handler has.

use bytes::Buf;
use http::Response;

use super::{AnswerReader, Finding, Unreadable};
use crate::{
    labels::Reason,
    request::{SharedRecord, TokenSource},
    schema::FamilyId,
};

/// Reads the response body of one request on a route of `llm_routes`.
pub(crate) struct AnswerMeter {
    /// `None` once the whole body has been read.
    reader: Option<AnswerReader>,
    /// The input and output tokens that the answer has reported so far.
    reported: [u64; 2],
}

impl AnswerMeter {
    /// `None` unless the response is a success on one of the routes.
    pub(crate) fn start<B>(record: &SharedRecord, response: &Response<B>) -> Option<Box<Self>> {
        let is_answer = !record.meter().schema.llm_routes.is_empty()
            && response.status().is_success()
            && record.update(|record, meter| record.expects_answer(meter));
        is_answer.then(|| {
            Box::new(Self { reader: Some(AnswerReader::new(response.headers())), reported: [0; 2] })
        })
    }

    /// Reads the next piece of the body, if there is one. The body `has_ended` if that was its last.
    pub(crate) fn read(
        &mut self,
        record: &SharedRecord,
        piece: Option<&impl Buf>,
        has_ended: bool,
    ) {
        let report = &mut |finding| apply(finding, record, &mut self.reported);
        if let Some((reader, piece)) = self.reader.as_mut().zip(piece) {
            let was_whole_answer = reader.is_whole_answer();
            reader.read(piece, report);
            if reader.is_whole_answer() && !was_whole_answer {
                record.update(|record, meter| record.begin_whole_answer(meter));
            }
        }
        if let Some(mut reader) = self.reader.take_if(|_| has_ended) {
            reader.finish(report);
        }
    }
}

fn apply(finding: Finding, record: &SharedRecord, [input, output]: &mut [u64; 2]) {
    let schema = &record.meter().schema;
    let rise = |family, reported: &mut u64, total: u64| {
        let more = total.saturating_sub(*reported);
        schema.accepts(&schema[family], more as f64).then(|| {
            *reported += more;
            more
        })
    };
    match finding {
        Finding::Token => {
            record.update(|record, meter| record.add_tokens(meter, TokenSource::Events, 1));
        }
        Finding::InputTokens(total) => {
            if let Some(more) = rise(FamilyId::INPUT_TOKENS, input, total) {
                record.update(|record, meter| record.add_input_tokens(meter, more));
            }
        }
        Finding::OutputTokens(total) => {
            if let Some(more) = rise(FamilyId::OUTPUT_TOKENS, output, total) {
                record.update(|record, meter| record.add_tokens(meter, TokenSource::Usage, more));
            }
        }
        Finding::Complete => record.update(|record, _| record.mark_complete()),
        Finding::Failed => record.update(|record, _| record.marks.failed = true),
        Finding::Unreadable(cause) => {
            let reason = match cause {
                Unreadable::Compressed => Reason::Compressed,
                Unreadable::Malformed => Reason::Malformed,
                Unreadable::OtherShape => Reason::OtherShape,
            };
            let counter = FamilyId::UNREADABLE_ANSWERS.into();
            record.update(|record, meter| {
                record.count(meter, counter, Some(reason));
                // The other events of a malformed stream are still read.
                if reason != Reason::Malformed {
                    record.expect_no_tokens();
                }
            });
        }
    }
}
