//! The counts of one histogram series.

mod exemplar;
mod native;
mod summary;

use std::sync::Arc;

use smallvec::{SmallVec, smallvec};

pub(crate) use self::{
    exemplar::{Exemplar, LatestExemplars, TraceId},
    native::Native,
    summary::RollingSummary,
};
use crate::util::clock::Seconds;

/// The default bounds of a duration and `+Inf` fit in a [`Histogram`] without an allocation.
const INLINE_BUCKETS: usize = 23;

/// What the lines of a histogram add to its name.
pub(crate) const HISTOGRAM_SUFFIXES: [&str; 3] = ["_bucket", "_sum", "_count"];

/// How a family's histograms are kept.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub(crate) bounds: Arc<[f64]>,
    pub(crate) native: bool,
    pub(crate) exemplars: bool,
}

impl Layout {
    /// The first bucket whose bound is at least `value`.
    fn bucket(&self, value: f64) -> usize {
        self.bounds.iter().take_while(|bound| **bound < value).count()
    }

    /// The classic bucket that `value` falls in, and the position of its native one.
    pub(crate) fn bins(&self, value: f64) -> (usize, i16) {
        (self.bucket(value), Native::position(value))
    }
}

/// One sample, or several that fall in the same buckets. `value` is then one of them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Amount {
    pub(crate) value: f64,
    pub(crate) count: u64,
    pub(crate) sum: f64,
}

impl From<f64> for Amount {
    fn from(value: f64) -> Self {
        Self { value, count: 1, sum: value }
    }
}

/// What makes a sample an exemplar: its request's trace id, and its time.
pub(crate) type Trace<'a> = Option<(&'a TraceId, Seconds)>;

/// The counts and the sum of one series. The bounds of its buckets are in its [`Layout`].
#[derive(Clone, Debug)]
pub(crate) struct Histogram {
    pub(crate) sum: f64,
    /// One for each bound, then one for the rest. They are not cumulative.
    pub(crate) buckets: SmallVec<[u64; INLINE_BUCKETS]>,
    pub(crate) extras: Option<Box<Extras>>,
}

/// The native buckets and the exemplars, which plain text cannot carry.
#[derive(Clone, Debug, Default)]
pub(crate) struct Extras {
    pub(crate) native: Option<Native>,
    pub(crate) exemplars: LatestExemplars,
}

impl Extras {
    /// Adds samples that fall in the classic `bucket`, and returns how many more bytes this takes.
    fn add(
        &mut self,
        bucket: usize,
        Amount { value, count, .. }: Amount,
        trace: Trace<'_>,
    ) -> usize {
        let before = self.heap_bytes();
        if let Some(native) = &mut self.native {
            native.add(Native::position(value), count);
        }
        if let Some((&trace_id, time)) = trace {
            self.exemplars.offer(Exemplar { bucket, trace_id, value, time });
        }
        self.heap_bytes() - before
    }

    fn heap_bytes(&self) -> usize {
        self.native.as_ref().map_or(0, Native::heap_bytes) + self.exemplars.heap_bytes()
    }
}

impl Histogram {
    pub(crate) fn new(layout: &Layout) -> Self {
        let extras = || Extras { native: layout.native.then(Native::default), ..Extras::default() };
        Self {
            sum: 0.0,
            buckets: smallvec![0; layout.bounds.len() + 1],
            extras: (layout.native || layout.exemplars).then(|| Box::new(extras())),
        }
    }

    /// Adds samples, and returns by how many bytes the histogram has grown.
    #[inline]
    pub(crate) fn add(&mut self, layout: &Layout, amount: Amount, trace: Trace<'_>) -> usize {
        let bucket = layout.bucket(amount.value);
        self.buckets[bucket] += amount.count;
        self.sum += amount.sum;
        match &mut self.extras {
            Some(extras) => extras.add(bucket, amount, trace.filter(|_| layout.exemplars)),
            None => 0,
        }
    }

    /// Moves all of `other` here. Its exemplars' times are shifted by `offset`.
    pub(crate) fn take_from(&mut self, other: &mut Self, offset: Seconds) {
        self.sum += std::mem::take(&mut other.sum);
        for (total, part) in self.buckets.iter_mut().zip(&mut other.buckets) {
            *total += std::mem::take(part);
        }
        if let (Some(total), Some(part)) = (&mut self.extras, &mut other.extras) {
            if let (Some(total), Some(part)) = (&mut total.native, &mut part.native) {
                total.take_from(part);
            }
            total.exemplars.take_from(&mut part.exemplars, offset);
        }
    }

    pub(crate) fn count(&self) -> u64 {
        self.buckets.iter().sum()
    }

    pub(crate) fn native(&self) -> Option<&Native> {
        self.extras.as_ref()?.native.as_ref()
    }

    pub(crate) fn exemplar(&self, bucket: usize) -> Option<&Exemplar> {
        self.extras.as_ref()?.exemplars.get(bucket)
    }

    pub(crate) fn heap_bytes(&self) -> usize {
        let extras = |extras: &Extras| size_of::<Extras>() + extras.heap_bytes();
        let buckets = if self.buckets.spilled() { size_of_val(&*self.buckets) } else { 0 };
        buckets + self.extras.as_deref().map_or(0, extras)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_duration_on_a_bound_is_in_that_bounds_bucket() {
        let layout =
            Layout { bounds: crate::DEFAULT_BUCKETS.into(), native: false, exemplars: false };
        assert!(!Histogram::new(&layout).buckets.spilled());
        for (bucket, bound) in crate::DEFAULT_BUCKETS.iter().enumerate() {
            let around = [bound.next_down(), *bound, bound.next_up()];
            assert_eq!(around.map(|value| layout.bucket(value)), [bucket, bucket, bucket + 1]);
        }
    }

    #[test]
    fn a_merge_moves_everything_and_keeps_the_later_exemplar() {
        let layout = Layout { bounds: [1.0].into(), native: true, exemplars: true };
        let [mut total, mut early, mut late] = [(); 3].map(|()| Histogram::new(&layout));
        early.add(&layout, 0.5.into(), Some((&TraceId::new("early").unwrap(), 1.0)));
        late.add(&layout, 0.25.into(), Some((&TraceId::new("late").unwrap(), 2.0)));
        late.add(&layout, 4.0.into(), None);
        for _ in 0..2 {
            total.take_from(&mut late, 100.0);
            total.take_from(&mut early, 100.0);
        }
        assert_eq!((total.sum, &*total.buckets), (4.75, &[2, 1][..]));
        let exemplar = total.exemplar(0).unwrap();
        assert_eq!((exemplar.trace_id.as_str(), exemplar.time), ("late", 102.0));
        assert!(total.exemplar(1).is_none());
    }
}
