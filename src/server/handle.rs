use std::{fmt, sync::Arc};

use http::Extensions;
use metrics::{Label, LabelSet};

use crate::{
    features::{Session, tokens},
    request::{Report, Served, SharedRequest},
    schema::{LabelId, Schema, histogram::TraceId},
};

/// Lets a handler add to what the layer records of its request.
///
/// It is an axum extractor that never fails; elsewhere, get it from the request's
/// [extensions](Self::from_extensions). A clone is one reference count and works from a stream or
/// a spawned task. Whatever is set before the response ends is recorded, however the request ends.
/// Tokens and measures that come later count at once, under the labels that it ended with. On a
/// request that the layer does not measure, nothing is recorded.
///
/// ```
/// use tower_meter::RequestMetrics;
///
/// async fn predict(request: RequestMetrics, signature: String) {
///     request.set_signature(&signature);
///     let start = std::time::Instant::now();
///     // Run the model.
///     request.observe("model_runtime_seconds", start.elapsed().as_secs_f64());
/// }
/// ```
#[derive(Default)]
pub struct RequestMetrics {
    /// `None` if the request has not passed the layer.
    pub(crate) request: Option<Arc<SharedRequest>>,
    /// The handle is a clone. A request that has a clone as its extension may be a sub-request.
    pub(crate) is_copy: bool,
}

impl RequestMetrics {
    pub(crate) fn original(request: Arc<SharedRequest>) -> Self {
        Self { request: Some(request), is_copy: false }
    }

    fn schema(&self) -> Option<&Schema> {
        Some(&self.request.as_ref()?.meter().schema)
    }

