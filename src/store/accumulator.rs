//! Where one series's samples go.

use std::{borrow::BorrowMut, mem, sync::Arc};

use super::foreign::{ForeignSeries, ForeignWrites};
use crate::{
    schema::{
        MetricType,
        histogram::{Amount, Histogram, Layout, Trace},
    },
    util::clock::Seconds,
};

/// A series's total in the ledger, or in a shard what has come since the last collection.
///
/// A shard has its histograms in place, and the ledger, where most series are counters, in a box.
#[derive(Debug)]
pub(super) enum Accumulator<H = Histogram> {
    /// A counter's or a gauge's value. Whole numbers are exact up to 2^53.
    Sum(f64),
    Histogram(H, Layout),
    /// Samples go straight to the app's recorder.
    Foreign(Arc<ForeignSeries>),
}

impl<H: From<Histogram> + BorrowMut<Histogram>> Accumulator<H> {
    pub(super) fn new(kind: &MetricType) -> Self {
        match kind {
            MetricType::Counter | MetricType::Gauge => Self::Sum(0.0),
            MetricType::Histogram(layout) => {
                Self::Histogram(Histogram::new(layout).into(), layout.clone())
            }
        }
    }

    pub(super) fn foreign(&self) -> Option<Arc<ForeignSeries>> {
        match self {
            Self::Foreign(series) => Some(Arc::clone(series)),
            _ => None,
        }
    }

    /// Returns by how many bytes the accumulator has grown.
    #[inline(always)]
    pub(super) fn add(
        &mut self,
        amount: Amount,
        trace: Trace<'_>,
        writes: &mut ForeignWrites,
    ) -> usize {
        match self {
            Self::Sum(sum) => *sum += amount.sum,
            Self::Histogram(histogram, layout) => {
                return histogram.borrow_mut().add(layout, amount, trace);
            }
            Self::Foreign(series) => writes.add(series, amount),
        }
        0
    }

    /// Moves all of `other` here. `offset` turns a reading of the clock into Unix time.
    pub(super) fn take_from(&mut self, other: &mut Accumulator, offset: Seconds) {
        match (self, other) {
            (Self::Sum(total), Accumulator::Sum(part)) => *total += mem::take(part),
            (Self::Histogram(total, _), Accumulator::Histogram(part, _)) => {
                total.borrow_mut().take_from(part, offset)
            }
            _ => {}
        }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        match self {
            Self::Histogram(histogram, _) => histogram.borrow().heap_bytes(),
            _ => 0,
        }
    }
}
