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
//! | `llm` | no | `MetricsBuilder::llm_routes` and `ClientLayer::llm`, for token metrics from language models' APIs. It needs a C compiler, for zstd |
//! | `opentelemetry` | no | `MetricsBuilder::build_with_opentelemetry`, which records into OpenTelemetry's SDK |
//! | `reqwest` | no | The client layer as a middleware for reqwest-middleware |
//! | `metrics-024` | yes | `install` takes in the metrics of code on `metrics` 0.24, and the methods that end in `_024` |

#![cfg_attr(docsrs, feature(doc_cfg))]
#![warn(
    future_incompatible,
    missing_debug_implementations,
    missing_docs,
    rust_2018_idioms,
    unreachable_pub,
    clippy::dbg_macro,
    clippy::exit,
    clippy::filter_map_next,
    clippy::fn_params_excessive_bools,
    clippy::imprecise_flops,
    clippy::inefficient_to_string,
    clippy::linkedlist,
    clippy::lossy_float_literal,
    clippy::macro_use_imports,
    clippy::match_wildcard_for_single_variants,
    clippy::mem_forget,
    clippy::needless_continue,
    clippy::option_option,
    clippy::rest_pat_in_fully_bound_structs,
    clippy::todo,
    clippy::unnested_or_patterns,
    clippy::unused_self,
    clippy::verbose_file_reads
)]

// Each module imports only those above it. The blank lines keep rustfmt from sorting them.
mod error;

pub mod names;

mod util;

mod wire;

mod schema;

mod source;

mod admission;

mod store;

mod request;

mod features;

mod server;

#[cfg(feature = "templates")]
mod client;

mod meter;

mod export;

mod builder;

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
#[cfg_attr(docsrs, doc(auto_cfg = false))]
pub mod manual;

/// The service, future and body types that the layers produce. Most apps never name them.
pub mod middleware {
    #[cfg(feature = "templates")]
    pub use crate::client::{ClientBody, ClientFuture, ClientService};
    pub use crate::server::{
        MetricsService, RequestBody, RequestBodyService, ResponseBody, ResponseFuture,
    };
}

pub use metrics;
pub use metrics_exporter_prometheus;

#[cfg(feature = "templates")]
pub use crate::client::ClientLayer;
#[cfg(feature = "_test-clock")]
#[doc(hidden)]
pub use crate::util::clock::test_clock::TestClock;
pub use crate::{
    builder::{DEFAULT_BUCKETS, MetricsBuilder},
    error::BuildError,
    export::prometheus::{Metrics, ScrapeBody},
    features::{Ended, Objective, Session},
    meter::Meter,
    schema::Outcome,
    server::{MetricsLayer, RequestBodyLayer, RequestMetrics},
    source::Source,
    wire::{FinishReason, Usage},
};
