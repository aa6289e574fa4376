/// One series of a summary, or of a histogram in merged text, as the values of its lines. Merged
/// text may leave out any of them.
#[derive(Debug, Default)]
pub(crate) struct Distribution {
    /// Each bucket's bound with the count up to it, or each rank with its quantile, in rising order.
    pub(crate) points: Vec<(f64, f64)>,
    pub(crate) sum: Option<f64>,
    pub(crate) count: Option<f64>,
}

impl Distribution {
    /// Whether it has a sum, and a count that is a whole number.
    pub(super) fn has_totals(&self) -> bool {
        self.sum.is_some() && self.count.is_some_and(is_whole)
    }

    /// Whether the buckets are whole numbers that rise to the count at `+Inf`.
    pub(super) fn buckets_add_up(&self) -> bool {
        let counts = || self.points.iter().map(|(_, count)| *count);
        self.count.is_some_and(|count| self.points.last() == Some(&(f64::INFINITY, count)))
            && counts().all(is_whole)
            && counts().is_sorted()
    }
}

fn is_whole(count: f64) -> bool {
    count as u64 as f64 == count
}
