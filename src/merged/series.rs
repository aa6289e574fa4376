//! The samples of one label set in merged text, and the value that they make together.

use super::line::SampleLine;
use crate::encode::{Distribution, ExposedType, MetricPoint};

/// What one sample line gives its series.
#[derive(Clone, Copy, Debug)]
pub(super) enum SampleRole {
    /// The value of a counter, a gauge or an untyped series.
    Scalar,
    Sum,
    Count,
    /// The count up to this bound, or the quantile of this rank.
    At(f64),
}

impl SampleRole {
    /// The role of a sample whose name adds `suffix` to its family's, or `None` if it does not fit
    /// the family's type. This takes `le` or `quantile` out of the sample's labels.
    pub(super) fn of(
        sample: &mut SampleLine<'_>,
        kind: &ExposedType,
        suffix: &str,
    ) -> Option<Self> {
        let is_count = (0.0..f64::INFINITY).contains(&sample.value);
        // Adding zero turns a bound of -0 into 0.
        let at = |number: f64| Self::At(number + 0.0);
        match (kind, suffix) {
            (_, "_sum") => Some(Self::Sum),
            (_, "_count") => is_count.then_some(Self::Count),
            (ExposedType::Histogram(_), "_bucket") if is_count => {
                sample.take_number("le").filter(|bound| *bound > f64::NEG_INFINITY).map(at)
            }
            (ExposedType::Histogram(_), _) => None,
            (ExposedType::Summary(_), _) => {
                sample.take_number("quantile").filter(|rank| (0.0..=1.0).contains(rank)).map(at)
            }
            _ => Some(Self::Scalar),
        }
    }
}

/// The samples of one label set so far.
#[derive(Debug, Default)]
pub(super) struct MergedSeries {
    scalar: Option<f64>,
    distribution: Distribution,
    has_duplicate: bool,
}

impl MergedSeries {
    pub(super) fn add(&mut self, role: SampleRole, value: f64) {
        let field = match role {
            SampleRole::Scalar => &mut self.scalar,
            SampleRole::Sum => &mut self.distribution.sum,
            SampleRole::Count => &mut self.distribution.count,
            SampleRole::At(point) => return self.distribution.points.push((point, value)),
        };
        self.has_duplicate |= field.replace(value).is_some();
    }

    /// The series's value, or `None` if one of its samples appears twice.
    pub(super) fn finish(mut self) -> Option<MetricPoint> {
        let points = &mut self.distribution.points;
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        if self.has_duplicate || points.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            return None;
        }
        Some(match self.scalar {
            Some(value) => MetricPoint::Float(value),
            None => MetricPoint::Distribution(Box::new(self.distribution)),
        })
    }
}
