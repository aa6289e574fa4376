use axum::{Router, routing::get};
use tower_meter::{Metrics, MetricsBuilder, Source};

pub fn builder() -> MetricsBuilder {
    Metrics::builder().label("shop", Source::path_param("shop"))
}

pub fn routes() -> Router {
    Router::new().route("/shops/{shop}/items/{item}", get("a kettle"))
}
