//! Where one series's samples go.

use std::{mem, sync::Arc};

use crate::{
    clock::Seconds,
    histogram::{Amount, Histogram, Layout, Trace},
    recorder::ForeignSeries,
    schema::Kind,
};

/// A series's total in the ledger, or in a shard what has come since the last collection.
#[derive(Debug)]
pub(super) enum Tally {
    /// Of a counter or gauge. Whole numbers are exact up to 2^53.
    Sum(f64),
    Histogram(Histogram, Layout),
    /// Samples go straight to the app's recorder.
    Foreign(Arc<ForeignSeries>),
}

impl Tally {
    pub(super) fn new(kind: &Kind) -> Self {
        match kind {
            Kind::Counter | Kind::Gauge => Self::Sum(0.0),
            Kind::Histogram(layout) => Self::Histogram(Histogram::new(layout), layout.clone()),
        }
    }

    pub(super) fn foreign(&self) -> Option<Arc<ForeignSeries>> {
        match self {
            Self::Foreign(series) => Some(Arc::clone(series)),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn add(&mut self, amount: Amount, trace: Trace<'_>) {
        match self {
            Self::Sum(sum) => *sum += amount.sum,
            Self::Histogram(histogram, layout) => histogram.add(layout, amount, trace),
            Self::Foreign(series) => series.add(amount),
        }
    }

    /// Moves all of `other` here. `offset` turns a reading of the clock into Unix time.
    pub(super) fn take_from(&mut self, other: &mut Self, offset: Seconds) {
        match (self, other) {
            (Self::Sum(total), Self::Sum(part)) => *total += mem::take(part),
            (Self::Histogram(total, _), Self::Histogram(part, _)) => total.take_from(part, offset),
            _ => {}
        }
    }

    pub(super) fn heap_bytes(&self) -> usize {
        match self {
            Self::Histogram(histogram, _) => histogram.heap_bytes(),
            _ => 0,
        }
    }
}
