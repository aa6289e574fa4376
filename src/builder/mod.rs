//! The settings. They are only collected here, and checked when the builder is finished.

mod buckets;
mod families;
mod labels;
mod routes;

use std::{
    borrow::Cow,
    collections::BTreeMap,
    fmt,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use http::request::Parts;
use metrics::Recorder;

pub use self::buckets::DEFAULT_BUCKETS;
use self::{
    buckets::Distribution,
    families::{FamilySettings, Measure, MeasureLabel},
    labels::LabelSettings,
    routes::RouteSettings,
};
use crate::{
    clock::Seconds,
    encode::ExposedType,
    endpoint::{HookList, Metrics},
    error::BuildError,
    labels::source::Source,
    meter::{Destination, Meter},
    objective::Objective,
    recorder::{self, AppRecorder, AppSettings, Foreign},
    schema::{
        Family, FamilyId, Limits, Objectives, Schema,
        table::{OptIn, Quantity},
    },
};

/// Ids are 32 bits wide, and a scrape of this many label sets would be gigabytes.
const MOST_LABEL_SETS: usize = 10_000_000;

/// Configures the layer. Start with [`Metrics::builder`](crate::Metrics::builder).
///
/// The settings are grouped by topic: [objectives](#objectives), [labels](#labels),
/// [routes](#routes), [limits](#limits), [metrics](#metrics),
/// [gRPC and language models](#grpc-and-language-models), and [scrapes](#scrapes).
///
/// Most apps [finish](#finishing) with [`install`](Self::install), and their tests with
/// [`build`](Self::build). The other ways are for an app that keeps an exporter of its own.
///
/// No setter fails or panics: a bad setting is a [`BuildError`](crate::BuildError) at the finish.
/// Setters refer to the layer's labels and metrics by their names before any renaming.
///
/// ```
/// use tower_meter::{Metrics, Source};
///
/// let metrics = Metrics::builder()
///     .default_label("service", "ranker")
///     .label("tenant", Source::header("x-tenant"))
///     .allow("signature", ["serving_default"])
///     .exclude_route("/health")
///     .build()?;
/// # Ok::<(), tower_meter::BuildError>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct MetricsBuilder {
    labels: LabelSettings,
    routes: RouteSettings,
    families: FamilySettings,
    objectives: Vec<Objective>,
    limits: Limits,
    max_app_series: Option<usize>,
    app_idle: Option<Seconds>,
    hooks: HookList,
    /// `histograms` was called on this builder or a clone, so a foreign recorder can have the buckets.
    has_listed_histograms: Arc<AtomicBool>,
}

impl Default for MetricsBuilder {
    fn default() -> Self {
        Self {
            labels: LabelSettings::default(),
            routes: RouteSettings::default(),
            families: FamilySettings::default(),
            objectives: Vec::new(),
            limits: Limits {
                label_sets: 5_000,
                undeclared_values: 100,
                value_bytes: 128,
                #[cfg(feature = "json")]
                json_bytes: 64 << 20,
                keep_retired: 120.0,
                idle: None,
            },
            max_app_series: None,
            app_idle: None,
            hooks: HookList::default(),
            has_listed_histograms: Arc::default(),
        }
    }
}

/// # Objectives
impl MetricsBuilder {
    /// Adds an [`Objective`], which the shipped [alerts](crate::manual::monitoring) hold the service
    /// to. There is none by default. One may cover every route, and others name the routes where
    /// they win over it.
    pub fn objective(mut self, objective: Objective) -> Self {
        self.objectives.push(objective);
        self.families.opt_in(OptIn::Objective, true);
        self
    }
}

