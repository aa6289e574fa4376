//! An ordinary web service: `cargo run --example service --features reqwest`.
//!
//! `ADDR` sets where it listens, and `METRICS_ADDR` its private port. It asks the warehouse at
//! `WAREHOUSE_URL` for stock, or else a stand-in on loopback.

use std::{env, error::Error, sync::Arc, time::Duration};

use axum::{
    Router,
    extract::{Path, Request, State, WebSocketUpgrade, ws::Message},
    http::{StatusCode, header::AUTHORIZATION},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};
use tokio::{net::TcpListener, signal, sync::Semaphore};
use tonic::service::Routes;
use tower_http::services::{ServeDir, ServeFile};
use tower_meter::{Metrics, Objective, RequestMetrics, metrics::gauge};

const PUBLIC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/public");

#[derive(Clone)]
struct Shop {
    /// Stands in for a pool of database connections.
    pool: Arc<Semaphore>,
    warehouse: ClientWithMiddleware,
    warehouse_url: String,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    tracing_subscriber::fmt().with_writer(std::io::stderr).init();
    let pool = Arc::new(Semaphore::new(8));

    let (idle, process) = (Arc::clone(&pool), metrics_process::Collector::default());
    let metrics = Metrics::builder()
        .default_label("service", "shop")
        .objective(Objective::new())
        // The single-page app's pages. It answers a scanner too, whose paths stay `_UNMATCHED`.
        .fallback_templates(["/", "/orders/{id}"])
        .before_scrape(move || gauge!("db_pool_idle").set(idle.available_permits() as f64))
        .before_scrape(move || process.collect())
        .install()?;
    tokio::spawn(tokio_metrics::RuntimeMetricsReporterBuilder::default().describe_and_run());

    let client = reqwest::Client::builder().no_proxy().timeout(Duration::from_secs(5)).build()?;
    let warehouse = ClientBuilder::new(client)
        .with(metrics.client_layer("warehouse", ["/stock/{item}"])?)
        .build();
    let shop = Shop { pool, warehouse, warehouse_url: warehouse_url().await? };

    let api = Router::new()
        .route("/items/{item}", get(item))
        .route_layer(middleware::from_fn(require_token));
    // The outer router cannot see the routes of a mounted one, so that gets the layer too.
    let admin = Router::new().route("/users/{id}", get("Ada")).layer(metrics.layer());
    let (_reporter, health) = tonic_health::server::health_reporter();
    // tonic's fallback would answer every unknown path with a 200.
    let grpc = Routes::new(health).into_axum_router().reset_fallback();
    let app = Router::new()
        .nest("/api", api)
        .route("/chat", get(chat))
        .with_state(shop)
        .merge(grpc)
        .nest_service("/admin", admin)
        .nest_service("/assets", ServeDir::new(format!("{PUBLIC}/assets")))
        .fallback_service(ServeFile::new(format!("{PUBLIC}/index.html")))
        .layer(metrics.layer());

    let public = listen("ADDR", "127.0.0.1:3000").await?;
    let address = public.local_addr()?;
    println!("Listening on http://{address}");

    let private = listen("METRICS_ADDR", "127.0.0.1:9464").await?;
    println!("Metrics on http://{}/metrics", private.local_addr()?);
    let endpoint = Router::new().route("/metrics", metrics.endpoint());
    tokio::spawn(axum::serve(private, endpoint).into_future());

    println!("Call it: curl -H 'authorization: Bearer demo' http://{address}/api/items/7");
    // The private port keeps answering while the last requests end.
    Ok(axum::serve(public, app).with_graceful_shutdown(stop_signal()?).await?)
}

async fn require_token(request: Request, next: Next) -> Response {
    match request.headers().get(AUTHORIZATION) {
        Some(token) if token == "Bearer demo" => next.run(request).await,
        _ => StatusCode::UNAUTHORIZED.into_response(),
    }
}

async fn item(State(shop): State<Shop>, Path(item): Path<u32>) -> Result<String, StatusCode> {
    let _connection = shop.pool.acquire().await.map_err(|_| StatusCode::SERVICE_UNAVAILABLE)?;
    let stock = stock(&shop, item).await.map_err(|error| {
        eprintln!("The warehouse failed: {error}");
        StatusCode::BAD_GATEWAY
    })?;
    Ok(format!("Item {item}: {stock} in stock\n"))
}

async fn stock(shop: &Shop, item: u32) -> reqwest_middleware::Result<String> {
    let response =
        shop.warehouse.get(format!("{}/stock/{item}", shop.warehouse_url)).send().await?;
    Ok(response.error_for_status()?.text().await?)
}

/// Sends each text back.
async fn chat(request: RequestMetrics, upgrade: WebSocketUpgrade) -> Response {
    upgrade.on_upgrade(async move |mut socket| {
        let _session = request.session();
        while let Some(Ok(message)) = socket.recv().await {
            if matches!(message, Message::Text(_)) && socket.send(message).await.is_err() {
                break;
            }
        }
    })
}

/// `WAREHOUSE_URL`, or that of a stand-in which this starts.
async fn warehouse_url() -> Result<String, Box<dyn Error>> {
    if let Ok(url) = env::var("WAREHOUSE_URL") {
        return Ok(url);
    }
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let stand_in = Router::new().route("/stock/{item}", get(async || "12"));
    tokio::spawn(axum::serve(listener, stand_in).into_future());
    Ok(url)
}

async fn listen(variable: &str, default: &str) -> Result<TcpListener, String> {
    let wanted = env::var(variable).unwrap_or_else(|_| default.into());
    let listener = TcpListener::bind(&wanted).await;
    listener.map_err(|error| format!("cannot listen on {wanted} (set {variable}): {error}"))
}

/// Ends at Ctrl-C, or at the SIGTERM that an orchestrator sends.
#[cfg(unix)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    use signal::unix::{SignalKind, signal};

    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

/// Ends at Ctrl-C.
#[cfg(windows)]
fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal::windows::ctrl_c()?;
    Ok(async move { _ = interrupt.recv().await })
}
