//! One answer, from its head to its counts.

use super::{TokenTotals, families::AnswerFamilies, pace::Pace};
use crate::{
    request::{Awaited, BodyLength, Facts, Head, Interest, Record, Report, Signal, Stop},
    schema::{FamilyId, Reason},
    util::clock::{self, Seconds},
    wire::{
        Piece, Usage,
        llm::{AnswerReader, Blame, Finding, Unreadable},
    },
};

/// Reads the response to a model call, whether the app serves that call or makes it.
pub(crate) struct Answer {
    families: AnswerFamilies,
    /// `None` unless the response is a success with a body.
    reader: Option<AnswerReader>,
    pace: Pace,
}

impl Answer {
    pub(crate) fn new(families: AnswerFamilies) -> Self {
        Self { families, reader: None, pace: Pace::default() }
    }

    pub(crate) fn begin(&mut self, record: &mut Record<'_>, head: &Head<'_>) -> Interest {
        if !head.status.is_success()
            || matches!(head.length, BodyLength::NoneDue | BodyLength::Known(0))
        {
            return Interest::Nothing;
        }
        self.reader = Some(AnswerReader::new(head.headers));
        record.signal(Signal::Awaits(Awaited::Tokens));
        Interest::Frames
    }

    /// Reads a frame, and gives `on_tokens` the time of each event with tokens.
    pub(crate) fn read(
        &mut self,
        record: &mut Record<'_>,
        data: &Piece<'_>,
        mut on_tokens: impl FnMut(&Record<'_>, Seconds),
    ) {
        let Self { families, reader: Some(reader), pace } = self else { return };
        let report =
            &mut |finding| apply(finding, record, families.unreadable, pace, &mut on_tokens);
        if !data.read(|chunk| reader.read(chunk, report)) {
            reader.give_up(Unreadable::Malformed, report);
        }
    }

    /// No more will come. The last event may be read only now.
    pub(crate) fn stop(
        &mut self,
        record: &mut Record<'_>,
        facts: &mut Facts,
        mut on_tokens: impl FnMut(&Record<'_>, Seconds),
    ) {
        let Self { families, reader: Some(reader), pace } = self else { return };
        if matches!(facts.stop, Stop::Whole | Stop::Broke(_)) {
            reader.end(facts.stop == Stop::Whole, &mut |finding| {
                apply(finding, record, families.unreadable, pace, &mut on_tokens)
            });
        }
        facts.finish_reason = reader.summary().finish_reason;
    }

    /// The counts that the answer itself has given, with no estimate among them.
    pub(crate) fn reported(&self) -> Usage {
        self.reader.as_ref().and_then(|reader| reader.summary().usage).unwrap_or_default()
    }

    /// Has the request's end count each kind of token but the output.
    pub(crate) fn count_all_but_output(&self, record: &mut Record<'_>) {
        let Usage { input, cache_read, cache_write, reasoning, .. } = self.reported();
        for (family, count) in [
            (self.families.input, input),
            (self.families.cache_read, cache_read),
            (self.families.cache_write, cache_write),
            (self.families.reasoning, reasoning),
        ] {
            if count > 0 {
                record.add_sample(family, count as f64);
            }
        }
    }

    /// Has the request's end count the answer and its pace, and returns what it came to. The caller
    /// counts the tokens, of which the handler has `marked` this many.
    pub(crate) fn count(&self, record: &mut Record<'_>, marked: u64) -> TokenTotals {
        let (families, events) = (self.families, self.pace.events());
        let summary = self.reader.as_ref().map(AnswerReader::summary).unwrap_or_default();
        let mut usage = summary.usage;
        if !summary.is_usage_current {
            if let seen @ 1.. = events.max(marked) {
                let Usage { output, .. } = usage.get_or_insert_default();
                *output = seen.max(*output);
            }
            if !summary.is_unreadable && (events > 0 || summary.has_ended_well) {
                record.count_reason(families.unreadable, Reason::NoUsage);
            }
        }
        if let Some(time) = self.pace.time_per_token(&summary) {
            record.add_sample(families.time_per_token, time);
        }
        if summary.finish_reason.is_some() {
            record.count_at_end(families.answers);
        }
        TokenTotals {
            usage,
            is_usage_final: summary.is_usage_final,
            finish_reason: summary.finish_reason,
            model: summary.model.map(Into::into),
        }
    }
}

fn apply(
    finding: Finding,
    record: &mut Record<'_>,
    unreadable: FamilyId,
    pace: &mut Pace,
    on_tokens: &mut impl FnMut(&Record<'_>, Seconds),
) {
    match finding {
        Finding::Tokens { kind, size } => {
            let now = clock::now();
            pace.add(kind, size, now);
            on_tokens(record, now);
            record.signal(Signal::Token);
        }
        Finding::Progress => {
            pace.pause();
            record.signal(Signal::Progress);
        }
        Finding::PlainJson => record.signal(Signal::Awaits(Awaited::Bytes)),
        Finding::Complete => record.report(Report::Complete),
        Finding::Error(Blame::Client) => record.report(Report::Rejected),
        Finding::Error(Blame::Server) => record.report(Report::Failed),
        Finding::Unreadable(cause) => {
            let reason = match cause {
                Unreadable::Compressed => Reason::Compressed,
                Unreadable::TooLarge => Reason::TooLarge,
                Unreadable::Malformed => Reason::Malformed,
                Unreadable::OtherShape => Reason::OtherShape,
            };
            record.count_reason(unreadable, reason);
            // The other events of a malformed stream are still read. Otherwise no more tokens may be
            // seen, but if there have been some, more of the body is due.
            if cause != Unreadable::Malformed {
                let awaited = if pace.events() > 0 { Awaited::Bytes } else { Awaited::Nothing };
                record.signal(Signal::Awaits(awaited));
            }
        }
    }
}
