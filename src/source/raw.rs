//! A request's route and label values as its sources gave them, before admission has judged them.

use std::hash::Hasher;
#[cfg(feature = "json")]
use std::sync::Arc;

use foldhash::{SharedSeed, fast::FoldHasher};

#[cfg(feature = "json")]
use super::json::Scanner;
use super::{FoldReason, RawValue};
use crate::{
    schema::{LabelId, LabelMask, OTHER, UNMATCHED},
    wire::Piece,
};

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

/// What a route has to do to get a series.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum RouteKind {
    /// Nothing: it is a template from the app's code, or `_UNMATCHED`.
    #[default]
    Template,
    /// A callback or the handler made it up, so it is admitted as a dynamic label's value is.
    Dynamic,
    /// It is the request's own path, as a gRPC method is, so the answer has to show that it exists.
    Claimed,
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

/// A label that takes its value from a field of the request body.
#[cfg(feature = "json")]
#[derive(Debug)]
struct BodyLabel {
    label: LabelId,
    rank: Rank,
    field: usize,
}

#[derive(Debug, Default)]
pub(crate) struct RawLabels {
    /// Empty if the request is unmatched.
    route: RawValue,
    /// Every event of the request has the route in its key, so it is hashed once.
    route_hash: u64,
    route_kind: RouteKind,
    /// Indexed by label, up to the last that was ever given. Only `client` and dynamic labels are.
    slots: Vec<Slot>,
    /// The labels that may have a value. The others have none.
    given: LabelMask,
    #[cfg(feature = "json")]
    body_labels: Vec<BodyLabel>,
    #[cfg(feature = "json")]
    json: Option<Box<Scanner>>,
}

impl RawLabels {
    /// Makes it as new, but keeps the buffers.
    #[inline]
    pub(crate) fn clear(&mut self) {
        self.route.clear();
        self.route_hash = 0;
        self.route_kind = RouteKind::Template;
        for label in std::mem::take(&mut self.given).iter() {
            let slot = &mut self.slots[label.index()];
            slot.value.clear();
            slot.rank = Rank::NOBODY;
        }
        #[cfg(feature = "json")]
        if self.json.is_some() {
            self.json = None;
            self.body_labels.clear();
        }
    }

    /// A copy that no later value changes, in which the `folded` labels stay folded.
    pub(crate) fn frozen(&self, folded: LabelMask) -> Self {
        let mut copy = Self { route_kind: self.route_kind, ..Self::default() };
        for label in (self.given | LabelId::ROUTE.into()).iter() {
            let value = match label {
                LabelId::ROUTE => &mut copy.route,
                _ => &mut copy.give(label).value,
            };
            match self.value(label) {
                Ok(text) if !folded.has(label) => value.set(text, usize::MAX),
                _ => value.refuse(FoldReason::Unproven),
            }
        }
        copy.hash_route();
        copy
    }

    /// Takes over the route of a mounted router, and the values that were read for that route.
    pub(crate) fn mount(&mut self, inner: Self) {
        for label in inner.given.iter() {
            let Slot { value, rank } = &inner.slots[label.index()];
            if let Some(slot) = self.take_slot(label, *rank) {
                slot.clone_from(value);
            }
        }
        self.route = inner.route;
        self.route_hash = inner.route_hash;
        #[cfg(feature = "json")]
        if inner.json.is_some() {
            self.json = inner.json;
            self.body_labels = inner.body_labels;
        }
    }

    #[inline]
    pub(crate) fn set_route(&mut self, route: &str, kind: RouteKind, max_bytes: usize) {
        self.route.set(route, if kind == RouteKind::Template { usize::MAX } else { max_bytes });
        self.route_kind = kind;
        self.hash_route();
    }

    #[inline]
    fn hash_route(&mut self) {
        // Only a text that a client can choose needs a seed that it cannot know.
        let is_template = self.route_kind == RouteKind::Template;
        let seed =
            if is_template { SharedSeed::global_fixed() } else { SharedSeed::global_random() };
        let mut hasher = FoldHasher::with_seed(0, seed);
        hasher.write(self.route.key_bytes());
        self.route_hash = hasher.finish();
    }

    /// The route's [`key_bytes`](Self::key_bytes).
    pub(crate) fn route_bytes(&self) -> &[u8] {
        self.route.key_bytes()
    }

    pub(crate) fn route_hash(&self) -> u64 {
        self.route_hash
    }

    pub(crate) fn route_kind(&self) -> RouteKind {
        self.route_kind
    }

    pub(crate) fn given(&self) -> LabelMask {
        self.given
    }

    /// Whether a client could have chosen the label's value.
    pub(crate) fn needs_admission(&self, label: LabelId) -> bool {
        match label {
            LabelId::ROUTE => self.route_kind != RouteKind::Template,
            _ => LabelMask::DYNAMIC.has(label),
        }
    }

    /// Whether no lower rank has given the label a value.
    pub(crate) fn is_open(&self, label: LabelId, rank: Rank) -> bool {
        self.slots.get(label.index()).is_none_or(|slot| rank <= slot.rank)
    }

