//! Ollama's own chat, generate and embed. A stream has one object on each line.

use super::{Fact, FactTable, Sign};
use crate::wire::{
    FinishReason,
    llm::{
        counts::Count,
        finding::TokenKind::{Reasoning, Reply},
    },
};

pub(super) const SHAPE: &[FactTable] = &[FactTable {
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
        ("tool_calls", Fact::Shows(Sign::Token(Reply))),
        ("tool_calls", Fact::Shows(Sign::ToolCall)),
        ("embeddings", Fact::Key(Sign::Embeddings)),
        ("prompt_eval_count", Fact::Count(Count::Prompt)),
        ("prompt_eval_cached_count", Fact::Count(Count::CacheRead)),
        ("eval_count", Fact::Count(Count::Output)),
    ],
}];

fn done(word: &str) -> &'static [Sign] {
    match word {
        "true" => &[Sign::Known, Sign::Last, Sign::OmitsZeros],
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
