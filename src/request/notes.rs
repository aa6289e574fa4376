//! What is known of one request, and what that adds to the store at each step of its life.

use bytes::Buf;
use http::{StatusCode, request::Parts};

use super::{Ending, Marks, Upload, lineage::Lineage};
use crate::{
    admission::{Event, Head, Outcome, SeriesId},
    clock::{self, Seconds},
    histogram::TraceId,
    labels::{MethodLabel, Proposal, Rank, route::matched},
    lease::Lease,
    schema::{FamilyId, FamilyMask, Kind, LabelId, LabelMask, Pair},
    store::{Samples, Taken},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Phase {
    /// It is excluded, or has been recorded.
    #[default]
    Closed,
    Waiting,
    Responding(StatusCode),
}

/// The labels that the handler was last given, and the values that they were for.
#[derive(Debug)]
struct Given {
    values: Vec<Vec<u8>>,
    labels: Vec<Pair>,
}

#[derive(Debug, Default)]
pub(crate) struct Notes {
    phase: Phase,
    started: Seconds,
    method: MethodLabel,
    pub(crate) marks: Marks,
    lineage: Lineage,
    proposal: Proposal,
    in_flight: Option<SeriesId>,
    /// How its stream was counted, once that has begun.
    stream: Option<Taken>,
    /// These wait for the end.
    samples: Samples,
    /// These wait only until the response has begun and the values have series.
    tokens: Samples,
    first_token: Option<Seconds>,
    last_token: Option<Seconds>,
    /// `None` unless the request body is watched.
    bytes_read: Option<u64>,
    pub(super) trace_id: Option<TraceId>,
    given: Option<Given>,
}

impl Notes {
    /// Makes the notes as new, but keeps their buffers.
    #[inline]
    pub(super) fn clear(&mut self) {
        self.proposal.clear();
        self.samples.clear();
        self.marks = Marks::default();
        (self.in_flight, self.stream) = (None, None);
        (self.first_token, self.last_token, self.bytes_read) = (None, None, None);
        (self.trace_id, self.given) = (None, None);
    }

    pub(super) fn proposal(&self) -> &Proposal {
        &self.proposal
    }

    pub(super) fn lineage(&mut self) -> &mut Lineage {
        self.lineage.complete(self.proposal.route_label());
        &mut self.lineage
    }

    /// Starts the clock, reads the request's head and counts it in flight.
    pub(crate) fn start(
        &mut self,
        lease: &Lease,
        parts: &mut Parts,
        method: MethodLabel,
        inherited: Option<usize>,
    ) {
        (self.phase, self.started, self.method) = (Phase::Waiting, clock::now(), method);
        let matched = matched(parts);
        let routing = lease.intake.read_route(parts, matched, inherited, &mut self.proposal);
        self.lineage.begin(parts, (!routing.is_axums()).then_some(matched), inherited);
        if !lease.intake.read_labels(parts, routing, &mut self.proposal) {
            self.phase = Phase::Closed;
        }
        if lease.schema.exemplars {
            self.trace_id = TraceId::from_headers(&parts.headers);
        }
        self.enter(lease);
    }

    /// Whether the caller should watch the request body. Only the first to ask is told to.
    #[inline]
    pub(crate) fn claim_body(&mut self) -> bool {
        let is_first = self.bytes_read.is_none();
        self.bytes_read.get_or_insert(0);
        is_first
    }

    #[cfg_attr(not(feature = "json"), allow(unused_variables))]
    pub(crate) fn read_body(&mut self, lease: &Lease, piece: &impl Buf) {
        *self.bytes_read.get_or_insert(0) += piece.remaining() as u64;
        #[cfg(feature = "json")]
        if let Some(json) = &mut self.proposal.json {
            json.feed(piece);
            self.follow_labels(lease);
        }
    }

    pub(crate) fn end_upload(&mut self, upload: Upload) {
        if self.phase == Phase::Waiting {
            self.marks.upload = upload;
        }
    }

    pub(super) fn set(&mut self, lease: &Lease, label: LabelId, value: &str) {
        self.proposal.set(label, value, lease.schema.limits.value_bytes);
        self.follow_labels(lease);
    }

    pub(super) fn offer(&mut self, lease: &Lease, label: LabelId, rank: Rank, value: &[u8]) {
        self.proposal.offer(label, rank, value, lease.schema.limits.value_bytes);
        self.follow_labels(lease);
    }

    /// Moves the request to the in-flight series of the values that it has now.
    fn follow_labels(&mut self, lease: &Lease) {
        if !lease.schema.in_flight.is_empty() {
            self.enter(lease);
        }
    }

    /// The same answer for as long as the values stay the same, whatever other requests admit.
    pub(super) fn labels(&mut self, lease: &Lease) -> &[Pair] {
        let Self { proposal, started, given, .. } = self;
        let values = || lease.schema.labels.dynamic.iter().map(|label| proposal.spelling(label));
        given.take_if(|given| values().ne(&given.values));
        let given = given.get_or_insert_with(|| Given {
            values: values().map(Vec::from).collect(),
            labels: (lease.store).with_admission(|admission| {
                admission.labels(proposal, Some(*started), clock::now())
            }),
        });
        &given.labels
    }

    pub(super) fn observe(&mut self, lease: &Lease, name: &str, value: f64) {
        if let Some(family) = lease.schema.declared(name)
            && self.phase != Phase::Closed
            && value.is_finite()
            && (value >= 0.0 || matches!(family.kind, Kind::Histogram(_)))
        {
            self.samples.add(family, value);
        }
    }

    pub(super) fn mark_first_token(&mut self) {
        if self.last_token.is_none() {
            self.first_token.get_or_insert_with(clock::now);
        }
    }

    pub(super) fn mark_tokens(&mut self, lease: &Lease, count: u64) {
        if self.phase == Phase::Closed || count == 0 {
            return;
        }
        let now = clock::now();
        let (family, from, to) = match self.last_token.replace(now) {
            Some(last) => (FamilyId::BETWEEN_TOKENS, last, now),
            None => (FamilyId::FIRST_TOKEN, self.started, self.first_token.take().unwrap_or(now)),
        };
        self.tokens.add(&lease.schema[family], clock::between(from, to));
        self.tokens.add(&lease.schema[FamilyId::OUTPUT_TOKENS], count as f64);
        self.show_tokens(lease);
    }

    pub(crate) fn respond(&mut self, lease: &Lease, status: StatusCode) {
        if self.phase == Phase::Waiting {
            self.phase = Phase::Responding(status);
            self.show_tokens(lease);
        }
    }

    fn show_tokens(&mut self, lease: &Lease) {
        let (Phase::Responding(status), Some(at)) = (self.phase, self.last_token) else { return };
        if !status.is_success() || self.marks.failed {
            return;
        }
        let families = self.tokens.families().within(lease.schema.enabled);
        let shown = families
            .iter()
            .fold(LabelMask::default(), |all, family| all | lease.schema[family].labels);
        let head = self.head(families, shown);
        let head = Head { status: Some(status), outcome: Outcome::Streaming, ..head };
        let event = Event { head, proposal: &self.proposal, started: self.started };
        let trace = self.trace_id.as_ref().map(|id| (id, at));
        if lease.store.record(lease.shard(), event, &self.tokens, trace, None) != Taken::NotYet {
            self.tokens.clear();
        }
    }

    pub(crate) fn begin_stream(&mut self, lease: &Lease) {
        if self.phase != Phase::Closed {
            self.stream = Some(self.count_stream(lease, FamilyId::STREAMS_STARTED));
        }
    }

    /// Both counters get their series at the start, so that one can be taken from the other.
    #[inline(never)]
    fn count_stream(&self, lease: &Lease, counter: FamilyId) -> Taken {
        let mut samples = Samples::default();
        for family in [FamilyId::STREAMS_STARTED, FamilyId::STREAMS_ENDED] {
            samples.set(family, (family == counter).into());
        }
        let head = self.head(samples.families().within(lease.schema.enabled), LabelMask::default());
        // A route that had no series at the start may have earned one since.
        let folded = (self.stream == Some(Taken::Folded)).then(Proposal::with_folded_route);
        let proposal = folded.as_ref().unwrap_or(&self.proposal);
        let event = Event { head, proposal, started: self.started };
        lease.store.record(lease.shard(), event, &samples, None, None)
    }

    #[inline(always)]
    fn enter(&mut self, lease: &Lease) {
        if self.phase != Phase::Closed && lease.schema.enabled.has(FamilyId::IN_FLIGHT) {
            let head =
                self.head(const { FamilyMask::of(&[FamilyId::IN_FLIGHT]) }, lease.schema.in_flight);
            let event = Event { head, proposal: &self.proposal, started: self.started };
            self.in_flight = lease.store.enter(lease.shard(), event, self.in_flight);
        }
    }

    /// Stops the clock and records the request.
    #[inline]
    pub(crate) fn finish(&mut self, lease: &Lease, ending: Ending) {
        if std::mem::take(&mut self.phase) == Phase::Closed {
            return;
        }
        let (schema, now) = (&*lease.schema, clock::now());
        if self.stream.is_some() {
            self.count_stream(lease, FamilyId::STREAMS_ENDED);
        }
        let since_start = |at| clock::between(self.started, at);
        let mut add = |family, value: Option<f64>| {
            if let Some(value) = value.filter(|_| schema.enabled.has(family)) {
                self.samples.set(family, value);
            }
        };
        add(FamilyId::REQUESTS, Some(1.0));
        add(FamilyId::DURATION, Some(since_start(now)));
        add(FamilyId::FIRST_BYTE, ending.first_byte.map(since_start));
        add(FamilyId::FIRST_TOKEN, self.first_token.map(since_start));
        add(FamilyId::INCOMPLETE, ending.incomplete.map(|_| 1.0));
        add(FamilyId::REQUEST_SIZE, self.bytes_read.map(|bytes| bytes as f64));
        add(FamilyId::RESPONSE_SIZE, ending.bytes_sent.map(|bytes| bytes as f64));
        if self.last_token.is_some() {
            self.samples.take_from(&mut self.tokens);
        }

        // Every value is judged, since a success also admits it for the app's own metrics.
        let head = Head {
            families: self.samples.families().within(schema.enabled),
            values: self.proposal.given(),
            method: self.method,
            route_is_dynamic: self.proposal.route_is_dynamic,
            status: Some(ending.status),
            grpc: ending.grpc,
            incomplete: ending.incomplete,
            outcome: ending.outcome,
        };
        let event = Event { head, proposal: &self.proposal, started: self.started };
        let trace = self.trace_id.as_ref().map(|id| (id, now));
        lease.store.record(lease.shard(), event, &self.samples, trace, self.in_flight.take());
        lease.store.refresh_budget();
    }

    /// The head of an event before the end, with only the values that are `shown`.
    #[inline]
    fn head(&self, families: FamilyMask, shown: LabelMask) -> Head {
        Head {
            families,
            values: self.proposal.given().within(shown),
            route_is_dynamic: self.proposal.route_is_dynamic,
            ..Head::running(self.method)
        }
    }
}
