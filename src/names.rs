//! The layer's metric names, before any prefix or renaming.
//!
//! Pass them to setters such as [`labels_for`](crate::MetricsBuilder::labels_for) and
//! [`buckets_for`](crate::MetricsBuilder::buckets_for). The *request labels* are `method`,
//! `route`, `status`, `signature` and any that the builder adds.

/// Counter of finished requests, by the request labels.
pub const REQUESTS: &str = "http_requests_total";

/// Histogram of the time to the end of the response body, by the request labels.
pub const DURATION: &str = "http_request_duration_seconds";

/// Histogram of the time to the first byte of a body of unknown length, by the request labels.
pub const FIRST_BYTE: &str = "http_time_to_first_byte_seconds";

/// Histogram of the time to [`mark_first_token`](crate::RequestMetrics::mark_first_token), by the
/// request labels.
pub const FIRST_TOKEN: &str = "http_time_to_first_token_seconds";

/// Histogram of the time between calls of [`mark_tokens`](crate::RequestMetrics::mark_tokens), by
/// the request labels.
pub const BETWEEN_TOKENS: &str = "http_time_between_tokens_seconds";

/// Counter of the tokens given to [`mark_tokens`](crate::RequestMetrics::mark_tokens), by the
/// request labels.
pub const OUTPUT_TOKENS: &str = "http_output_tokens_total";

/// Counter of requests that did not run to their end, by the request labels and `reason`.
pub const INCOMPLETE: &str = "http_requests_incomplete_total";

/// Gauge of requests whose response has not ended, by `route`.
pub const IN_FLIGHT: &str = "http_requests_in_flight";

/// Counter of the bodies of unknown length that have sent a first byte and gone on, by `route`.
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

/// Counter of the times that a scrape went on without one of its hooks, by `reason`: `panic`,
/// `timeout` or `no_thread`.
pub const HOOK_FAILURES: &str = "http_metrics_hook_failures_total";

/// Gauge of the label sets charged to the budget of [`DURATION`].
pub const LABEL_SETS: &str = "http_metrics_label_sets";

/// Gauge of that budget's size.
pub const LABEL_SETS_LIMIT: &str = "http_metrics_label_sets_limit";
