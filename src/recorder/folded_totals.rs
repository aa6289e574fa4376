//! What each label set has added to a counter that `max_app_series` makes them share.

use foldhash::HashMap;

/// The folded label sets of one metric whose totals are kept apart, in about 300 KiB.
const MAX_TOTALS: usize = 10_000;

/// The highest value that `absolute` has given each folded label set.
#[derive(Debug, Default)]
pub(super) struct FoldedTotals {
    /// By the label set's hash.
    totals: HashMap<u64, u64>,
    /// The label sets past [`MAX_TOTALS`] count as one.
    of_the_rest: u64,
}

impl FoldedTotals {
    /// Notes a label set's new total, and returns how much it has risen.
    pub(super) fn raise(&mut self, label_set: u64, total: u64) -> u64 {
        let has_room = self.totals.len() < MAX_TOTALS || self.totals.contains_key(&label_set);
        let known = if has_room {
            self.totals.entry(label_set).or_default()
        } else {
            &mut self.of_the_rest
        };
        let rise = total.saturating_sub(*known);
        *known += rise;
        rise
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn label_sets_past_the_bound_count_as_one_and_take_no_memory() {
        let mut totals = FoldedTotals::default();
        let mut raise_all =
            |total| (0..2 * MAX_TOTALS as u64).map(|set| totals.raise(set, total)).sum::<u64>();
        let counted = MAX_TOTALS as u64 + 1;
        assert_eq!([5, 5, 4, 7].map(&mut raise_all), [5 * counted, 0, 0, 2 * counted]);
        assert_eq!(totals.totals.len(), MAX_TOTALS);
    }
}
