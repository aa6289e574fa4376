use axum::{Json, Router, routing::post};
use tower_meter::{Metrics, MetricsBuilder, Source};

pub fn builder() -> MetricsBuilder {
    Metrics::builder().label("currency", Source::json_field("currency").on_routes(["/pay"]))
}

pub fn routes() -> Router {
    Router::new().route("/pay", post(async |Json(_): Json<serde_json::Value>| "paid"))
}
