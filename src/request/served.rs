//! The steps of a served request, from its start to its end.

use http::request::Parts;

use super::{
    Progress, Stop, Upload,
    lineage::{Arrival, Lineage},
    meter_ref::MeterRef,
    mistakes,
    observer::{End, Head, Interest, Observer, Observers, UploadWait},
    record::{Deferred, Record},
    state::{Phase, State},
    upload::{UploadLog, UploadReads},
};
use crate::{
    schema::{FamilyId, FamilyMask, LabelId, LabelMask, MethodLabel},
    source::{RawLabels, RouteContext, RouteKind, Routing, Rule, route::matched},
    util::clock,
    wire::Piece,
};

/// All that is known of a served request. It is reused for later requests, with its buffers.
#[derive(Default)]
pub(super) struct ServedData {
    pub(super) state: State,
    pub(super) observers: Observers,
    pub(super) inbound: Inbound,
}

impl ServedData {
    #[inline]
    pub(super) fn open<'a>(
        &'a mut self,
        meter: &'a MeterRef,
        deferred: &'a mut Deferred,
    ) -> Served<'a> {
        Served {
            record: Record::new(&mut self.state, &meter.store, meter.shard(), deferred),
            observers: &mut self.observers,
            inbound: &mut self.inbound,
            meter,
        }
    }

    /// Drops what the request has gathered, which the next may not need.
    #[inline]
    pub(super) fn clear(&mut self) {
        self.state.clear();
        self.observers.clear();
    }
}

/// What a served request has, and an outbound call has not.
#[derive(Default)]
pub(super) struct Inbound {
    routing: Routing,
    lineage: Lineage,
    pub(super) upload: UploadLog,
}

/// Access to a served request. Its lock may be held, so none of the app's code may run, except in
/// [`start`](Self::start).
pub(crate) struct Served<'a> {
    pub(crate) record: Record<'a>,
    pub(crate) observers: &'a mut Observers,
    inbound: &'a mut Inbound,
    meter: &'a MeterRef,
}

/// # The route and the labels
impl Served<'_> {
    /// Starts the clock, reads the request's head and counts it in flight. This runs the app's
    /// callbacks, so the request must not be locked.
    #[inline]
    pub(crate) fn start(&mut self, parts: &mut Parts, method: MethodLabel, context: RouteContext) {
        let Self { record, observers, inbound, meter } = self;
        record.state.restart(method, clock::now());
        inbound.upload = UploadLog::default();
        for feature in &meter.features {
            feature.on_start(record, parts, observers);
        }

        let (reader, matched) = (&meter.reader, matched(parts));
        inbound.routing = reader.read_route(parts, matched, context, record.labels_mut());
        let template = (!inbound.routing.is_axums()).then_some(matched);
        inbound.lineage.restart(parts, template, context.inherited);
        let phase = if reader.is_route_excluded(parts, inbound.routing, record.labels()) {
            Phase::RouteExcluded
        } else if reader.is_request_excluded(parts) {
            Phase::RequestExcluded
        } else {
            Phase::Waiting
        };
        // An excluded request has its labels too, for the app's own metrics.
        reader.read_labels(parts, inbound.routing, record.labels_mut());
        record.state.phase = phase;
        if record.labels().reads_body() && record.is_open() {
            mistakes::warn_of_compressed_body(record, parts);
        }
        self.enter_route();
    }

    /// Tells the features of the route that the request has now, and counts it in flight there.
    #[inline]
    fn enter_route(&mut self) {
        self.record.state.is_in_flight_due = true;
        for feature in &self.meter.features {
            feature.on_route(&mut self.record, self.observers);
        }
        if self.record.state.is_in_flight_due {
            self.record.count_in_flight(FamilyId::IN_FLIGHT);
        }
    }

    /// Tells what `parts` are to `meter`. They hold this request's handle or, if `is_copy`, a clone.
    pub(crate) fn arrival(&mut self, parts: &Parts, is_copy: bool, meter: &MeterRef) -> Arrival {
        self.inbound.lineage.keep_template(self.record.labels().route_label());
        self.inbound.lineage.arrival(parts, is_copy, self.meter.is_of_same_meter(meter))
    }

    /// How the request came by its route, if at best that is a fallback's and so may be replaced.
    pub(super) fn provisional_routing(&self) -> Option<Routing> {
        let is_named_by_handler = self.record.labels().route_kind() != RouteKind::Template;
        Some(self.inbound.routing).filter(|routing| routing.is_unrouted() && !is_named_by_handler)
    }

    /// Takes the route and labels that a mounted router has given the request.
    pub(super) fn mount(&mut self, raw: RawLabels, routing: Routing, is_excluded: bool) {
        if matches!(self.record.state.phase, Phase::Waiting | Phase::RouteExcluded) {
            self.record.labels_mut().mount(raw);
            self.inbound.routing = routing;
            self.record.state.phase =
                if is_excluded { Phase::RouteExcluded } else { Phase::Waiting };
            self.enter_route();
        }
    }

    pub(crate) fn set_route(&mut self, route: &str) {
        self.inbound.lineage.keep_template(self.record.labels().route_label());
        let max_bytes = self.meter.schema.limits.kept_bytes();
        self.record.labels_mut().set_route(route, RouteKind::Dynamic, max_bytes);
        self.enter_route();
    }

    pub(crate) fn set_label(&mut self, label: LabelId, value: &str) {
        self.record.labels_mut().set(label, value, self.meter.schema.limits.kept_bytes());
        self.follow_labels();
    }

    pub(super) fn offer_label(&mut self, rule: &Rule, value: &[u8]) {
        let max_bytes = self.meter.schema.limits.kept_bytes();
        self.record.labels_mut().offer(rule.label, rule.rank, value, max_bytes);
        self.follow_labels();
    }

    /// Moves the request in the in-flight gauge, if that has dynamic labels.
    fn follow_labels(&mut self) {
        if !self.meter.schema[FamilyId::IN_FLIGHT].labels.within(LabelMask::DYNAMIC).is_empty() {
            self.record.count_in_flight(FamilyId::IN_FLIGHT);
        }
    }
}

