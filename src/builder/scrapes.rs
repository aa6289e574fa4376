//! The settings of what a scrape shows, and of the hooks that run before it.

use super::MetricsBuilder;

/// # Scrapes
impl MetricsBuilder {
    /// Keeps a recent exemplar in each bucket of the layer's histograms of seconds; off by default.
    /// Plain text cannot carry one, so the endpoint then [offers](crate::Metrics::respond_to)
    /// OpenMetrics too.
    ///
    /// Its `trace_id` is that of a valid, sampled W3C `traceparent` header, or the one given to
    /// [`set_trace_id`](crate::RequestMetrics::set_trace_id).
    pub fn exemplars(mut self, enabled: bool) -> Self {
        self.features.exemplars = enabled;
        self
    }

    /// Gives the layer's histograms exponential buckets, 9% wide, beside their classic ones; off by
    /// default. Only a scraper that [asks for protobuf](crate::Metrics::respond_to) gets them.
    #[cfg(feature = "protobuf")]
    pub fn native_histograms(mut self, enabled: bool) -> Self {
        self.families.native_histograms = enabled;
        self
    }

    /// Runs `hook` before each scrape, to bring the app's own metrics up to date. Each call adds one.
    ///
    /// It runs on a thread of its own, with no async runtime, or on the one that calls
    /// [`render`](crate::Metrics::render). The macros of `metrics` in it record into this endpoint.
    ///
    /// A scrape waits five seconds for all its hooks, or four fifths of the timeout that Prometheus
    /// states if that is less. A hook that starts after that time still gets up to half a second.
    /// The scrape goes on without one that panics or is late, and counts it in
    /// [`HOOK_FAILURES`](crate::names::HOOK_FAILURES). Later scrapes skip a late hook until it returns.
    #[track_caller]
    pub fn before_scrape(mut self, hook: impl FnMut() + Send + 'static) -> Self {
        self.hooks.before_scrape(hook);
        self
    }

    /// Like [`before_scrape`](Self::before_scrape), but the hook is awaited in the scraper's task,
    /// so it has that task's runtime and must not block. Async hooks run first, once for each
    /// scrape, also when scrapes overlap. [`render`](crate::Metrics::render) does not run them.
    ///
    /// A future that is late, or that its scraper gives up on, is dropped.
    ///
    /// ```
    /// use tower_meter::{Metrics, metrics::gauge};
    /// # #[derive(Clone)] struct Pool;
    /// # impl Pool { async fn count_jobs(&self) -> f64 { 7.0 } }
    /// # let pool = Pool;
    ///
    /// let metrics = Metrics::builder()
    ///     .before_scrape_async(move || {
    ///         let pool = pool.clone();
    ///         async move { gauge!("jobs_queued").set(pool.count_jobs().await) }
    ///     })
    ///     .build()?;
    /// # Ok::<(), tower_meter::BuildError>(())
    /// ```
    #[track_caller]
    pub fn before_scrape_async<F: Future<Output = ()> + Send + 'static>(
        mut self,
        hook: impl Fn() -> F + Send + Sync + 'static,
    ) -> Self {
        self.hooks.before_scrape_async(hook);
        self
    }

    /// Adds the metrics of another registry to each scrape, in every format and with the default
    /// labels. `text` gives them as Prometheus text or OpenMetrics, whose timestamps and
    /// exemplars are dropped. Each call adds one source.
    ///
    /// `text` runs as a hook of [`before_scrape`](Self::before_scrape) does, after all of those. A
    /// family that is malformed or whose name is taken, and a text over 16 MiB, is left out,
    /// counted in [`APP_REFUSED`](crate::names::APP_REFUSED) and logged once.
    ///
    /// ```
    /// let registry = prometheus::Registry::new();
    /// registry.register(Box::new(prometheus::IntGauge::new("workers", "Workers running.")?))?;
    ///
    /// let encoder = prometheus::TextEncoder::new();
    /// let metrics = tower_meter::Metrics::builder()
    ///     .default_label("service", "shop")
    ///     .merge_text(move || encoder.encode_to_string(&registry.gather()).unwrap())
    ///     .build()?;
    /// assert!(metrics.render().contains(r#"workers{service="shop"} 0"#));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[track_caller]
    pub fn merge_text(mut self, text: impl FnMut() -> String + Send + 'static) -> Self {
        self.hooks.merge_text(text);
        self
    }
}
