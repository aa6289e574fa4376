use std::path::Path;

use axum::{Router, routing::get};
use tower_http::services::ServeDir;
use tower_meter::Metrics;

pub fn app(public: &Path, metrics: &Metrics) -> Router {
    let admin = Router::new().route("/users/{id}", get("Ada"));
    Router::new()
        .nest_service("/assets", ServeDir::new(public.join("assets")))
        .nest_service("/admin", admin.layer(metrics.layer()))
        .layer(metrics.layer())
}