/// # Labels
impl MetricsBuilder {
    /// Adds a label to every series of the endpoint, the app's own included. A later call with the
    /// same name overrides this one, and so does a label of that name on one of the app's metrics.
    pub fn default_label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.add_default(name.into(), value.into());
        self
    }

    /// Adds default labels from an environment variable that holds a JSON object, such as
    /// `{"model_id":"qwen3-30b","shard":2}`. The variable is read now.
    ///
    /// Unset, blank or `{}` adds nothing. Numbers and booleans become text, as they are written.
    /// Anything else is an error that names the variable.
    pub fn default_labels_from_env(mut self, variable: impl Into<String>) -> Self {
        self.labels.add_defaults_from(variable.into());
        self
    }

    /// Adds a dynamic label, or gives `signature` a source. There can be seven beside `signature`.
    ///
    /// Call it again with the same name to add sources: the first that has a value gives it. A
    /// request with no value has `name=""`, which Prometheus treats as absent.
    pub fn label(mut self, name: impl Into<String>, source: Source) -> Self {
        self.labels.sources.push((name.into(), source));
        self
    }

    /// Declares values of a dynamic label, of `route` for a
    /// [`route_callback`](Self::route_callback), or of `method`, such as `PROPFIND`.
    /// [`Meter::allow`] does the same at run time.
    ///
    /// A declared value is recorded from its first request on, whatever the status, and no flood
    /// can take its successes' place. An undeclared one is `_OTHER` until a request that carries it succeeds.
    pub fn allow(
        mut self,
        label: impl Into<String>,
        values: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        self.labels.allowed.push((label.into(), strings(values)));
        self
    }

    /// Records only the declared values of a dynamic label, or of `route` for a
    /// [`route_callback`](Self::route_callback). Every other value is `_OTHER`.
    pub fn strict(mut self, label: impl Into<String>) -> Self {
        self.labels.strict.push(label.into());
        self
    }

    /// Says that a dynamic label's values come from the app's code, such as an error type, so that
    /// they need no success to have a series. They fold as declared values do, and
    /// [`max_undeclared_values`](Self::max_undeclared_values) and the budgets still hold.
    ///
    /// With `route`, it is about those of a callback and of
    /// [`set_route`](crate::RequestMetrics::set_route).
    ///
    /// Do not trust a label that a client can choose: its junk would take the places.
    pub fn trusted(mut self, label: impl Into<String>) -> Self {
        self.labels.trusted.push(label.into());
        self
    }
}

/// # Routes
impl MetricsBuilder {
    /// Declares route templates, such as `/users/{id}`, `/assets/{*path}` or
    /// `/v1/models/{model}:predict`. Needs the `templates` feature.
    ///
    /// They are matched against the whole original path, and win over a route callback and axum's
    /// own route. They only name requests, and route nothing.
    #[cfg(feature = "templates")]
    pub fn route_templates(
        mut self,
        templates: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.routes.templates.extend(templates.into_iter().map(Into::into));
        self
    }

    /// Like [`route_templates`](Self::route_templates), but they name only requests that have no
    /// route otherwise, such as `/{*path}` for a fallback. Needs the `templates` feature.
    #[cfg(feature = "templates")]
    pub fn fallback_templates(
        mut self,
        templates: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.routes.fallback_templates.extend(templates.into_iter().map(Into::into));
        self
    }

    /// Computes the route of requests that match no declared template. It wins over axum's route,
    /// so that it can split a catch-all; return `None` to keep axum's, or `_UNMATCHED`.
    ///
    /// The result is bounded as a dynamic value, so it may come from the path.
    ///
    /// ```
    /// // One route for each upstream of a proxy.
    /// let metrics = tower_meter::Metrics::builder()
    ///     .route_callback(|request| {
    ///         let upstream = request.uri.path().strip_prefix("/proxy/")?.split('/').next()?;
    ///         Some(format!("/proxy/{upstream}").into())
    ///     })
    ///     .build()?;
    /// # Ok::<(), tower_meter::BuildError>(())
    /// ```
    pub fn route_callback(
        mut self,
        callback: impl Fn(&Parts) -> Option<Cow<'_, str>> + Send + Sync + 'static,
    ) -> Self {
        self.routes.callback = Some(Arc::new(callback));
        self
    }

