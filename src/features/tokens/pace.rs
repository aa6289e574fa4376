//! The time per output token, over the tokens that were made in the time that was measured.

use crate::{
    util::clock::{self, Seconds},
    wire::llm::{AnswerSummary, TokenKind},
};

#[derive(Debug, Default)]
pub(super) struct Pace {
    all: Stretches,
    /// Of the events that are not reasoning.
    reply: Stretches,
}

impl Pace {
    /// An event of `size` tokens has come.
    pub(super) fn add(&mut self, kind: TokenKind, size: u64, now: Seconds) {
        self.all.add(size, now);
        match kind {
            TokenKind::Reply => self.reply.add(size, now),
            TokenKind::Reasoning => self.reply.last = None,
        }
    }

    /// The server is doing something other than making tokens.
    pub(super) fn pause(&mut self) {
        self.all.last = None;
        self.reply.last = None;
    }

    pub(super) fn events(&self) -> u64 {
        self.all.events
    }

    pub(super) fn time_per_token(&self, answer: &AnswerSummary<'_>) -> Option<Seconds> {
        let Some(usage) = answer.usage.filter(|_| answer.is_usage_current) else {
            let reported = answer.usage.map_or(0, |usage| usage.output - answer.unseen_output);
            return self.all.time_per_token(self.all.events.max(reported));
        };
        let reply = usage.output - answer.unseen_output;
        if usage.reasoning == 0 {
            return self.all.time_per_token(reply);
        }
        // A model may stream all of its reasoning, a summary, or none of it.
        let has_shown_reasoning = 2 * (self.all.events - self.reply.events) >= usage.reasoning;
        let of_all =
            || self.all.time_per_token(reply + usage.reasoning).filter(|_| has_shown_reasoning);
        self.reply.time_per_token(reply).or_else(of_all)
    }
}

/// The stretches in which one event followed another without a pause.
#[derive(Debug, Default)]
struct Stretches {
    /// When the latest event came, unless there has been a pause since.
    last: Option<Seconds>,
    seconds: Seconds,
    events: u64,
    /// The tokens in the first event of each stretch, which were made before it began.
    untimed: u64,
}

impl Stretches {
    fn add(&mut self, size: u64, now: Seconds) {
        self.events += 1;
        match self.last.replace(now) {
            Some(last) => self.seconds += clock::between(last, now),
            None => self.untimed += size,
        }
    }

    /// The mean time for a token, if the events have held `tokens` in all.
    fn time_per_token(&self, tokens: u64) -> Option<Seconds> {
        let timed = tokens.saturating_sub(self.untimed);
        (timed > 0 && self.seconds > 0.0).then(|| self.seconds / timed as f64)
    }
}
