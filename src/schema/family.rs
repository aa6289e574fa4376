//! The metric families. Each is a row of one table, whether the layer or the app declares it.

use std::{iter, sync::Arc};

use metrics::Unit;

use super::{LabelId, LabelMask};
use crate::{histogram::Layout, names};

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
    pub(crate) const HOOK_FAILURES: Self = Self::named(names::HOOK_FAILURES);
    pub(crate) const LABEL_SETS: Self = Self::named(names::LABEL_SETS);
    pub(crate) const LABEL_SETS_LIMIT: Self = Self::named(names::LABEL_SETS_LIMIT);

    pub(crate) const COUNT: usize = BUILT_IN.len() + MAX_DECLARED;

    /// Fails to compile if the name has no row.
    const fn named(name: &str) -> Self {
        let mut index = 0;
        while !is_same(BUILT_IN[index].name.as_bytes(), name.as_bytes()) {
            index += 1;
        }
        Self::at(index)
    }

    pub(crate) const fn at(index: usize) -> Self {
        Self(index as u8)
    }

    pub(crate) fn index(self) -> usize {
        self.0.into()
    }
}

const fn is_same(a: &[u8], b: &[u8]) -> bool {
    match (a, b) {
        ([x, a @ ..], [y, b @ ..]) => *x == *y && is_same(a, b),
        _ => a.len() == b.len(),
    }
}

/// A choice of families.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct FamilyMask(u64);

impl FamilyMask {
    /// The families that take no sample: an event adds 1 to them.
    pub(crate) const COUNTS_EVENTS: Self = Self::of(&[
        FamilyId::REQUESTS,
        FamilyId::INCOMPLETE,
        FamilyId::IN_FLIGHT,
        FamilyId::OVERFLOW,
        FamilyId::OVERFLOW_SERVED,
    ]);

    /// The families that a program has without asking, and that earlier releases lacked. Each gives
    /// way to a metric of the app's that has its name.
    pub(crate) const GIVES_WAY: Self = Self::of(&[FamilyId::HOOK_FAILURES]);

    pub(crate) const fn of(families: &[FamilyId]) -> Self {
        match families {
            [] => Self(0),
            [first, rest @ ..] => Self(1 << first.0 | Self::of(rest).0),
        }
    }

    pub(crate) fn add(&mut self, family: FamilyId) {
        self.0 |= 1 << family.0;
    }

    pub(crate) fn has(self, family: FamilyId) -> bool {
        self.0 & 1 << family.0 != 0
    }

    pub(crate) fn within(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub(crate) fn bits(self) -> u64 {
        self.0
    }

    pub(crate) fn iter(mut self) -> impl Iterator<Item = FamilyId> {
        iter::from_fn(move || {
            let family = (self.0 != 0).then(|| FamilyId(self.0.trailing_zeros() as u8))?;
            self.0 &= self.0 - 1;
            Some(family)
        })
    }
}

impl FromIterator<FamilyId> for FamilyMask {
    fn from_iter<I: IntoIterator<Item = FamilyId>>(families: I) -> Self {
        Self(families.into_iter().fold(0, |mask, family| mask | 1 << family.0))
    }
}

#[derive(Clone, Debug)]
pub(crate) enum MetricType {
    Counter,
    Gauge,
    Histogram(Layout),
}

/// A family, with the builder's settings applied.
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
    /// Its budget, in label sets.
    pub(crate) limit: usize,
    pub(crate) enabled: bool,
}

impl Family {
    /// Setters take either of its names.
    pub(crate) fn is_called(&self, name: &str) -> bool {
        self.name == name || *self.exposed == *name
    }
}

/// What a row holds, which decides its kind, its default buckets and its budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Quantity {
    Count,
    Level,
    Seconds,
    TokenGaps,
    Bytes,
    /// Samples of a unit that the layer does not know.
    Amounts,
}

/// The labels of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LabelChoice {
    /// The request labels unless the app chooses others, and always these.
    Request(LabelMask),
    /// The route, unless the app chooses others that are known before the response.
    Running,
    Fixed(LabelMask),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Row<'a> {
    pub(crate) name: &'a str,
    pub(crate) quantity: Quantity,
    pub(crate) labels: LabelChoice,
    pub(crate) help: &'a str,
}

const fn row(
    name: &'static str,
    quantity: Quantity,
    labels: LabelChoice,
    help: &'static str,
) -> Row<'static> {
    Row { name, quantity, labels, help }
}

pub(crate) const REQUEST: LabelChoice = LabelChoice::Request(LabelMask::of(&[]));
const WITH_REASON: LabelChoice = LabelChoice::Request(LabelMask::of(&[LabelId::REASON]));
const ROUTE: LabelChoice = LabelChoice::Fixed(LabelMask::of(&[LabelId::ROUTE]));
const FOLD: LabelChoice = LabelChoice::Fixed(LabelMask::of(&[LabelId::LABEL, LabelId::REASON]));
const REASON: LabelChoice = LabelChoice::Fixed(LabelMask::of(&[LabelId::REASON]));
const NOTHING: LabelChoice = LabelChoice::Fixed(LabelMask::of(&[]));

/// The layer's own rows. With the app's, they must fit a [`FamilyMask`].
#[rustfmt::skip]
pub(crate) const BUILT_IN: &[Row<'static>] = &[
    row(names::REQUESTS, Quantity::Count, REQUEST, "HTTP requests that have ended."),
    row(names::DURATION, Quantity::Seconds, REQUEST, "Time from the request to the end of the response body."),
    row(names::FIRST_BYTE, Quantity::Seconds, REQUEST, "Time to the first byte of a body of unknown length."),
    row(names::FIRST_TOKEN, Quantity::Seconds, REQUEST, "Time to the first token, as marked by the handler."),
    row(names::BETWEEN_TOKENS, Quantity::TokenGaps, REQUEST, "Time from one token to the next, as marked by the handler."),
    row(names::OUTPUT_TOKENS, Quantity::Count, REQUEST, "Tokens generated, as marked by the handler."),
    row(names::INCOMPLETE, Quantity::Count, WITH_REASON, "HTTP requests that were cancelled, failed or panicked."),
    row(names::IN_FLIGHT, Quantity::Level, LabelChoice::Running, "HTTP requests whose response has not ended."),
    row(names::STREAMS_STARTED, Quantity::Count, ROUTE, "Bodies of unknown length that have sent a first byte and gone on."),
    row(names::STREAMS_ENDED, Quantity::Count, ROUTE, "Those of the started streams that have ended."),
    row(names::REQUEST_SIZE, Quantity::Bytes, REQUEST, "Bytes of the request body that were read."),
    row(names::RESPONSE_SIZE, Quantity::Bytes, REQUEST, "Bytes of the response body that were sent."),
    row(names::OVERFLOW, Quantity::Count, FOLD, "HTTP requests that had a label folded to _OTHER."),
    row(names::OVERFLOW_SERVED, Quantity::Count, FOLD, "Labels that traffic which the app serves lost to a limit."),
    row(names::APP_REFUSED, Quantity::Count, REASON, "Uses of the app's own metrics that were dropped or folded."),
    row(names::HOOK_FAILURES, Quantity::Count, REASON, "Times that a scrape went on without one of its hooks."),
    row(names::LABEL_SETS, Quantity::Level, NOTHING, "Label sets charged to the cardinality budget."),
    row(names::LABEL_SETS_LIMIT, Quantity::Level, NOTHING, "Label sets that the cardinality budget allows."),
];

/// The most families that the app can declare.
pub(crate) const MAX_DECLARED: usize = 32;
const _: () = assert!(FamilyId::COUNT <= u64::BITS as usize);
