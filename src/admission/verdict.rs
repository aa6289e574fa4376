//! Admission's answer to an event, and the draft that it is worked out in.

use smallvec::SmallVec;

use super::{
    SeriesId,
    budget::Traffic,
    label_set::{LabelSet, Step},
    values::ValueId,
};
use crate::{
    labels::Fold,
    schema::{LabelId, LabelMask},
};

/// How long a verdict holds for events that look the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Validity {
    /// Until a value is retired.
    #[default]
    Lasting,
    /// It folded something, so until admission's epoch changes.
    Provisional,
    /// It depends on when the request began.
    Once,
}

#[derive(Debug, Default)]
pub(crate) struct Verdict {
    /// One for each of the event's families, in their order.
    pub(crate) series: SmallVec<[SeriesId; 4]>,
    /// The overflow counters to add 1 to.
    pub(crate) overflow: SmallVec<[SeriesId; 4]>,
    pub(crate) validity: Validity,
    /// A value may yet earn its series, so the request should keep its samples for now.
    pub(crate) wait: bool,
}

/// The labels that an event would have, and what has become of them so far.
#[derive(Debug)]
pub(super) struct Draft {
    pub(super) wanted: LabelSet,
    /// The dynamic labels whose values are the first to give way.
    pub(super) undeclared: LabelMask,
    /// The labels whose values take a place on the route, if they get a series.
    pub(super) newcomers: LabelMask,
    /// Those of them whose values were unknown.
    pub(super) inserted: LabelMask,
    /// The labels that some family has, and those that some family has kept.
    pub(super) shown: LabelMask,
    pub(super) kept: LabelMask,
    /// The least that any family folded.
    pub(super) finest: Step,
    /// The first reason that each label was folded for.
    pub(super) folds: [Option<Fold>; LabelId::COUNT],
    /// The labels that served traffic lost to a budget, and whose share was full.
    pub(super) losses: [Option<Traffic>; LabelId::COUNT],
    pub(super) verdict: Verdict,
}

impl Draft {
    pub(super) fn new() -> Self {
        Self {
            wanted: LabelSet::EMPTY,
            undeclared: LabelMask::default(),
            newcomers: LabelMask::default(),
            inserted: LabelMask::default(),
            shown: LabelMask::default(),
            kept: LabelMask::default(),
            finest: Step::Route,
            folds: Default::default(),
            losses: Default::default(),
            verdict: Verdict::default(),
        }
    }

    /// Folds a label in every family.
    pub(super) fn refuse(&mut self, label: LabelId, reason: Fold) {
        self.wanted[label] = ValueId::OTHER;
        self.folds[label.index()] = Some(reason);
    }

    pub(super) fn shorten(&mut self, validity: Validity) {
        self.verdict.validity = self.verdict.validity.max(validity);
    }
}