    /// Leaves out requests with this `route` label, such as `/health`, `/users/{id}` or
    /// `_UNMATCHED`, and unmatched requests for exactly this path. It is no pattern: for all that is
    /// below a prefix, use [`exclude_if`](Self::exclude_if).
    pub fn exclude_route(mut self, route: impl Into<String>) -> Self {
        self.routes.excluded.push(route.into());
        self
    }

    /// Leaves out requests for which `predicate` is true. Each call adds a predicate.
    pub fn exclude_if(
        mut self,
        predicate: impl Fn(&Parts) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.routes.exclusions.push(Arc::new(predicate));
        self
    }
}

/// # Limits
impl MetricsBuilder {
    /// The budget of each histogram, in label sets; 5,000 by default. Counters and gauges have a
    /// multiple of it. Past a [budget](crate::manual::cardinality#the-budget), labels are folded and
    /// requests are still counted.
    pub fn max_label_sets(mut self, limit: usize) -> Self {
        self.limits.label_sets = limit;
        self
    }

    /// The undeclared values that each dynamic label may have on each route, and the undeclared
    /// routes that a callback may add; 100 by default.
    pub fn max_undeclared_values(mut self, limit: usize) -> Self {
        self.limits.undeclared_values = limit;
        self
    }

    /// The length past which a dynamic value is `_OTHER`; 128 bytes by default.
    pub fn max_value_bytes(mut self, limit: usize) -> Self {
        self.limits.value_bytes = limit;
        self
    }

    /// How far into a request body to look for a [JSON field](Source::json_field); 64 MiB by
    /// default. Needs the `json` feature.
    #[cfg(feature = "json")]
    pub fn max_json_bytes(mut self, limit: usize) -> Self {
        self.limits.json_bytes = limit;
        self
    }

    /// How long the series of a [retired](Meter::retire) value stay after their last count; two
    /// minutes by default. Keep it above the scrape interval, or their last counts go unseen.
    pub fn keep_retired_for(mut self, time: Duration) -> Self {
        self.limits.keep_retired = time.as_secs_f64();
        self
    }

    /// Retires the undeclared values that nothing has carried for this long; off by default. One
    /// that is carried again before it is freed stays.
    ///
    /// A client can then win each place for undeclared values anew, at most once in this time plus
    /// [`keep_retired_for`](Self::keep_retired_for). If the app's own metrics take a request's
    /// labels, set [`expire_idle_app_series`](Self::expire_idle_app_series) too, or their series
    /// pile up at that rate.
    pub fn expire_idle_values(mut self, idle: Duration) -> Self {
        self.limits.idle = Some(idle.as_secs_f64());
        self
    }

    /// The label sets that each of the app's own metrics may have; no limit by default. All that
    /// come later share one more, whose values are `_OTHER`, so a counter keeps its total. A series
    /// with no labels of its own is always kept. For a counter that is set with `absolute`, the total
    /// holds for 10,000 folded label sets.
    pub fn max_app_series(mut self, limit: usize) -> Self {
        self.max_app_series = Some(limit);
        self
    }

    /// Drops a series of the app's own metrics that has not been used for this long; off by default.
    ///
    /// That includes a gauge which was set only once. A series stays while the app holds its
    /// handle, such as the `Gauge` that `gauge!` returns.
    pub fn expire_idle_app_series(mut self, idle: Duration) -> Self {
        self.app_idle = Some(idle.as_secs_f64());
        self
    }
}

