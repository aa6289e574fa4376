//! What an answer has said so far, so that each thing is reported once.

use std::mem;

use super::{
    finding::{Finding, Unreadable},
    payload::Payload,
    usage::Usage,
};

#[derive(Debug, Default)]
pub(super) struct Transcript {
    usage: Usage,
    /// The totals that have been reported.
    input_tokens: u64,
    output_tokens: u64,
    /// Whether any part of the answer was of a known API. Its other events need not be.
    recognised: bool,
    complete: bool,
    failed: bool,
    unreadable: bool,
}

impl Transcript {
    pub(super) fn add_event(&mut self, event: &Payload, report: &mut impl FnMut(Finding)) {
        if event.has_output() {
            report(Finding::Token);
        }
        self.add(event, report);
        if event.is_last_event() {
            self.complete(report);
        }
    }

    pub(super) fn add_whole_answer(&mut self, answer: &Payload, report: &mut impl FnMut(Finding)) {
        self.add(answer, report);
        self.check_recognised(report);
    }

    pub(super) fn complete(&mut self, report: &mut impl FnMut(Finding)) {
        // The client may leave now, and then the body has no end at which to check.
        self.check_recognised(report);
        once(&mut self.complete, Finding::Complete, report);
    }

    pub(super) fn fail(&mut self, report: &mut impl FnMut(Finding)) {
        self.recognised = true;
        once(&mut self.failed, Finding::Failed, report);
    }

    pub(super) fn cannot_read(&mut self, reason: Unreadable, report: &mut impl FnMut(Finding)) {
        once(&mut self.unreadable, Finding::Unreadable(reason), report);
    }

    /// Reports an answer that has ended with nothing of a known API.
    pub(super) fn check_recognised(&mut self, report: &mut impl FnMut(Finding)) {
        if !self.recognised {
            self.cannot_read(Unreadable::OtherShape, report);
        }
    }

    fn add(&mut self, payload: &Payload, report: &mut impl FnMut(Finding)) {
        self.recognised |= payload.is_of_known_api();
        if !payload.usage.is_empty() {
            self.usage.update(&payload.usage);
            if raise(&mut self.input_tokens, self.usage.input_tokens()) {
                report(Finding::InputTokens(self.input_tokens));
            }
            // Anthropic's opening event counts tokens that later events bring, and those count too.
            if !payload.is_message_start()
                && raise(&mut self.output_tokens, payload.usage.output_tokens())
            {
                report(Finding::OutputTokens(self.output_tokens));
            }
        }
        if payload.has_bad_count {
            self.cannot_read(Unreadable::OtherShape, report);
        }
        if payload.is_error() {
            self.fail(report);
        }
    }
}

fn once(reported: &mut bool, finding: Finding, report: &mut impl FnMut(Finding)) {
    if !mem::replace(reported, true) {
        report(finding);
    }
}

/// Raises `total` to `count`, and returns whether that changed it.
fn raise(total: &mut u64, count: u64) -> bool {
    count > mem::replace(total, count.max(*total))
}
