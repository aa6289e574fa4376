//! Token metrics from the bytes of a language model's API.

#![cfg(all(feature = "axum", feature = "llm"))]

mod answers;
mod clients;
mod encodings;
mod errors;
mod exchange;
mod free_answers;
mod gateway;
mod llama;
mod outbound;
mod pace;
mod reading;
mod routes;
mod shapes;
mod streams;
mod unreadable;
mod usage;
mod waits;
mod whole;

const INPUT: &str = "http_input_tokens_total";
const OUTPUT: &str = "http_output_tokens_total";
const CACHE_READ: &str = "http_cache_read_tokens_total";
const CACHE_WRITE: &str = "http_cache_write_tokens_total";
const REASONING: &str = "http_reasoning_tokens_total";
const ANSWERS: &str = "http_answers_total";
const FIRST_TOKEN: &str = "http_time_to_first_token_seconds_count";
const BETWEEN_TOKENS: &str = "http_time_between_tokens_seconds_count";
const PER_TOKEN: &str = "http_time_per_output_token_seconds_count";
const UNREADABLE: &str = "http_metrics_unreadable_answers_total";
