use axum::{
    Router,
    extract::Request,
    http::StatusCode,
    middleware::{Next, from_fn},
    response::Response,
    routing::get,
};
use tower_meter::{Metrics, MetricsBuilder, RequestMetrics, Source};

pub fn builder() -> MetricsBuilder {
    Metrics::builder().label("plan", Source::handler())
}

pub fn routes() -> Router {
    Router::new().route("/orders", get("none")).route_layer(from_fn(auth))
}

async fn auth(
    labels: RequestMetrics,
    request: Request,
    next: Next,
) -> Result<Response, StatusCode> {
    let plan = match request.headers().get("x-api-key") {
        Some(key) if key == "secret" => "pro",
        _ => return Err(StatusCode::UNAUTHORIZED),
    };
    labels.set_label("plan", plan);
    Ok(next.run(request).await)
}
