//! The sizes of request and response bodies.

use http::request::Parts;
use metrics::Unit;

use crate::{
    names,
    request::{End, Feature, Observer, Observers, Record, Setup},
    schema::{FamilyId, Kind, Metric, Subject, Use},
};

/// The powers of 4 from 64 bytes to 64 MiB.
const BYTES: Kind<'_> = Kind::Histogram(
    Some(Unit::Bytes),
    &[
        64.0,
        256.0,
        1_024.0,
        4_096.0,
        16_384.0,
        65_536.0,
        262_144.0,
        1_048_576.0,
        4_194_304.0,
        16_777_216.0,
        67_108_864.0,
    ],
);

const REQUEST_SIZE: Metric<'_> = Metric {
    name: names::REQUEST_SIZE,
    help: "Bytes of the request body that were read.",
    kind: BYTES,
    subject: Subject::Request,
};

const RESPONSE_SIZE: Metric<'_> = Metric {
    name: names::RESPONSE_SIZE,
    help: "Bytes of the response body that were sent.",
    kind: BYTES,
    subject: Subject::Request,
};

pub(super) fn set_up(setup: &mut Setup, is_on: bool) {
    let sizes = BodySizes {
        request: setup.declare(REQUEST_SIZE, Use::when(is_on)),
        response: setup.declare(RESPONSE_SIZE, Use::when(is_on)),
    };
    if is_on {
        setup.turn_on(sizes);
    }
}

/// It needs no state for a request, so it is both the feature and its observer.
#[derive(Clone, Copy)]
struct BodySizes {
    request: FamilyId,
    response: FamilyId,
}

impl Feature for BodySizes {
    fn on_start(&self, _: &mut Record<'_>, _: &Parts, observers: &mut Observers) {
        observers.add(*self);
    }
}

impl Observer for BodySizes {
    fn on_end(&mut self, record: &mut Record<'_>, end: &End) {
        match end.request_bytes {
            Some(bytes) => record.add_sample(self.request, bytes as f64),
            None if record.schema().enabled.has(self.request) => record.warn(
                "`body_sizes` cannot see the request body, which is not axum's. Add \
                 `RequestBodyLayer` inside the metrics layer",
            ),
            None => {}
        }
        if end.ending.has_response {
            record.add_sample(self.response, end.response_bytes as f64);
        }
    }
}
