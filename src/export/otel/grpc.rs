//! The durations of gRPC calls. The conventions have metrics for them alone, beside those of HTTP.

use crate::{
    request::{Facts, Protocol, Record, Setup, Side},
    schema::{FamilyId, GrpcStatus, Kind, Metric, Subject, Use},
    source::RouteKind,
    util::clock::{self, Seconds},
};

/// The family of `rpc.server.call.duration`.
pub(super) const SERVED: &str = "rpc_server_call_duration_seconds";

/// The family of `rpc.client.call.duration`.
pub(super) const OUTBOUND: &str = "rpc_client_call_duration_seconds";

#[derive(Clone, Copy)]
struct GrpcFamilies {
    served: FamilyId,
    outbound: FamilyId,
}

pub(super) fn set_up(setup: &mut Setup) {
    // The conventions give the help.
    let metric = |name, subject| Metric { name, help: "", kind: Kind::Durations, subject };
    let families = GrpcFamilies {
        served: setup.declare(metric(SERVED, Subject::Request), Use::OnDemand),
        outbound: setup.declare(metric(OUTBOUND, Subject::Call), Use::OnDemand),
    };
    setup.keep_ids(families);
}

/// Gives the duration of a request that stops `now` to gRPC's histogram, if it is a gRPC call.
#[inline]
pub(super) fn time_if_call(record: &mut Record<'_>, facts: &Facts, now: Seconds) {
    let is_call = match (facts.protocol, facts.side) {
        (Protocol::Http, _) => false,
        // Any client can claim gRPC's content type, on any route. But a layer in front of a real
        // method may turn a call away, or catch its panic, with a plain HTTP error.
        (Protocol::GrpcToHttpHandler, Side::Served) => {
            record.labels().route_kind() == RouteKind::Claimed
                && facts.status.is_some_and(|status| status.as_u16() >= 400)
        }
        _ => true,
    };
    if is_call {
        let GrpcFamilies { served, outbound } = record.schema().ids();
        let family = if facts.side == Side::Served { served } else { outbound };
        record.add_sample(family, clock::between(record.started(), now));
    }
}

/// Whether the conventions count this code as an error of this side's.
pub(super) fn is_error(side: Side, code: GrpcStatus) -> bool {
    match side {
        Side::Served => code.blames_server() || code == GrpcStatus::UNIMPLEMENTED,
        Side::Outbound => code.is_error() && code != GrpcStatus::OTHER,
    }
}
