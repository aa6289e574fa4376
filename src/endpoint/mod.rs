//! A meter with an endpoint.

mod assembly;
mod body;
mod collector;
mod hooks;
mod outbox;
mod renderer;
mod unavailable;

use std::{fmt, ops::Deref, sync::Arc};

use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, Response, StatusCode,
    header::{CONTENT_TYPE, VARY},
};
use metrics::Recorder;

pub use self::body::ScrapeBody;
pub(crate) use self::hooks::HookList;
use self::{
    collector::Collector,
    hooks::{RunOn, TIME_LIMIT},
    renderer::Renderer,
    unavailable::Unavailable,
};
use crate::{
    builder::MetricsBuilder,
    encode::{self, Format},
    error::BuildError,
    merged,
    meter::Meter,
    recorder::AppRecorder,
};

/// A [`Meter`] with a Prometheus endpoint, and a recorder for the app's own metrics. Clones share
/// them.
///
/// Most apps serve scrapes with `endpoint`, or without axum with [`respond_to`](Self::respond_to).
/// Tests read [`value`](Self::value) or [`render`](Self::render).
///
/// ```
/// let metrics = tower_meter::Metrics::builder().default_label("service", "ranker").build()?;
/// let layer = metrics.layer();
/// assert!(metrics.render().contains(r#"http_metrics_label_sets{service="ranker"} 0"#));
/// # Ok::<(), tower_meter::BuildError>(())
/// ```
#[derive(Clone)]
pub struct Metrics {
    collector: Arc<Collector>,
    renderer: Renderer,
    negotiates: bool,
}

impl Metrics {
    pub(crate) fn new(
        meter: Meter,
        recorder: Arc<AppRecorder>,
        hooks: HookList,
        negotiates: bool,
    ) -> Result<Self, BuildError> {
        let collector = Arc::new(Collector::new(meter, recorder, hooks));
        let weak = Arc::downgrade(&collector);
        let snapshot = move |time_left| Some(weak.upgrade()?.snapshot(RunOn::OwnThread, time_left));
        Ok(Self { collector, renderer: Renderer::start(snapshot)?, negotiates })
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
    /// It is rendered on a thread of the endpoint's, starting after the first poll. Scrapes that
    /// wait at the same time share one rendering. The answer is a 503 if more than a thousand are
    /// waiting already, or in a process that was forked after the meter was built.
    pub async fn respond_to(&self, headers: &HeaderMap) -> Response<ScrapeBody> {
        let format = if self.negotiates { Format::negotiate(headers) } else { Format::Text };
        let body = self.renderer.render(format, self.collector.hooks.run_async()).await;
        let mut response = self.response(format, body, ScrapeBody::new);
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
        let body = self.renderer.render(Format::Text, self.collector.hooks.run_async()).await;
        let bytes = body.and_then(|body| body.into_bytes().ok_or(Unavailable::NoRoom));
        self.response(Format::Text, bytes, |bytes| bytes)
    }

    /// All metrics in the Prometheus text format. This blocks the calling thread, for milliseconds
    /// with thousands of label sets, so in a handler use [`respond_to`](Self::respond_to).
    ///
    /// It runs the hooks of [`before_scrape`](MetricsBuilder::before_scrape) and
    /// [`merge_text`](MetricsBuilder::merge_text) on the calling thread, so it cannot leave one that
    /// hangs there. It does not run [async hooks](MetricsBuilder::before_scrape_async): their
    /// metrics are as the last scrape left them.
    pub fn render(&self) -> String {
        encode::text(&self.collector.snapshot(RunOn::Caller, TIME_LIMIT))
    }

    /// The sum of the samples in [`render`](Self::render) that have this name and all these labels,
    /// or 0 if there is none. It is for the app's tests: each call makes a whole scrape.
    ///
    /// Names are as the scrape shows them, after any prefix or renaming, so ask for a histogram's
    /// `_count`, `_sum` or `_bucket`. An empty value also matches a label that is absent.
    ///
    /// ```
    /// use tower_meter::metrics::{counter, with_local_recorder};
    ///
    /// let metrics = tower_meter::Metrics::builder().build()?;
    /// with_local_recorder(&metrics.recorder(), || {
    ///     counter!("jobs_total", "queue" => "mail").increment(2);
    ///     counter!("jobs_total", "queue" => "sms").increment(1);
    /// });
    /// assert_eq!(metrics.value("jobs_total", &[("queue", "mail")]), 2.0);
    /// assert_eq!(metrics.value("jobs_total", &[]), 3.0);
    /// # Ok::<(), tower_meter::BuildError>(())
    /// ```
    pub fn value(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let text = self.render();
        let schema = &self.shared().schema;
        let renamed = schema.enabled().find(|ours| ours.name == name && *ours.exposed != *name);
        if let Some(family) = renamed {
            let exposed = &family.exposed;
            schema.warnings.once(name, format_args!("`value` needs {name} by its name {exposed}"));
        } else if text.contains(&format!("# TYPE {name} histogram\n")) {
            let warning = format!("`value` needs {name} with `_count`, `_sum` or `_bucket`");
            schema.warnings.once(name, warning);
        }
        let lines = text.lines().filter(|line| line.starts_with(name));
        lines
            .filter_map(merged::SampleLine::parse)
            .filter(|sample| sample.name == name)
            .filter(|sample| labels.iter().all(|(label, value)| sample.label(label) == *value))
            .fold(0.0, |sum, sample| sum + sample.value)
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
        Arc::clone(&self.collector.recorder)
    }

    /// Makes this the global recorder of `metrics` 0.24 as well, so that code on that version
    /// appears on the endpoint with the default labels. Needs the `metrics-024` feature.
    ///
    /// # Errors
    ///
    /// If `metrics` 0.24 has a global recorder already.
    #[cfg(feature = "metrics-024")]
    pub fn bridge_metrics_024(&self) -> Result<(), BuildError> {
        crate::recorder::bridge::install(Arc::clone(&self.collector.recorder))
    }

    /// A 200 with the scrape, or a 503 whose cause is logged.
    fn response<B>(
        &self,
        format: Format,
        scrape: Result<B, Unavailable>,
        body_of: fn(Bytes) -> B,
    ) -> Response<B> {
        let (status, format, body) = match scrape {
            Ok(body) => (StatusCode::OK, format, body),
            Err(cause) => {
                let message = format!("a scrape got a 503: {}", cause.explanation());
                self.collector.schema().warnings.once(cause, message);
                (StatusCode::SERVICE_UNAVAILABLE, Format::Text, body_of(cause.body()))
            }
        };
        let mut response = Response::new(body);
        *response.status_mut() = status;
        response
            .headers_mut()
            .insert(CONTENT_TYPE, HeaderValue::from_static(format.content_type()));
        response
    }
}

impl Deref for Metrics {
    type Target = Meter;

    fn deref(&self) -> &Meter {
        &self.collector.meter
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metrics").finish_non_exhaustive()
    }
}
