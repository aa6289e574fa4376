//! An event, which is what a request tells the store, and admission's verdict on it.

use http::StatusCode;
use smallvec::SmallVec;

use super::{Place, SeriesId};
use crate::{
    schema::{FamilyMask, GrpcStatus, LabelMask, MethodLabel, Outcome, Pair, Reason},
    source::RawLabels,
    util::clock::Seconds,
    wire::FinishReason,
};

/// How a request is going. That decides whether its values earn a series, and which pool of a
/// budget pays for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// The event does not depend on the status, of which there may be none yet.
    Running,
    /// It has answered 2xx, and may yet fail.
    Streaming,
    /// It ended with a 1xx, 2xx or 304, and did not fail. Its values earn main places.
    Succeeded,
    /// It ended with another 3xx. Its values earn extra places.
    Redirected,
    /// The client made a mistake, or left before the response. Its values earn nothing.
    Rejected,
    /// The server failed. Its values earn extra places.
    Failed,
}

/// What an event is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// It counts something before the request's end, or after it.
    Update,
    /// It records the request's end. Each request has one such event, which also counts its folds.
    End,
    /// It counts nothing, and asks for the labels of the app's own metrics.
    AppLabels,
}

/// The labels whose values come from a fixed list, and so need no admission.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FixedLabels {
    /// `None` before the response, and for an outbound call that failed.
    pub(crate) status: Option<StatusCode>,
    pub(crate) method: MethodLabel,
    /// The gRPC code that the server sent.
    pub(crate) grpc_status: GrpcStatus,
    /// The gRPC code that the client saw, which there is even if the server sent none.
    pub(crate) grpc_code: GrpcStatus,
    pub(crate) outcome: Option<Outcome>,
    pub(crate) reason: Option<Reason>,
    pub(crate) finish_reason: Option<FinishReason>,
}

impl FixedLabels {
    /// All the labels in one word, which is cheaper to hash and compare than the fields.
    #[inline]
    pub(crate) fn bits(&self) -> u64 {
        u64::from(self.status.map_or(0, |status| status.as_u16()))
            | u64::from(self.method.bits()) << 16
            | u64::from(self.grpc_status.bits()) << 24
            | u64::from(self.grpc_code.bits()) << 32
            | self.outcome.map_or(0, |outcome| outcome as u64) << 40
            | self.reason.map_or(0, |reason| reason as u64) << 48
            | self.finish_reason.map_or(0, |reason| reason as u64) << 56
    }
}

/// One write of a request to some families. Two events that differ only in `started` get the same
/// verdict, which is why a shard can cache it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Event<'a> {
    pub(crate) purpose: Purpose,
    pub(crate) stage: Stage,
    /// What the route earns if it is one that the request has only
    /// [claimed](crate::source::RouteKind::Claimed), in place of what `stage` would give it.
    pub(crate) claimed_route_earns: Option<Place>,
    pub(crate) families: FamilyMask,
    pub(crate) fixed: FixedLabels,
    /// The route, and the values of the labels in `values`.
    pub(crate) raw: &'a RawLabels,
    pub(crate) values: LabelMask,
    /// The labels whose loss to a limit has been counted for this request already.
    pub(crate) losses_counted: LabelMask,
    /// The series that earlier events held, and that this one lets go.
    pub(crate) releases: [Option<SeriesId>; 2],
    /// When the request began.
    pub(crate) started: Seconds,
}

/// How long a verdict holds for events that look the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Validity {
    /// It holds until a value is retired.
    #[default]
    Lasting,
    /// It folded a label, so it holds only until admission's epoch changes.
    Provisional,
    /// It depends on when the request began, so it must not be cached.
    Once,
}

/// Admission's answer to an event.
#[derive(Debug, Default)]
pub(crate) struct Verdict {
    /// One for each of the event's families, then the overflow counters to add 1 to.
    pub(crate) series: SmallVec<[SeriesId; 4]>,
    /// Further series, which only have to be exposed at zero.
    pub(crate) zeros: Vec<SeriesId>,
    pub(crate) validity: Validity,
    /// A value may yet earn its series, so the request should keep its samples for now.
    pub(crate) is_deferred: bool,
    /// The labels that are `_OTHER` in every family, since their values were not admitted.
    pub(crate) folded: LabelMask,
    /// The event's `losses_counted`, with those that this verdict counts.
    pub(crate) losses_counted: LabelMask,
    /// The answer to [`Purpose::AppLabels`].
    pub(crate) app_labels: Option<Vec<Pair>>,
}

#[cfg(test)]
impl<'a> Event<'a> {
    /// The end of a `GET` with this status, in the counter and the histogram.
    pub(crate) fn ending(raw: &'a RawLabels, status: u16) -> Self {
        use crate::schema::FamilyId;

        Self {
            purpose: Purpose::End,
            stage: match status {
                ..300 | 304 => Stage::Succeeded,
                300..400 => Stage::Redirected,
                400..500 => Stage::Rejected,
                500.. => Stage::Failed,
            },
            claimed_route_earns: None,
            families: FamilyMask::of(&[FamilyId::REQUESTS, FamilyId::DURATION]),
            fixed: FixedLabels { status: StatusCode::from_u16(status).ok(), ..Default::default() },
            raw,
            values: raw.given(),
            losses_counted: LabelMask::NONE,
            releases: [None; 2],
            started: crate::util::clock::now(),
        }
    }
}
