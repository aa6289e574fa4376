//! Counters past `max_app_series`. Many label sets share one series, so `absolute` on one of them
//! must add what that label set has gained, and not set the series.

use std::sync::Arc;

use metrics::CounterFn;

use super::app_series::AppSeries;

/// The counter that the app gets for one label set that is folded into its metric's overflow series.
pub(super) struct FoldedCounter {
    pub(super) series: Arc<AppSeries>,
    /// The hash of its labels.
    pub(super) label_set: u64,
}

impl CounterFn for FoldedCounter {
    fn increment(&self, value: u64) {
        CounterFn::increment(&*self.series, value);
    }

    fn absolute(&self, value: u64) {
        self.series.absolute_of_folded(self.label_set, value);
    }
}
