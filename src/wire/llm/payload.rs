//! What one JSON object says: the data of an event, or a whole answer.

use super::{
    counts::{Counts, Steps, parse_count},
    finding::{Blame, TokenKind},
    shapes::{Fact, Sign},
};
use crate::wire::{FinishReason, json::JsonValue};

#[derive(Debug, Default)]
pub(super) struct Payload {
    pub(super) is_known: bool,
    text: Option<TokenKind>,
    has_delta_text: bool,
    delta: Option<TokenKind>,
    is_thought: bool,
    pub(super) shows_progress: bool,
    pub(super) has_tool_call: bool,
    pub(super) has_shell_call: bool,
    pub(super) has_hosted_shell: bool,
    pub(super) has_choice: bool,
    pub(super) finish_reason: Option<FinishReason>,
    pub(super) is_unfinished: bool,
    pub(super) is_last: bool,
    pub(super) is_last_of_choice: bool,
    pub(super) is_keep_alive: bool,
    is_error: bool,
    blames_client: bool,
    error_status: Option<u16>,
    pub(super) has_usage: bool,
    counts: Counts,
    omits_zeros: bool,
    has_embeddings: bool,
    /// Whether something else stands in the place of a count.
    pub(super) has_bad_count: bool,
    pub(super) steps: Option<Steps>,
    /// The step that is being read.
    step: Counts,
    is_step_extra: bool,
    /// Empty if it names none.
    pub(super) model: String,
}

impl Payload {
    /// Gets ready for another object, and keeps the buffer.
    pub(super) fn clear(&mut self) {
        let mut model = std::mem::take(&mut self.model);
        model.clear();
        *self = Self { model, ..Self::default() };
    }

    /// The kind of what the model generated, if there is any.
    pub(super) fn token(&self) -> Option<TokenKind> {
        let kind = self.text.max(self.delta.filter(|_| self.has_delta_text))?;
        self.is_known.then_some(if self.is_thought { TokenKind::Reasoning } else { kind })
    }

    /// Whose fault the error is, if there is one. A status says that more surely than a name.
    pub(super) fn error(&self) -> Option<Blame> {
        let blames_client = self.error_status.map_or(self.blames_client, |status| status < 500);
        self.is_error.then_some(if blames_client { Blame::Client } else { Blame::Server })
    }

    /// The counts that it gives, with those that its API leaves unsaid.
    pub(super) fn counts(&self) -> Counts {
        let mut counts = self.counts;
        if self.has_embeddings {
            counts.take_total_as_input();
        }
        if (self.has_embeddings || self.omits_zeros) && counts.tell_anything() {
            counts.fill_in_zeros();
        }
        counts
    }

    pub(super) fn note(&mut self, sign: Sign) {
        match sign {
            Sign::Known => self.is_known = true,
            Sign::Token(kind) => self.text = self.text.max(Some(kind)),
            Sign::Delta(kind) => self.delta = Some(kind),
            Sign::Thought => self.is_thought = true,
            Sign::Progress => self.shows_progress = true,
            Sign::ToolCall => self.has_tool_call = true,
            Sign::ShellCall => self.has_shell_call = true,
            Sign::HostedShell => self.has_hosted_shell = true,
            Sign::Choice => self.has_choice = true,
            Sign::Finish(reason) => {
                self.finish_reason = FinishReason::first_notable(self.finish_reason, Some(reason));
            }
            Sign::Unfinished => self.is_unfinished = true,
            Sign::Last => self.is_last = true,
            Sign::LastOfChoice => self.is_last_of_choice = true,
            Sign::KeepAlive => self.is_keep_alive = true,
            Sign::Error => self.is_error = true,
            Sign::BlamesClient => self.blames_client = true,
            Sign::Usage => self.has_usage = true,
            Sign::BadCount => self.has_bad_count = true,
            Sign::OmitsZeros => self.omits_zeros = true,
            Sign::Embeddings => self.has_embeddings = true,
            Sign::ExtraStep => self.is_step_extra = true,
        }
    }

    /// Takes the value that stands where `fact` is.
    pub(super) fn read(&mut self, fact: Fact, value: JsonValue<'_>) {
        use JsonValue::{Null, Scalar, String};
        match (fact, value) {
            (_, Null) => {}
            (Fact::Count(count) | Fact::StepCount(count), _) => {
                let number = if let Scalar(Ok(text)) = value { parse_count(text) } else { None };
                match (fact, number) {
                    (_, None) => self.has_bad_count = true,
                    (Fact::StepCount(_), Some(number)) => self.step.set(count, number),
                    (_, Some(number)) => self.counts.set(count, number),
                }
            }
            (_, String(Ok(""))) => {}
            (Fact::Model, String(Ok(name))) => name.clone_into(&mut self.model),
            (Fact::Text(kind), String(_)) => self.note(Sign::Token(kind)),
            (Fact::DeltaText, String(_)) => self.has_delta_text = true,
            (Fact::Shows(sign), String(_) | Scalar(Ok("true"))) => self.note(sign),
            (Fact::Word(meaning), String(Ok(word)) | Scalar(Ok(word))) => {
                for sign in meaning(word) {
                    self.note(*sign);
                }
            }
            (Fact::ErrorStatus, String(Ok(code)) | Scalar(Ok(code))) => {
                let status = code.parse().ok().filter(|status| (400..600).contains(status));
                self.error_status = self.error_status.max(status);
            }
            _ => {}
        }
    }

    /// The object of a [`Fact::Step`] has ended.
    pub(super) fn end_step(&mut self) {
        let step = std::mem::take(&mut self.step);
        let is_extra = std::mem::take(&mut self.is_step_extra);
        self.steps.get_or_insert_default().add(step.usage(), is_extra);
    }
}
