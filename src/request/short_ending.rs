//! The short way to count the most common request: a whole 2xx that nothing observes and no handle
//! refers to.
//!
//! It skips the request's lock and [`decide`](crate::request::decide), and goes straight to an entry
//! that an earlier request has made the general way. Any request that it declines takes that way.

use super::{
    Facts, Progress, Protocol, Report, Stop, Upload, meter_ref::MeterRef, served::ServedData,
    state::Phase,
};
use crate::{
    admission::{Event, FixedLabels, Purpose, Stage},
    schema::{FamilyId, FamilyMask, GrpcStatus, LabelMask, Outcome},
    util::clock,
};

/// What [`decide`](crate::request::decide) would say, if these are the facts of a plain success.
/// Its stage is [`Stage::Succeeded`].
#[inline]
pub(crate) fn labels_of_plain_success(facts: &Facts) -> Option<FixedLabels> {
    let is_plain = facts.stop == Stop::Whole
        && facts.status.is_some_and(|status| status.is_success())
        && facts.protocol == Protocol::Http
        && !facts.is_grpc_answer
        && facts.grpc_status == GrpcStatus::NONE
        && facts.upload == Upload::Settled
        && facts.report == Report::Nothing
        && facts.waited.within.is_none();
    is_plain.then(|| FixedLabels {
        status: facts.status,
        method: facts.method,
        outcome: Some(Outcome::Good),
        ..FixedLabels::default()
    })
}

/// Counts the request if it can. The caller is its only owner.
#[inline]
pub(super) fn count(request: &mut ServedData, progress: &Progress, meter: &MeterRef) -> bool {
    let state = &mut request.state;
    let upload = request.inbound.upload.result(state.started, None);
    let Some(fixed) =
        labels_of_plain_success(&Facts { upload, report: state.report, ..progress.facts() })
    else {
        return false;
    };
    if !matches!(state.phase, Phase::Waiting | Phase::Responding(_))
        || !request.observers.is_empty()
        || !state.samples.families().is_empty()
        || state.trace_id.is_some()
        || progress.has_unreported_stream()
    {
        return false;
    }

    let mut families = FamilyMask::of(&[FamilyId::REQUESTS, FamilyId::DURATION]);
    let first_byte = progress.first_byte().map(|at| {
        families.add(FamilyId::FIRST_BYTE);
        clock::between(state.started, at)
    });
    let duration = clock::between(state.started, clock::now());
    let event = Event {
        purpose: Purpose::End,
        stage: Stage::Succeeded,
        fixed,
        releases: [state.in_flight, state.stream],
        values: state.raw.given(),
        ..state.event(families.within(meter.schema.enabled), LabelMask::NONE)
    };
    let sample = |family| if family == FamilyId::DURATION { Some(duration) } else { first_byte };
    let is_counted = meter.store.add_if_known(meter.shard(), &event, sample);
    if is_counted {
        (state.in_flight, state.stream) = (None, None);
    }
    is_counted
}
