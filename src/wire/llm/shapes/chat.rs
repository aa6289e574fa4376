//! OpenAI's chat completions, legacy completions and embeddings, and the many servers that copy
//! them. A stream ends in `[DONE]`.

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
            ("choices", Fact::Key(Sign::Known)),
            ("choices.finish_reason", Fact::Word(finish_reason)),
            ("choices", Fact::Shows(Sign::Choice)),
            ("choices.text", Fact::Text(Reply)),
            ("data.embedding", Fact::Key(Sign::Known)),
            ("data.embedding", Fact::Key(Sign::Embeddings)),
            ("model", Fact::Model),
            ("object", Fact::Word(object)),
        ],
    },
    FactTable {
        under: &["choices.delta"],
        facts: &[
            ("content", Fact::Text(Reply)),
            ("refusal", Fact::Text(Reply)),
            ("audio.transcript", Fact::Text(Reply)),
            ("tool_calls.function.name", Fact::Text(Reply)),
            ("tool_calls.function.arguments", Fact::Text(Reply)),
            ("tool_calls.custom.name", Fact::Text(Reply)),
            ("tool_calls.custom.input", Fact::Text(Reply)),
            ("function_call.name", Fact::Text(Reply)),
            ("function_call.arguments", Fact::Text(Reply)),
            ("reasoning", Fact::Text(Reasoning)),
            ("reasoning_content", Fact::Text(Reasoning)),
            ("reasoning_text", Fact::Text(Reasoning)),
            ("thinking", Fact::Text(Reasoning)),
            ("audio.data", Fact::Shows(Sign::Progress)),
            // Mistral gives the content as parts.
            ("content.text", Fact::Text(Reply)),
            ("content.thinking", Fact::Text(Reasoning)),
            ("content.thinking.text", Fact::Text(Reasoning)),
            // OpenRouter.
            ("reasoning_details.text", Fact::Text(Reasoning)),
            ("reasoning_details.summary", Fact::Text(Reasoning)),
            ("images", Fact::Shows(Sign::Token(Reply))),
            // Groq runs tools itself.
            ("executed_tools", Fact::Shows(Sign::Progress)),
        ],
    },
    FactTable {
        // The others are where Groq and Moonshot put a stream's usage.
        under: &["usage", "x_groq.usage", "choices.usage"],
        facts: &[
            ("", Fact::Shows(Sign::Usage)),
            ("prompt_tokens", Fact::Count(Count::Prompt)),
            ("completion_tokens", Fact::Count(Count::Output)),
            ("total_tokens", Fact::Count(Count::Total)),
            ("prompt_tokens_details.audio_tokens", Fact::Count(Count::AudioInput)),
            ("prompt_tokens_details.cached_tokens", Fact::Count(Count::CacheRead)),
            ("prompt_tokens_details.cache_write_tokens", Fact::Count(Count::CacheWrite)),
            ("completion_tokens_details.reasoning_tokens", Fact::Count(Count::Reasoning)),
            // Other providers' names for the same.
            ("prompt_cache_hit_tokens", Fact::Count(Count::CacheRead)),
            ("num_cached_tokens", Fact::Count(Count::CacheRead)),
            ("cached_tokens", Fact::Count(Count::CacheRead)),
            ("prompt_tokens_details.cache_creation_tokens", Fact::Count(Count::CacheWrite)),
            ("prompt_tokens_details.cache_creation_input_tokens", Fact::Count(Count::CacheWrite)),
            ("prompt_tokens_details.created_cache_tokens", Fact::Count(Count::CacheWrite)),
            ("reasoning_tokens", Fact::Count(Count::Reasoning)),
        ],
    },
];

fn finish_reason(word: &str) -> &'static [Sign] {
    match word {
        "stop" | "STOP" | "eos" | "eos_token" | "stop_sequence" | "end_turn" => {
            &[Sign::Finish(FinishReason::Stop)]
        }
        "length" | "model_length" | "max_tokens" | "MAX_TOKENS" => {
            &[Sign::Finish(FinishReason::Length)]
        }
        "tool_calls" | "function_call" | "tool_use" => &[Sign::Finish(FinishReason::ToolCall)],
        "content_filter" | "sensitive" => &[Sign::Finish(FinishReason::Filtered)],
        "error" | "abort" | "network_error" | "insufficient_system_resource" => {
            &[Sign::Finish(FinishReason::Other), Sign::Error]
        }
        _ => &[Sign::Finish(FinishReason::Other)],
    }
}

fn object(word: &str) -> &'static [Sign] {
    match word {
        // Perplexity sends this in place of `[DONE]`.
        "chat.completion.done" => &[Sign::Last],
        _ => &[],
    }
}
