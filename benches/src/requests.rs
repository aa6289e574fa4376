//! The kinds of request whose cost is measured, in instructions and in time.

use std::{convert::Infallible, hint::black_box};

use axum::{
    Router,
    body::{Body, Bytes},
    http::{HeaderName, HeaderValue, Method},
    routing::{MethodRouter, get, post},
};
use futures_util::stream;
use tower_meter::{Metrics, MetricsBuilder, Objective, RequestMetrics, Source};

use crate::{
    contenders::Contender,
    traffic::{Call, app, real_calls, scanner_calls},
};

/// What stands in front of the routes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layer {
    /// A layer that does nothing. axum boxes the service and the future of every layer, so this is
    /// what the others are measured against.
    Empty,
    /// The least that a layer with this crate's abilities can do.
    Floor,
    /// axum-otel-metrics, the fastest of the peers that bound their routes.
    Peer,
    Ours,
}

/// One kind of request: the app that serves it, and the layer's settings.
pub struct RequestKind {
    pub name: &'static str,
    pub description: &'static str,
    /// The largest share of the peer's instructions that the layer should add.
    pub target: Option<f64>,
    handler: MethodRouter,
    /// The handler behind this crate's layer, if it uses the crate.
    our_handler: Option<MethodRouter>,
    builder: MetricsBuilder,
    ours: fn(Router, MetricsBuilder) -> Contender,
    calls: fn(routes: usize) -> Vec<Call>,
}

impl RequestKind {
    fn plain(name: &'static str, description: &'static str, target: Option<f64>) -> Self {
        Self {
            name,
            description,
            target,
            handler: get(async || "ok"),
            our_handler: None,
            builder: Metrics::builder(),
            ours: Contender::tower_meter_with,
            calls: |routes| real_calls(routes, 1),
        }
    }

    /// The kinds with these names, or all of them if no name is given.
    pub fn named(names: &[String]) -> Vec<Self> {
        let mut kinds = Self::all();
        let known = Vec::from_iter(kinds.iter().map(|kind| kind.name));
        for name in names {
            assert!(known.contains(&name.as_str()), "{name:?} is not one of {known:?}");
        }
        kinds.retain(|kind| names.is_empty() || names.iter().any(|name| name == kind.name));
        kinds
    }

    fn all() -> Vec<Self> {
        let four_frames =
            async || Body::from_stream(stream::iter([Ok::<_, Infallible>("data"); 4]));
        let ask_for_labels = async |request: RequestMetrics| {
            black_box(request.labels());
            "ok"
        };
        vec![
            Self::plain("get", "GET", Some(0.21)),
            Self {
                handler: post(async |_body: Bytes| "ok"),
                calls: small_posts,
                ..Self::plain("post", "POST whose small body is read", Some(0.26))
            },
            Self {
                handler: get(four_frames),
                ..Self::plain("stream", "A stream of four frames", Some(0.28))
            },
            Self {
                builder: Metrics::builder().objective(Objective::new()),
                ..Self::plain("objective", "GET with an objective", Some(0.29))
            },
            Self {
                builder: Metrics::builder()
                    .exclude_route("/health")
                    .label("tenant", Source::header("x-tenant"))
                    .label("id", Source::path_param("id")),
                calls: calls_of_a_tenant,
                ..Self::plain("labels", "GET with an exclusion and two labels", Some(0.31))
            },
            Self {
                calls: |_| scanner_calls(),
                ..Self::plain("scanner", "A scanner's 404", Some(0.5))
            },
            Self {
                our_handler: Some(get(ask_for_labels)),
                ..Self::plain("handle", "GET whose handler calls labels()", None)
            },
            Self {
                ours: Contender::tower_meter_otel,
                ..Self::plain("otel", "GET into OpenTelemetry", None)
            },
            Self {
                builder: Metrics::builder().body_sizes(true),
                ours: Contender::tower_meter_otel,
                ..Self::plain("sizes", "The same with body sizes", None)
            },
        ]
    }

    /// The routes with no layer.
    pub fn app(&self, routes: usize) -> Router {
        app(routes, self.handler.clone())
    }

    pub fn contender(&self, layer: Layer, routes: usize) -> Contender {
        match layer {
            Layer::Empty => Contender::pass_through(self.app(routes)),
            Layer::Floor => Contender::floor(self.app(routes)),
            Layer::Peer => Contender::axum_otel_metrics(self.app(routes)),
            Layer::Ours => {
                let handler = self.our_handler.as_ref().unwrap_or(&self.handler);
                (self.ours)(app(routes, handler.clone()), self.builder.clone())
            }
        }
    }

    pub fn calls(&self, routes: usize, has_extensions: bool) -> Vec<Call> {
        (self.calls)(routes).into_iter().map(|call| Call { has_extensions, ..call }).collect()
    }
}

fn small_posts(routes: usize) -> Vec<Call> {
    let post = |call| Call { method: Method::POST, body: Some(r#"{"input":[1,2,3]}"#), ..call };
    real_calls(routes, 1).into_iter().map(post).collect()
}

fn calls_of_a_tenant(routes: usize) -> Vec<Call> {
    let header = (HeaderName::from_static("x-tenant"), HeaderValue::from_static("acme"));
    let of_tenant = |call| Call { header: Some(header.clone()), ..call };
    real_calls(routes, 1).into_iter().map(of_tenant).collect()
}