/// # The request body
impl Served<'_> {
    /// Whether the caller should watch the request body. Only the first to ask is told to.
    #[inline]
    pub(crate) fn claim_upload(&mut self) -> bool {
        !std::mem::replace(&mut self.inbound.upload.is_watched, true)
    }

    /// Looks for labels in what the app has read of the body.
    pub(crate) fn read_upload(&mut self, data: &Piece<'_>) {
        if self.record.labels().reads_body() {
            self.record.labels_mut().read_body(data);
            self.follow_labels();
        }
    }

    /// The app has asked for more of the body, and none is there.
    pub(crate) fn await_upload(&mut self) {
        self.inbound.upload.begin_wait();
        self.tell(|observer, record| observer.on_upload(record, UploadWait::Begins));
    }

    /// More of the body is there, or its end.
    pub(crate) fn resume_upload(&mut self) {
        self.inbound.upload.resume();
        self.stop_awaiting_upload();
    }

    /// The app no longer waits for the body, whether or not more of it has come.
    pub(crate) fn stop_awaiting_upload(&mut self) {
        if self.inbound.upload.end_wait() {
            self.tell(|observer, record| observer.on_upload(record, UploadWait::Ends));
        }
    }

    /// The app has read the body to its end.
    pub(crate) fn complete_upload(&mut self) {
        self.inbound.upload.complete();
    }

    /// The body has failed.
    pub(crate) fn break_upload(&mut self, how: Upload) {
        self.inbound.upload.fail(how, self.record.state.phase != Phase::Waiting);
    }
}

/// # The response
impl Served<'_> {
    /// Tells each observer of a step.
    #[inline]
    pub(crate) fn tell(&mut self, step: impl FnMut(&mut dyn Observer, &mut Record<'_>)) {
        self.observers.tell(&mut self.record, step);
    }

    /// Notes the response's head, and returns what the observers have to hear of the body.
    #[inline]
    pub(crate) fn respond(&mut self, head: &Head<'_>) -> Interest {
        self.observers.tell_head(&mut self.record, head)
    }

    /// Counts a started stream. It holds its series of ended streams from now on, so the two
    /// counters agree on its route whatever becomes of that.
    pub(crate) fn begin_stream(&mut self) {
        const COUNTERS: FamilyMask =
            FamilyMask::of(&[FamilyId::STREAMS_STARTED, FamilyId::STREAMS_ENDED]);
        if self.record.is_open() {
            self.record.state.stream = self.record.count(COUNTERS);
        }
    }

    /// Stops the clock, and decides how the open request went.
    #[inline]
    pub(super) fn conclude(&mut self, progress: &Progress, reads: &UploadReads) -> End {
        if progress.stop() == Stop::Panicked {
            self.recover_from_panic();
        }
        if progress.has_unreported_stream() {
            self.begin_stream();
        }
        let upload = &self.inbound.upload;
        let mut facts = progress.facts();
        facts.upload = upload.result(self.record.started(), progress.timed_out());
        // A handler that has waited for something since it read its request is passing on an error.
        facts.is_request_unreadable &= reads.is_recent() || !upload.is_watched;
        let bytes = (upload.is_watched.then(|| reads.bytes()), progress.bytes());
        let end = self.observers.conclude(&mut self.record, facts, bytes);

        let record = &mut self.record;
        record.count_at_end(FamilyId::REQUESTS);
        record.add_first_sample(FamilyId::DURATION, clock::between(record.started(), end.at));
        if let Some(first_byte) = progress.first_byte() {
            record.add_first_sample(
                FamilyId::FIRST_BYTE,
                clock::between(record.started(), first_byte),
            );
        }
        if end.ending.labels.reason.is_some() {
            record.count_at_end(FamilyId::INCOMPLETE);
        }
        end
    }

    /// One of the app's callbacks may have panicked before the features heard of the route.
    #[cold]
    fn recover_from_panic(&mut self) {
        self.enter_route();
    }

    /// Counts the concluded request. If it `has_handles`, they may record more later.
    #[inline]
    pub(super) fn count_end(&mut self, end: &End, has_handles: bool) {
        if self.record.count_end(&end.ending, has_handles) {
            mistakes::warn_of_ending(
                &mut self.record,
                end,
                &self.meter.reader,
                self.inbound.routing,
            );
        }
    }
}