/// # Metrics
impl MetricsBuilder {
    /// Puts `prefix` and an underscore before the names of the layer's metrics, except those that
    /// are renamed. There is none by default.
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.families.prefix = prefix.into();
        self
    }

    /// Exposes one of the layer's metrics, from [`names`](crate::names), as exactly `exposed`.
    pub fn rename_metric(mut self, metric: impl Into<String>, exposed: impl Into<String>) -> Self {
        self.families.renames.insert(metric.into(), exposed.into());
        self
    }

    /// Exposes one of the layer's labels, such as `route`, as `exposed`.
    pub fn rename_label(mut self, label: impl Into<String>, exposed: impl Into<String>) -> Self {
        self.labels.renames.insert(label.into(), exposed.into());
        self
    }

    /// Chooses the labels of one metric, out of the request labels, `status_class` (`5xx`),
    /// `grpc_code` (`NotFound`) and, with an objective, `outcome`. By default a metric has [all the request labels](crate::names).
    ///
    /// The in-flight gauge can have `method`, `route` and dynamic labels. The counter of incomplete
    /// requests always has `reason` too. Tokens count before there is an `outcome`.
    ///
    /// ```
    /// use tower_meter::{Metrics, Source, names};
    ///
    /// // `tenant` is on the counters alone.
    /// let metrics = Metrics::builder()
    ///     .label("tenant", Source::header("x-tenant"))
    ///     .labels_for(names::DURATION, ["route", "status_class"])
    ///     .disable(names::FIRST_BYTE)
    ///     .build()?;
    /// # Ok::<(), tower_meter::BuildError>(())
    /// ```
    pub fn labels_for(
        mut self,
        metric: impl Into<String>,
        labels: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        self.families.labels.push((metric.into(), strings(labels)));
        self
    }

    /// Turns off one of the layer's metrics, from [`names`](crate::names).
    pub fn disable(mut self, metric: impl Into<String>) -> Self {
        self.families.disabled.push(metric.into());
        self
    }

    /// Declares a histogram for [`RequestMetrics::observe`](crate::RequestMetrics::observe).
    ///
    /// It is one of the layer's: it has the request labels and a budget, and its series retire with
    /// their values. Its name gets no prefix, and it has exemplars if that ends in `seconds`.
    /// There can be 32 of these and of request counters.
    pub fn request_histogram(
        mut self,
        name: impl Into<String>,
        help: impl Into<String>,
        bounds: impl AsRef<[f64]>,
    ) -> Self {
        let bounds = Some(bounds.as_ref().to_vec());
        self.families.measures.push(Measure { name: name.into(), help: help.into(), bounds });
        self
    }

    /// Declares a counter of what handlers [`observe`](crate::RequestMetrics::observe), such as prompt
    /// tokens, as [`request_histogram`](Self::request_histogram) does a histogram.
    pub fn request_counter(mut self, name: impl Into<String>, help: impl Into<String>) -> Self {
        self.families.measures.push(Measure { name: name.into(), help: help.into(), bounds: None });
        self
    }

    /// Gives a [`request_histogram`](Self::request_histogram) or
    /// [`request_counter`](Self::request_counter) one label of its own, whose value each call of
    /// [`observe_as`](crate::RequestMetrics::observe_as) picks from `values`. Each value has its own
    /// budget, and counts as one of the 32 measures.
    ///
    /// ```
    /// use tower_meter::{Metrics, RequestMetrics};
    ///
    /// let metrics = Metrics::builder()
    ///     .request_counter("tokens_total", "Tokens used.")
    ///     .measure_label("tokens_total", "token_type", ["input", "output"])
    ///     .build()?;
    ///
    /// fn bill(request: &RequestMetrics, prompt: &[u32]) {
    ///     request.observe_as("tokens_total", "input", prompt.len() as f64);
    /// }
    /// # Ok::<(), tower_meter::BuildError>(())
    /// ```
    pub fn measure_label(
        mut self,
        measure: impl Into<String>,
        label: impl Into<String>,
        values: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        let (measure, label, values) = (measure.into(), label.into(), strings(values));
        self.families.measure_labels.push(MeasureLabel { measure, label, values });
        self
    }

    /// The upper bounds, in increasing order, of the durations of requests and outbound calls, the
    /// first byte, the first token and all of the app's own histograms; [`DEFAULT_BUCKETS`] by default.
    pub fn buckets(mut self, bounds: impl AsRef<[f64]>) -> Self {
        self.families.buckets.default = Some(bounds.as_ref().to_vec());
        self
    }

    /// The upper bounds of one histogram: the app's, or the layer's by either of its names.
    pub fn buckets_for(mut self, metric: impl Into<String>, bounds: impl AsRef<[f64]>) -> Self {
        let bounds = Distribution::Buckets(bounds.as_ref().to_vec());
        self.families.buckets.by_metric.push((metric.into(), bounds));
        self
    }

    /// Exposes one of the app's histograms as a summary, with these quantiles of the last minute.
    /// Summaries cannot be added up across replicas, so the layer's own histograms refuse this.
    pub fn quantiles_for(
        mut self,
        metric: impl Into<String>,
        quantiles: impl AsRef<[f64]>,
    ) -> Self {
        let quantiles = Distribution::Quantiles(quantiles.as_ref().to_vec());
        self.families.buckets.by_metric.push((metric.into(), quantiles));
        self
    }

    /// Records histograms of the request body bytes that the app read and the response body bytes
    /// sent; off by default. Their buckets run from 64 bytes to 64 MiB.
    ///
    /// A request body other than axum's needs a [`RequestBodyLayer`](crate::RequestBodyLayer).
    pub fn body_sizes(mut self, enabled: bool) -> Self {
        self.families.opt_in(OptIn::BodySizes, enabled);
        self
    }

    /// Counts requests as they arrive, in `http_requests_started_total`; off by default.
    ///
    /// It has the labels of the in-flight gauge. So that a handler can set those, a request counts
    /// when its handler first waits for anything but the request body, or else when it answers.
    /// If one of the labels is a field of the body, the count also waits for that.
    pub fn requests_started(mut self, enabled: bool) -> Self {
        self.families.opt_in(OptIn::RequestsStarted, enabled);
        self
    }

    /// Splits the in-flight gauge by `method` as well as `route`; off by default.
    /// [`labels_for`](Self::labels_for) overrides it.
    pub fn in_flight_by_method(mut self, enabled: bool) -> Self {
        self.families.in_flight_by_method = enabled;
        self
    }
}

