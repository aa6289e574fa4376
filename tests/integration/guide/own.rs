use axum::{Router, routing::post};
use tower_meter::{
    Metrics, MetricsBuilder, RequestMetrics,
    metrics::{counter, gauge},
};

pub fn builder() -> MetricsBuilder {
    Metrics::builder()
        .request_histogram("cart_items", "Items in a cart at checkout.", [1.0, 5.0, 20.0])
        .before_scrape(|| gauge!("db_connections_idle").set(4))
}

pub fn routes() -> Router {
    Router::new().route("/checkout", post(checkout))
}

async fn checkout(request: RequestMetrics) {
    counter!("emails_sent_total", "kind" => "receipt").increment(1);
    request.observe("cart_items", 3.0);
}
