//! Request metrics for axum and any other `http` tower service, with bounded cardinality.
//!
//! The layer counts and times every request by method, route template, status and signature. It
//! times a response to the end of its body, counts hang-ups and panics, and lets no client grow
//! the number of series past a bound. A *signature* is an optional name for the operation that a
//! request asked for, where one route serves several.
//!
//! ```
//! # #[cfg(feature = "axum")] {
//! use axum::{Router, routing::post};
//! use tower_meter::{Metrics, Objective, RequestMetrics};
//!
//! async fn predict(request: RequestMetrics) -> &'static str {
//!     request.set_signature("serving_default");
//!     "42"
//! }
//!
//! let metrics = Metrics::builder()
//!     .default_label("service", "ranker")
//!     .objective(Objective::new())
//!     .allow("signature", ["serving_default"])
//!     .install()?;
//! let app: Router = Router::new()
//!     .route("/predict", post(predict))
//!     .layer(metrics.layer())
//!     .route("/metrics", metrics.endpoint());
//! # }
//! # Ok::<(), tower_meter::BuildError>(())
//! ```
//!
//! [`MetricsBuilder`] has the settings, [`names`] lists the metrics, and [`RequestMetrics`] is the
//! handler's side. Record the app's own metrics through the re-exported [`metrics`] crate. The
//! [`manual`] starts with [a guide by task](manual::guide), and has a page for each topic.
//!
//! # Features
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `axum` | yes | Routes from axum 0.8, the extractor and `Metrics::endpoint` |
//! | `templates` | yes | Declared route templates, `Source::path_param` and `Meter::client_layer` |
//! | `protobuf` | yes | The protobuf format, and `MetricsBuilder::native_histograms` |
//! | `json` | no | `Source::json_field` and `Source::json_scalar` |
//! | `llm` | no | `MetricsBuilder::llm_routes` and `ClientLayer::llm`, for token metrics from language models' APIs |
//! | `opentelemetry` | no | `MetricsBuilder::build_with_opentelemetry`, which records into OpenTelemetry's SDK |
//! | `reqwest` | no | The client layer as a middleware for reqwest-middleware |
//! | `metrics-024` | yes | `install` takes in the metrics of code on `metrics` 0.24, and the methods that end in `_024` |

#![warn(missing_docs, missing_debug_implementations, unreachable_pub)]

mod admission;
mod builder;
mod clashes;
mod clock;
mod declaration;
mod encode;
mod endpoint;
mod error;
mod features;
mod finish_reason;
mod handle;
mod histogram;
#[cfg(feature = "json")]
mod json;
mod labels;
#[cfg(feature = "llm")]
mod llm;
mod lock;
// Its code is compiled as doctests, and needs every feature.
#[cfg(all(
    doc,
    any(
        not(doctest),
        all(
            feature = "axum",
            feature = "templates",
            feature = "llm",
            feature = "opentelemetry",
            feature = "protobuf",
            feature = "reqwest",
            feature = "metrics-024"
        )
    )
))]
pub mod manual;
mod merged;
mod meter;
mod meter_with_endpoint;
pub mod middleware;
pub mod names;
#[cfg(feature = "opentelemetry")]
mod otel;
mod piece;
mod recorder;
mod refusals;
mod request;
mod response;
mod schema;
mod store;
mod syntax;
mod thread_shard;
mod usage;
mod warnings;
mod worker;

pub use metrics;
pub use metrics_exporter_prometheus;

#[cfg(feature = "_test-clock")]
#[doc(hidden)]
pub use crate::clock::test_clock::TestClock;
#[cfg(feature = "templates")]
pub use crate::features::client::ClientLayer;
pub use crate::{
    builder::{DEFAULT_BUCKETS, MetricsBuilder},
    endpoint::ScrapeBody,
    error::BuildError,
    features::{Ended, Objective, Session},
    finish_reason::FinishReason,
    handle::RequestMetrics,
    labels::{Outcome, source::Source},
    meter::Meter,
    meter_with_endpoint::Metrics,
    middleware::{request_body::RequestBodyLayer, service::MetricsLayer},
    usage::Usage,
};
