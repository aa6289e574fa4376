//! An app that sends its metrics over OTLP:
//!
//! ```sh
//! prometheus --web.enable-otlp-receiver --config.file=examples/monitoring/prometheus.yml &
//! OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:9090/api/v1/otlp OTEL_METRIC_EXPORT_INTERVAL=15000 \
//!   cargo run --example otlp --features opentelemetry
//! ```
//!
//! `ADDR` sets where it listens, and `OTEL_RESOURCE_ATTRIBUTES=deployment.environment.name=staging`
//! keeps its alerts apart from another environment's.

use std::{env, error::Error, fs};

use axum::{
    Router,
    extract::Path,
    http::StatusCode,
    routing::{get, post},
};
use opentelemetry::{Key, KeyValue, metrics::MeterProvider};
use opentelemetry_otlp::MetricExporter;
use opentelemetry_sdk::{Resource, metrics::SdkMeterProvider};
use tokio::{net::TcpListener, signal};
use tower_meter::{Metrics, Objective, RequestMetrics};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let wanted = env::var("ADDR").unwrap_or_else(|_| "127.0.0.1:3000".into());

    // Prometheus makes `job` of the name and `instance` of the id. Each replica needs its own id, and
    // has to keep it when it restarts, or no alert can tell a crash loop from new replicas.
    let host = env::var("HOSTNAME").or_else(|_| fs::read_to_string("/etc/hostname"));
    let replica = format!("{}/{wanted}", host.as_deref().unwrap_or("localhost").trim());
    let resource = Resource::builder()
        .with_service_name("ranker")
        .with_attribute(KeyValue::new("service.instance.id", replica))
        .build();

    let mut builder =
        Metrics::builder().objective(Objective::new()).allow("signature", ["rank", "broken"]);
    // Prometheus leaves the environment off the series, and the alerts group by `namespace`.
    if let Some(environment) = resource.get(&Key::new("deployment.environment.name")) {
        builder = builder.default_label("namespace", environment.to_string());
    }

    let provider = SdkMeterProvider::builder()
        .with_resource(resource)
        .with_periodic_exporter(MetricExporter::builder().with_http().build()?)
        .build();
    let meter = builder.build_with_opentelemetry(&provider.meter("ranker"))?;
    let app = Router::new()
        .route("/hello/{name}", get(hello))
        .route("/predict/{signature}", post(predict))
        .layer(meter.layer());

    let listener = TcpListener::bind(&wanted)
        .await
        .map_err(|error| format!("cannot listen on {wanted} (set ADDR to change it): {error}"))?;
    let address = listener.local_addr()?;
    println!(
        "Listening on http://{address}\n\n\
         Call it:          curl http://{address}/hello/world\n\
         With a signature: curl -X POST http://{address}/predict/rank\n\
         Make it fail:     curl -X POST http://{address}/predict/broken"
    );
    axum::serve(listener, app).with_graceful_shutdown(async { _ = signal::ctrl_c().await }).await?;

    // This sends what has been counted since the last export.
    Ok(provider.shutdown()?)
}

async fn hello(Path(name): Path<String>) -> String {
    format!("Hello, {name}!\n")
}

async fn predict(
    request: RequestMetrics,
    Path(signature): Path<String>,
) -> Result<&'static str, StatusCode> {
    request.set_signature(&signature);
    match signature.as_str() {
        "rank" => Ok("42\n"),
        "broken" => Err(StatusCode::INTERNAL_SERVER_ERROR),
        _ => Err(StatusCode::NOT_FOUND),
    }
}
