//! The metric families of one meter, whether the layer or the app declares them.

use std::{iter, sync::Arc};

use metrics::Unit;

use super::{
    LabelMask, Pair,
    table::{BUILT_IN, FIRST_GIVING_WAY, position},
};
use crate::{histogram::Layout, names};

/// The most request counters and histograms that the app can declare.
pub(crate) const MAX_MEASURES: usize = 32;

/// A family's position in the schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct FamilyId(u8);

impl FamilyId {
    pub(crate) const REQUESTS: Self = Self::named(names::REQUESTS);
    pub(crate) const DURATION: Self = Self::named(names::DURATION);
    pub(crate) const FIRST_BYTE: Self = Self::named(names::FIRST_BYTE);
    pub(crate) const FIRST_TOKEN: Self = Self::named(names::FIRST_TOKEN);
    pub(crate) const BETWEEN_TOKENS: Self = Self::named(names::BETWEEN_TOKENS);
    pub(crate) const OUTPUT_TOKENS: Self = Self::named(names::OUTPUT_TOKENS);
    pub(crate) const INCOMPLETE: Self = Self::named(names::INCOMPLETE);
    pub(crate) const IN_FLIGHT: Self = Self::named(names::IN_FLIGHT);
    pub(crate) const STREAMS_STARTED: Self = Self::named(names::STREAMS_STARTED);
    pub(crate) const STREAMS_ENDED: Self = Self::named(names::STREAMS_ENDED);
    pub(crate) const REQUEST_SIZE: Self = Self::named(names::REQUEST_SIZE);
    pub(crate) const RESPONSE_SIZE: Self = Self::named(names::RESPONSE_SIZE);
    pub(crate) const OVERFLOW: Self = Self::named(names::OVERFLOW);
    pub(crate) const OVERFLOW_SERVED: Self = Self::named(names::OVERFLOW_SERVED);
    pub(crate) const APP_REFUSED: Self = Self::named(names::APP_REFUSED);
    pub(crate) const LABEL_SETS: Self = Self::named(names::LABEL_SETS);
    pub(crate) const LABEL_SETS_LIMIT: Self = Self::named(names::LABEL_SETS_LIMIT);
    pub(crate) const SHARE_FULL: Self = Self::named(names::SHARE_FULL);
    pub(crate) const HOOK_FAILURES: Self = Self::named(names::HOOK_FAILURES);
    pub(crate) const STARTED: Self = Self::named(names::STARTED);
    pub(crate) const OUTCOMES: Self = Self::named(names::OUTCOMES);
    pub(crate) const STALLED: Self = Self::named(names::STALLED);
    pub(crate) const LONGEST_WAIT: Self = Self::named(names::LONGEST_WAIT);
    pub(crate) const BUDGET_RATIO: Self = Self::named(names::BUDGET_RATIO);
    pub(crate) const SESSIONS_OPEN: Self = Self::named(names::SESSIONS_OPEN);
    pub(crate) const SESSION_DURATION: Self = Self::named(names::SESSION_DURATION);
    pub(crate) const INPUT_TOKENS: Self = Self::named(names::INPUT_TOKENS);
    pub(crate) const TIME_PER_TOKEN: Self = Self::named(names::TIME_PER_TOKEN);
    pub(crate) const UNREADABLE_ANSWERS: Self = Self::named(names::UNREADABLE_ANSWERS);
    pub(crate) const CLIENT_REQUESTS: Self = Self::named(names::CLIENT_REQUESTS);
    pub(crate) const CLIENT_DURATION: Self = Self::named(names::CLIENT_DURATION);
    pub(crate) const CLIENT_IN_FLIGHT: Self = Self::named(names::CLIENT_IN_FLIGHT);

    /// The most families that a meter can have.
    pub(crate) const COUNT: usize = BUILT_IN.len() + MAX_MEASURES;

    /// Fails to compile if the name has no row in the table.
    const fn named(name: &str) -> Self {
        Self::at(position(name))
    }

    pub(crate) const fn at(index: usize) -> Self {
        Self(index as u8)
    }

    pub(crate) fn index(self) -> usize {
        self.0.into()
    }

    /// Whether the family yields its name to a metric that the app has under that name.
    pub(crate) fn gives_way(self) -> bool {
        (FIRST_GIVING_WAY..BUILT_IN.len()).contains(&self.index())
    }
}

/// A set of families.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct FamilyMask(u128);

const _: () = assert!(FamilyId::COUNT <= u128::BITS as usize);

impl FamilyMask {
    pub(crate) const NONE: Self = Self(0);

    /// The families that take no sample: an event adds 1 to them.
    pub(crate) const COUNTS_EVENTS: Self = Self::of(&[
        FamilyId::REQUESTS,
        FamilyId::INCOMPLETE,
        FamilyId::IN_FLIGHT,
        FamilyId::STREAMS_STARTED,
        FamilyId::OVERFLOW,
        FamilyId::OVERFLOW_SERVED,
        FamilyId::STARTED,
        FamilyId::OUTCOMES,
        FamilyId::SESSIONS_OPEN,
        FamilyId::UNREADABLE_ANSWERS,
        FamilyId::CLIENT_REQUESTS,
        FamilyId::CLIENT_IN_FLIGHT,
    ]);

    /// The families whose series an event holds until a later one releases it. The release lowers a
    /// gauge, or raises the counter of ended streams. A series that is held is never freed.
    pub(crate) const HELD: Self = Self::of(&[
        FamilyId::IN_FLIGHT,
        FamilyId::STREAMS_ENDED,
        FamilyId::SESSIONS_OPEN,
        FamilyId::CLIENT_IN_FLIGHT,
    ]);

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

/// A row of the table, with the builder's settings applied.
#[derive(Clone, Debug)]
pub(crate) struct Family {
    pub(crate) id: FamilyId,
    /// What the builder and the handler call it.
    pub(crate) name: String,
    pub(crate) exposed: Arc<str>,
    pub(crate) help: Arc<str>,
    pub(crate) kind: MetricType,
    pub(crate) unit: Option<Unit>,
    pub(crate) labels: LabelMask,
    /// A measure with a label of its own is one family for each of that label's values. They share
    /// their names, and differ in this.
    pub(crate) own_label: Option<Pair>,
    /// Its budget, in label sets.
    pub(crate) limit: usize,
}

impl Family {
    /// Setters take either of its names.
    pub(crate) fn is_called(&self, name: &str) -> bool {
        self.name == name || *self.exposed == *name
    }
}
