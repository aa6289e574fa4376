//! A metric as the code that writes it declares it, before any of the app's settings.

use metrics::Unit;

use super::LabelId;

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
