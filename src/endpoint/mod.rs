//! A meter with an endpoint.

mod body;
mod outbox;
mod renderer;

use std::{fmt, ops::Deref, sync::Arc};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, Response, StatusCode,
    header::{CONTENT_TYPE, VARY},
};
use metrics::Recorder;

pub use self::body::ScrapeBody;
pub(crate) use self::renderer::Hook;
use self::renderer::Renderer;
use crate::{
    builder::MetricsBuilder,
    encode::{self, Format},
    meter::Meter,
    recorder::AppRecorder,
};

/// A [`Meter`] with a Prometheus endpoint, and a recorder for the app's own metrics. Clones share
/// them.
///
/// ```
/// let metrics = tower_meter::Metrics::builder().default_label("service", "ranker").build()?;
/// let layer = metrics.layer();
/// assert!(metrics.render().contains(r#"http_metrics_label_sets{service="ranker"} 0"#));
/// # Ok::<(), tower_meter::BuildError>(())
/// ```
#[derive(Clone)]
pub struct Metrics {
    renderer: Arc<Renderer>,
    negotiates: bool,
}

impl Metrics {
    pub(crate) fn new(
        meter: Meter,
        recorder: Arc<AppRecorder>,
        hooks: Vec<Hook>,
        negotiates: bool,
    ) -> Self {
        Self { renderer: Arc::new(Renderer::new(meter, recorder, hooks)), negotiates }
    }

    /// A builder with the default settings.
    pub fn builder() -> MetricsBuilder {
        MetricsBuilder::default()
    }

    /// An axum `GET` route that answers with [`respond_to`](Self::respond_to). Add it after the
    /// layer to leave scrapes uncounted. Needs the `axum` feature.
    #[cfg(feature = "axum")]
    pub fn endpoint<S: Clone + Send + Sync + 'static>(&self) -> axum::routing::MethodRouter<S> {
        let metrics = self.clone();
        axum::routing::get(move |headers: HeaderMap| async move {
            metrics.respond_to(&headers).await.map(axum::body::Body::new)
        })
    }

    /// The response to a scrape with these request headers, for any HTTP server.
    ///
    /// It is text, unless [`exemplars`](MetricsBuilder::exemplars) or native histograms are on.
    /// Then `Accept` chooses among text, OpenMetrics 1.0 and protobuf.
    ///
    /// It is rendered on the meter's thread, starting after the first poll. Scrapes that wait at
    /// the same time share one rendering.
    pub async fn respond_to(&self, headers: &HeaderMap) -> Response<ScrapeBody> {
        let format = if self.negotiates { Format::negotiate(headers) } else { Format::Text };
        let mut response = response(format, self.renderer.render(format).await);
        if self.negotiates {
            response.headers_mut().insert(VARY, HeaderValue::from_static("accept"));
        }
        response
    }

    /// Like [`respond_to`](Self::respond_to), but always text, and in one piece.
    ///
    /// Bytes cannot be taken back from a scraper that stalls. While more than 32 MiB of earlier
    /// scrapes, and more than two, are still held, the answer is a 503.
    pub async fn scrape(&self) -> Response<Bytes> {
        let body = self.renderer.render(Format::Text).await;
        response(Format::Text, body.and_then(ScrapeBody::into_bytes))
    }

    /// All metrics in the Prometheus text format. This blocks the calling thread, for milliseconds
    /// with thousands of label sets, so in a handler use [`respond_to`](Self::respond_to).
    pub fn render(&self) -> String {
        encode::text(&self.renderer.snapshot())
    }

    /// The recorder behind the endpoint, to record the app's metrics without installing it.
    ///
    /// ```
    /// use tower_meter::metrics::{counter, with_local_recorder};
    ///
    /// let metrics = tower_meter::Metrics::builder().build()?;
    /// with_local_recorder(&metrics.recorder(), || counter!("jobs_total").increment(1));
    /// assert!(metrics.render().contains("jobs_total 1"));
    /// # Ok::<(), tower_meter::BuildError>(())
    /// ```
    pub fn recorder(&self) -> impl Recorder + Clone + Send + Sync + use<> {
        Arc::clone(&self.renderer.recorder)
    }

    /// Makes this the global recorder of `metrics` 0.24 as well, so that code on that version
    /// appears on the endpoint with the default labels. Needs the `metrics-024` feature.
    ///
    /// # Errors
    ///
    /// If `metrics` 0.24 has a global recorder already.
    #[cfg(feature = "metrics-024")]
    pub fn bridge_metrics_024(&self) -> Result<(), crate::BuildError> {
        crate::recorder::bridge::install(Arc::clone(&self.renderer.recorder))
    }
}

impl Deref for Metrics {
    type Target = Meter;

    fn deref(&self) -> &Meter {
        &self.renderer.meter
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metrics").finish_non_exhaustive()
    }
}

fn response<B: Default>(format: Format, body: Option<B>) -> Response<B> {
    let status = if body.is_some() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    let mut response = Response::new(body.unwrap_or_default());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(format.content_type()));
    response
}
