//! A metric as the code that writes it declares it, before any of the app's settings, and the
//! metrics that every meter has. Each feature declares its own beside its code.

use metrics::Unit;

use super::{
    FamilyId,
    Kind::{Counter, Durations, Gauge},
    LabelId,
};
use crate::names;

/// The declaration of one metric.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Metric<'a> {
    /// Its name before any prefix or renaming.
    pub(crate) name: &'a str,
    pub(crate) help: &'a str,
    pub(crate) kind: Kind<'a>,
    pub(crate) subject: Subject,
}

/// A metric's type, and how it is written.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind<'a> {
    Counter(Write),
    Gauge(Write),
    /// A histogram of seconds, with the bounds that `buckets` sets. It takes samples.
    Durations,
    /// A histogram with default bounds of its own. It takes samples.
    Histogram(Option<Unit>, &'a [f64]),
}

/// What an event does to its series in a family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Write {
    /// It adds 1.
    One,
    /// It adds its samples.
    Samples,
    /// It adds 1 and holds the series. The event that releases the series takes the 1 away.
    WhileHeld,
    /// It holds the series. The event that releases the series adds 1.
    OnRelease,
    /// It only makes the series exist. Upkeep sets the value.
    ByUpkeep,
}

/// What a metric is about. That decides its default labels, the labels that `labels_for` may give
/// it, and whether `declare_series` starts it at zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Subject {
    /// Any request that has ended. It has the request labels.
    Request,
    /// A request that has ended, and whose body was a stream. It has the request labels.
    Stream,
    /// A request that did not run to its end. It has the request labels and `reason`.
    Incomplete,
    /// How requests went. It has `route`, `signature`, `model` and `outcome`.
    Outcomes,
    /// Something that is counted while a 2xx is still being sent. It has the request labels.
    Streaming,
    /// A request whose answer gave a finish reason. It has the request labels and `finish_reason`.
    Answer,
    /// A request that has no response yet. It has the labels of the in-flight gauge.
    Running,
    /// An outbound call that has ended. It has `client`, `method`, `route`, `model` and the status.
    Call,
    /// How outbound calls went. It has the labels of a call, `outcome` and `reason`.
    CallOutcomes,
    /// The tokens of an outbound call to a model. It has `client`, `route` and `model`.
    CallTokens,
    /// An outbound call whose answer gave a finish reason. It has those labels and `finish_reason`.
    CallAnswer,
    /// An outbound call that has no response yet. It has `client`, `method` and `route`.
    RunningCall,
    /// Anything else. It has these labels, which the app cannot change.
    Fixed(&'static [LabelId]),
}

/// Whether a meter uses a metric. It reserves the names of those that it uses.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Use {
    Never,
    Always,
    /// On the routes with these labels.
    OnRoutes(Vec<String>),
    /// If the app's code ever asks for it, which the builder cannot know.
    OnDemand,
}

impl Use {
    /// For a metric that a setting turns on.
    pub(crate) fn when(is_on: bool) -> Self {
        if is_on { Self::Always } else { Self::Never }
    }

    /// For a metric of the routes that a setting names.
    pub(crate) fn on_routes(routes: &[String]) -> Self {
        if routes.is_empty() { Self::Never } else { Self::OnRoutes(routes.to_vec()) }
    }

    /// Whether every request on this route may write to the metric.
    pub(crate) fn covers(&self, route: &str) -> bool {
        match self {
            Self::Always => true,
            Self::OnRoutes(routes) => routes.iter().any(|named| named == route),
            Self::Never | Self::OnDemand => false,
        }
    }
}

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
