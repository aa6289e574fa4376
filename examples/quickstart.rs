//! A small measured app: `cargo run --example quickstart`. `ADDR` sets where it listens.

use std::{env, error::Error};

use axum::{
    Router,
    extract::Path,
    routing::{get, post},
};
use tokio::net::TcpListener;
use tower_http::compression::CompressionLayer;
use tower_meter::{Metrics, Objective, RequestMetrics};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let metrics = Metrics::builder()
        .default_label("service", "quickstart")
        .default_labels_from_env("METRIC_DEFAULT_LABELS")
        // On each route, 99.9% of requests do not fail, and 99% wait under 2.5 s.
        .objective(Objective::new())
        .install()?;

    let app = Router::new()
        .route("/hello/{name}", get(hello))
        .route("/predict", post(predict))
        .layer(metrics.layer())
        .route("/metrics", metrics.endpoint().layer(CompressionLayer::new()));

    let wanted = env::var("ADDR").unwrap_or_else(|_| "127.0.0.1:3000".into());
    let listener = TcpListener::bind(&wanted)
        .await
        .map_err(|error| format!("cannot listen on {wanted} (set ADDR to change it): {error}"))?;
    let address = listener.local_addr()?;
    println!(
        "Listening on http://{address}\n\n\
         Call it:          curl http://{address}/hello/world\n\
         With a signature: curl -X POST http://{address}/predict\n\
         Read its metrics: curl http://{address}/metrics"
    );
    Ok(axum::serve(listener, app).await?)
}

async fn hello(Path(name): Path<String>) -> String {
    format!("Hello, {name}!\n")
}

async fn predict(request: RequestMetrics) -> &'static str {
    request.set_signature("serving_default");
    "42\n"
}
