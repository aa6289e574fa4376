//! What is known of one request, and what that adds to the store at each step of its life.

use std::sync::Arc;

use bytes::Buf;
use http::{StatusCode, request::Parts};
use metrics::Label;

use super::{
    Ending, Marks, TokenSource, Upload,
    lineage::Lineage,
    mistakes::{Evidence, mistakes_in_head},
    tokens::Tokens,
};
use crate::{
    admission::{Event, FixedLabels, Purpose, SeriesId, Stage},
    clock::{self, Seconds},
    histogram::TraceId,
    labels::{MethodLabel, RawLabels, Reason, RouteKind, Routing, Rule, route::matched},
    meter_ref::MeterRef,
    objective::{TokenMarks, Wait},
    schema::{Family, FamilyId, FamilyMask, LabelId, LabelMask},
    store::{NO_SAMPLES, Receipt, Samples},
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Phase {
    /// The guard has told it of no response.
    #[default]
    Waiting,
    Responding(StatusCode),
    Ended,
    /// `exclude_route` leaves it out, though a mounted router may yet give it another route.
    RouteExcluded,
    /// `exclude_if` leaves it out.
    RequestExcluded,
}

/// The labels that a request ended with, for what its handles record later.
#[derive(Debug)]
struct FinalLabels {
    raw: RawLabels,
    fixed: FixedLabels,
    stage: Stage,
}

#[derive(Debug, Default)]
pub(crate) struct Record {
    phase: Phase,
    started: Seconds,
    method: MethodLabel,
    pub(super) routing: Routing,
    lineage: Lineage,
    pub(super) raw: RawLabels,
    pub(crate) marks: Marks,
    /// The series that the request holds, of the in-flight gauge and of the ended streams.
    in_flight: Option<SeriesId>,
    stream: Option<SeriesId>,
    is_start_counted: bool,
    losses_counted: LabelMask,
    /// What the handler has observed. It waits for the request's end, and its labels then.
    samples: Samples,
    tokens: Tokens,
    /// It runs only if the meter has an objective.
    wait: Wait,
    /// `None` unless the request body is watched.
    bytes_read: Option<u64>,
    pub(super) trace_id: Option<TraceId>,
    /// The last answer to `labels()`, and the values that it was for.
    app_labels: Option<Arc<[Label]>>,
    app_label_values: Vec<u8>,
    /// Set at the end, if a handle is still out.
    final_labels: Option<Box<FinalLabels>>,
}

/// # Before the response
impl Record {
    /// Makes the record as new, but keeps its buffers.
    #[inline]
    pub(super) fn clear(&mut self) {
        self.raw.clear();
        self.samples.clear();
        if self.tokens.are_any() {
            self.tokens.clear();
        }
        (self.phase, self.marks) = (Phase::Waiting, Marks::default());
        (self.is_start_counted, self.losses_counted) = (false, LabelMask::NONE);
        (self.bytes_read, self.trace_id, self.app_labels) = (None, None, None);
    }

    /// Starts the clock, reads the request's head and counts it in flight. This runs the app's
    /// callbacks, so the record must not be locked.
    #[inline]
    pub(crate) fn start(
        &mut self,
        meter: &MeterRef,
        parts: &mut Parts,
        method: MethodLabel,
        inherited: Option<usize>,
    ) {
        self.start_clock(meter, parts, method);
        let (reader, matched) = (&meter.reader, matched(parts));
        self.routing = reader.read_route(parts, matched, inherited, &mut self.raw);
        self.lineage.begin(parts, (!self.routing.is_axums()).then_some(matched), inherited);
        let phase = if reader.is_route_excluded(parts, self.routing, &self.raw) {
            Phase::RouteExcluded
        } else if reader.is_request_excluded(parts) {
            Phase::RequestExcluded
        } else {
            Phase::Waiting
        };
        // An excluded request has its labels too, for the app's own metrics.
        reader.read_labels(parts, self.routing, &mut self.raw);
        self.phase = phase;
        if self.is_open() && (method == MethodLabel::OPTIONS || self.raw.reads_body()) {
            meter.schema.warnings.each_once(mistakes_in_head(parts, &self.raw));
        }
        self.count_in_flight(meter);
    }

    /// [`start`](Self::start) for an outbound call of this `client`.
    #[cfg(feature = "templates")]
    pub(crate) fn start_outbound(
        &mut self,
        meter: &MeterRef,
        parts: &Parts,
        method: MethodLabel,
        (client, route, kind): (&str, &str, RouteKind),
    ) {
        self.start_clock(meter, parts, method);
        self.raw.set(LabelId::CLIENT, client, usize::MAX);
        self.raw.set_route(route, kind, meter.schema.limits.value_bytes);
        self.is_start_counted = true;
        self.count_in_flight(meter);
    }

    #[inline]
    fn start_clock(&mut self, meter: &MeterRef, parts: &Parts, method: MethodLabel) {
        (self.started, self.method) = (clock::now(), method);
        if meter.schema.objectives.any() {
            self.wait.start(self.started);
        }
        if meter.schema.exemplars {
            self.trace_id = TraceId::from_headers(&parts.headers);
        }
    }

    /// Counts the request in flight under the labels that it has now, in place of its earlier ones,
    /// and holds it to its route's objective.
    #[inline]
    fn count_in_flight(&mut self, meter: &MeterRef) {
        let schema = &*meter.schema;
        if !self.is_open() {
            return;
        }
        let (gauge, targets) = match self.is_outbound() {
            true => (FamilyId::CLIENT_IN_FLIGHT, None),
            false => (FamilyId::IN_FLIGHT, schema.objectives.of(self.raw.route_label_bytes())),
        };
        let mut event = self.event(meter, gauge.into(), schema[gauge].labels);
        if targets.is_some() {
            event.families.add(FamilyId::STALLED);
        }
        event.releases = self.in_flight;
        let receipt = meter.store.add_event(meter.shard(), &event, &NO_SAMPLES, None);
        (self.in_flight, self.losses_counted) = (receipt.held, receipt.losses_counted);
        if schema.objectives.any() {
            let open = &meter.store.open_requests;
            self.wait.set_objective(receipt.stalled.zip(targets), open, meter.shard());
        }
    }

    /// Takes the route and labels that a mounted router has given the request.
    pub(super) fn mount(
        &mut self,
        meter: &MeterRef,
        raw: RawLabels,
        routing: Routing,
        is_excluded: bool,
    ) {
        if matches!(self.phase, Phase::Waiting | Phase::RouteExcluded) {
            self.raw.mount(raw);
            self.routing = routing;
            self.phase = if is_excluded { Phase::RouteExcluded } else { Phase::Waiting };
            self.count_in_flight(meter);
            if is_excluded {
                self.wait.set_objective(None, &meter.store.open_requests, meter.shard());
                self.in_flight.take().inspect(|series| self.release(meter, *series));
            }
        }
    }

    pub(super) fn lineage(&mut self) -> &mut Lineage {
        self.lineage.save_template(self.raw.route_label());
        &mut self.lineage
    }

    /// Whether nothing has given the request a route, other than a fallback's.
    pub(super) fn is_unrouted(&self) -> bool {
        self.routing.is_unrouted() && self.raw.route_kind() == RouteKind::Template
    }

    /// Counts the request as started, unless its body may still give that counter a label.
    pub(crate) fn handler_waits(&mut self, meter: &MeterRef) {
        let labels = meter.schema[FamilyId::STARTED].labels;
        if !self.wait.is_upload_pending() && !self.raw.awaits_body(labels) {
            self.count_start(meter);
        }
    }

    #[inline]
    fn count_start(&mut self, meter: &MeterRef) {
        if meter.schema.enabled.has(FamilyId::STARTED) && self.is_open() && !self.is_start_counted {
            self.is_start_counted = true;
            self.count(meter, FamilyId::STARTED.into(), None);
        }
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

    /// Notes whether the app is waiting for more of the request body.
    pub(crate) fn set_upload_pending(&mut self, is_pending: bool) {
        self.wait.set_upload_pending(is_pending, clock::now());
    }

    /// Notes that the request body has broken off. A later call takes no hang-up back.
    pub(crate) fn end_upload(&mut self, upload: Upload) {
        self.marks.has_client_left |= upload == Upload::Abandoned;
        if self.phase == Phase::Waiting && upload != Upload::NoSignOfHangUp {
            self.marks.upload = upload;
        }
    }
}

/// # What a handler says
impl Record {
    pub(super) fn set_route(&mut self, meter: &MeterRef, route: &str) {
        self.lineage.save_template(self.raw.route_label());
        self.raw.set_route(route, RouteKind::Dynamic, meter.schema.limits.value_bytes);
        self.count_in_flight(meter);
    }

    pub(super) fn set_label(&mut self, meter: &MeterRef, label: LabelId, value: &str) {
        self.raw.set(label, value, meter.schema.limits.value_bytes);
        self.follow_labels(meter);
    }

    pub(super) fn offer_label(&mut self, meter: &MeterRef, rule: &Rule, value: &[u8]) {
        self.raw.offer(rule.label, rule.rank, value, meter.schema.limits.value_bytes);
        self.follow_labels(meter);
    }

    /// Moves the request in the in-flight gauge, if that has dynamic labels.
    fn follow_labels(&mut self, meter: &MeterRef) {
        if !meter.schema[FamilyId::IN_FLIGHT].labels.within(LabelMask::DYNAMIC).is_empty() {
            self.count_in_flight(meter);
        }
    }

    /// The labels for the app's own metrics. They stay the same for as long as the request's values
    /// do, whatever other requests admit.
    pub(super) fn app_labels(&mut self, meter: &MeterRef) -> Arc<[Label]> {
        let values = &mut self.app_label_values;
        let earlier = values.len();
        for label in self.raw.given().iter() {
            values.extend([0xff, label.index() as u8]);
            values.extend_from_slice(self.raw.key_bytes(label));
        }
        self.app_labels.take_if(|_| values[..earlier] != values[earlier..]);
        values.drain(..earlier);
        let labels = self.app_labels.take().unwrap_or_else(|| {
            let event = self.event(meter, FamilyMask::NONE, LabelMask::NONE);
            // A handle that outlives its request may still set labels for the app's metrics.
            let (raw, values) = (&self.raw, self.raw.given());
            let event = Event { purpose: Purpose::AppLabels, raw, values, ..event };
            meter.store.app_labels(meter.shard(), &event)
        });
        Arc::clone(self.app_labels.insert(labels))
    }

    pub(crate) fn observe(&mut self, meter: &MeterRef, family: &Family, value: f64) {
        self.samples.add(family, value);
        self.count_late(meter);
    }

    pub(super) fn mark_first_token(&mut self, meter: &MeterRef) {
        let now = clock::now();
        if self.tokens.mark_first(now) {
            self.wait.token(TokenMarks::First, &meter.store.open_requests, now);
            self.count_late(meter);
        }
    }

    pub(crate) fn add_tokens(&mut self, meter: &MeterRef, source: TokenSource, count: u64) {
        let now = clock::now();
        self.tokens.add(&meter.schema, (source, count), self.started, now);
        if meter.schema.objectives.any() && source != TokenSource::Usage {
            self.wait.token(TokenMarks::Each, &meter.store.open_requests, now);
        }
        self.count_tokens(meter, now);
        self.count_late(meter);
    }

    /// Adds to the prompt's tokens, which show as early as the output's do.
    #[cfg(feature = "llm")]
    pub(crate) fn add_input_tokens(&mut self, meter: &MeterRef, count: u64) {
        self.tokens.add_input(&meter.schema, count);
        self.count_tokens(meter, clock::now());
    }

    pub(crate) fn mark_complete(&mut self) {
        self.marks.complete = true;
        self.wait.complete(clock::now());
    }

    /// Whether the request has been recorded as a success, so that a failure comes too late.
    pub(super) fn has_succeeded(&self) -> bool {
        let is_success =
            |last: &FinalLabels| last.stage == Stage::Succeeded && last.fixed.reason.is_none();
        self.final_labels.as_deref().is_some_and(is_success)
    }

    /// Counts a session as open, and returns the series that it holds. `None` if the request is
    /// excluded.
    pub(super) fn open_session(&mut self, meter: &MeterRef) -> Option<Receipt> {
        let is_measured = self.is_open() || self.phase == Phase::Ended;
        is_measured.then(|| self.count(meter, FamilyId::SESSIONS_OPEN.into(), None))
    }

    pub(super) fn close_session(
        &mut self,
        meter: &MeterRef,
        held: Option<SeriesId>,
        length: Seconds,
    ) {
        let mut samples = Samples::default();
        samples.set(FamilyId::SESSION_DURATION, length);
        let event =
            Event { releases: held, ..self.event(meter, samples.families(), LabelMask::NONE) };
        meter.store.add_event(meter.shard(), &event, &samples, None);
    }
}

/// # From the response on
impl Record {
    /// Notes the response's head, which the guard skips if no handle or setting needs it. Returns
    /// whether the body's frames have to be timed.
    #[inline]
    pub(crate) fn respond(
        &mut self,
        meter: &MeterRef,
        status: StatusCode,
        may_stream: bool,
    ) -> bool {
        if self.phase != Phase::Waiting {
            return false;
        }
        self.count_start(meter);
        self.phase = Phase::Responding(status);
        if !self.tokens.samples.families().is_empty() {
            self.count_tokens(meter, clock::now());
        }
        let (is_timed, is_stream) =
            (meter.schema.objectives.any(), may_stream && status.is_success());
        if is_timed {
            self.wait.respond(is_stream, clock::now());
        }
        is_timed && is_stream
    }

    /// Whether the response is to be read as a language model's answer.
    #[cfg(feature = "llm")]
    pub(crate) fn expects_answer(&mut self, meter: &MeterRef) -> bool {
        let expects =
            self.is_open() && !self.is_outbound() && self.raw.is_on(&meter.schema.llm_routes);
        if expects {
            self.wait.read_tokens(clock::now());
        }
        expects
    }

    /// Ends the wait, since an answer that comes in one piece has begun.
    #[cfg(feature = "llm")]
    pub(crate) fn begin_whole_answer(&mut self, meter: &MeterRef) {
        let now = clock::now();
        self.wait.token(TokenMarks::Each, &meter.store.open_requests, now);
        self.wait.complete(now);
    }

    /// Stops waiting for tokens, since none can be seen in this response.
    #[cfg(feature = "llm")]
    pub(crate) fn expect_no_tokens(&mut self) {
        self.wait.expect_no_tokens(clock::now());
    }

    /// Notes whether the server has a frame that the client has yet to take.
    pub(crate) fn set_frame_unread(&mut self, is_unread: bool) {
        self.wait.set_frame_unread(is_unread, clock::now());
    }

    /// Counts a started stream. It holds its series of ended streams from now on, so the two
    /// counters agree on its route whatever becomes of that.
    pub(crate) fn begin_stream(&mut self, meter: &MeterRef) {
        if self.is_open() && !self.is_outbound() {
            let counters = FamilyMask::of(&[FamilyId::STREAMS_STARTED, FamilyId::STREAMS_ENDED]);
            self.stream = self.count(meter, counters, None).held;
        }
    }

    /// Counts the tokens so far, if the response is a 2xx whose values have their series.
    fn count_tokens(&mut self, meter: &MeterRef, now: Seconds) {
        let Phase::Responding(status) = self.phase else { return };
        let families = self.tokens.samples.families();
        if !status.is_success() || self.marks.failed || families.is_empty() {
            return;
        }
        let mut event = self.event(meter, families, meter.schema.labels_of(families));
        (event.stage, event.fixed.status) = (Stage::Streaming, Some(status));
        let trace = self.trace_id.as_ref().map(|id| (id, now));
        let receipt = meter.store.add_event(meter.shard(), &event, &self.tokens.samples, trace);
        self.losses_counted = receipt.losses_counted;
        if !receipt.is_deferred {
            self.tokens.samples.clear();
        }
    }

    /// Stops the clock and records the request. If it `has_handles`, they may record more later.
    /// The `ending` gets its outcome. Returns whether it is the first of its kind on this thread, and so worth a look for mistakes.
    #[inline]
    pub(super) fn finish(
        &mut self,
        meter: &MeterRef,
        ending: &mut Ending,
        has_handles: bool,
    ) -> bool {
        if !self.is_open() {
            return false;
        }
        let now = clock::now();
        if ending.labels.reason == Some(Reason::Panic) && self.in_flight.is_none() {
            // A callback may have panicked before the request was held to its objective.
            self.count_in_flight(meter);
        }
        self.count_start(meter);
        self.stream.take().inspect(|series| self.release(meter, *series));
        let fixed = match self.is_outbound() {
            true => self.sample_outbound(ending, now),
            false => self.sample_inbound(meter, ending, now),
        };
        ending.labels = fixed;
        let event = Event {
            purpose: Purpose::End,
            stage: ending.stage,
            fixed,
            releases: self.in_flight.take(),
            // Every value is judged, since a success also admits it for the app's own metrics.
            values: self.raw.given(),
            ..self.event(meter, self.samples.families(), LabelMask::NONE)
        };
        let trace = self.trace_id.as_ref().map(|id| (id, now));
        let receipt = meter.store.add_event(meter.shard(), &event, &self.samples, trace);
        meter.store.refresh_budget_gauges();
        (self.phase, self.losses_counted) = (Phase::Ended, receipt.losses_counted);
        if has_handles {
            self.samples.clear();
            let raw = self.raw.frozen(receipt.folded);
            self.final_labels = Some(Box::new(FinalLabels { raw, fixed, stage: ending.stage }));
        }
        receipt.was_miss && !self.is_outbound()
    }

    /// A warning for each mistake in the app's setup that this request has revealed.
    #[cold]
    pub(super) fn mistakes(&self, meter: &MeterRef, ending: &Ending) -> Vec<String> {
        let is_body_watched = self.bytes_read.is_some();
        Evidence { meter, raw: &self.raw, ending, is_body_watched }.mistakes()
    }

    /// Adds the samples of a served request's end, and returns its labels.
    #[inline]
    fn sample_inbound(&mut self, meter: &MeterRef, ending: &Ending, now: Seconds) -> FixedLabels {
        let (schema, mut labels) = (&*meter.schema, ending.labels);
        let since_start = |at| clock::between(self.started, at);
        let mut sample = |family, value: Option<f64>| {
            value.into_iter().for_each(|value| self.samples.set(family, value));
        };
        sample(FamilyId::DURATION, Some(since_start(now)));
        sample(FamilyId::FIRST_BYTE, ending.first_byte.map(since_start));
        if schema.enabled.has(FamilyId::REQUEST_SIZE) || schema.enabled.has(FamilyId::RESPONSE_SIZE)
        {
            sample(FamilyId::REQUEST_SIZE, self.bytes_read.map(|bytes| bytes as f64));
            sample(FamilyId::RESPONSE_SIZE, ending.bytes_sent.map(|bytes| bytes as f64));
        }
        if let Some(waited) = self.wait.finish(&meter.store.open_requests, now) {
            labels.outcome = Some(ending.outcome(self.marks, waited));
        }
        if self.tokens.are_any() {
            let is_llm = self.raw.is_on(&schema.llm_routes);
            sample(FamilyId::TIME_PER_TOKEN, self.tokens.time_per_token().filter(|_| is_llm));
            self.take_tokens();
        }
        self.samples.count_in(FamilyId::REQUESTS);
        labels.reason.inspect(|_| self.samples.count_in(FamilyId::INCOMPLETE));
        labels.outcome.inspect(|_| self.samples.count_in(FamilyId::OUTCOMES));
        labels
    }

    /// Adds the samples of an outbound call's end, and returns its labels.
    fn sample_outbound(&mut self, ending: &Ending, now: Seconds) -> FixedLabels {
        self.samples.count_in(FamilyId::CLIENT_REQUESTS);
        self.samples.set(FamilyId::CLIENT_DURATION, clock::between(self.started, now));
        let has_failed = matches!(ending.labels.reason, Some(Reason::Error | Reason::Panic));
        FixedLabels { status: ending.labels.status.filter(|_| !has_failed), ..ending.labels }
    }

    fn take_tokens(&mut self) {
        self.tokens.sample_first(self.started);
        self.samples.take_from(&mut self.tokens.samples);
    }

    /// Once the request has ended, counts what a handle has just recorded.
    fn count_late(&mut self, meter: &MeterRef) {
        if self.final_labels.is_none() {
            return;
        }
        self.take_tokens();
        let mut event = self.event(meter, self.samples.families(), LabelMask::DYNAMIC);
        self.final_labels
            .iter()
            .for_each(|last| (event.fixed, event.stage) = (last.fixed, last.stage));
        let trace = self.trace_id.as_ref().map(|id| (id, clock::now()));
        let receipt = meter.store.add_event(meter.shard(), &event, &self.samples, trace);
        self.losses_counted = receipt.losses_counted;
        self.samples.clear();
    }
}

/// # Events
impl Record {
    /// Whether the request is measured, and has not ended.
    #[inline]
    fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Waiting | Phase::Responding(_))
    }

    #[inline]
    fn is_outbound(&self) -> bool {
        self.raw.given().has(LabelId::CLIENT)
    }

    /// An event of the running request, in those of `families` that are enabled, with the values of
    /// the labels that are `shown`.
    #[inline]
    fn event(&self, meter: &MeterRef, families: FamilyMask, shown: LabelMask) -> Event<'_> {
        let raw = self.final_labels.as_ref().map_or(&self.raw, |last| &last.raw);
        Event {
            purpose: Purpose::Update,
            stage: Stage::Running,
            families: families.within(meter.schema.enabled),
            fixed: FixedLabels { method: self.method, ..FixedLabels::default() },
            raw,
            values: raw.given().within(shown),
            losses_counted: self.losses_counted,
            releases: None,
            started: self.started,
        }
    }

    /// Adds 1 to each of `families`, which [take no sample](FamilyMask::COUNTS_EVENTS) and whose
    /// labels are known before the response.
    pub(crate) fn count(
        &mut self,
        meter: &MeterRef,
        families: FamilyMask,
        reason: Option<Reason>,
    ) -> Receipt {
        let mut event = self.event(meter, families, meter.schema.labels_of(families));
        event.fixed.reason = reason;
        let receipt = meter.store.add_event(meter.shard(), &event, &NO_SAMPLES, None);
        self.losses_counted = receipt.losses_counted;
        receipt
    }

    fn release(&self, meter: &MeterRef, series: SeriesId) {
        let event = self.event(meter, FamilyMask::NONE, LabelMask::NONE);
        meter.store.add_event(
            meter.shard(),
            &Event { releases: Some(series), ..event },
            &NO_SAMPLES,
            None,
        );
    }
}
