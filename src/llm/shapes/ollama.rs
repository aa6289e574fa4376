//! Ollama's own chat, generate and embed. A stream has one object on each line.

use crate::{
    finish_reason::FinishReason,
    llm::{
        counts::Count,
        fact::{Fact, Sign, Table},
        finding::TokenKind::{Reasoning, Reply},
    },
};

pub(super) const SHAPE: &[Table] = &[Table {
    under: &[""],
    facts: &[
        ("done", Fact::Word(done)),
        ("done_reason", Fact::Word(done_reason)),
        ("model", Fact::Model),
        ("response", Fact::Text(Reply)),
        ("thinking", Fact::Text(Reasoning)),
        ("message.content", Fact::Text(Reply)),
        ("message.thinking", Fact::Text(Reasoning)),
        ("message.tool_calls", Fact::Shows(Sign::Token(Reply))),
        ("message.tool_calls", Fact::Shows(Sign::ToolCall)),
        ("prompt_eval_count", Fact::Count(Count::Prompt)),
        ("eval_count", Fact::Count(Count::Output)),
    ],
}];

fn done(word: &str) -> &'static [Sign] {
    match word {
        "true" => &[Sign::Known, Sign::Last],
        "false" => &[Sign::Known, Sign::Unfinished],
        _ => &[],
    }
}

fn done_reason(word: &str) -> &'static [Sign] {
    match word {
        "stop" => &[Sign::Finish(FinishReason::Stop)],
        "length" => &[Sign::Finish(FinishReason::Length)],
        _ => &[Sign::Finish(FinishReason::Other)],
    }
}
