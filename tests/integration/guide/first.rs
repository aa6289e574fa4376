use axum::{Router, routing::get};
use tokio::net::TcpListener;
use tower_meter::{Metrics, MetricsBuilder};

pub fn builder() -> MetricsBuilder {
    Metrics::builder().default_label("service", "shop")
}

pub fn routes() -> Router {
    Router::new().route("/users/{id}", get("Ada"))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let metrics = builder().install()?;

    let private = Router::new().route("/metrics", metrics.endpoint());
    tokio::spawn(axum::serve(TcpListener::bind("0.0.0.0:9464").await?, private).into_future());

    let app = routes().layer(metrics.layer());
    Ok(axum::serve(TcpListener::bind("0.0.0.0:3000").await?, app).await?)
}