/// # gRPC and language models
impl MetricsBuilder {
    /// Takes a gRPC call's path for its route, such as `/shop.Cart/Add`, with no list of methods to
    /// keep; off by default. It wins over a wildcard route of axum's.
    ///
    /// A method is `_OTHER` until a call of it has ended with the code 0 or one that blames the
    /// server, so a scan makes no series. There can be
    /// [`max_undeclared_values`](Self::max_undeclared_values) such methods.
    ///
    /// ```
    /// use tower_meter::{Metrics, names};
    ///
    /// let metrics = Metrics::builder()
    ///     .grpc_routes(true)
    ///     .labels_for(names::REQUESTS, ["route", "grpc_code"])
    ///     .build()?;
    /// # Ok::<(), tower_meter::BuildError>(())
    /// ```
    pub fn grpc_routes(mut self, enabled: bool) -> Self {
        self.routes.grpc = enabled;
        self
    }

    /// Adds the label `grpc_status`, with the code from the trailers or headers of a 200 response;
    /// off by default. A gRPC call then counts as a success only with the code 0.
    ///
    /// For the code's name, give `grpc_code` to [`labels_for`](Self::labels_for) instead.
    pub fn grpc_status(mut self, enabled: bool) -> Self {
        self.labels.grpc_status = enabled;
        self
    }

    /// Reads OpenAI's and Anthropic's APIs as they pass on the routes with these `route` labels, for
    /// the label `model`, the tokens and their times, and errors inside a stream. It changes no byte
    /// and keeps no copy. Needs the `llm` feature.
    ///
    /// The app's own sources of `model` come first, and a default label of that name replaces it.
    ///
    /// ```
    /// let metrics = tower_meter::Metrics::builder()
    ///     .llm_routes(["/v1/chat/completions", "/v1/messages"])
    ///     .build()?;
    /// # Ok::<(), tower_meter::BuildError>(())
    /// ```
    #[cfg(feature = "llm")]
    pub fn llm_routes(mut self, routes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.routes.llm.get_or_insert_default().extend(routes.into_iter().map(Into::into));
        self.families.opt_in(OptIn::LlmRoutes, true);
        self
    }
}

