use std::path::Path;

use axum::{Router, routing::get};
use tower_http::services::ServeFile;
use tower_meter::{Metrics, MetricsBuilder};

pub fn builder() -> MetricsBuilder {
    Metrics::builder().fallback_templates(["/", "/orders/{id}"])
}

pub fn routes(public: &Path) -> Router {
    Router::new()
        .route("/api/orders/{id}", get("a kettle"))
        .fallback_service(ServeFile::new(public.join("index.html")))
}
