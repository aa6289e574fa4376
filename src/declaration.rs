//! Which series `Meter::declare_series` starts at zero.

use crate::{
    admission::FixedLabels,
    request::{Facts, Protocol, Stop, decide},
    schema::{FamilyId, GrpcStatus, MetricType, Outcome, Reason, Schema, Subject, Use},
    wire::FinishReason,
};

/// Each family that a request which ends with these labels may write to, with its labels there.
pub(crate) fn rows(
    schema: &Schema,
    route: &str,
    given: FixedLabels,
) -> Vec<(FamilyId, FixedLabels)> {
    let FixedLabels { status, method, grpc_status, .. } = given;
    let protocol = if grpc_status == GrpcStatus::NONE { Protocol::Http } else { Protocol::Grpc };
    let facts =
        Facts { status, method, protocol, grpc_status, stop: Stop::Whole, ..Facts::default() };
    let ending = decide(&facts);
    let (ended, is_success) = (ending.labels, ending.status.is_success());

    let mut rows = Vec::new();
    for family in schema.enabled() {
        if !family.used.covers(route) && family.used != Use::OnDemand {
            continue;
        }
        // OpenTelemetry's SDK has no empty histograms, so theirs would only use up the budget.
        if family.max_unbudgeted.is_some() && matches!(family.kind, MetricType::Histogram(_)) {
            continue;
        }
        let variants = match family.subject {
            Subject::Request => vec![ended],
            Subject::Stream if is_success => vec![ended],
            Subject::Streaming if is_success => {
                vec![FixedLabels { status, method, ..FixedLabels::default() }]
            }
            Subject::Answer if is_success => FinishReason::ALL
                .map(|reason| FixedLabels { finish_reason: Some(reason), ..ended })
                .into(),
            Subject::Incomplete => Reason::INCOMPLETE
                .map(|reason| FixedLabels { reason: Some(reason), ..ended })
                .into(),
            Subject::Outcomes => [ending.outcome, Outcome::Failed, Outcome::Slow]
                .map(|outcome| FixedLabels { outcome: Some(outcome), ..ended })
                .into(),
            _ => continue,
        };
        rows.extend(variants.into_iter().map(|labels| (family.id, labels)));
    }
    rows
}
