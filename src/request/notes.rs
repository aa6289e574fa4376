//! What is known of one request, and what that adds to the store at each step of its life.

use bytes::Buf;
use http::{StatusCode, request::Parts};

use super::{Ending, Marks, Upload, lineage::Lineage};
use crate::{
    admission::{Event, Head, SeriesId, Stage},
    clock::{self, Seconds},
    histogram::TraceId,
    labels::{MethodLabel, Rank, RawLabels, route::matched},
    meter_ref::MeterRef,
    schema::{FamilyId, FamilyMask, LabelId, LabelMask, MetricType, Pair},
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
    raw: RawLabels,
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
        self.raw.clear();
        self.samples.clear();
        self.marks = Marks::default();
        (self.in_flight, self.stream) = (None, None);
        (self.first_token, self.last_token, self.bytes_read) = (None, None, None);
        (self.trace_id, self.given) = (None, None);
    }

    pub(super) fn raw(&self) -> &RawLabels {
        &self.raw
    }

    pub(super) fn lineage(&mut self) -> &mut Lineage {
        self.lineage.complete(self.raw.route_label());
        &mut self.lineage
    }

    /// Starts the clock, reads the request's head and counts it in flight.
    pub(crate) fn start(
        &mut self,
        meter: &MeterRef,
        parts: &mut Parts,
        method: MethodLabel,
        inherited: Option<usize>,
    ) {
        (self.phase, self.started, self.method) = (Phase::Waiting, clock::now(), method);
        let matched = matched(parts);
        let routing = meter.reader.read_route(parts, matched, inherited, &mut self.raw);
        self.lineage.begin(parts, (!routing.is_axums()).then_some(matched), inherited);
        if !meter.reader.read_labels(parts, routing, &mut self.raw) {
            self.phase = Phase::Closed;
        }
        if meter.schema.exemplars {
            self.trace_id = TraceId::from_headers(&parts.headers);
        }
        self.enter(meter);
    }

    /// Whether the caller should watch the request body. Only the first to ask is told to.
    #[inline]
    pub(crate) fn claim_body(&mut self) -> bool {
        let is_first = self.bytes_read.is_none();
        self.bytes_read.get_or_insert(0);
        is_first
    }

    #[cfg_attr(not(feature = "json"), allow(unused_variables))]
    pub(crate) fn read_body(&mut self, meter: &MeterRef, piece: &impl Buf) {
        *self.bytes_read.get_or_insert(0) += piece.remaining() as u64;
        #[cfg(feature = "json")]
        if let Some(json) = &mut self.raw.json {
            json.feed(piece);
            self.follow_labels(meter);
        }
    }

    pub(crate) fn end_upload(&mut self, upload: Upload) {
        if self.phase == Phase::Waiting {
            self.marks.upload = upload;
        }
    }

    pub(super) fn set(&mut self, meter: &MeterRef, label: LabelId, value: &str) {
        self.raw.set(label, value, meter.schema.limits.value_bytes);
        self.follow_labels(meter);
    }

    pub(super) fn offer(&mut self, meter: &MeterRef, label: LabelId, rank: Rank, value: &[u8]) {
        self.raw.offer(label, rank, value, meter.schema.limits.value_bytes);
        self.follow_labels(meter);
    }

    /// Moves the request to the in-flight series of the values that it has now.
    fn follow_labels(&mut self, meter: &MeterRef) {
        if !meter.schema.in_flight.is_empty() {
            self.enter(meter);
        }
    }

    /// The same answer for as long as the values stay the same, whatever other requests admit.
    pub(super) fn labels(&mut self, meter: &MeterRef) -> &[Pair] {
        let Self { raw, started, given, .. } = self;
        let values = || meter.schema.labels.dynamic.iter().map(|label| raw.key_bytes(label));
        given.take_if(|given| values().ne(&given.values));
        let given = given.get_or_insert_with(|| Given {
            values: values().map(Vec::from).collect(),
            labels: (meter.store)
                .with_admission(|admission| admission.labels(raw, Some(*started), clock::now())),
        });
        &given.labels
    }

    pub(super) fn observe(&mut self, meter: &MeterRef, name: &str, value: f64) {
        if let Some(family) = meter.schema.declared(name)
            && self.phase != Phase::Closed
            && value.is_finite()
            && (value >= 0.0 || matches!(family.kind, MetricType::Histogram(_)))
        {
            self.samples.add(family, value);
        }
    }

    pub(super) fn mark_first_token(&mut self) {
        if self.last_token.is_none() {
            self.first_token.get_or_insert_with(clock::now);
        }
    }

    pub(super) fn mark_tokens(&mut self, meter: &MeterRef, count: u64) {
        if self.phase == Phase::Closed || count == 0 {
            return;
        }
        let now = clock::now();
        let (family, from, to) = match self.last_token.replace(now) {
            Some(last) => (FamilyId::BETWEEN_TOKENS, last, now),
            None => (FamilyId::FIRST_TOKEN, self.started, self.first_token.take().unwrap_or(now)),
        };
        self.tokens.add(&meter.schema[family], clock::between(from, to));
        self.tokens.add(&meter.schema[FamilyId::OUTPUT_TOKENS], count as f64);
        self.show_tokens(meter);
    }

    pub(crate) fn respond(&mut self, meter: &MeterRef, status: StatusCode) {
        if self.phase == Phase::Waiting {
            self.phase = Phase::Responding(status);
            self.show_tokens(meter);
        }
    }

    fn show_tokens(&mut self, meter: &MeterRef) {
        let (Phase::Responding(status), Some(at)) = (self.phase, self.last_token) else { return };
        if !status.is_success() || self.marks.failed {
            return;
        }
        let families = self.tokens.families().within(meter.schema.enabled);
        let shown = families
            .iter()
            .fold(LabelMask::default(), |all, family| all | meter.schema[family].labels);
        let head = self.head(families, shown);
        let head = Head { status: Some(status), stage: Stage::Streaming, ..head };
        let event = Event { head, raw: &self.raw, started: self.started };
        let trace = self.trace_id.as_ref().map(|id| (id, at));
        if meter.store.record(meter.shard(), event, &self.tokens, trace, None) != Taken::NotYet {
            self.tokens.clear();
        }
    }

    pub(crate) fn begin_stream(&mut self, meter: &MeterRef) {
        if self.phase != Phase::Closed {
            self.stream = Some(self.count_stream(meter, FamilyId::STREAMS_STARTED));
        }
    }

    /// Both counters get their series at the start, so that one can be taken from the other.
    #[inline(never)]
    fn count_stream(&self, meter: &MeterRef, counter: FamilyId) -> Taken {
        let mut samples = Samples::default();
        for family in [FamilyId::STREAMS_STARTED, FamilyId::STREAMS_ENDED] {
            samples.set(family, (family == counter).into());
        }
        let head = self.head(samples.families().within(meter.schema.enabled), LabelMask::default());
        // A route that had no series at the start may have earned one since.
        let folded = (self.stream == Some(Taken::Folded)).then(RawLabels::with_folded_route);
        let raw = folded.as_ref().unwrap_or(&self.raw);
        let event = Event { head, raw, started: self.started };
        meter.store.record(meter.shard(), event, &samples, None, None)
    }

    #[inline(always)]
    fn enter(&mut self, meter: &MeterRef) {
        if self.phase != Phase::Closed && meter.schema.enabled.has(FamilyId::IN_FLIGHT) {
            let head =
                self.head(const { FamilyMask::of(&[FamilyId::IN_FLIGHT]) }, meter.schema.in_flight);
            let event = Event { head, raw: &self.raw, started: self.started };
            self.in_flight = meter.store.enter(meter.shard(), event, self.in_flight);
        }
    }

    /// Stops the clock and records the request.
    #[inline]
    pub(crate) fn finish(&mut self, meter: &MeterRef, ending: Ending) {
        if std::mem::take(&mut self.phase) == Phase::Closed {
            return;
        }
        let (schema, now) = (&*meter.schema, clock::now());
        if self.stream.is_some() {
            self.count_stream(meter, FamilyId::STREAMS_ENDED);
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
            values: self.raw.given(),
            method: self.method,
            route_is_dynamic: self.raw.route_is_dynamic,
            status: Some(ending.status),
            grpc: ending.grpc,
            incomplete: ending.incomplete,
            stage: ending.stage,
        };
        let event = Event { head, raw: &self.raw, started: self.started };
        let trace = self.trace_id.as_ref().map(|id| (id, now));
        meter.store.record(meter.shard(), event, &self.samples, trace, self.in_flight.take());
        meter.store.refresh_budget();
    }

    /// The head of an event before the end, with only the values that are `shown`.
    #[inline]
    fn head(&self, families: FamilyMask, shown: LabelMask) -> Head {
        Head {
            families,
            values: self.raw.given().within(shown),
            route_is_dynamic: self.raw.route_is_dynamic,
            ..Head::running(self.method)
        }
    }
}
