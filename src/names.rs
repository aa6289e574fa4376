//! The layer's metric names, before any prefix or renaming.
//!
//! Pass them to setters such as [`labels_for`](crate::MetricsBuilder::labels_for) and
//! [`buckets_for`](crate::MetricsBuilder::buckets_for). The *request labels* are `method`,
//! `route`, `status`, `signature`, `grpc_status` and any that the builder adds.

/// Counter of finished requests, by the request labels.
pub const REQUESTS: &str = "http_requests_total";

/// Histogram of the time to the end of the response body, by the request labels.
pub const DURATION: &str = "http_request_duration_seconds";

/// Histogram of the time to the first byte of a stream, by the request labels.
pub const FIRST_BYTE: &str = "http_time_to_first_byte_seconds";

/// Histogram of the time to [`mark_first_token`](crate::RequestMetrics::mark_first_token), by the
/// request labels.
pub const FIRST_TOKEN: &str = "http_time_to_first_token_seconds";

/// Histogram of the time from one chunk of tokens to the next, by the request labels. A chunk is a
/// call of [`mark_tokens`](crate::RequestMetrics::mark_tokens), or an event on one of `llm_routes`.
pub const BETWEEN_TOKENS: &str = "http_time_between_tokens_seconds";

/// Counter of the tokens generated on `llm_routes` or given to
/// [`mark_tokens`](crate::RequestMetrics::mark_tokens), by the request labels.
pub const OUTPUT_TOKENS: &str = "http_output_tokens_total";

/// Counter of requests that did not run to their end, by the request labels and `reason`.
pub const INCOMPLETE: &str = "http_requests_incomplete_total";

/// Gauge of requests whose response has not ended, by `route`.
pub const IN_FLIGHT: &str = "http_requests_in_flight";

/// Counter of the streams that have sent a first byte and gone on, by `route`.
/// Less [`STREAMS_ENDED`], it is the requests in flight that no longer wait.
///
/// Both are off if [`FIRST_BYTE`] or [`IN_FLIGHT`] is.
pub const STREAMS_STARTED: &str = "http_streams_started_total";

/// Counter of those of [`STREAMS_STARTED`] that have ended, by `route`.
pub const STREAMS_ENDED: &str = "http_streams_ended_total";

/// Opt-in histogram of the request body bytes that the app read, by the request labels.
pub const REQUEST_SIZE: &str = "http_request_size_bytes";

/// Opt-in histogram of the response body bytes sent, by the request labels.
pub const RESPONSE_SIZE: &str = "http_response_size_bytes";

/// Counter of requests that had a label folded to `_OTHER`, by `label` and
/// [`reason`](crate::manual::cardinality#why-a-label-was-folded).
pub const OVERFLOW: &str = "http_metrics_overflow_total";

/// Counter of the labels that a 2xx, or an error like one that has had a 2xx, lost to a limit. It
/// is by `label`, and `reason` names the limit.
pub const OVERFLOW_SERVED: &str = "http_metrics_overflow_served_total";

/// Counter of the uses of the app's own metrics that were dropped or folded, by `reason`.
pub const APP_REFUSED: &str = "http_metrics_app_refused_total";

/// Counter of the times that a hook of `on_end` panicked, or that a scrape went on without one of
/// its hooks. `reason` is `panic`, `timeout` or `no_thread`.
pub const HOOK_FAILURES: &str = "http_metrics_hook_failures_total";

/// Gauge of the label sets charged to the budget of [`DURATION`].
pub const LABEL_SETS: &str = "http_metrics_label_sets";

/// Gauge of that budget's size.
pub const LABEL_SETS_LIMIT: &str = "http_metrics_label_sets_limit";

/// Gauge that is 1 once any metric's [budget](crate::manual::cardinality#the-budget) has had no room
/// for a kind of traffic, and 0 after something is freed. `reason` names the kind.
pub const SHARE_FULL: &str = "http_metrics_share_full";

/// Opt-in counter of the requests that have [arrived](crate::MetricsBuilder::requests_started), by
/// the labels of [`IN_FLIGHT`].
pub const STARTED: &str = "http_requests_started_total";

/// Counter of the ended requests that had an [objective](crate::Objective), by `route`, `signature`,
/// `model` if there is such a label, and `outcome`.
pub const OUTCOMES: &str = "http_request_outcomes_total";

