use axum::{Router, routing::post};
use tower_meter::RequestMetrics;

pub fn routes() -> Router {
    Router::new().route("/predict", post(predict))
}

async fn predict(request: RequestMetrics, body: String) -> &'static str {
    request.set_signature(if body.contains("explain") { "explain" } else { "score" });
    "0.93"
}
