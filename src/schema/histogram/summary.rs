//! Quantiles in place of buckets.

use metrics_util::storage::Summary as Sketch;

use crate::util::clock::Seconds;

/// Quantiles are of the samples of this much time, and of at most one [`SPAN`] more.
const WINDOW: Seconds = 60.0;

/// A sketch cannot forget one sample, so each span of this length has its own.
const SPAN: Seconds = 10.0;

/// The count and sum of all samples, and sketches of the recent ones.
#[derive(Debug, Default)]
pub(crate) struct RollingSummary {
    pub(crate) count: u64,
    pub(crate) sum: f64,
    /// Oldest first.
    spans: Vec<Span>,
}

#[derive(Debug)]
struct Span {
    first_sample: Seconds,
    last_sample: Seconds,
    sketch: Sketch,
}

impl RollingSummary {
    pub(crate) fn record(&mut self, value: f64, now: Seconds) {
        self.count += 1;
        self.sum += value;
        match self.spans.last_mut() {
            Some(span) if now - span.first_sample < SPAN => {
                span.last_sample = now;
                span.sketch.add(value);
            }
            _ => {
                let mut sketch = new_sketch();
                sketch.add(value);
                self.forget_old(now);
                self.spans.push(Span { first_sample: now, last_sample: now, sketch });
            }
        }
    }

    /// The quantiles of the last minute's samples. They are NaN if it had none.
    pub(crate) fn quantiles(&mut self, ranks: &[f64], now: Seconds) -> Vec<f64> {
        self.forget_old(now);
        let mut recent = new_sketch();
        for span in &self.spans {
            // Only sketches of different precision fail to merge.
            let _ = recent.merge(&span.sketch);
        }
        ranks.iter().map(|rank| recent.quantile(*rank).unwrap_or(f64::NAN)).collect()
    }

    fn forget_old(&mut self, now: Seconds) {
        self.spans.retain(|span| now - span.last_sample < WINDOW);
    }
}

/// A sketch that is exact to 0.1% from 1e-9 to 2^63, past which samples are refused. The library's
/// default spans under three orders of magnitude, so one outlier would move the median.
fn new_sketch() -> Sketch {
    Sketch::new(0.001, 32_768, 1e-9)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_sample_that_counts_is_from_a_minute_to_a_minute_and_a_span_old() {
        let mut summary = RollingSummary::default();
        for second in 1..=300 {
            // Each sample's value is its time.
            let now = f64::from(second);
            summary.record(now, now);
            let age = now - summary.quantiles(&[0.0], now)[0].round();
            assert!(age >= (WINDOW - 1.0).min(now - 1.0) && age < WINDOW + SPAN, "{age} at {now}");
        }
        assert!(summary.quantiles(&[0.5], 300.0 + WINDOW)[0].is_nan());
        assert_eq!(summary.count, 300);
    }
}
