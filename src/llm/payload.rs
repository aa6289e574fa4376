//! What one JSON object says: the data of an event, or a whole answer.
//!
//! The APIs use different keys, so one set of paths serves them all. A key counts only at its own
//! path, so nothing that a model generates can be taken for one.

use smallvec::SmallVec;

use super::usage::{Usage, UsageField, parse_count};
use crate::json::{JsonValue, Visitor};

/// More bytes than any key or `type` that has a meaning here.
pub(super) const LONGEST_WORD: usize = 64;

/// More levels than the deepest path, `choices[].delta.content[].thinking[].text`.
const MAX_LEVELS: usize = 8;

/// What a value means, by the path that leads to it. An array's items have the array's meaning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Meaning {
    #[default]
    Root,
    Type,
    Object,
    Error,
    Choice,
    FinishReason,
    /// The `message` or `response` that an event carries.
    Envelope,
    Usage,
    Count(UsageField),
    /// Holds what the model generated, in `choices`.
    ChoiceOutput,
    /// Holds what the model generated, if the event's type says so.
    DeltaOutput,
}

impl Meaning {
    fn of_member(self, key: &[u8]) -> Option<Self> {
        Some(match (self, key) {
            (Self::Root, b"type") => Self::Type,
            (Self::Root, b"object") => Self::Object,
            (Self::Root, b"error") => Self::Error,
            (Self::Root, b"choices") => Self::Choice,
            (Self::Root, b"delta") => Self::DeltaOutput,
            (Self::Root, b"message" | b"response") => Self::Envelope,
            (Self::Root | Self::Envelope, b"usage") => Self::Usage,
            (Self::Usage, _) => Self::Count(UsageField::named(key)?),
            (Self::Choice, b"delta" | b"text") => Self::ChoiceOutput,
            (Self::Choice, b"finish_reason") => Self::FinishReason,
            (Self::ChoiceOutput | Self::DeltaOutput, _) if holds_output(key) => self,
            _ => return None,
        })
    }
}

/// Whether `key`, within a delta, leads to text, reasoning or a tool call.
fn holds_output(key: &[u8]) -> bool {
    matches!(key, b"content" | b"text" | b"refusal" | b"audio" | b"transcript")
        || matches!(key, b"reasoning" | b"reasoning_content" | b"thinking")
        || matches!(key, b"tool_calls" | b"function" | b"function_call" | b"name" | b"arguments")
        || key == b"partial_json"
}

/// The `type` of an event in OpenAI's responses or Anthropic's messages.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum EventType {
    MessageStart,
    Delta,
    Last,
    Error,
    /// Of one of these APIs, and with no meaning of its own here.
    Other,
}

impl EventType {
    fn named(name: &str) -> Option<Self> {
        Some(match name {
            "message_start" => Self::MessageStart,
            "content_block_delta" => Self::Delta,
            "message_stop" | "response.completed" | "response.incomplete" => Self::Last,
            "error" | "response.failed" => Self::Error,
            "response.audio.delta" => Self::Other,
            _ if !name.starts_with("response.") => return None,
            _ if name.ends_with(".delta") => Self::Delta,
            _ => Self::Other,
        })
    }
}

#[derive(Debug, Default)]
pub(super) struct Payload {
    /// The meaning of the value that is being read, and of those that enclose it.
    meaning: Meaning,
    enclosing: SmallVec<[Meaning; MAX_LEVELS]>,
    event_type: Option<EventType>,
    /// Whether it has `choices`, or calls itself a response.
    is_openai: bool,
    has_choice_output: bool,
    has_delta_output: bool,
    has_error: bool,
    pub(super) usage: Usage,
    /// Whether `usage` has something else in the place of a count.
    pub(super) has_bad_count: bool,
}

impl Payload {
    pub(super) fn is_of_known_api(&self) -> bool {
        self.is_openai || self.event_type.is_some() || self.has_error || !self.usage.is_empty()
    }

    pub(super) fn has_output(&self) -> bool {
        self.has_choice_output || self.has_delta_output && self.event_type == Some(EventType::Delta)
    }

    pub(super) fn is_message_start(&self) -> bool {
        self.event_type == Some(EventType::MessageStart)
    }

    pub(super) fn is_last_event(&self) -> bool {
        self.event_type == Some(EventType::Last)
    }

    pub(super) fn is_error(&self) -> bool {
        self.has_error || self.event_type == Some(EventType::Error)
    }

    /// `text` is `None` if it is too long to be a word, or is not Unicode.
    fn visit_string(&mut self, text: Option<&str>) {
        match (self.meaning, text) {
            (_, Some("")) => {}
            (Meaning::ChoiceOutput, _) => self.has_choice_output = true,
            (Meaning::DeltaOutput, _) => self.has_delta_output = true,
            (Meaning::Type, Some(name)) => self.event_type = EventType::named(name),
            (Meaning::Object, Some("response")) => self.is_openai = true,
            (Meaning::Error, _) | (Meaning::Object | Meaning::FinishReason, Some("error")) => {
                self.has_error = true;
            }
            _ => {}
        }
    }
}

impl Visitor for Payload {
    fn longest_key(&self) -> usize {
        LONGEST_WORD
    }

    fn select(&mut self, key: &[u8]) -> bool {
        let parent = self.enclosing.last().copied().unwrap_or(Meaning::Root);
        // As in OpenAI's client, an `error` that is null or empty is none.
        self.has_error |= parent == Meaning::Error;
        let Some(meaning) = parent.of_member(key) else { return false };
        self.is_openai |= meaning == Meaning::Choice;
        self.meaning = meaning;
        true
    }

    fn enter(&mut self) -> bool {
        let enters =
            self.enclosing.len() < MAX_LEVELS && !matches!(self.meaning, Meaning::Count(_));
        if enters {
            self.enclosing.push(self.meaning);
        }
        enters
    }

    fn leave(&mut self) {
        self.meaning = self.enclosing.pop().unwrap_or_default();
    }

    fn visit(&mut self, value: JsonValue<'_>) {
        match (self.meaning, value) {
            (_, JsonValue::Null) => {}
            (Meaning::Count(field), JsonValue::Scalar(Ok(number))) => match parse_count(number) {
                Some(count) => self.usage.set(field, count),
                None => self.has_bad_count = true,
            },
            (Meaning::Count(_), _) => self.has_bad_count = true,
            (_, JsonValue::String(text)) => self.visit_string(text.ok()),
            _ => {}
        }
    }
}
