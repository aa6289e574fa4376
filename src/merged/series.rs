//! The samples of one label set in merged text, and the value that they make together.

use super::{line::SampleLine, metadata::DeclaredType};
use crate::{
    encode::{ExposedType, MetricPoint},
    histogram::Histogram,
};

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
    /// Takes `le` or `quantile` out of the sample's labels. `ending` is what the sample's name adds
    /// to its family's.
    pub(super) fn of(
        sample: &mut SampleLine<'_>,
        kind: DeclaredType,
        ending: &str,
    ) -> Option<Self> {
        // Adding zero turns a bound of -0 into 0.
        let at = |number: Option<f64>| number.map(|number| Self::At(number + 0.0));
        match (kind, ending) {
            (DeclaredType::Invalid, _) | (DeclaredType::Histogram, "") => None,
            (_, "_sum") => Some(Self::Sum),
            (_, "_count") => Some(Self::Count),
            (DeclaredType::Histogram, _) => {
                at(sample.take_number("le").filter(|bound| *bound > f64::NEG_INFINITY))
            }
            (DeclaredType::Summary, _) => {
                at(sample.take_number("quantile").filter(|rank| (0.0..=1.0).contains(rank)))
            }
            _ => Some(Self::Scalar),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct MergedSeries {
    scalar: Option<f64>,
    sum: Option<f64>,
    count: Option<f64>,
    /// Bounds with their counts, or ranks with their quantiles.
    points: Vec<(f64, f64)>,
    has_duplicate: bool,
}

impl MergedSeries {
    pub(super) fn add(&mut self, role: SampleRole, value: f64) {
        let field = match role {
            SampleRole::Scalar => &mut self.scalar,
            SampleRole::Sum => &mut self.sum,
            SampleRole::Count => &mut self.count,
            SampleRole::At(point) => return self.points.push((point, value)),
        };
        self.has_duplicate |= field.replace(value).is_some();
    }

    /// The series's value and the type that it needs, or what is wrong with its samples.
    pub(super) fn finish(
        mut self,
        kind: DeclaredType,
    ) -> Result<(ExposedType, MetricPoint), &'static str> {
        self.points.sort_by(|a, b| a.0.total_cmp(&b.0));
        if self.has_duplicate || self.points.windows(2).any(|pair| pair[0].0 == pair[1].0) {
            return Err("a sample appears twice");
        }
        match (kind, self.scalar.map(MetricPoint::Float)) {
            (DeclaredType::Counter, Some(value)) => Ok((ExposedType::Counter, value)),
            (DeclaredType::Gauge, Some(value)) => Ok((ExposedType::Gauge, value)),
            (_, Some(value)) => Ok((ExposedType::Untyped, value)),
            (DeclaredType::Summary, None) => self.summary().ok_or("it lacks a sum or a whole count"),
            (_, None) => self.histogram().ok_or(
                "it lacks a sum, or its buckets are not whole numbers that rise to the count at +Inf",
            ),
        }
    }

    fn summary(&self) -> Option<(ExposedType, MetricPoint)> {
        let (ranks, quantiles): (Vec<_>, _) = self.points.iter().copied().unzip();
        let value = MetricPoint::Summary { quantiles, sum: self.sum?, count: whole(self.count?)? };
        Some((ExposedType::Summary(ranks.into()), value))
    }

    fn histogram(&self) -> Option<(ExposedType, MetricPoint)> {
        let (last, finite) = self.points.split_last()?;
        if *last != (f64::INFINITY, self.count?) {
            return None;
        }
        let mut below = 0;
        let buckets = self.points.iter().map(|(_, cumulative)| {
            let cumulative = whole(*cumulative)?;
            cumulative.checked_sub(std::mem::replace(&mut below, cumulative))
        });
        let buckets = buckets.collect::<Option<_>>()?;
        let histogram = Histogram { sum: self.sum?, buckets, extras: None };
        let bounds = finite.iter().map(|(bound, _)| *bound).collect();
        Some((ExposedType::Histogram(bounds), MetricPoint::Histogram(Box::new(histogram))))
    }
}

fn whole(count: f64) -> Option<u64> {
    (count as u64 as f64 == count).then_some(count as u64)
}