/// # Scrapes
impl MetricsBuilder {
    /// Keeps a recent exemplar in each bucket of the layer's histograms of seconds; off by default.
    /// It turns on [negotiation](Metrics::respond_to), since plain text cannot carry one.
    ///
    /// Its `trace_id` is that of a valid, sampled W3C `traceparent` header, or the one given to
    /// [`set_trace_id`](crate::RequestMetrics::set_trace_id).
    pub fn exemplars(mut self, enabled: bool) -> Self {
        self.families.exemplars = enabled;
        self
    }

    /// Gives the layer's histograms exponential buckets, 9% wide, beside their classic ones; off by
    /// default. It turns on [negotiation](Metrics::respond_to), since only protobuf carries them.
    /// Needs the `protobuf` feature.
    #[cfg(feature = "protobuf")]
    pub fn native_histograms(mut self, enabled: bool) -> Self {
        self.families.native_histograms = enabled;
        self
    }

    /// Runs `hook` before each scrape, to bring the app's own metrics up to date. Each call adds one.
    ///
    /// It runs on a thread of its own, with no async runtime, or on the one that calls
    /// [`render`](Metrics::render). The macros of `metrics` 0.25 in it record into this endpoint,
    /// and those of 0.24 need the bridge.
    ///
    /// A scrape waits five seconds for all its hooks, and half a second more for each that starts
    /// after that. It goes on without one that panics or is late, and counts it in
    /// [`HOOK_FAILURES`](crate::names::HOOK_FAILURES). Later scrapes skip a late hook until it returns.
    #[track_caller]
    pub fn before_scrape(mut self, hook: impl FnMut() + Send + 'static) -> Self {
        self.hooks.before_scrape(hook);
        self
    }

    /// Like [`before_scrape`](Self::before_scrape), but the hook is awaited in the scraper's task,
    /// so it has that task's runtime and must not block. Async hooks run first, once for each
    /// scrape, also when scrapes overlap. [`render`](Metrics::render) does not run them.
    ///
    /// A future that is late, or that its scraper gives up on, is dropped. For the next minute, or until it is on time, the hook then
    /// gets half a second.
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

/// # Finishing
impl MetricsBuilder {
    /// Like [`build`](Self::build), and makes its recorder the global one of `metrics`: the app's
    /// own `counter!`, `gauge!` and `histogram!` share the endpoint and the default labels.
    ///
    /// # Errors
    ///
    /// If a setting is invalid, or the process has a global recorder already.
    pub fn install(self) -> Result<Metrics, BuildError> {
        let built = self.build()?;
        metrics::set_global_recorder(built.recorder())
            .map_err(|_| BuildError::AlreadyInstalled { version: "0.25" })?;
        Ok(built)
    }

    /// Makes a meter with its own endpoint and touches no global state, which suits tests and
    /// several apps in one process.
    ///
    /// # Errors
    ///
    /// If a setting is invalid.
    pub fn build(self) -> Result<Metrics, BuildError> {
        let (schema, app) = self.check()?;
        let recorder = Arc::new(AppRecorder::new(Arc::clone(&schema), app));
        let meter = self.meter(schema, Destination::Endpoint(&recorder))?;
        let negotiates = self.families.exemplars || self.families.native_histograms;
        Metrics::new(meter, recorder, self.hooks, negotiates)
    }

    /// Records into the app's own recorder, which the app also exposes and keeps up.
    ///
    /// Default labels are on the layer's series only. The recorder decides the buckets: give it
    /// [`histograms`](Self::histograms). Every write looks its series up again, so that one which
    /// the recorder has expired comes back. Meters that share a recorder need different default
    /// labels or prefixes, or they overwrite each other's gauges.
    ///
    /// # Errors
    ///
    /// If a setting is invalid, or is one for the endpoint, such as [`exemplars`](Self::exemplars).
    pub fn build_with_recorder(
        self,
        recorder: impl Recorder + Send + Sync + 'static,
    ) -> Result<Meter, BuildError> {
        self.build_foreign(recorder::v025::given(recorder))
    }

