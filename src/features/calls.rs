//! The metrics of outbound calls.

use crate::{
    names,
    request::Setup,
    schema::{FamilyId, Kind, Metric, Subject, Use, Write},
};

const REQUESTS: Metric<'_> = Metric {
    name: names::CLIENT_REQUESTS,
    help: "Outbound HTTP calls that have ended.",
    kind: Kind::Counter(Write::One),
    subject: Subject::CallOutcomes,
};

const DURATION: Metric<'_> = Metric {
    name: names::CLIENT_DURATION,
    help: "Time from an outbound call to the end of its response body.",
    kind: Kind::Durations,
    subject: Subject::Call,
};

const IN_FLIGHT: Metric<'_> = Metric {
    name: names::CLIENT_IN_FLIGHT,
    help: "Outbound HTTP calls whose response has not ended.",
    kind: Kind::Gauge(Write::WhileHeld),
    subject: Subject::RunningCall,
};

#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "templates"), expect(dead_code))]
pub(crate) struct CallFamilies {
    pub(crate) requests: FamilyId,
    pub(crate) duration: FamilyId,
    pub(crate) in_flight: FamilyId,
}

pub(super) fn set_up(setup: &mut Setup) {
    let families = CallFamilies {
        requests: setup.declare(REQUESTS, Use::OnDemand),
        duration: setup.declare(DURATION, Use::OnDemand),
        in_flight: setup.declare(IN_FLIGHT, Use::OnDemand),
    };
    setup.keep_ids(families);
}
