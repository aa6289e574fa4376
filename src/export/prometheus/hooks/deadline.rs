//! How long a scrape waits for its hooks.

use std::time::Duration;

use http::HeaderMap;

use crate::util::clock::Seconds;

/// The timeout of a scraper that states none. It is Prometheus's default.
const DEFAULT_TIMEOUT: Seconds = 10.0;

/// The longest that a scrape waits for all its hooks, apart from their grace.
const TIME_LIMIT: Seconds = 5.0;

/// The most that a hook still gets when an earlier one has used up the scrape's time.
pub(super) const GRACE: Seconds = 0.5;

/// When a scrape goes on without its hooks. A scraper is answered before it gives up, or one hook
/// that hangs would cost it every metric.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Deadline {
    for_hooks: Seconds,
    /// What is left of the scraper's timeout after this is for rendering and sending.
    for_grace: Seconds,
}

impl Deadline {
    /// The deadline of a scrape that starts `now`, with these request headers.
    pub(crate) fn new(headers: &HeaderMap, now: Seconds) -> Self {
        let timeout = headers
            .get("x-prometheus-scrape-timeout-seconds")
            .and_then(|value| value.to_str().ok()?.parse::<Seconds>().ok())
            .filter(|timeout| *timeout > 0.0)
            .unwrap_or(DEFAULT_TIMEOUT);
        Self { for_hooks: now + TIME_LIMIT.min(0.8 * timeout), for_grace: now + 0.9 * timeout }
    }

    /// The time that a hook gets if it starts `now`. A grace is at most half of what is left, so
    /// any number of hooks can hang.
    pub(super) fn time_for_a_hook(self, now: Seconds) -> Duration {
        let grace = ((self.for_grace - now) / 2.0).clamp(0.0, GRACE);
        Duration::from_secs_f64(grace.max(self.for_hooks - now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn deadline(timeout: &str) -> Deadline {
        let mut headers = HeaderMap::new();
        headers.insert("x-prometheus-scrape-timeout-seconds", timeout.parse().unwrap());
        Deadline::new(&headers, 0.0)
    }

    #[test]
    fn only_a_short_valid_timeout_lowers_the_limit() {
        let limit = |timeout| deadline(timeout).time_for_a_hook(0.0).as_secs_f64();
        assert_eq!(limit("2.5"), 2.0);
        for timeout in ["10", "1.8e19", "1e300", "inf", "NaN", "-1", "0", "", "soon"] {
            assert_eq!(limit(timeout), TIME_LIMIT, "{timeout}");
        }
    }

    #[test]
    fn hooks_that_all_hang_each_get_some_time_and_end_within_the_timeout() {
        for timeout in [0.25, 1.0, 5.0, 10.0] {
            let deadline = deadline(&timeout.to_string());
            let mut now = 0.0;
            for _ in 0..12 {
                let time = deadline.time_for_a_hook(now);
                assert!(!time.is_zero());
                now += time.as_secs_f64();
            }
            assert!(now < 0.9 * timeout, "{now} of {timeout}");
        }
    }
}