    /// Sets the handler's value, which wins over every source. An empty one clears the label.
    pub(crate) fn set(&mut self, label: LabelId, value: &str, max_bytes: usize) {
        if let Some(slot) = self.take_slot(label, Rank::HANDLER) {
            slot.set(value, max_bytes);
        }
    }

    /// Sets a source's value, unless that is empty or a lower rank has given one.
    pub(crate) fn offer(&mut self, label: LabelId, rank: Rank, value: &[u8], max_bytes: usize) {
        if !value.is_empty()
            && let Some(slot) = self.take_slot(label, rank)
        {
            slot.set_bytes(value, max_bytes);
        }
    }

    fn take_slot(&mut self, label: LabelId, rank: Rank) -> Option<&mut RawValue> {
        let slot = self.give(label);
        (rank <= slot.rank).then(|| {
            slot.rank = rank;
            &mut slot.value
        })
    }

    /// Counts the label among those that may have a value, and returns its slot.
    fn give(&mut self, label: LabelId) -> &mut Slot {
        self.given.add(label);
        if self.slots.len() <= label.index() {
            self.slots.resize_with(label.index() + 1, Slot::default);
        }
        &mut self.slots[label.index()]
    }

    /// The route, as `on_routes` and `exclude_route` name it.
    pub(crate) fn route_label(&self) -> &str {
        match self.route.get() {
            Ok("") => UNMATCHED,
            Ok(route) => route,
            Err(_) => OTHER,
        }
    }

    /// [`route_label`](Self::route_label) as bytes, which spares checking that they are UTF-8.
    #[inline]
    pub(crate) fn route_label_bytes(&self) -> &[u8] {
        match self.route.key_bytes() {
            // These may be the unmatched route, or a fold's marker.
            [] | [_] => self.route_label().as_bytes(),
            text => text,
        }
    }

    #[inline]
    pub(crate) fn is_on(&self, routes: &[String]) -> bool {
        routes.iter().any(|route| route.as_bytes() == self.route_label_bytes())
    }

    /// The value of the route or of another label. The empty string stands for none.
    pub(crate) fn value(&self, label: LabelId) -> Result<&str, FoldReason> {
        if label == LabelId::ROUTE {
            return self.route.get();
        }
        #[cfg(feature = "json")]
        if let Some(value) = self.json.as_ref().and_then(|json| self.in_body(json, label)) {
            return value;
        }
        self.slots.get(label.index()).map_or(Ok(""), |slot| slot.value.get())
    }

    /// A label's value as bytes that tell it from every other value, and never hold `0xff`.
    #[inline]
    pub(crate) fn key_bytes(&self, label: LabelId) -> &[u8] {
        #[cfg(feature = "json")]
        if let Some(value) = self.json.as_ref().and_then(|json| self.in_body(json, label)) {
            return value.map_or_else(|reason| reason.marker(), str::as_bytes);
        }
        self.slots.get(label.index()).map_or(&[], |slot| slot.value.key_bytes())
    }

    /// Appends bytes that tell the present values, apart from the route, from any others.
    pub(crate) fn write_values(&self, bytes: &mut Vec<u8>) {
        for label in self.given.iter() {
            bytes.extend([0xff, label.index() as u8]);
            bytes.extend_from_slice(self.key_bytes(label));
        }
    }

    #[cfg(feature = "json")]
    #[inline(never)]
    fn in_body<'j>(
        &self,
        json: &'j Scanner,
        label: LabelId,
    ) -> Option<Result<&'j str, FoldReason>> {
        let counts = |body: &&BodyLabel| body.label == label && self.is_open(label, body.rank);
        self.body_labels.iter().filter(counts).find_map(|body| json.value(body.field))
    }

    /// Whether any label takes its value from the request body.
    #[inline]
    #[cfg_attr(not(feature = "json"), expect(clippy::unused_self))]
    pub(crate) fn reads_body(&self) -> bool {
        #[cfg(feature = "json")]
        return self.json.is_some();
        #[cfg(not(feature = "json"))]
        false
    }

    /// Looks for labels in the next piece of the request body.
    #[cfg_attr(not(feature = "json"), expect(unused_variables, clippy::unused_self))]
    pub(crate) fn read_body(&mut self, data: &Piece<'_>) {
        #[cfg(feature = "json")]
        if let Some(json) = &mut self.json {
            json.feed(data);
        }
    }

    /// Whether one of `labels` waits for a field that the request body has not shown yet.
    pub(crate) fn awaits_body(&self, labels: LabelMask) -> bool {
        self.given
            .within(labels)
            .iter()
            .any(|label| self.value(label) == Err(FoldReason::Unreadable))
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
        self.give(label);
        let json = self.json.get_or_insert_with(|| Box::new(scanner()));
        let field = json.want(Arc::clone(name), scalars);
        self.body_labels.push(BodyLabel { label, rank, field });
    }

    #[cfg(test)]
    pub(crate) fn with_signature(route: &str, signature: &str) -> Self {
        let mut raw = Self::default();
        raw.set_route(route, RouteKind::Template, usize::MAX);
        raw.set(LabelId::SIGNATURE, signature, usize::MAX);
        raw
    }
}