    /// Like [`build_with_recorder`](Self::build_with_recorder), for the global recorder that the
    /// app installs, before or after this call. Requests that end before it is there are lost.
    ///
    /// # Errors
    ///
    /// As for [`build_with_recorder`](Self::build_with_recorder).
    pub fn build_with_global_recorder(self) -> Result<Meter, BuildError> {
        self.build_foreign(recorder::v025::global())
    }

    /// [`build_with_recorder`](Self::build_with_recorder) for a recorder of `metrics` 0.24. Needs
    /// the `metrics-024` feature.
    ///
    /// # Errors
    ///
    /// As for [`build_with_recorder`](Self::build_with_recorder).
    #[cfg(feature = "metrics-024")]
    pub fn build_with_recorder_024(
        self,
        recorder: impl metrics_024::Recorder + Send + Sync + 'static,
    ) -> Result<Meter, BuildError> {
        self.build_foreign(recorder::v024::given(recorder))
    }

    /// [`build_with_global_recorder`](Self::build_with_global_recorder) for the global recorder of
    /// `metrics` 0.24. Needs the `metrics-024` feature.
    ///
    /// # Errors
    ///
    /// As for [`build_with_recorder`](Self::build_with_recorder).
    #[cfg(feature = "metrics-024")]
    pub fn build_with_global_recorder_024(self) -> Result<Meter, BuildError> {
        self.build_foreign(recorder::v024::global())
    }

    /// The exposed name and upper bounds of each of the layer's histograms, and of those given to
    /// [`buckets_for`](Self::buckets_for), to configure a recorder of your own. Those of outbound calls
    /// and sessions are listed only if `buckets_for` names them.
    ///
    /// ```
    /// use tower_meter::{Metrics, metrics_exporter_prometheus::{Matcher, PrometheusBuilder}};
    ///
    /// let builder = Metrics::builder().prefix("shop");
    /// let mut exporter = PrometheusBuilder::new();
    /// for (name, bounds) in builder.histograms()? {
    ///     exporter = exporter.set_buckets_for_metric(Matcher::Full(name), &bounds)?;
    /// }
    /// let meter = builder.build_with_recorder(exporter.build_recorder())?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a name, a limit or a list of buckets is invalid.
    pub fn histograms(&self) -> Result<Vec<(String, Vec<f64>)>, BuildError> {
        let bounds = |(name, kind)| match kind {
            ExposedType::Histogram(bounds) => Some((name, bounds.to_vec())),
            _ => None,
        };
        let (schema, AppSettings { mut histograms, .. }) = self.check()?;
        // No setting turns these two on, so an app may have their names for metrics of its own.
        let is_listed = |family: &&Family| {
            !matches!(family.id, FamilyId::CLIENT_DURATION | FamilyId::SESSION_DURATION)
                || self.families.buckets.by_metric.iter().any(|(name, _)| family.is_called(name))
        };
        for family in schema.enabled().filter(is_listed) {
            histograms.entry(family.exposed.to_string()).or_insert_with(|| (&family.kind).into());
        }
        self.has_listed_histograms.store(true, Ordering::Relaxed);
        Ok(histograms.into_iter().filter_map(bounds).collect())
    }

    fn build_foreign(self, foreign: Foreign) -> Result<Meter, BuildError> {
        let (schema, app) = self.check()?;
        let cause = |setter| format!("`{setter}` cannot configure the app's own recorder");
        if let Some((metric, _)) =
            app.histograms.iter().find(|(_, kind)| matches!(kind, ExposedType::Summary(_)))
        {
            return Err(BuildError::invalid("metric name", metric, cause("quantiles_for")));
        }
        let of_endpoint = [
            ("exemplars", self.families.exemplars),
            ("native_histograms", self.families.native_histograms),
            ("max_app_series", self.max_app_series.is_some()),
            ("expire_idle_app_series", self.app_idle.is_some()),
        ];
        let setter = of_endpoint.into_iter().find_map(|(setter, is_set)| is_set.then_some(setter));
        if let Some(setter) = setter.or(self.hooks.any_setter()) {
            return Err(BuildError::invalid("setting", setter, cause(setter)));
        }
        let buckets = &self.families.buckets;
        let has_buckets = buckets.default.is_some() || !buckets.by_metric.is_empty();
        if has_buckets && !self.has_listed_histograms.load(Ordering::Relaxed) {
            let warning = "`buckets` and `buckets_for` do not reach the app's own recorder. Configure \
                           it with the builder's `histograms`";
            schema.warnings.once(warning, warning);
        }
        self.meter(schema, Destination::Foreign(foreign))
    }

