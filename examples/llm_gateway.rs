//! A proxy that adds token metrics and a bill for each tenant to any server of OpenAI's or
//! Anthropic's API:
//!
//! ```sh
//! UPSTREAM=http://127.0.0.1:8080 cargo run --example llm_gateway --features llm
//! ```
//!
//! `ADDR` sets where it listens. It speaks plain HTTP, and leaves authentication to the upstream.
//! It takes the header `x-tenant` on trust, so whatever authenticates clients in front of it must
//! set that.
//!
//! It gives no answer for nothing. It forwards only the paths that it bills and two that are free,
//! and where an answer has no final usage, it bills an estimate.

use std::{env, error::Error, time::Duration};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::{DefaultBodyLimit, State},
    http::{
        HeaderMap, HeaderValue, Request, StatusCode, Uri, Version, header, request::Parts,
        uri::Authority,
    },
    response::Response,
    routing::{get, post},
    serve::ListenerExt,
};
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use tokio::net::TcpListener;
use tower::{Layer, ServiceExt};
use tower_http::compression::CompressionLayer;
use tower_meter::{
    ClientLayer, Ended, Metrics, Objective, Outcome, Source, Usage, middleware::ClientService,
};

const LLM_ROUTES: [&str; 5] =
    ["/v1/chat/completions", "/v1/completions", "/v1/responses", "/v1/embeddings", "/v1/messages"];

const TENANTS: usize = 1_000;
const COST: &str = "cost_usd_total";

/// About what a token of English takes, for estimates.
const BYTES_PER_TOKEN: u64 = 4;

/// The status that `Ended` gives if the client left before the response.
const CLIENT_LEFT: u16 = 499;

/// Prompts may hold images and documents.
const MAX_REQUEST_BYTES: usize = 32 << 20;

/// The headers that describe one connection, besides those that `Connection` lists.
const HOP_BY_HOP: &str = "connection, keep-alive, proxy-authenticate, proxy-authorization, \
    proxy-connection, te, transfer-encoding, upgrade";

#[derive(Clone)]
struct Upstream {
    authority: Authority,
    client: ClientService<Client<HttpConnector, Body>>,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let metrics = Metrics::builder()
        .default_label("service", "llm_gateway")
        .default_labels_from_env("METRIC_DEFAULT_LABELS")
        .llm_routes(LLM_ROUTES)
        .objective(Objective::new().within(Duration::from_secs(20), 0.95))
        .label("tenant", Source::header("x-tenant"))
        .max_values_for("tenant", TENANTS)
        .keep_off_histograms("tenant")
        // Room in each counter for 16,000 combinations of a tenant, a model and a route.
        .max_label_sets(20_000)
        .request_counter(COST, "What model calls have cost, in US dollars.")
        .measure_label(COST, "usage", ["reported", "estimated"])
        .labels_for(COST, ["tenant", "model"])
        .on_end(bill)
        .install()?;

    // Measures the calls to the upstream too, which tells its failures and delays from ours.
    let calls = metrics.client_layer("upstream", LLM_ROUTES)?.llm();
    // No route has a parameter or a wildcard. The upstream may decode and tidy a path, and so find
    // a model at `/v1/chat/%63ompletions` or `/v1/models/..%2Fchat%2Fcompletions`.
    let app = LLM_ROUTES
        .iter()
        .fold(Router::new(), |app, route| app.route(route, post(forward)))
        .route("/v1/models", get(forward))
        .route("/v1/messages/count_tokens", post(forward))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .with_state(Upstream::from_env(&calls)?)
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

/// Runs once for each request, also when the client hangs up or the answer fails.
fn bill(ended: &Ended<'_>) {
    let (kind, usage) = match ended.usage() {
        Some(usage) if ended.is_usage_final() => ("reported", usage),
        _ if may_have_used_a_model(ended) => ("estimated", estimate(ended)),
        _ => return,
    };
    // The model that answered, since the request may have named an alias.
    let model = ended.model().or(ended.label("model"));
    ended.observe_as(COST, kind, price(model.unwrap_or_default(), usage));
}

/// A client that leaves before the response may have set a model to work, so it pays for what it has
/// sent. If the server fails before any token, that is free.
fn may_have_used_a_model(ended: &Ended<'_>) -> bool {
    let is_accepted = ended.status().is_success() || ended.status() == CLIENT_LEFT;
    let gave_nothing = ended.outcome() == Outcome::Failed && ended.usage().is_none();
    LLM_ROUTES.contains(&ended.route()) && is_accepted && !gave_nothing
}

/// Adds to what is known of the usage, from the sizes of the bodies. It is too high for an image in
/// a prompt, and too low for what passes in neither body, such as hidden reasoning.
fn estimate(ended: &Ended<'_>) -> Usage {
    let mut usage = ended.usage().unwrap_or_default();
    if usage.input == 0 {
        usage.input = ended.request_bytes().unwrap_or_default().div_ceil(BYTES_PER_TOKEN);
    }
    // The layer has counted a token for each event of a stream. An event with one token has up to
    // this many bytes, so any more bytes are more text.
    let event_bytes = match ended.route() {
        "/v1/embeddings" => return usage,
        "/v1/messages" => 125,
        _ => 350,
    };
    let more_bytes = ended.response_bytes().saturating_sub(usage.output * event_bytes);
    usage.output += more_bytes / BYTES_PER_TOKEN;
    usage
}

/// In US dollars. The prices are made up: put in your own.
fn price(model: &str, usage: Usage) -> f64 {
    let input_per_million = if model.starts_with("small") { 1.0 } else { 5.0 };
    let uncached = usage.input.saturating_sub(usage.cache_read + usage.cache_write);
    let weighted_tokens = uncached as f64
        + 0.1 * usage.cache_read as f64
        + 1.25 * usage.cache_write as f64
        + 4.0 * usage.output as f64;
    weighted_tokens * input_per_million / 1e6
}

/// Sends the request to the upstream, and streams its response back. It takes the whole body first,
/// so that a request has its `model` even while the upstream is down.
async fn forward(
    State(upstream): State<Upstream>,
    head: Parts,
    body: Bytes,
) -> Result<Response, StatusCode> {
    // An estimate goes by sizes, so the client must not shrink the prompt or the answer.
    if head.headers.contains_key(header::CONTENT_ENCODING) {
        return Err(StatusCode::UNSUPPORTED_MEDIA_TYPE);
    }
    let mut request = Request::from_parts(head, Body::from(body));
    let uri = format!("http://{}{}", upstream.authority, path_and_query(request.uri()));
    *request.uri_mut() = uri.parse().map_err(|_| StatusCode::BAD_REQUEST)?;
    *request.version_mut() = Version::HTTP_11;
    let headers = request.headers_mut();
    remove_hop_by_hop(headers);
    headers.remove(header::HOST);
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));

    let mut response = upstream.client.oneshot(request).await.map_err(|error| {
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
        for name in list.split(',') {
            headers.remove(name.trim());
        }
    }
}

impl Upstream {
    fn from_env(calls: &ClientLayer) -> Result<Self, String> {
        let url = env::var("UPSTREAM").unwrap_or_default();
        let authority = url
            .strip_prefix("http://")
            .and_then(|rest| rest.trim_end_matches('/').parse().ok())
            .ok_or(format!("UPSTREAM is {url:?}: set it to http://HOST:PORT, with no path"))?;
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let client = Client::builder(TokioExecutor::new()).build(connector);
        Ok(Self { authority, client: calls.layer(client) })
    }
}
