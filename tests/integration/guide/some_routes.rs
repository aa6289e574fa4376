use axum::{Router, routing::get};
use tower_meter::Metrics;

pub fn app(metrics: &Metrics) -> Router {
    let api = Router::new().route("/users/{id}", get("Ada")).route_layer(metrics.layer());
    Router::new().nest("/api", api).route("/about", get("A shop"))
}
