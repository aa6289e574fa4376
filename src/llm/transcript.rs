//! What an answer has said so far.

use std::mem;

use super::{
    counts::Counts,
    finding::{Blame, Finding, Summary, Unreadable},
    payload::Payload,
};
use crate::{finish_reason::FinishReason, usage::Usage};

/// Receives each finding as it is made.
pub(super) type Report<'a> = &'a mut dyn FnMut(Finding);

/// How sure it is that the answer is a model's. A later variant overrides an earlier one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Recognition {
    /// Nothing has come but keep-alives.
    #[default]
    Blank,
    Foreign,
    /// It has a usage or an error in a known form, but how it should end is not known.
    Partial,
    Known,
}

#[derive(Debug, Default)]
pub(super) struct Transcript {
    recognition: Recognition,
    counts: Counts,
    extra_usage: Usage,
    /// Whether a token has passed since the output was last reported.
    is_usage_behind: bool,
    finish_reason: Option<FinishReason>,
    has_tool_call: bool,
    model: String,
    is_complete: bool,
    has_error: bool,
    is_unreadable: bool,
}

impl Transcript {
    pub(super) fn add_event(&mut self, event: &Payload, report: Report<'_>) {
        if let Some(kind) = event.token() {
            let is_counted = event.counts.cover_output() && !self.is_usage_behind;
            let size = if is_counted {
                event.counts.reply().saturating_sub(self.counts.reply())
            } else {
                1
            };
            self.is_usage_behind = true;
            report(Finding::Tokens { kind, size: size.max(1) });
        } else if event.shows_progress && event.is_known {
            report(Finding::Progress);
        }
        self.add(event, report);
        if event.is_last && event.is_known {
            self.complete(report);
        }
    }

    pub(super) fn add_whole_answer(&mut self, answer: &Payload, report: Report<'_>) {
        self.add(answer, report);
        self.complete(report);
    }

    /// Notes content that no known API sends. The rest of the answer may still be of one.
    pub(super) fn add_foreign(&mut self) {
        self.recognise(Recognition::Foreign);
    }

    pub(super) fn complete(&mut self, report: Report<'_>) {
        // The client may leave now, and then the body has no end at which to check.
        if self.recognition == Recognition::Foreign {
            self.cannot_read(Unreadable::OtherShape, report);
        }
        once(&mut self.is_complete, Finding::Complete, report);
    }

    pub(super) fn fail(&mut self, blame: Blame, report: Report<'_>) {
        self.recognise(Recognition::Partial);
        once(&mut self.has_error, Finding::Error(blame), report);
    }

    pub(super) fn cannot_read(&mut self, reason: Unreadable, report: Report<'_>) {
        self.add_foreign();
        once(&mut self.is_unreadable, Finding::Unreadable(reason), report);
    }

    /// The body has ended, and all of it was seen.
    pub(super) fn end(&mut self, report: Report<'_>) {
        match self.recognition {
            Recognition::Foreign => self.cannot_read(Unreadable::OtherShape, report),
            Recognition::Blank | Recognition::Known if !self.has_ended() => {
                self.fail(Blame::Server, report);
            }
            _ => {}
        }
    }

    pub(super) fn summary(&self) -> Summary<'_> {
        let usage = (!self.counts.is_empty()).then(|| self.counts.usage().plus(self.extra_usage));
        Summary {
            usage,
            is_usage_current: usage.is_some() && !self.is_usage_behind,
            unseen_output: usage.map_or(0, |usage| usage.output - self.counts.reply()),
            finish_reason: match self.finish_reason {
                Some(FinishReason::Stop) if self.has_tool_call => Some(FinishReason::ToolCall),
                reason => reason,
            },
            model: Some(self.model.as_str()).filter(|model| !model.is_empty()),
            is_unreadable: self.is_unreadable,
            has_ended_well: self.recognition > Recognition::Foreign
                && self.has_ended()
                && !self.has_error,
        }
    }

    fn has_ended(&self) -> bool {
        self.is_complete || self.finish_reason.is_some()
    }

    fn add(&mut self, payload: &Payload, report: Report<'_>) {
        let has_counts = !payload.counts.is_empty();
        if has_counts {
            self.counts.update(&payload.counts);
            self.extra_usage = payload.extra_usage.unwrap_or(self.extra_usage);
            self.is_usage_behind &= !payload.counts.cover_output();
        }
        if payload.is_known || has_counts {
            self.recognise(if payload.is_known {
                Recognition::Known
            } else {
                Recognition::Partial
            });
            self.finish_reason =
                FinishReason::first_notable(self.finish_reason, payload.finish_reason);
            self.has_tool_call |= payload.has_tool_call;
            if !payload.model.is_empty() {
                self.model.clone_from(&payload.model);
            }
        } else if !payload.is_keep_alive {
            self.add_foreign();
        }
        if payload.has_bad_count {
            self.cannot_read(Unreadable::OtherShape, report);
        }
        if let Some(blame) = payload.error() {
            self.fail(blame, report);
        }
    }

    fn recognise(&mut self, recognition: Recognition) {
        self.recognition = self.recognition.max(recognition);
    }
}

fn once(reported: &mut bool, finding: Finding, report: Report<'_>) {
    if !mem::replace(reported, true) {
        report(finding);
    }
}
