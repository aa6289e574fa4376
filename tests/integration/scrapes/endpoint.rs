//! Serving scrapes, and the order of layers.

#![cfg(feature = "axum")]

use std::time::Duration;

use crate::support::*;
use axum::{
    Router,
    extract::Request,
    http::StatusCode,
    middleware::{Next, from_fn},
    response::IntoResponse,
    routing::get,
};
use futures_util::future::join_all;
use tower::{Layer, ServiceBuilder, ServiceExt};
use tower_http::{
    catch_panic::CatchPanicLayer, compression::CompressionLayer, timeout::TimeoutLayer,
};
use tower_meter::Metrics;

#[tokio::test]
async fn the_endpoint_serves_the_text_format_and_is_not_counted() {
    let (metrics, app) = build(Metrics::builder(), routes(1));
    let address = serve(app.route("/metrics", metrics.endpoint())).await;
    for sent in 1..=20 {
        fetch(address, "GET /r0", "").await;
        let response = fetch(address, "GET /metrics", "").await;
        assert_eq!(response.headers()["content-type"], "text/plain; version=0.0.4; charset=utf-8");
        Scrape::parse(response.into_body()).has(REQUESTS, "", sent);
    }
}

#[tokio::test]
async fn scrapes_render_off_the_runtime_and_share_the_work() {
    let (metrics, app) = build(Metrics::builder(), routes(1_000));
    for n in 0..1_000 {
        call(&format!("GET /r{n}")).to(&app);
    }
    let mut scrapes = std::pin::pin!(join_all((0..20).map(|_| metrics.scrape())));
    // The runtime's only thread is free to serve a request while they wait.
    assert!(futures_util::poll!(&mut scrapes).is_pending());
    assert_eq!(call("GET /r0").to(&app).status(), 200);
    let responses = scrapes.await;
    let renderings: std::collections::BTreeSet<_> =
        responses.iter().map(|response| response.body().as_ptr()).collect();
    assert!(renderings.len() < 10, "{}", renderings.len());
}

#[tokio::test]
async fn the_endpoint_can_have_its_own_port_and_a_password() {
    let (metrics, public) = build(Metrics::builder(), routes(1));
    let guarded =
        metrics.endpoint().route_layer(from_fn(async |request: Request, next: Next| match request
            .headers()
            .get("authorization")
        {
            Some(token) if token == "Bearer secret" => next.run(request).await,
            _ => StatusCode::UNAUTHORIZED.into_response(),
        }));
    let (public, private) =
        (serve(public).await, serve(Router::new().route("/metrics", guarded)).await);
    assert_eq!(fetch(public, "GET /metrics", "").await.status(), 404);
    assert_eq!(fetch(private, "GET /metrics", "").await.status(), 401);
    let mut client = Client::connect(private, Protocol::Http1).await;
    let response =
        client.send(call("GET /metrics").header("authorization", "Bearer secret").0).await.unwrap();
    Scrape::parse(response.into_body()).has(REQUESTS, "status=404", 1).has(REQUESTS, "", 1);
}

/// What the client gets and what is recorded, with `add` applied inside the layer and outside it.
async fn both_orders(app: Router, add: impl Fn(Router) -> Router) -> [(u16, usize, Scrape); 2] {
    let run = async |inside: bool| {
        let metrics = Metrics::builder().body_sizes(true).build().unwrap();
        let app = if inside {
            measured(add(app.clone()), &metrics)
        } else {
            add(measured(app.clone(), &metrics))
        };
        let response = call("GET /").header("accept-encoding", "gzip").send(&app).await;
        (response.status().as_u16(), response.body().len(), Scrape::of(&metrics))
    };
    [run(true).await, run(false).await]
}

fn timeout() -> TimeoutLayer {
    TimeoutLayer::with_status_code(StatusCode::GATEWAY_TIMEOUT, Duration::from_millis(5))
}

#[tokio::test]
async fn a_timeout_is_its_status_inside_and_a_cancellation_outside() {
    let slow = Router::new().route("/", get(std::future::pending::<()>));
    let [inside, outside] = both_orders(slow.clone(), |app| app.layer(timeout())).await;
    assert_eq!((inside.0, outside.0), (504, 504));
    inside.2.has(REQUESTS, "status=504", 1).lacks(INCOMPLETE, "");
    outside.2.has(INCOMPLETE, "status=499 reason=cancelled", 1);

    // Directly outside, the timeout makes an empty body of the layer's own type.
    let (metrics, stack) =
        (Metrics::builder().build().unwrap(), ServiceBuilder::new().layer(timeout()));
    assert_eq!(call("GET /").send(&slow.layer(stack.layer(metrics.layer()))).await.status(), 504);
    Scrape::of(&metrics).has(REQUESTS, "status=499", 1);
}

#[tokio::test]
async fn a_caught_panic_is_a_plain_500_inside_and_a_panic_outside() {
    let app = Router::new().route("/", get(async || quiet_panic::<()>()));
    let [inside, outside] = both_orders(app, |app| app.layer(CatchPanicLayer::new())).await;
    assert_eq!((inside.0, outside.0), (500, 500));
    inside.2.has(REQUESTS, "status=500", 1).lacks(INCOMPLETE, "");
    outside.2.has(INCOMPLETE, "status=500 reason=panic", 1);
}

#[tokio::test]
async fn compression_is_measured_inside_and_unseen_outside() {
    // Long enough to leave the compressor in several frames.
    let digits = async || (10_000..30_000).map(|n| n.to_string()).collect::<String>();
    let app = Router::new().route("/", get(digits));
    let [inside, outside] = both_orders(app, |app| app.layer(CompressionLayer::new())).await;
    assert!(inside.1 < 50_000 && inside.1 == outside.1);
    let (size, first_byte) =
        ("http_response_size_bytes_sum", "http_time_to_first_byte_seconds_count");
    inside.2.has(size, "", inside.1 as f64).has(first_byte, "", 1).lacks(INCOMPLETE, "");
    outside.2.has(size, "", 100_000).lacks(first_byte, "").lacks(INCOMPLETE, "");
}

#[tokio::test]
async fn the_layer_must_come_after_the_routes_and_not_around_the_router() {
    let metrics = Metrics::builder().build().unwrap();
    call("GET /r0").to(&Router::new().layer(metrics.layer()).route("/r0", get(obedient)));
    Scrape::of(&metrics).lacks(REQUESTS, "");
    metrics.layer().layer(routes(1)).oneshot(call("GET /r0").signature("s").0).await.unwrap();
    Scrape::of(&metrics).has(REQUESTS, "route=_UNMATCHED signature=s", 1);
}

#[tokio::test]
async fn the_futures_of_a_scrape_can_be_shared_between_threads() {
    fn shareable<F: Future + Send + Sync>(future: F) -> F {
        future
    }
    let metrics = Metrics::builder().before_scrape_async(async || {}).build().unwrap();
    assert_eq!(shareable(metrics.scrape()).await.status(), 200);
    assert_eq!(shareable(metrics.respond_to(&Default::default())).await.status(), 200);
}
