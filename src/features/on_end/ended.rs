use std::{cell::RefCell, fmt, time::Duration};

use http::{Method, StatusCode, Uri};

use crate::{
    features::tokens::TokenTotals,
    schema::{Outcome, Schema},
    source::RawLabels,
    store::Samples,
    util::clock::Seconds,
    wire::{FinishReason, Usage},
};

/// A copy of what the hooks may ask about a request, since they run outside its lock.
pub(super) struct EndedFacts {
    pub(super) method: Method,
    pub(super) uri: Uri,
    pub(super) labels: RawLabels,
    pub(super) status: StatusCode,
    pub(super) outcome: Outcome,
    pub(super) duration: Seconds,
    pub(super) time_to_head: Option<Seconds>,
    pub(super) request_bytes: Option<u64>,
    pub(super) response_bytes: u64,
    pub(super) totals: TokenTotals,
}

/// A served request that has ended, as a hook of [`on_end`](crate::MetricsBuilder::on_end) gets it.
///
/// Its route and labels are as the request had them, also where the scrape shows `_OTHER`. So a
/// client may have chosen them: escape them as you would any input.
pub struct Ended<'a> {
    facts: EndedFacts,
    schema: &'a Schema,
    observed: RefCell<Samples>,
}

impl<'a> Ended<'a> {
    pub(super) fn new(facts: EndedFacts, schema: &'a Schema) -> Self {
        Self { facts, schema, observed: RefCell::default() }
    }

    pub(super) fn into_samples(self) -> Samples {
        self.observed.into_inner()
    }

    /// The request's method.
    pub fn method(&self) -> &Method {
        &self.facts.method
    }

    /// The URI as the client sent it, with the prefixes that axum's nested routers take off. Its
    /// query may hold secrets, so log only its [`path`](Uri::path).
    pub fn uri(&self) -> &Uri {
        &self.facts.uri
    }

    /// The route, such as `/users/{id}`, or `_UNMATCHED`.
    pub fn route(&self) -> &str {
        self.facts.labels.route_label()
    }

    /// The status that the request is counted with. That is 499 if the client left before the
    /// response, and 500 if the service panicked or returned an error.
    pub fn status(&self) -> StatusCode {
        self.facts.status
    }

    /// How the request went. Without an [objective](crate::Objective) it is never
    /// [`Slow`](Outcome::Slow).
    pub fn outcome(&self) -> Outcome {
        self.facts.outcome
    }

    /// The time from the request to the end of the response body, or to the hang-up.
    pub fn duration(&self) -> Duration {
        Duration::from_secs_f64(self.facts.duration)
    }

    /// The time from the request to the response's head. `None` if the client got none.
    pub fn time_to_head(&self) -> Option<Duration> {
        self.facts.time_to_head.map(Duration::from_secs_f64)
    }

    /// The bytes of the request body that the app has read. `None` if the layer cannot see the body,
    /// as one that is not axum's needs [`RequestBodyLayer`](crate::RequestBodyLayer).
    pub fn request_bytes(&self) -> Option<u64> {
        self.facts.request_bytes
    }

    /// The bytes of the response body that have passed the layer.
    pub fn response_bytes(&self) -> u64 {
        self.facts.response_bytes
    }

    /// The value of `signature`, of a label from [`label`](crate::MetricsBuilder::label), or of a
    /// [default label](crate::MetricsBuilder::default_label).
    ///
    /// It is `None` if the request had no value, or one that is not UTF-8 or is longer than both
    /// 1,024 bytes and [`max_value_bytes`](crate::MetricsBuilder::max_value_bytes). Any other name
    /// gives `None` too, with one warning.
    pub fn label(&self, name: &str) -> Option<&str> {
        let labels = &self.schema.labels;
        if let Some(label) = labels.find_dynamic(name) {
            return self.facts.labels.value(label).ok().filter(|value| !value.is_empty());
        }
        let default = labels.defaults.iter().find(|(default, _)| **default == *name);
        if default.is_none() {
            let warning =
                format!("`Ended::label` has no {name:?}: {}", labels.why_not_dynamic(name));
            self.schema.warnings.once(&warning, &warning);
        }
        default.map(|(_, value)| &**value)
    }

    /// The tokens that the request adds to the counters. `None` if it has neither a reported usage
    /// nor a token. The manual says [what a bill can rely on](crate::manual::model_serving#what-a-bill-can-rely-on).
    pub fn usage(&self) -> Option<Usage> {
        self.facts.totals.usage
    }

    /// Whether [`usage`](Self::usage) is the provider's final report. Otherwise it is a lower bound,
    /// as when the client has left in the middle of a stream, or only what the handler has marked.
    pub fn is_usage_final(&self) -> bool {
        self.facts.totals.is_usage_final
    }

    /// Why the model stopped, if the answer on one of `llm_routes` has said that.
    pub fn finish_reason(&self) -> Option<FinishReason> {
        self.facts.totals.finish_reason
    }

    /// The model that the answer on one of `llm_routes` names, in up to 256 bytes. The one that the
    /// request asked for is [`label("model")`](Self::label).
    pub fn model(&self) -> Option<&str> {
        self.facts.totals.model.as_deref()
    }

    /// Records into a [`request_counter`](crate::MetricsBuilder::request_counter) or
    /// [`request_histogram`](crate::MetricsBuilder::request_histogram), as
    /// [`RequestMetrics::observe`](crate::RequestMetrics::observe) does. The value shows in the
    /// same scrape as the request, under its labels.
    pub fn observe(&self, name: &str, value: f64) {
        self.observe_measure(name, None, value);
    }

    /// [`observe`](Self::observe) for a measure that has a
    /// [label of its own](crate::MetricsBuilder::measure_label), with one of that label's values.
    pub fn observe_as(&self, name: &str, label_value: &str, value: f64) {
        self.observe_measure(name, Some(label_value), value);
    }

    fn observe_measure(&self, name: &str, label_value: Option<&str>, value: f64) {
        if let Some(family) = self.schema.measure_for(name, label_value, value) {
            self.observed.borrow_mut().add(family, value);
        }
    }
}

impl fmt::Debug for Ended<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Ended")
            .field("method", self.method())
            .field("route", &self.route())
            .field("status", &self.status())
            .field("outcome", &self.outcome())
            .field("duration", &self.duration())
            .finish_non_exhaustive()
    }
}