    fn update<T: Default>(&self, update: impl FnOnce(&mut Served<'_>) -> T) -> T {
        self.request.as_ref().map(|request| request.update(update)).unwrap_or_default()
    }

    /// The handle of the request with these extensions, for hyper, tonic and middleware.
    pub fn from_extensions(extensions: &Extensions) -> Self {
        extensions.get::<Self>().cloned().unwrap_or_default()
    }

    /// Sets the `signature` label. It is [`set_label`](Self::set_label) for that name.
    pub fn set_signature(&self, signature: impl AsRef<str>) {
        let value = signature.as_ref();
        self.update(|request| request.set_label(LabelId::SIGNATURE, value));
    }

    /// Sets a label that was added with [`MetricsBuilder::label`](crate::MetricsBuilder::label).
    /// Any other name is ignored, with one warning.
    ///
    /// The last value wins, also over the label's [`Source`](crate::Source), and an empty one
    /// clears the label. It is safe to pass what a client sent: a value that has not earned a
    /// series is recorded as `_OTHER`.
    pub fn set_label(&self, name: &str, value: impl AsRef<str>) {
        let (Some(schema), value) = (self.schema(), value.as_ref()) else { return };
        if let Some(label) = schema.labels.find_dynamic(name) {
            self.update(|request| request.set_label(label, value));
        } else {
            let warning =
                format!("`set_label` ignores {name:?}: {}", schema.labels.why_not_dynamic(name));
            schema.warnings.once(&warning, &warning);
        }
    }

    /// Names the request's route, in place of the one that it came with. An empty name is ignored.
    ///
    /// The name is bounded as a dynamic label's value is, so it has to
    /// [earn a place](crate::manual::cardinality#which-values-keep-their-names). If it comes from your code alone, make `route`
    /// [`trusted`](crate::MetricsBuilder::trusted). The request takes the new route's objective;
    /// exclusions and label sources have gone by the old one.
    ///
    /// ```
    /// use tower_meter::RequestMetrics;
    ///
    /// /// One endpoint for many methods, as JSON-RPC has.
    /// fn dispatch(request: &RequestMetrics, method: &str) {
    ///     request.set_route(format!("/rpc/{method}"));
    /// }
    /// ```
    pub fn set_route(&self, route: impl AsRef<str>) {
        match route.as_ref() {
            "" => {}
            route => self.update(|request| request.set_route(route)),
        }
    }

    /// Sets the `trace_id` of the request's [exemplars](crate::MetricsBuilder::exemplars), in place
    /// of the one in its `traceparent` header.
    ///
    /// An id is ignored, with one warning, unless it is 1 to 64 visible ASCII characters without
    /// `"` or `\`.
    pub fn set_trace_id(&self, id: impl AsRef<str>) {
        let id = TraceId::new(id.as_ref());
        self.update(|request| match id {
            Some(id) => request.record.set_trace_id(id),
            None => request.record.warn(
                "`set_trace_id` ignored an id. Give it 1 to 64 visible ASCII characters, without \
                 a quote or backslash",
            ),
        });
    }

    /// Records `http_time_to_first_token_seconds`, and counts no token. Only the first call
    /// counts. [`mark_tokens`](Self::mark_tokens) does this and more.
    pub fn mark_first_token(&self) {
        self.update(tokens::mark_first_token);
    }

    /// Reports `count` output tokens, generated just now. Call it for every token or chunk.
    ///
    /// It adds to `http_output_tokens_total`. The first call records the time to the first token,
    /// and each later one a sample of `http_time_between_tokens_seconds`. A count of 0 does
    /// nothing, and one past 2^52 is [refused](crate::names::APP_REFUSED).
    ///
    /// These show at once if the response has begun with a 2xx, under the labels that the request
    /// has then. They wait for its end while one of its values has yet to earn a series. On
    /// one of `llm_routes`, the count also waits for the end, and the answer's usage overrides it.
    pub fn mark_tokens(&self, count: u64) {
        if self.schema().is_some_and(|schema| tokens::accepts(schema, count)) {
            self.update(|request| tokens::mark_tokens(request, count));
        }
    }

    /// Records into a [`request_histogram`](crate::MetricsBuilder::request_histogram), or adds to a
    /// [`request_counter`](crate::MetricsBuilder::request_counter). The value shows when the
    /// request ends, under the labels that it ends with.
    ///
    /// An unknown name is ignored, with one warning. A value that would spoil the sum, such as NaN,
    /// `f64::MAX` or a negative one for a counter, is [refused](crate::names::APP_REFUSED).
    pub fn observe(&self, name: &str, value: f64) {
        self.observe_measure(name, None, value);
    }

    /// [`observe`](Self::observe) for a measure that has a
    /// [label of its own](crate::MetricsBuilder::measure_label), with one of that label's values.
    /// Any other is ignored, with one warning.
    pub fn observe_as(&self, name: &str, label_value: &str, value: f64) {
        self.observe_measure(name, Some(label_value), value);
    }

    fn observe_measure(&self, name: &str, label_value: Option<&str>, value: f64) {
        if let Some(family) =
            self.schema().and_then(|schema| schema.measure_for(name, label_value, value))
        {
            self.update(|request| request.record.add_sample(family.id, value));
        }
    }

    /// Says that the answer is whole, so that a client which leaves now has not cancelled. Call it
    /// just before a stream yields its last event, such as `data: [DONE]`.
    ///
    /// A client that leaves before the response's head is still a 499.
    pub fn mark_complete(&self) {
        self.update(|request| request.record.report(Report::Complete));
    }

    /// Reports a failure that the status cannot show, such as an error event in a 200 stream.
    ///
    /// The request keeps its status, is `failed`, and counts as incomplete with `reason="error"`.
    /// Once the response has ended, it is too late.
    pub fn mark_failed(&self) {
        self.update(|request| {
            request.record.report(Report::Failed);
            if request.record.is_too_late_to_fail() {
                request.record.warn(
                    "`mark_failed` came after its request had been counted as a success. Call it \
                     before the response body ends",
                );
            }
        });
    }

    /// Counts something that outlives the response, such as a WebSocket, in `http_sessions_open`
    /// until the guard is dropped, and then its length in `http_session_duration_seconds`.
    ///
    /// ```
    /// use axum::{extract::WebSocketUpgrade, response::Response};
    /// use tower_meter::RequestMetrics;
    ///
    /// async fn chat(request: RequestMetrics, upgrade: WebSocketUpgrade) -> Response {
    ///     upgrade.on_upgrade(async move |mut socket| {
    ///         let _session = request.session();
    ///         while let Some(Ok(_message)) = socket.recv().await {}
    ///     })
    /// }
    /// ```
    pub fn session(&self) -> Session {
        Session::open(self.request.as_ref())
    }

    /// This request's dynamic labels and the default labels, for the app's own metrics.
    ///
    /// The names are always those of [`Meter::labels`](crate::Meter::labels), also on an excluded
    /// request; only a request that never passed the layer has none. An undeclared value is
    /// `_OTHER` unless an earlier request that carried it has earned it a place, which
    /// [`observe`](Self::observe) avoids. The answer changes only when the request gets a new value.
    pub fn labels(&self) -> LabelSet {
        self.app_labels().into()
    }

    /// [`labels`](Self::labels) for the macros of `metrics` 0.24.
    #[cfg(feature = "metrics-024")]
    pub fn labels_024(&self) -> Vec<metrics_024::Label> {
        let old = |label: &Label| {
            metrics_024::Label::new(label.key().to_owned(), label.value().to_owned())
        };
        self.app_labels().iter().map(old).collect()
    }

    fn app_labels(&self) -> Arc<[Label]> {
        self.update(|request| request.record.app_labels())
    }
}

impl Clone for RequestMetrics {
    fn clone(&self) -> Self {
        Self { request: self.request.clone(), is_copy: true }
    }
}

impl fmt::Debug for RequestMetrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestMetrics").finish_non_exhaustive()
    }
}

#[cfg(feature = "axum")]
impl<S: Sync> axum::extract::FromRequestParts<S> for RequestMetrics {
    type Rejection = std::convert::Infallible;

    async fn from_request_parts(
        parts: &mut http::request::Parts,
        _: &S,
    ) -> Result<Self, Self::Rejection> {
        Ok(Self::from_extensions(&parts.extensions))
    }
}
