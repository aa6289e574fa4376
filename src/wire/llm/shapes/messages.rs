//! Anthropic's messages. The first event of a stream holds an empty message, and `message_delta`
//! gives running totals.

use super::{Fact, FactTable, Sign};
use crate::wire::{
    FinishReason,
    llm::{
        counts::Count,
        finding::TokenKind::{Reasoning, Reply},
    },
};

pub(super) const SHAPE: &[FactTable] = &[
    FactTable {
        under: &[""],
        facts: &[
            ("type", Fact::Word(event_type)),
            ("content_block.type", Fact::Word(block_type)),
            ("content_block.text", Fact::Text(Reply)),
            // A tool call with no arguments has no delta.
            ("content_block.name", Fact::Text(Reply)),
            ("delta.text", Fact::Text(Reply)),
            ("delta.partial_json", Fact::Text(Reply)),
            ("delta.thinking", Fact::Text(Reasoning)),
            ("delta.signature", Fact::Shows(Sign::Progress)),
            // The summary of a context that was compacted.
            ("delta.content", Fact::Shows(Sign::Progress)),
        ],
    },
    FactTable {
        under: &["", "message", "delta"],
        facts: &[("stop_reason", Fact::Word(stop_reason))],
    },
    FactTable { under: &["", "message"], facts: &[("model", Fact::Model)] },
    // A block that marks where another model took over from one that declined.
    FactTable { under: &["content", "content_block"], facts: &[("to.model", Fact::Model)] },
    FactTable {
        under: &["usage", "message.usage"],
        facts: &[
            ("", Fact::Shows(Sign::Usage)),
            ("input_tokens", Fact::Count(Count::Input)),
            ("cache_read_input_tokens", Fact::Count(Count::CacheReadApart)),
            ("cache_creation_input_tokens", Fact::Count(Count::CacheWriteApart)),
            ("output_tokens", Fact::Count(Count::Output)),
            ("output_tokens_details.thinking_tokens", Fact::Count(Count::Reasoning)),
        ],
    },
    FactTable {
        under: &["usage.iterations", "message.usage.iterations"],
        facts: &[
            ("", Fact::Step),
            ("type", Fact::Word(iteration_type)),
            ("input_tokens", Fact::StepCount(Count::Input)),
            ("cache_read_input_tokens", Fact::StepCount(Count::CacheReadApart)),
            ("cache_creation_input_tokens", Fact::StepCount(Count::CacheWriteApart)),
            ("output_tokens", Fact::StepCount(Count::Output)),
        ],
    },
];

fn event_type(word: &str) -> &'static [Sign] {
    match word {
        "message"
        | "message_start"
        | "message_delta"
        | "content_block_start"
        | "content_block_delta"
        | "content_block_stop" => &[Sign::Known],
        "message_stop" => &[Sign::Known, Sign::Last],
        "ping" => &[Sign::KeepAlive],
        _ => &[],
    }
}

fn block_type(word: &str) -> &'static [Sign] {
    match word {
        "text" | "thinking" => &[],
        // Such as the result of one of the server's own tools.
        _ => &[Sign::Progress],
    }
}

fn stop_reason(word: &str) -> &'static [Sign] {
    match word {
        "end_turn" | "stop_sequence" => &[Sign::Finish(FinishReason::Stop)],
        "max_tokens" | "model_context_window_exceeded" => &[Sign::Finish(FinishReason::Length)],
        "tool_use" => &[Sign::Finish(FinishReason::ToolCall)],
        "refusal" => &[Sign::Finish(FinishReason::Filtered)],
        _ => &[Sign::Finish(FinishReason::Other)],
    }
}

fn iteration_type(word: &str) -> &'static [Sign] {
    match word {
        // After a fallback, the answer's own counts cover only the last model's attempt.
        "message" | "fallback_message" => &[],
        "compaction" | "advisor_message" => &[Sign::ExtraStep],
        // Whether the answer's own counts cover it is not known.
        _ => &[Sign::BadCount],
    }
}