    fn check(&self) -> Result<(Arc<Schema>, AppSettings), BuildError> {
        let limits = self.limits;
        check_limit("max_label_sets", limits.label_sets, MOST_LABEL_SETS)?;
        check_limit("max_value_bytes", limits.value_bytes, usize::MAX)?;
        check_limit("max_app_series", self.max_app_series.unwrap_or(1), usize::MAX)?;
        #[cfg(feature = "json")]
        check_limit("max_json_bytes", limits.json_bytes, usize::MAX)?;
        for (setting, idle) in
            [("expire_idle_values", limits.idle), ("expire_idle_app_series", self.app_idle)]
        {
            if idle == Some(0.0) {
                return Err(BuildError::invalid(setting, "0s", "it must be longer than that"));
            }
        }
        let mut objectives = Objectives::default();
        self.objectives.iter().try_for_each(|objective| objective.add_to(&mut objectives))?;
        let labels = self.label_settings().check(&self.families)?;
        let families = self.families.check(&labels, limits)?;
        let llm_routes = self.routes.llm.clone().unwrap_or_default();
        let schema =
            Schema::new(labels, families, limits, objectives, llm_routes, self.routes.grpc);
        let app = AppSettings {
            default_buckets: self.families.buckets.default_bounds(Quantity::Seconds)?,
            histograms: self.families.buckets.of_app(&schema.families)?,
            max_series: self.max_app_series,
            idle: self.app_idle,
        };
        Ok((Arc::new(schema), app))
    }

    #[cfg(test)]
    pub(crate) fn schema(&self) -> Arc<Schema> {
        self.check().unwrap().0
    }

    /// The settings of labels, with the source that `llm_routes` adds.
    fn label_settings(&self) -> LabelSettings {
        #[cfg_attr(not(feature = "llm"), expect(unused_mut))]
        let mut labels = self.labels.clone();
        #[cfg(feature = "llm")]
        labels.read_model_on(self.routes.llm.as_deref().unwrap_or_default());
        labels
    }

    fn meter(
        &self,
        schema: Arc<Schema>,
        destination: Destination<'_>,
    ) -> Result<Meter, BuildError> {
        let reader = self.routes.check(&self.label_settings(), &schema)?;
        schema.warnings.each_once(self.families.buckets.misspellings(&schema.families));
        let meter = Meter::start(schema, reader, destination)?;
        for (label, values) in &self.labels.allowed {
            meter.allow(label, values)?;
        }
        for (label, source) in &self.labels.sources {
            meter.allow(label, &source.default)?;
        }
        Ok(meter)
    }
}

impl fmt::Debug for MetricsBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MetricsBuilder")
            .field("labels", &self.labels.sources)
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}

fn strings(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    texts.into_iter().map(|text| text.as_ref().to_owned()).collect()
}

fn check_renames(
    setting: &'static str,
    renames: &BTreeMap<String, String>,
    known: &[&str],
) -> Result<(), BuildError> {
    match renames.keys().find(|name| !known.contains(&name.as_str())) {
        Some(name) => {
            Err(BuildError::invalid(setting, name, format!("only these can be renamed: {known:?}")))
        }
        None => Ok(()),
    }
}

fn check_limit(setting: &'static str, limit: usize, most: usize) -> Result<(), BuildError> {
    match limit {
        0 => Err(BuildError::invalid(setting, limit, "it must be at least 1")),
        _ if limit > most => {
            Err(BuildError::invalid(setting, limit, format!("it can be at most {most}")))
        }
        _ => Ok(()),
    }
}
