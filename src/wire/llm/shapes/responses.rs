//! OpenAI's responses. The first and last events of a stream hold a whole response.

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
            ("delta", Fact::DeltaText),
            // A tool call with no arguments has no delta.
            ("item.name", Fact::DeltaText),
        ],
    },
    FactTable {
        under: &["", "response"],
        facts: &[
            ("object", Fact::Word(object)),
            ("model", Fact::Model),
            ("status", Fact::Word(status)),
            ("incomplete_details.reason", Fact::Word(incomplete_reason)),
        ],
    },
    FactTable {
        under: &["item", "output", "response.output"],
        facts: &[
            ("type", Fact::Word(item_type)),
            ("execution", Fact::Word(tool_search_execution)),
            ("environment.type", Fact::Word(shell_environment)),
        ],
    },
    FactTable {
        under: &["usage", "response.usage"],
        facts: &[
            ("", Fact::Shows(Sign::Usage)),
            ("input_tokens", Fact::Count(Count::Input)),
            ("output_tokens", Fact::Count(Count::Output)),
            ("total_tokens", Fact::Count(Count::Total)),
            ("input_tokens_details.cached_tokens", Fact::Count(Count::CacheRead)),
            ("input_tokens_details.cache_write_tokens", Fact::Count(Count::CacheWrite)),
            ("output_tokens_details.reasoning_tokens", Fact::Count(Count::Reasoning)),
        ],
    },
];

fn event_type(word: &str) -> &'static [Sign] {
    let Some(event) = word.strip_prefix("response.") else {
        return if word == "keepalive" { &[Sign::KeepAlive] } else { &[] };
    };
    match event {
        "output_text.delta" | "output_item.added" => &[Sign::Known, Sign::Delta(Reply)],
        "completed" => &[Sign::Known, Sign::Last, Sign::Finish(FinishReason::Stop)],
        "incomplete" => &[Sign::Known, Sign::Last],
        "failed" => &[Sign::Known, Sign::Error],
        "audio.delta" | "shell_call_output_content.delta" | "compaction.compacting" => {
            &[Sign::Known, Sign::Progress]
        }
        _ if event.ends_with(".delta") && event.starts_with("reasoning") => {
            &[Sign::Known, Sign::Delta(Reasoning)]
        }
        _ if event.ends_with(".delta") => &[Sign::Known, Sign::Delta(Reply)],
        // The steps of the server's own tools, such as `web_search_call.searching`.
        _ if event.contains("_call.") || event.starts_with("mcp_") => {
            &[Sign::Known, Sign::Progress]
        }
        _ => &[Sign::Known],
    }
}

fn item_type(word: &str) -> &'static [Sign] {
    match word {
        "message" => &[],
        // The tools that the client has to run.
        "function_call" | "custom_tool_call" | "computer_call" | "local_shell_call"
        | "apply_patch_call" => &[Sign::ToolCall, Sign::Progress],
        "shell_call" => &[Sign::ShellCall, Sign::Progress],
        "shell_call_output" => &[Sign::HostedShell, Sign::Progress],
        _ => &[Sign::Progress],
    }
}

fn tool_search_execution(word: &str) -> &'static [Sign] {
    if word == "client" { &[Sign::ToolCall] } else { &[] }
}

fn shell_environment(word: &str) -> &'static [Sign] {
    if word == "container_reference" { &[Sign::HostedShell] } else { &[] }
}

fn object(word: &str) -> &'static [Sign] {
    if word == "response" { &[Sign::Known] } else { &[] }
}

fn status(word: &str) -> &'static [Sign] {
    match word {
        "completed" => &[Sign::Finish(FinishReason::Stop)],
        "cancelled" => &[Sign::Finish(FinishReason::Other)],
        "failed" => &[Sign::Error],
        _ => &[],
    }
}

fn incomplete_reason(word: &str) -> &'static [Sign] {
    match word {
        "max_output_tokens" | "max_tokens" => &[Sign::Finish(FinishReason::Length)],
        "content_filter" => &[Sign::Finish(FinishReason::Filtered)],
        _ => &[Sign::Finish(FinishReason::Other)],
    }
}
