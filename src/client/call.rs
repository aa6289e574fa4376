//! The guard of an outbound call.

use http::{Response, request::Parts};
use http_body::Body;

use crate::{
    features::calls::CallFamilies,
    request::{
        BodyLength, Deferred, Head, Interest, MeterRef, Observers, Progress, Record, Side, State,
        Stop,
    },
    schema::LabelId,
    source::{RouteKind, is_grpc_call},
    util::clock::{self, Seconds},
    wire::Piece,
};

/// Moves from a call's future to its response body, and records the call when it is dropped.
/// Nothing else refers to a call, so it needs no lock.
pub(super) struct Call {
    meter: MeterRef,
    families: CallFamilies,
    state: State,
    observers: Observers,
    interest: Interest,
    /// When the response's head came, until the caller asks for the body.
    held_since: Option<Seconds>,
    pub(super) progress: Progress,
}

/// What a call is labelled with, apart from its method.
#[derive(Clone, Copy)]
pub(super) struct Callee<'a> {
    pub(super) client: &'a str,
    /// Empty if the path is unmatched.
    pub(super) route: &'a str,
    pub(super) route_kind: RouteKind,
}

impl Call {
    /// Starts the clock, and counts the call in flight.
    pub(super) fn start(
        meter: &MeterRef,
        families: CallFamilies,
        callee: Callee<'_>,
        parts: &Parts,
    ) -> Box<Self> {
        let method = meter.schema.methods.label(&parts.method);
        let mut call = Box::new(Self {
            meter: meter.clone(),
            families,
            state: State::default(),
            observers: Observers::default(),
            interest: Interest::Nothing,
            held_since: None,
            progress: Progress::new(Side::Outbound, method, is_grpc_call(parts)),
        });
        call.state.restart(method, clock::now());
        call.update(|record, observers, _| {
            let labels = record.labels_mut();
            labels.set(LabelId::CLIENT, callee.client, usize::MAX);
            labels.set_route(callee.route, callee.route_kind, meter.schema.limits.value_bytes);
            for feature in &meter.features {
                feature.on_call(record, parts, observers);
            }
            record.count_in_flight(families.in_flight);
        });
        call
    }

    pub(super) fn update<T>(
        &mut self,
        update: impl FnOnce(&mut Record<'_>, &mut Observers, &Progress) -> T,
    ) -> T {
        let (store, mut deferred) = (&self.meter.store, Deferred::default());
        let record = &mut Record::new(&mut self.state, store, self.meter.shard(), &mut deferred);
        let result = update(record, &mut self.observers, &self.progress);
        deferred.run(store);
        result
    }

    /// Takes in the response's head. Returns the call if a body is still to come.
    pub(super) fn respond<B: Body>(
        mut self: Box<Self>,
        response: &Response<B>,
    ) -> Option<Box<Self>> {
        let length = self.progress.respond(response);
        let head = Head::new(response, length);
        self.interest = self.update(|record, observers, _| observers.tell_head(record, &head));
        if length == BodyLength::NoneDue {
            return None;
        }
        self.held_since = Some(clock::now());
        Some(self)
    }

    /// Stops the time for which the caller has held the response without reading it, which is the
    /// caller's own. Returns whether it was running.
    pub(super) fn end_hold(&mut self) -> bool {
        let Some(since) = self.held_since.take() else { return false };
        self.update(|record, _, _| record.leave_out_time(clock::between(since, clock::now())));
        true
    }

    /// Shows the observers a frame of the response body, if they have asked for that.
    pub(super) fn tell_frame(&mut self, data: &Piece<'_>) {
        if self.interest == Interest::Frames {
            self.update(|record, observers, _| {
                observers.tell(record, |observer, record| observer.on_frame(record, data));
            });
        }
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        if self.end_hold() && self.progress.stop() == Stop::Dropped {
            self.progress.set_stop(Stop::Unread);
        }
        let families = self.families;
        self.update(|record, observers, progress| {
            let end = observers.conclude(record, progress.facts(), (None, progress.bytes()));
            record.count_at_end(families.requests);
            record.add_sample(families.duration, clock::between(record.started(), end.at));
            record.count_end(&end.ending, false);
        });
    }
}
