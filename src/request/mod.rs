//! The handler's handle on its request.

mod ending;
mod lineage;
mod notes;
mod state;

use std::{fmt, sync::Arc};

use http::Extensions;
use metrics::LabelSet;

pub(crate) use self::{
    ending::{Ending, Marks, Upload},
    lineage::Arrival,
    notes::Notes,
    state::State,
};
use crate::{histogram::TraceId, meter_ref::MeterRef, recorder, schema::LabelId};

/// Lets a handler add to what the layer records of its request.
///
/// It is an axum extractor that never fails; elsewhere, get it from the request's
/// [extensions](Self::from_extensions). A clone is one reference count and works from a stream or
/// a spawned task. Whatever is set before the response ends is recorded, however the
/// request ends. On a request that the layer does not measure, nothing is recorded.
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
    pub(crate) state: Option<Arc<State>>,
    /// A request whose extension is a copy may be a sub-request.
    is_copy: bool,
}

impl RequestMetrics {
    pub(crate) fn original(state: Arc<State>) -> Self {
        Self { state: Some(state), is_copy: false }
    }

    fn update<T: Default>(&self, update: impl FnOnce(&mut Notes, &MeterRef) -> T) -> T {
        self.state.as_ref().map(|state| state.update(update)).unwrap_or_default()
    }

    /// The handle of the request with these extensions, for hyper, tonic and middleware.
    pub fn from_extensions(extensions: &Extensions) -> Self {
        extensions.get::<Self>().cloned().unwrap_or_default()
    }

    /// Sets the `signature` label. It is [`set_label`](Self::set_label) for that name.
    pub fn set_signature(&self, signature: impl AsRef<str>) {
        let value = signature.as_ref();
        self.update(|notes, meter| notes.set(meter, LabelId::SIGNATURE, value));
    }

    /// Sets a label that was added with [`MetricsBuilder::label`](crate::MetricsBuilder::label).
    /// Any other name is ignored.
    ///
    /// The last value wins, also over the label's [`Source`](crate::Source), and an empty one
    /// clears the label. It is safe to pass what a client sent: a value that has not earned a
    /// series is recorded as `_OTHER`.
    pub fn set_label(&self, name: &str, value: impl AsRef<str>) {
        let value = value.as_ref();
        self.update(|notes, meter| {
            if let Some(label) = meter.schema.labels.find_dynamic(name) {
                notes.set(meter, label, value);
            }
        });
    }

    /// Sets the `trace_id` of the request's [exemplars](crate::MetricsBuilder::exemplars), in place
    /// of the one in its `traceparent` header.
    ///
    /// An id is ignored unless it is 1 to 64 visible ASCII characters, without `"` or `\`.
    pub fn set_trace_id(&self, id: impl AsRef<str>) {
        if let Some(id) = TraceId::new(id.as_ref()) {
            self.update(|notes, _| notes.trace_id = Some(id));
        }
    }

    /// Stops the clock of `http_time_to_first_token_seconds`, which is recorded when the request
    /// ends. Only the first call counts. [`mark_tokens`](Self::mark_tokens) does this and more.
    pub fn mark_first_token(&self) {
        self.update(|notes, _| notes.mark_first_token());
    }

    /// Reports `count` output tokens, generated just now. Call it for every token or chunk.
    ///
    /// It adds to `http_output_tokens_total`. The first call records the time to the first token,
    /// and each later one a sample of `http_time_between_tokens_seconds`. A count of 0 does nothing.
    ///
    /// These show at once if the response has begun with a 2xx, under the labels that the request
    /// has then. They wait for its end while one of its values has yet to earn a series.
    pub fn mark_tokens(&self, count: u64) {
        self.update(|notes, meter| notes.mark_tokens(meter, count));
    }

    /// Records into a [`request_histogram`](crate::MetricsBuilder::request_histogram), or adds to a
    /// [`request_counter`](crate::MetricsBuilder::request_counter). The value shows when the
    /// request ends, under the labels that it ends with.
    ///
    /// An unknown name, a value that is not finite, and a negative one for a counter are ignored.
    pub fn observe(&self, name: &str, value: f64) {
        self.update(|notes, meter| notes.observe(meter, name, value));
    }

    /// Says that the answer is whole, so that a client which leaves now has not cancelled. Call it
    /// just before a stream yields its last event, such as `data: [DONE]`.
    ///
    /// A client that leaves before the response's head is still a 499.
    pub fn mark_complete(&self) {
        self.update(|notes, _| notes.marks.complete = true);
    }

    /// Reports a failure that the status cannot show, such as an error event in a 200 stream.
    ///
    /// The request keeps its status, counts as incomplete with `reason="error"`, and earns its
    /// undeclared values no series.
    pub fn mark_failed(&self) {
        self.update(|notes, _| notes.marks.failed = true);
    }

    /// This request's dynamic labels and the default labels, for the app's own metrics.
    ///
    /// The names are always those of [`Meter::labels`](crate::Meter::labels), also on an excluded
    /// request; only a request that never passed the layer has none. An undeclared value is
    /// `_OTHER` unless an earlier request that carried it has succeeded, which
    /// [`observe`](Self::observe) avoids. The answer changes only when the request gets a new value.
    pub fn labels(&self) -> LabelSet {
        self.update(|notes, meter| recorder::v025::labels(notes.labels(meter))).into()
    }

    /// [`labels`](Self::labels) for the macros of `metrics` 0.24. Needs the `metrics-024` feature.
    #[cfg(feature = "metrics-024")]
    pub fn labels_024(&self) -> Vec<metrics_024::Label> {
        self.update(|notes, meter| recorder::v024::labels(notes.labels(meter)))
    }
}

impl Clone for RequestMetrics {
    fn clone(&self) -> Self {
        Self { state: self.state.clone(), is_copy: true }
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
