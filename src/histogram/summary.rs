//! Quantiles in place of buckets.

use std::time::Duration;

use metrics_util::storage;
use quanta::Instant;

/// The count and sum of all samples, and sketches of the recent ones.
#[derive(Debug, Default)]
pub(crate) struct Summary {
    pub(crate) count: u64,
    pub(crate) sum: f64,
    /// A sketch for each [`SPAN`](Self::SPAN), with the time of its first sample, oldest first.
    spans: Vec<(Instant, storage::Summary)>,
}

impl Summary {
    const SPAN: Duration = Duration::from_secs(20);
    const WINDOW: Duration = Duration::from_secs(60);

    /// A sketch that is exact to 0.1% from 1e-9 to 2^63, past which samples are refused. The
    /// library's default spans under three orders of magnitude, so one outlier would move the median.
    fn sketch() -> storage::Summary {
        storage::Summary::new(0.001, 32_768, 1e-9)
    }

    fn forget_old(&mut self, now: Instant) {
        self.spans.retain(|(start, _)| now.saturating_duration_since(*start) < Self::WINDOW);
    }

    pub(crate) fn record(&mut self, value: f64) {
        let now = Instant::now();
        self.count += 1;
        self.sum += value;
        match self.spans.last_mut() {
            Some((start, sketch)) if now.saturating_duration_since(*start) < Self::SPAN => {
                sketch.add(value);
            }
            _ => {
                let mut sketch = Self::sketch();
                sketch.add(value);
                self.forget_old(now);
                self.spans.push((now, sketch));
            }
        }
    }

    /// The quantiles of the last minute's samples. They are NaN if it had none.
    pub(crate) fn quantiles(&mut self, ranks: &[f64]) -> Vec<f64> {
        self.forget_old(Instant::now());
        let mut recent = Self::sketch();
        for (_, sketch) in &self.spans {
            // Only sketches of different precision fail to merge.
            let _ = recent.merge(sketch);
        }
        ranks.iter().map(|rank| recent.quantile(*rank).unwrap_or(f64::NAN)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_summary_has_every_sample_of_the_last_minute_also_after_an_idle_one() {
        let mut summary = Summary::default();
        let (clock, time) = quanta::Clock::mock();
        quanta::with_clock(&clock, || {
            for scale in [1.0, 10.0] {
                time.increment(Duration::from_secs(61));
                for value in 1..=1_000 {
                    time.increment(Duration::from_millis(30));
                    summary.record(scale * f64::from(value));
                }
                let median = summary.quantiles(&[0.5])[0];
                assert!((median / scale - 500.0).abs() < 2.0, "{median}");
            }
            time.increment(Duration::from_secs(61));
            assert!(summary.quantiles(&[0.5])[0].is_nan());
            assert_eq!(summary.count, 2_000);
        });
    }
}
