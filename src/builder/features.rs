//! The settings of what a request may use and need not.

use std::{panic::Location, sync::Arc};

use super::MetricsBuilder;
use crate::features::{EndHook, Ended, Objective};

/// # Objectives, tokens and hooks
impl MetricsBuilder {
    /// Adds an [`Objective`], which the shipped [alerts](crate::manual::monitoring) hold the service
    /// to. There is none by default. One may cover every route, and others name the routes where
    /// they win over it.
    pub fn objective(mut self, objective: Objective) -> Self {
        self.features.objectives.push(objective);
        self
    }

    /// Declares the routes whose handlers [mark tokens](crate::RequestMetrics::mark_tokens), so that
    /// their [`objective`](Self::objective) times the wait for a stream's first token.
    ///
    /// Any other route is known to give tokens only once one has been marked on it. Until then, a
    /// stream that hangs looks like one that is idle by design. There is none by default, and each
    /// call adds some. A route that no objective covers is an error.
    pub fn token_routes(mut self, routes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let routes = self.some_routes("token_routes", routes);
        self.features.token_routes.extend(routes);
        self
    }

    /// Reads a language model's answers to the POSTs on the routes with these `route` labels, for
    /// the label `model`, the [tokens and their times](crate::manual::model_serving#tokens), and
    /// errors inside a stream. It knows OpenAI's, Anthropic's, Gemini's and Ollama's APIs, changes
    /// no byte and keeps no copy.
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
        let routes = self.some_routes("llm_routes", routes);
        self.features.llm_routes.extend(routes);
        self
    }

    /// Runs `hook` at the end of each served request, for an access log, a bill or a quota. Each
    /// call adds one.
    ///
    /// It runs once for every request that is measured, hang-ups and panics too, just before the
    /// request is counted. It runs under no lock, on the thread that ends the request, so it should
    /// not block. Its panic is counted in [`HOOK_FAILURES`](crate::names::HOOK_FAILURES), and goes
    /// no further.
    ///
    /// ```
    /// use tower_meter::{Ended, Metrics};
    ///
    /// let metrics = Metrics::builder()
    ///     .on_end(|ended: &Ended| {
    ///         let (route, status) = (ended.route(), ended.status().as_u16());
    ///         println!("{} {route:?} {status} in {:?}", ended.method(), ended.duration());
    ///     })
    ///     .build()?;
    /// # Ok::<(), tower_meter::BuildError>(())
    /// ```
    #[track_caller]
    pub fn on_end(mut self, hook: impl Fn(&Ended<'_>) + Send + Sync + 'static) -> Self {
        self.features.end_hooks.push(EndHook { run: Arc::new(hook), location: Location::caller() });
        self
    }

    /// Records histograms of the request body bytes that the app read and the response body bytes
    /// sent; off by default. Their buckets run from 64 bytes to 64 MiB.
    ///
    /// A request body other than axum's needs a [`RequestBodyLayer`](crate::RequestBodyLayer).
    pub fn body_sizes(mut self, enabled: bool) -> Self {
        self.features.body_sizes = enabled;
        self
    }

    /// Counts requests as they arrive, in `http_requests_started_total`; off by default.
    ///
    /// It has the labels of the in-flight gauge. So that a handler can set those, a request counts
    /// when its handler first waits for anything but the request body, or else when it answers.
    /// If one of the labels is a field of the body, the count also waits for that.
    pub fn requests_started(mut self, enabled: bool) -> Self {
        self.features.requests_started = enabled;
        self
    }

    /// The routes that were given to `setter`. If there is none, the builder cannot be finished.
    fn some_routes(
        &mut self,
        setter: &'static str,
        routes: impl IntoIterator<Item = impl Into<String>>,
    ) -> Vec<String> {
        let routes = Vec::from_iter(routes.into_iter().map(Into::into));
        if routes.is_empty() {
            self.given_no_route.get_or_insert(setter);
        }
        routes
    }
}
