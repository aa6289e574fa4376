//! What an answer has said so far.

use std::mem;

use super::{
    counts::{Counts, Steps},
    finding::{AnswerSummary, Blame, Finding, Unreadable},
    payload::Payload,
};
use crate::wire::FinishReason;

/// Receives each finding as it is made.
pub(super) type OnFinding<'a> = &'a mut dyn FnMut(Finding);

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
    /// Whether it has had a usage, of any shape.
    has_usage: bool,
    counts: Counts,
    steps: Steps,
    /// Whether a token may have passed since the output was last reported.
    is_usage_behind: bool,
    /// Whether `counts` came with a choice. Another, which may not have begun yet, can add to them.
    is_usage_running: bool,
    has_bad_count: bool,
    finish_reason: Option<FinishReason>,
    has_tool_call: bool,
    has_shell_call: bool,
    has_hosted_shell: bool,
    model: String,
    is_complete: bool,
    /// Whether an event could not be read, and no token has come since. It may have been the last.
    may_have_ended: bool,
    has_error: bool,
    is_unreadable: bool,
}

impl Transcript {
    pub(super) fn add_event(&mut self, event: &Payload, report: OnFinding<'_>) {
        if let Some(kind) = event.token() {
            let counts = event.counts();
            let is_counted = counts.cover_output() && !self.is_usage_behind;
            let size =
                if is_counted { counts.reply().saturating_sub(self.counts.reply()) } else { 1 };
            self.is_usage_behind = true;
            self.may_have_ended = false;
            report(Finding::Tokens { kind, size: size.max(1) });
        } else if event.shows_progress && event.is_known {
            report(Finding::Progress);
        }
        self.add(event, report);
        if event.is_last && event.is_known {
            self.close(report);
        } else if event.is_last_of_choice && event.is_known {
            self.complete(report);
        }
    }

    /// Notes an event that came whole and cannot be read. It may have held anything.
    pub(super) fn add_malformed_event(&mut self, report: OnFinding<'_>) {
        self.is_usage_behind = true;
        self.may_have_ended = true;
        self.cannot_read(Unreadable::Malformed, report);
    }

    pub(super) fn add_whole_answer(&mut self, answer: &Payload, report: OnFinding<'_>) {
        self.add(answer, report);
        self.close(report);
    }

    /// Notes content that no known API sends. The rest of the answer may still be of one.
    pub(super) fn add_foreign(&mut self) {
        self.recognise(Recognition::Foreign);
    }

    /// The answer says that nothing more will come, of any choice.
    pub(super) fn close(&mut self, report: OnFinding<'_>) {
        self.is_usage_running = false;
        self.complete(report);
    }

    pub(super) fn fail(&mut self, blame: Blame, report: OnFinding<'_>) {
        self.recognise(Recognition::Partial);
        once(&mut self.has_error, Finding::Error(blame), report);
    }

    pub(super) fn cannot_read(&mut self, reason: Unreadable, report: OnFinding<'_>) {
        self.add_foreign();
        // For any other reason, some of the body goes unread.
        self.is_usage_behind |= reason != Unreadable::OtherShape && !self.is_complete;
        once(&mut self.is_unreadable, Finding::Unreadable(reason), report);
    }

    /// The body has ended. Unless it `is_whole`, it broke off.
    pub(super) fn end(&mut self, is_whole: bool, report: OnFinding<'_>) {
        self.is_usage_running &= !is_whole;
        if self.has_ended() || self.recognition == Recognition::Foreign {
            self.check_shape(report);
        } else if self.recognition != Recognition::Partial && !self.may_have_ended {
            self.fail(Blame::Server, report);
        }
    }

    pub(super) fn summary(&self) -> AnswerSummary<'_> {
        let own = self.counts.usage();
        let usage = self.counts.tell_anything().then(|| self.steps.total(own));
        let is_usage_current = usage.is_some() && !self.is_usage_behind;
        let has_ended_well =
            self.recognition > Recognition::Foreign && self.has_ended() && !self.has_error;
        let calls_a_tool = self.has_tool_call || self.has_shell_call && !self.has_hosted_shell;
        AnswerSummary {
            usage,
            is_usage_current,
            is_usage_final: is_usage_current
                && self.counts.are_whole()
                && !self.has_bad_count
                && !self.is_usage_running
                && (has_ended_well || self.finish_reason.is_some()),
            unseen_output: usage.map_or(0, |usage| {
                usage.output - self.counts.reply() - self.steps.earlier_output(own)
            }),
            finish_reason: match self.finish_reason {
                Some(FinishReason::Stop) if calls_a_tool => Some(FinishReason::ToolCall),
                reason => reason,
            },
            model: Some(self.model.as_str()).filter(|model| !model.is_empty()),
            is_unreadable: self.is_unreadable,
            has_ended_well,
        }
    }

    fn has_ended(&self) -> bool {
        self.is_complete || self.finish_reason.is_some()
    }

    fn complete(&mut self, report: OnFinding<'_>) {
        // The client may leave now, and then the body has no end at which to check.
        self.check_shape(report);
        once(&mut self.is_complete, Finding::Complete, report);
    }

    /// No more is due, so whatever is still unknown about the answer or its usage stays so.
    fn check_shape(&mut self, report: OnFinding<'_>) {
        if self.recognition == Recognition::Foreign || self.has_usage && !self.counts.are_whole() {
            self.cannot_read(Unreadable::OtherShape, report);
        }
    }

    fn add(&mut self, payload: &Payload, report: OnFinding<'_>) {
        let counts = payload.counts();
        let has_counts = !counts.is_empty();
        self.has_usage |= payload.has_usage || has_counts;
        if has_counts {
            self.counts.update(&counts);
            self.steps = payload.steps.unwrap_or(self.steps);
            self.is_usage_behind &= !counts.cover_output();
            self.is_usage_running = payload.has_choice;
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
            self.has_shell_call |= payload.has_shell_call;
            self.has_hosted_shell |= payload.has_hosted_shell;
            if !payload.model.is_empty() {
                self.model.clone_from(&payload.model);
            }
        } else if !payload.is_keep_alive {
            self.add_foreign();
        }
        if payload.has_bad_count {
            self.has_bad_count = true;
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

fn once(reported: &mut bool, finding: Finding, report: OnFinding<'_>) {
    if !mem::replace(reported, true) {
        report(finding);
    }
}
