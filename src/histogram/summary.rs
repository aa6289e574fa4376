//! Quantiles in place of buckets.

use std::time::Duration;

use metrics_util::storage;
use quanta::Instant;

/// The count and sum of all samples, and sketches of the recent ones.
#[derive(Debug, Default)]
pub(crate) struct Summary {
    pub(crate) count: u64,
    pub(crate) sum: f64,
    /// With the time of each one's first sample, oldest first.
    spans: Vec<(Instant, storage::Summary)>,
}

impl Summary {
    const SPAN: Duration = Duration::from_secs(20);
    const WINDOW: Duration = Duration::from_secs(60);

    /// Exact to 0.1% over 28 orders of magnitude. The exporter's own sketch spans less than three,
    /// so that one slow sample raises every quantile.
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

    /// Of the last minute. They are 0 if it had no sample.
    pub(crate) fn quantiles(&mut self, ranks: &[f64]) -> Vec<f64> {
        self.forget_old(Instant::now());
        let mut recent = Self::sketch();
        for (_, sketch) in &self.spans {
            // Only sketches of different precision fail to merge.
            let _ = recent.merge(sketch);
        }
        ranks.iter().map(|rank| recent.quantile(*rank).unwrap_or(0.0)).collect()
    }
}
