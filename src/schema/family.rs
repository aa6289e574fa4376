//! The metric families of one meter, whether the layer or the app declares them.

use std::{iter, ops::BitOr, sync::Arc};

use metrics::Unit;

use super::{LabelMask, Pair, Subject, Use, Write, histogram::Layout};

/// A family's position in the schema. The core's have constants, and a feature is given the ids of
/// those that it declares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FamilyId(u8);

impl FamilyId {
    pub(crate) const REQUESTS: Self = Self(0);
    pub(crate) const DURATION: Self = Self(1);
    pub(crate) const FIRST_BYTE: Self = Self(2);
    pub(crate) const INCOMPLETE: Self = Self(3);
    pub(crate) const IN_FLIGHT: Self = Self(4);
    pub(crate) const STREAMS_STARTED: Self = Self(5);
    pub(crate) const STREAMS_ENDED: Self = Self(6);
    pub(crate) const OVERFLOW: Self = Self(7);
    pub(crate) const OVERFLOW_SERVED: Self = Self(8);
    pub(crate) const APP_REFUSED: Self = Self(9);
    pub(crate) const HOOK_FAILURES: Self = Self(10);
    pub(crate) const LABEL_SETS: Self = Self(11);
    pub(crate) const LABEL_SETS_LIMIT: Self = Self(12);
    pub(crate) const SHARE_FULL: Self = Self(13);

    /// The most families that a meter can have.
    pub(crate) const COUNT: usize = 96;

    pub(crate) const fn at(index: usize) -> Self {
        assert!(index < Self::COUNT);
        Self(index as u8)
    }

    pub(crate) fn index(self) -> usize {
        self.0.into()
    }
}

/// A set of families.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct FamilyMask(u128);

impl FamilyMask {
    pub(crate) const NONE: Self = Self(0);

    pub(crate) const fn of(families: &[FamilyId]) -> Self {
        match families {
            [] => Self(0),
            [first, rest @ ..] => Self(1 << first.0 | Self::of(rest).0),
        }
    }

    pub(crate) fn add(&mut self, family: FamilyId) {
        self.0 |= 1 << family.0;
    }

    pub(crate) fn remove(&mut self, family: FamilyId) {
        self.0 &= !(1 << family.0);
    }

    pub(crate) fn has(self, family: FamilyId) -> bool {
        self.0 & 1 << family.0 != 0
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn within(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    /// The mask as two words.
    pub(crate) fn words(self) -> [u64; 2] {
        [self.0 as u64, (self.0 >> 64) as u64]
    }

    pub(crate) fn iter(mut self) -> impl Iterator<Item = FamilyId> {
        iter::from_fn(move || {
            let family = (self.0 != 0).then(|| FamilyId(self.0.trailing_zeros() as u8))?;
            self.0 &= self.0 - 1;
            Some(family)
        })
    }
}

impl BitOr for FamilyMask {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl From<FamilyId> for FamilyMask {
    fn from(family: FamilyId) -> Self {
        Self(1 << family.0)
    }
}

#[derive(Clone, Debug)]
pub(crate) enum MetricType {
    Counter,
    Gauge,
    Histogram(Layout),
}

/// A declared [`Metric`](super::Metric), with the builder's settings applied.
#[derive(Clone, Debug)]
pub(crate) struct Family {
    pub(crate) id: FamilyId,
    /// What the builder and the handler call it.
    pub(crate) name: String,
    pub(crate) exposed: Arc<str>,
    pub(crate) help: Arc<str>,
    pub(crate) kind: MetricType,
    pub(crate) write: Write,
    pub(crate) subject: Subject,
    pub(crate) used: Use,
    pub(crate) unit: Option<Unit>,
    pub(crate) labels: LabelMask,
    /// A measure with a label of its own is one family for each of that label's values. They share
    /// their names, and differ in this.
    pub(crate) own_label: Option<Pair>,
    /// Its budget, in label sets.
    pub(crate) limit: usize,
    /// For a destination with a hard limit: how many label sets outside the budget keep their
    /// status. Such a counter has a histogram's small pools.
    pub(crate) max_unbudgeted: Option<usize>,
}

impl Family {
    /// Where the family is that a setter means by `name`: its own name, or else the one that it is
    /// exposed under. A measure, which comes last, may have the name of a metric that the layer does
    /// not use.
    pub(crate) fn position(families: &[Self], name: &str) -> Option<usize> {
        let by_own_name = families.iter().rposition(|family| family.name == name);
        by_own_name.or_else(|| families.iter().rposition(|family| *family.exposed == *name))
    }

    /// Setters take either of its names.
    pub(crate) fn is_called(&self, name: &str) -> bool {
        self.name == name || *self.exposed == *name
    }
}
