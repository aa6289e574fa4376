//! How long a scrape waits for its hooks.

use std::time::{Duration, Instant};

use http::HeaderMap;

/// The longest that one scrape waits for all its hooks. It is half of Prometheus's default timeout.
pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(5);

/// What each hook still gets when an earlier one has used up the scrape's time.
pub(super) const GRACE: Duration = Duration::from_millis(500);

/// The share of a scraper's timeout that hooks may take. The rest is for rendering and sending.
const SHARE_OF_TIMEOUT: f64 = 0.8;

/// The time for the hooks of a scrape with these request headers. A scraper that says when it will
/// give up is answered before that, or one hook that hangs would cost it every metric.
pub(crate) fn time_limit(headers: &HeaderMap) -> Duration {
    let timeout = headers
        .get("x-prometheus-scrape-timeout-seconds")
        .and_then(|value| value.to_str().ok()?.parse().ok())
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
        .filter(|timeout| !timeout.is_zero());
    timeout.map_or(TIME_LIMIT, |timeout| timeout.mul_f64(SHARE_OF_TIMEOUT).min(TIME_LIMIT))
}

/// The deadline of a hook that starts now, in a scrape with this deadline.
pub(super) fn with_grace(deadline: Instant) -> Instant {
    deadline.max(Instant::now() + GRACE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_short_valid_timeout_lowers_the_limit() {
        let limit = |timeout: &str| {
            let mut headers = HeaderMap::new();
            headers.insert("x-prometheus-scrape-timeout-seconds", timeout.parse().unwrap());
            time_limit(&headers)
        };
        assert_eq!(limit("2.5"), Duration::from_secs(2));
        for timeout in ["10", "1.8e19", "1e300", "inf", "NaN", "-1", "0", "", "soon"] {
            assert_eq!(limit(timeout), TIME_LIMIT, "{timeout}");
        }
    }
}
