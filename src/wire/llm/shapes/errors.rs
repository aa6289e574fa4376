//! Errors in an answer whose status is 200. Gateways mix the APIs' forms, so these are for all.

use super::{Fact, FactTable, Sign};

pub(super) const SHAPE: &[FactTable] = &[
    FactTable {
        under: &["", "response", "choices", "x_groq"],
        // As in OpenAI's client, an `error` that is null or empty is none.
        facts: &[("error", Fact::Shows(Sign::Error))],
    },
    FactTable { under: &[""], facts: &[("type", Fact::Word(kind)), ("object", Fact::Word(kind))] },
    FactTable {
        under: &["", "error", "response.error", "choices.error"],
        facts: &[
            ("type", Fact::Word(cause)),
            ("code", Fact::Word(cause)),
            ("status", Fact::Word(cause)),
            ("error_type", Fact::Word(cause)),
            ("code", Fact::ErrorStatus),
            ("status", Fact::ErrorStatus),
            ("status_code", Fact::ErrorStatus),
            ("http_status_code", Fact::ErrorStatus),
        ],
    },
];

fn kind(word: &str) -> &'static [Sign] {
    if word == "error" { &[Sign::Error] } else { &[] }
}

/// The causes that would have had a 4xx status, had they been known before the response began.
fn cause(word: &str) -> &'static [Sign] {
    match word {
        // Anthropic's types, of which OpenAI and llama.cpp use some.
        "authentication_error" | "billing_error" | "permission_error" | "not_found_error"
        | "request_too_large" | "rate_limit_error" | "conflict_error"
        // OpenAI's codes.
        | "context_length_exceeded" | "insufficient_quota" | "rate_limit_exceeded"
        | "model_not_found" | "content_filter" | "data_residency_mismatch" | "image_too_large"
        | "image_too_small" | "image_parse_error" | "image_file_too_large" | "image_file_not_found"
        | "empty_image_file" | "failed_to_download_image"
        // Google's statuses.
        | "INVALID_ARGUMENT" | "FAILED_PRECONDITION" | "OUT_OF_RANGE" | "UNAUTHENTICATED"
        | "PERMISSION_DENIED" | "NOT_FOUND" | "RESOURCE_EXHAUSTED"
        // vLLM, llama.cpp and Text Generation Inference.
        | "BadRequestError" | "exceed_context_size_error" | "validation" => &[Sign::BlamesClient],
        // Providers keep adding names of these forms. A client must not be able to fail a request
        // by finding one that is not listed.
        _ if word.starts_with("invalid_") || word.starts_with("unsupported_") => {
            &[Sign::BlamesClient]
        }
        _ if word.ends_with("_policy") || word.ends_with("_policy_violation") => {
            &[Sign::BlamesClient]
        }
        _ => &[],
    }
}
