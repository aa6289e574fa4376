//! Gemini's `generateContent`. Each event of a stream looks like a whole answer, and the one with
//! the finish reason is the last.

use crate::{
    finish_reason::FinishReason,
    llm::{
        counts::Count,
        fact::{Fact, Sign, Table},
        finding::TokenKind::Reply,
    },
};

pub(super) const SHAPE: &[Table] = &[
    Table {
        under: &[""],
        facts: &[
            ("candidates", Fact::Known),
            ("promptFeedback", Fact::Known),
            ("usageMetadata", Fact::Known),
            ("modelVersion", Fact::Model),
            ("candidates.finishReason", Fact::Word(finish_reason)),
            ("promptFeedback.blockReason", Fact::Word(block_reason)),
        ],
    },
    Table {
        under: &["candidates.content.parts"],
        facts: &[
            ("text", Fact::Text(Reply)),
            ("thought", Fact::Shows(Sign::Thought)),
            ("inlineData", Fact::Shows(Sign::Token(Reply))),
            ("executableCode", Fact::Shows(Sign::Token(Reply))),
            ("functionCall", Fact::Shows(Sign::Token(Reply))),
            ("functionCall", Fact::Shows(Sign::ToolCall)),
            // The steps of the server's own tools.
            ("codeExecutionResult", Fact::Shows(Sign::Progress)),
            ("toolCall", Fact::Shows(Sign::Progress)),
            ("toolResponse", Fact::Shows(Sign::Progress)),
        ],
    },
    Table {
        under: &["usageMetadata"],
        facts: &[
            ("promptTokenCount", Fact::Count(Count::Prompt)),
            ("toolUsePromptTokenCount", Fact::Count(Count::ToolPrompt)),
            ("cachedContentTokenCount", Fact::Count(Count::CacheRead)),
            ("candidatesTokenCount", Fact::Count(Count::Output)),
            ("thoughtsTokenCount", Fact::Count(Count::ReasoningApart)),
            ("totalTokenCount", Fact::Count(Count::Total)),
        ],
    },
];

fn finish_reason(word: &str) -> &'static [Sign] {
    match word {
        "FINISH_REASON_UNSPECIFIED" => &[],
        "STOP" => &[Sign::Last, Sign::Finish(FinishReason::Stop)],
        "MAX_TOKENS" | "CONTINUATION" => &[Sign::Last, Sign::Finish(FinishReason::Length)],
        "SAFETY"
        | "RECITATION"
        | "BLOCKLIST"
        | "PROHIBITED_CONTENT"
        | "SPII"
        | "IMAGE_SAFETY"
        | "IMAGE_PROHIBITED_CONTENT"
        | "IMAGE_RECITATION"
        | "ESCALATION"
        | "MODEL_ARMOR" => &[Sign::Last, Sign::Finish(FinishReason::Filtered)],
        _ => &[Sign::Last, Sign::Finish(FinishReason::Other)],
    }
}

fn block_reason(word: &str) -> &'static [Sign] {
    match word {
        "BLOCK_REASON_UNSPECIFIED" | "BLOCKED_REASON_UNSPECIFIED" => &[],
        _ => &[Sign::Last, Sign::Finish(FinishReason::Filtered)],
    }
}
