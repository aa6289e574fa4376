//! The metrics that every meter has. Each feature declares its own beside its code.

use super::{
    FamilyId,
    Kind::{Counter, Durations, Gauge},
    LabelId, Metric, Subject, Write,
};
use crate::names;

/// Each metric's id is its position here.
pub(crate) const CORE_METRICS: [(FamilyId, Metric<'static>); 14] = [
    (
        FamilyId::REQUESTS,
        Metric {
            name: names::REQUESTS,
            help: "HTTP requests that have ended.",
            kind: Counter(Write::One),
            subject: Subject::Request,
        },
    ),
    (
        FamilyId::DURATION,
        Metric {
            name: names::DURATION,
            help: "Time from the request to the end of the response body.",
            kind: Durations,
            subject: Subject::Request,
        },
    ),
    (
        FamilyId::FIRST_BYTE,
        Metric {
            name: names::FIRST_BYTE,
            help: "Time to the first byte of a body of unknown length.",
            kind: Durations,
            subject: Subject::Stream,
        },
    ),
    (
        FamilyId::INCOMPLETE,
        Metric {
            name: names::INCOMPLETE,
            help: "HTTP requests that were cancelled, failed or panicked.",
            kind: Counter(Write::One),
            subject: Subject::Incomplete,
        },
    ),
    (
        FamilyId::IN_FLIGHT,
        Metric {
            name: names::IN_FLIGHT,
            help: "HTTP requests whose response has not ended.",
            kind: Gauge(Write::WhileHeld),
            subject: Subject::Running,
        },
    ),
    (
        FamilyId::STREAMS_STARTED,
        Metric {
            name: names::STREAMS_STARTED,
            help: "Bodies of unknown length that have sent a first byte and gone on.",
            kind: Counter(Write::One),
            subject: Subject::Fixed(&[LabelId::ROUTE]),
        },
    ),
    (
        FamilyId::STREAMS_ENDED,
        Metric {
            name: names::STREAMS_ENDED,
            help: "Those of the started streams that have ended.",
            kind: Counter(Write::OnRelease),
            subject: Subject::Fixed(&[LabelId::ROUTE]),
        },
    ),
    (
        FamilyId::OVERFLOW,
        Metric {
            name: names::OVERFLOW,
            help: "HTTP requests that had a label folded to _OTHER.",
            kind: Counter(Write::One),
            subject: Subject::Fixed(&[LabelId::LABEL, LabelId::REASON]),
        },
    ),
    (
        FamilyId::OVERFLOW_SERVED,
        Metric {
            name: names::OVERFLOW_SERVED,
            help: "Labels that traffic which the app serves lost to a limit.",
            kind: Counter(Write::One),
            subject: Subject::Fixed(&[LabelId::LABEL, LabelId::REASON]),
        },
    ),
    (
        FamilyId::APP_REFUSED,
        Metric {
            name: names::APP_REFUSED,
            help: "Uses of the app's own metrics that were dropped or folded.",
            kind: Counter(Write::One),
            subject: Subject::Fixed(&[LabelId::REASON]),
        },
    ),
    (
        FamilyId::HOOK_FAILURES,
        Metric {
            name: names::HOOK_FAILURES,
            help: "Times that one of the app's hooks panicked or was late.",
            kind: Counter(Write::One),
            subject: Subject::Fixed(&[LabelId::REASON]),
        },
    ),
    (
        FamilyId::LABEL_SETS,
        Metric {
            name: names::LABEL_SETS,
            help: "Label sets charged to the cardinality budget.",
            kind: Gauge(Write::ByUpkeep),
            subject: Subject::Fixed(&[]),
        },
    ),
    (
        FamilyId::LABEL_SETS_LIMIT,
        Metric {
            name: names::LABEL_SETS_LIMIT,
            help: "Label sets that the cardinality budget allows.",
            kind: Gauge(Write::ByUpkeep),
            subject: Subject::Fixed(&[]),
        },
    ),
    (
        FamilyId::SHARE_FULL,
        Metric {
            name: names::SHARE_FULL,
            help: "1 if this share of a metric's budget has had no room for a label set.",
            kind: Gauge(Write::ByUpkeep),
            subject: Subject::Fixed(&[LabelId::REASON]),
        },
    ),
];
