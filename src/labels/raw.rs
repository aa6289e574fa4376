//! The values that a request proposes for its labels, from whichever source has spoken so far.

use std::hash::Hasher;
#[cfg(feature = "json")]
use std::sync::Arc;

use foldhash::{SharedSeed, fast::FoldHasher};

#[cfg(feature = "json")]
use super::json::Scanner;
use super::{FoldReason, OTHER, RawValue, UNMATCHED};
use crate::schema::{LabelId, LabelMask};

/// Who gave a value. The lowest rank wins: the handler, then the sources in the builder's order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank(usize);

impl Rank {
    const HANDLER: Self = Self(0);
    const NOBODY: Self = Self(usize::MAX);

    pub(crate) fn of_source(position: usize) -> Self {
        Self(position + 1)
    }
}

#[derive(Debug)]
struct Slot {
    value: RawValue,
    rank: Rank,
}

impl Default for Slot {
    fn default() -> Self {
        Self { value: RawValue::default(), rank: Rank::NOBODY }
    }
}

/// A label that waits for a field of the request body.
#[cfg(feature = "json")]
#[derive(Debug)]
struct Wanted {
    label: LabelId,
    rank: Rank,
    field: usize,
}

#[derive(Debug, Default)]
pub(crate) struct RawLabels {
    /// Empty if the request is unmatched.
    route: RawValue,
    /// Every event of the request has it in its key, so it is worked out once.
    route_hash: u64,
    /// A callback made the route up, so it has to earn its series.
    pub(crate) route_is_dynamic: bool,
    /// By label. Only the dynamic ones are used.
    slots: [Slot; LabelId::COUNT],
    /// The dynamic labels that may have a value.
    given: LabelMask,
    #[cfg(feature = "json")]
    wanted: Vec<Wanted>,
    #[cfg(feature = "json")]
    pub(crate) json: Option<Box<Scanner>>,
}

impl RawLabels {
    pub(crate) fn with_folded_route() -> Self {
        let mut raw = Self::default();
        raw.route.refuse(FoldReason::Unproven);
        raw
    }

    /// Makes it as new, but keeps the buffers.
    #[inline]
    pub(crate) fn clear(&mut self) {
        self.route.clear();
        (self.route_hash, self.route_is_dynamic) = (0, false);
        for label in std::mem::take(&mut self.given).iter() {
            let slot = &mut self.slots[label.index()];
            slot.value.clear();
            slot.rank = Rank::NOBODY;
        }
        #[cfg(feature = "json")]
        {
            self.wanted.clear();
            self.json = None;
        }
    }

    #[inline]
    pub(crate) fn set_route(&mut self, route: &str, max_bytes: usize) {
        self.route.set(route, max_bytes);
        let mut hasher = FoldHasher::with_seed(0, SharedSeed::global_random());
        hasher.write(self.route.key_bytes());
        self.route_hash = hasher.finish();
    }

    pub(crate) fn route_bytes(&self) -> &[u8] {
        self.route.key_bytes()
    }

    pub(crate) fn route_hash(&self) -> u64 {
        self.route_hash
    }

    /// The dynamic labels that may have a value. The others have none.
    pub(crate) fn given(&self) -> LabelMask {
        self.given
    }

    /// Whether no lower rank has given the label a value.
    pub(crate) fn is_open(&self, label: LabelId, rank: Rank) -> bool {
        rank <= self.slots[label.index()].rank
    }

    /// The handler's word, which wins over every source. An empty value clears the label.
    pub(crate) fn set(&mut self, label: LabelId, value: &str, max_bytes: usize) {
        self.take_slot(label, Rank::HANDLER)
            .into_iter()
            .for_each(|slot| slot.set(value, max_bytes));
    }

    /// A source's word. An empty value says nothing.
    pub(crate) fn offer(&mut self, label: LabelId, rank: Rank, value: &[u8], max_bytes: usize) {
        if !value.is_empty() {
            self.take_slot(label, rank)
                .into_iter()
                .for_each(|slot| slot.set_bytes(value, max_bytes));
        }
    }

    fn take_slot(&mut self, label: LabelId, rank: Rank) -> Option<&mut RawValue> {
        let slot = &mut self.slots[label.index()];
        (rank <= slot.rank).then(|| {
            self.given.add(label);
            slot.rank = rank;
            &mut slot.value
        })
    }

    /// The route, as `on_routes` and `exclude_route` name it.
    pub(crate) fn route_label(&self) -> &str {
        match self.route.get() {
            Ok("") => UNMATCHED,
            Ok(route) => route,
            Err(_) => OTHER,
        }
    }

    /// Whether [`route_label`](Self::route_label) is one of `routes`, without decoding it.
    pub(crate) fn is_on(&self, routes: &[String]) -> bool {
        let label = match self.route.key_bytes() {
            // These may be the unmatched route, or a fold.
            [] | [_] => self.route_label().as_bytes(),
            text => text,
        };
        routes.iter().any(|route| route.as_bytes() == label)
    }

    /// The value of the route or of a dynamic label. The empty string stands for none.
    pub(crate) fn value(&self, label: LabelId) -> Result<&str, FoldReason> {
        if label == LabelId::ROUTE {
            return self.route.get();
        }
        #[cfg(feature = "json")]
        if let Some(value) = self.json.as_ref().and_then(|json| self.in_body(json, label)) {
            return value;
        }
        self.slots[label.index()].value.get()
    }

    /// A dynamic label's value as bytes that tell it from every other, and never hold `0xff`.
    #[inline]
    pub(crate) fn key_bytes(&self, label: LabelId) -> &[u8] {
        #[cfg(feature = "json")]
        if let Some(value) = self.json.as_ref().and_then(|json| self.in_body(json, label)) {
            return value.map_or_else(|reason| reason.key_bytes(), str::as_bytes);
        }
        self.slots[label.index()].value.key_bytes()
    }

    #[cfg(feature = "json")]
    #[inline(never)]
    fn in_body<'j>(
        &self,
        json: &'j Scanner,
        label: LabelId,
    ) -> Option<Result<&'j str, FoldReason>> {
        let counts = |wanted: &&Wanted| wanted.label == label && self.is_open(label, wanted.rank);
        self.wanted.iter().filter(counts).find_map(|wanted| json.value(wanted.field))
    }

    /// Has `label` follow a field of the body, which `scanner` starts to read if nothing does yet.
    #[cfg(feature = "json")]
    pub(crate) fn await_field(
        &mut self,
        label: LabelId,
        rank: Rank,
        (name, scalars): (&Arc<str>, bool),
        scanner: impl FnOnce() -> Scanner,
    ) {
        self.given.add(label);
        let json = self.json.get_or_insert_with(|| Box::new(scanner()));
        self.wanted.push(Wanted { label, rank, field: json.want(Arc::clone(name), scalars) });
    }
}
