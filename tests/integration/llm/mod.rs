//! Token metrics from the bytes of a language model's API.

#![cfg(all(feature = "axum", feature = "llm"))]

mod answers;
mod clients;
mod exchange;
mod gateway;
mod llama;
mod streams;
mod unreadable;
mod waits;
mod whole;

const INPUT: &str = "http_input_tokens_total";
const OUTPUT: &str = "http_output_tokens_total";
const FIRST_TOKEN: &str = "http_time_to_first_token_seconds_count";
const BETWEEN_TOKENS: &str = "http_time_between_tokens_seconds_count";
const PER_TOKEN: &str = "http_time_per_output_token_seconds_count";
const UNREADABLE: &str = "http_metrics_unreadable_answers_total";