/// Gauge of the open requests whose present wait is past
/// [`stalled_after`](crate::Objective::stalled_after), by `route`.
pub const STALLED: &str = "http_requests_stalled";

/// Gauge of the longest present wait of an open request that has an objective, by `route`.
pub const LONGEST_WAIT: &str = "http_request_longest_wait_seconds";

/// Gauge of the share of requests that an objective lets be `failed` or `slow`, by `route` and
/// `outcome`.
pub const BUDGET_RATIO: &str = "http_request_budget_ratio";

/// Gauge of the open [sessions](crate::RequestMetrics::session), by `route`.
pub const SESSIONS_OPEN: &str = "http_sessions_open";

/// Histogram of the length of ended sessions, by `route`.
pub const SESSION_DURATION: &str = "http_session_duration_seconds";

/// Counter of the tokens in prompts on `llm_routes`, cached ones included, by the request labels.
pub const INPUT_TOKENS: &str = "http_input_tokens_total";

/// Histogram of each stream's mean time per output token after the first, on `llm_routes`, by the
/// request labels.
pub const TIME_PER_TOKEN: &str = "http_time_per_output_token_seconds";

/// Counter of the part of [`INPUT_TOKENS`] that a cache gave.
pub const CACHE_READ_TOKENS: &str = "http_cache_read_tokens_total";

/// Counter of the part of [`INPUT_TOKENS`] that was written to a cache.
pub const CACHE_WRITE_TOKENS: &str = "http_cache_write_tokens_total";

/// Counter of the part of [`OUTPUT_TOKENS`] that was reasoning.
pub const REASONING_TOKENS: &str = "http_reasoning_tokens_total";

/// Counter of the answers on `llm_routes` that gave a finish reason, by the request labels and
/// `finish_reason`.
pub const ANSWERS: &str = "http_answers_total";

/// Counter of the answers of language models that could not be read, by `route`,
/// [`reason`](crate::manual::model_serving#what-the-layer-can-read) and, for a call, `client`.
pub const UNREADABLE_ANSWERS: &str = "http_metrics_unreadable_answers_total";

/// Counter of ended outbound calls, by the labels of [`CLIENT_DURATION`], `outcome` and `reason`.
pub const CLIENT_REQUESTS: &str = "http_client_requests_total";

/// Histogram of the time to the end of an outbound call's response body, by `client`, `method`,
/// `route`, `status`, `grpc_status` and, for a language model, `model`.
pub const CLIENT_DURATION: &str = "http_client_request_duration_seconds";

/// Gauge of the outbound calls whose response has not ended, by `client`, `method` and `route`.
pub const CLIENT_IN_FLIGHT: &str = "http_client_requests_in_flight";

/// [`INPUT_TOKENS`] for the calls of an `llm()` client, by `client`, `route` and `model`.
pub const CLIENT_INPUT_TOKENS: &str = "http_client_input_tokens_total";

/// [`OUTPUT_TOKENS`] for the calls of an `llm()` client.
pub const CLIENT_OUTPUT_TOKENS: &str = "http_client_output_tokens_total";

/// [`CACHE_READ_TOKENS`] for the calls of an `llm()` client.
pub const CLIENT_CACHE_READ_TOKENS: &str = "http_client_cache_read_tokens_total";

/// [`CACHE_WRITE_TOKENS`] for the calls of an `llm()` client.
pub const CLIENT_CACHE_WRITE_TOKENS: &str = "http_client_cache_write_tokens_total";

/// [`REASONING_TOKENS`] for the calls of an `llm()` client.
pub const CLIENT_REASONING_TOKENS: &str = "http_client_reasoning_tokens_total";

/// [`ANSWERS`] for the calls of an `llm()` client.
pub const CLIENT_ANSWERS: &str = "http_client_answers_total";

/// [`FIRST_TOKEN`] for the calls of an `llm()` client.
pub const CLIENT_FIRST_TOKEN: &str = "http_client_time_to_first_token_seconds";

/// [`TIME_PER_TOKEN`] for the calls of an `llm()` client.
pub const CLIENT_TIME_PER_TOKEN: &str = "http_client_time_per_output_token_seconds";
