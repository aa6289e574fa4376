//! A proxy that adds token metrics to any server of OpenAI's or Anthropic's API:
//!
//! ```sh
//! UPSTREAM=http://127.0.0.1:8080 cargo run --example llm_gateway --features llm
//! ```
//!
//! `ADDR` sets where it listens. It speaks plain HTTP, and leaves authentication to the upstream.

use std::{env, error::Error, time::Duration};

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, StatusCode, Uri, Version, header, uri::Authority},
    response::Response,
    routing::{any, post},
    serve::ListenerExt,
};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use tokio::net::TcpListener;
use tower_http::compression::CompressionLayer;
use tower_meter::{Metrics, Objective};

const LLM_ROUTES: [&str; 5] =
    ["/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/embeddings", "/v1/messages"];

/// The headers that describe one connection, besides those that `Connection` lists.
const HOP_BY_HOP: &str = "connection, keep-alive, proxy-authenticate, proxy-authorization, \
    proxy-connection, te, transfer-encoding, upgrade";

#[derive(Clone)]
struct Upstream {
    authority: Authority,
    client: Client<HttpConnector, Body>,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let metrics = Metrics::builder()
        .default_label("service", "llm_gateway")
        .default_labels_from_env("METRIC_DEFAULT_LABELS")
        .llm_routes(LLM_ROUTES)
        .objective(Objective::new().within(Duration::from_secs(20), 0.95))
        .install()?;

    let app = LLM_ROUTES
        .iter()
        .fold(Router::new(), |app, route| app.route(route, post(forward)))
        .route("/v1/{*other}", any(forward))
        .with_state(Upstream::from_env()?)
        .layer(metrics.layer())
        .route("/metrics", metrics.endpoint().layer(CompressionLayer::new()));

    let wanted = env::var("ADDR").unwrap_or_else(|_| "127.0.0.1:3000".into());
    let listener = TcpListener::bind(&wanted)
        .await
        .map_err(|error| format!("cannot listen on {wanted} (set ADDR to change it): {error}"))?;
    let address = listener.local_addr()?;
    println!(
        "Listening on http://{address}\n\n\
         For OpenAI's client:    OPENAI_BASE_URL=http://{address}/v1\n\
         For Anthropic's client: ANTHROPIC_BASE_URL=http://{address}\n\
         Read its metrics:       curl http://{address}/metrics"
    );
    // Otherwise a token may wait for the client to acknowledge the one before.
    let listener = listener.tap_io(|connection| _ = connection.set_nodelay(true));
    Ok(axum::serve(listener, app).await?)
}

/// Streams the request to the upstream, and its response back.
async fn forward(
    State(upstream): State<Upstream>,
    mut request: Request,
) -> Result<Response, StatusCode> {
    let uri = format!("http://{}{}", upstream.authority, path_and_query(request.uri()));
    *request.uri_mut() = uri.parse().map_err(|_| StatusCode::BAD_REQUEST)?;
    *request.version_mut() = Version::HTTP_11;
    let headers = request.headers_mut();
    remove_hop_by_hop(headers);
    headers.remove(header::HOST);
    // A compressed answer cannot be read. To compress for the client, add a layer outside ours.
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));

    let mut response = upstream.client.request(request).await.map_err(|error| {
        eprintln!("no answer from {}: {error:?}", upstream.authority);
        StatusCode::BAD_GATEWAY
    })?;
    remove_hop_by_hop(response.headers_mut());
    Ok(response.map(Body::new))
}

fn path_and_query(uri: &Uri) -> &str {
    uri.path_and_query().map_or("/", |path| path.as_str())
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let lists = Vec::from_iter(headers.get_all(header::CONNECTION).iter().cloned());
    for list in lists.iter().filter_map(|list| list.to_str().ok()).chain([HOP_BY_HOP]) {
        list.split(',').for_each(|name| _ = headers.remove(name.trim()));
    }
}

impl Upstream {
    fn from_env() -> Result<Self, String> {
        let url = env::var("UPSTREAM").unwrap_or_default();
        let authority = url
            .strip_prefix("http://")
            .and_then(|rest| rest.trim_end_matches('/').parse().ok())
            .ok_or(format!("UPSTREAM is {url:?}: set it to http://HOST:PORT, with no path"))?;
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        Ok(Self { authority, client: Client::builder(TokioExecutor::new()).build(connector) })
    }
}
