//! Takes the trace id for a request's exemplars from its `traceparent` header.

use http::request::Parts;

use crate::{
    request::{Feature, Observers, Record, Setup},
    schema::histogram::TraceId,
};

pub(super) fn set_up(setup: &mut Setup, is_on: bool) {
    if is_on {
        setup.turn_on(Exemplars);
    }
}

struct Exemplars;

impl Feature for Exemplars {
    fn on_start(&self, record: &mut Record<'_>, parts: &Parts, _: &mut Observers) {
        if let Some(id) = TraceId::from_headers(&parts.headers) {
            record.set_trace_id(id);
        }
    }

    fn on_call(&self, record: &mut Record<'_>, parts: &Parts, observers: &mut Observers) {
        self.on_start(record, parts, observers);
    }
}
