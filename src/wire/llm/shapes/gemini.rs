//! Gemini's `generateContent`. Each event of a stream looks like a whole answer, and the one with
//! the finish reason is the last of its candidate.

use super::{Fact, FactTable, Sign};
use crate::wire::{
    FinishReason,
    llm::{counts::Count, finding::TokenKind::Reply},
};

pub(super) const SHAPE: &[FactTable] = &[
    FactTable {
        under: &[""],
        facts: &[
            ("candidates", Fact::Key(Sign::Known)),
            ("promptFeedback", Fact::Key(Sign::Known)),
            ("usageMetadata", Fact::Key(Sign::Known)),
            ("modelVersion", Fact::Model),
            ("candidates", Fact::Shows(Sign::Choice)),
            ("candidates.finishReason", Fact::Word(finish_reason)),
            ("promptFeedback.blockReason", Fact::Word(block_reason)),
        ],
    },
    FactTable {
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
    FactTable {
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
        "STOP" => &[Sign::LastOfChoice, Sign::Finish(FinishReason::Stop)],
        "MAX_TOKENS" | "CONTINUATION" => &[Sign::LastOfChoice, Sign::Finish(FinishReason::Length)],
        "SAFETY"
        | "RECITATION"
        | "BLOCKLIST"
        | "PROHIBITED_CONTENT"
        | "SPII"
        | "IMAGE_SAFETY"
        | "IMAGE_PROHIBITED_CONTENT"
        | "IMAGE_RECITATION"
        | "ESCALATION"
        | "MODEL_ARMOR" => &[Sign::LastOfChoice, Sign::Finish(FinishReason::Filtered)],
        _ => &[Sign::LastOfChoice, Sign::Finish(FinishReason::Other)],
    }
}

fn block_reason(word: &str) -> &'static [Sign] {
    match word {
        "BLOCK_REASON_UNSPECIFIED" | "BLOCKED_REASON_UNSPECIFIED" => &[],
        _ => &[Sign::Last, Sign::Finish(FinishReason::Filtered)],
    }
}
