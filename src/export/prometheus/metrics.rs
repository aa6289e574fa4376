//! The app's handle on a meter with an endpoint.

use std::{fmt, ops::Deref, sync::Arc};

use bytes::Bytes;
use http::{HeaderMap, Response};
use metrics::Recorder;

use super::{Endpoint, HookList, ScrapeBody, recorder::AppRecorder};
use crate::{error::BuildError, meter::Meter};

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
    endpoint: Endpoint,
}

impl Metrics {
    pub(crate) fn new(
        meter: Meter,
        recorder: Arc<AppRecorder>,
        hooks: HookList,
        offers_open_metrics: bool,
    ) -> Result<Self, BuildError> {
        Ok(Self { endpoint: Endpoint::start(meter, recorder, hooks, offers_open_metrics)? })
    }

    /// An axum `GET` route that answers with [`respond_to`](Self::respond_to). Add it after the
    /// layer to leave scrapes uncounted.
    #[cfg(feature = "axum")]
    pub fn endpoint<S: Clone + Send + Sync + 'static>(&self) -> axum::routing::MethodRouter<S> {
        let metrics = self.clone();
        axum::routing::get(move |headers: HeaderMap| async move {
            metrics.respond_to(&headers).await.map(axum::body::Body::new)
        })
    }

    /// The response to a scrape with these request headers, for any HTTP server.
    ///
    /// It is text, unless `Accept` prefers protobuf, which needs the `protobuf` feature. With
    /// [`exemplars`](crate::MetricsBuilder::exemplars) or native histograms on, it can be OpenMetrics 1.0
    /// too. Hooks get at most four fifths of the timeout that Prometheus sends in
    /// `X-Prometheus-Scrape-Timeout-Seconds`.
    ///
    /// It is rendered on a thread of the endpoint's, starting after the first poll. Scrapes that
    /// wait at the same time share one rendering. The answer is a 503 if more than a thousand are
    /// waiting already, or in a process that was forked after the meter was built.
    pub async fn respond_to(&self, headers: &HeaderMap) -> Response<ScrapeBody> {
        self.endpoint.respond_to(headers).await
    }

    /// Like [`respond_to`](Self::respond_to), but always text, and in one piece.
    ///
    /// Bytes cannot be taken back from a scraper that stalls. While more than 32 MiB of earlier
    /// scrapes, and more than two, are still held, the answer is a 503.
    pub async fn scrape(&self) -> Response<Bytes> {
        self.endpoint.scrape().await
    }

    /// All metrics in the Prometheus text format. This blocks the calling thread, for milliseconds
    /// with thousands of label sets, so in a handler use [`respond_to`](Self::respond_to).
    ///
    /// It runs the hooks of [`before_scrape`](crate::MetricsBuilder::before_scrape) and
    /// [`merge_text`](crate::MetricsBuilder::merge_text) on the calling thread, and waits for them however
    /// long they take. It does not run [async hooks](crate::MetricsBuilder::before_scrape_async): their
    /// metrics are as the last scrape left them.
    pub fn render(&self) -> String {
        self.endpoint.render()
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
        self.endpoint.value(name, labels)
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
        Arc::clone(self.endpoint.recorder())
    }

    /// Makes this the global recorder of `metrics` 0.24 as well, so that code on that version
    /// appears on the endpoint with the default labels. [`install`](crate::MetricsBuilder::install) does
    /// this itself, and a second call changes nothing.
    ///
    /// # Errors
    ///
    /// If `metrics` 0.24 has a global recorder other than this endpoint.
    #[cfg(feature = "metrics-024")]
    pub fn bridge_metrics_024(&self) -> Result<(), BuildError> {
        crate::export::prometheus::recorder::bridge::install(self.endpoint.recorder())
    }
}

impl Deref for Metrics {
    type Target = Meter;

    fn deref(&self) -> &Meter {
        self.endpoint.meter()
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metrics").finish_non_exhaustive()
    }
}
