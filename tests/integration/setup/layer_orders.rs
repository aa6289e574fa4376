//! What a layer cannot see. Each test shows the trap, and the arrangement that the manual gives.

#![cfg(feature = "axum")]

use std::{future::pending, time::Duration};

use crate::support::*;
use axum::{
    Router,
    extract::Request,
    http::StatusCode,
    middleware::{Next, from_fn},
    response::IntoResponse,
    routing::get,
};
use futures_util::FutureExt;
use http_body_util::BodyExt;
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use tonic::{
    Code, Status,
    service::RecoverErrorLayer,
    transport::{Channel, Server, server::TcpIncoming},
};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tower::{
    ServiceBuilder, ServiceExt, limit::GlobalConcurrencyLimitLayer, timeout::error::Elapsed,
    util::MapFutureLayer,
};
use tower_http::cors::CorsLayer;
use tower_meter::{
    Metrics,
    metrics::{counter, set_default_local_recorder, with_local_recorder},
};

fn metrics() -> Metrics {
    Metrics::builder().build().unwrap()
}

#[test]
fn a_queue_shows_only_if_its_limit_has_a_layer_call_of_its_own() {
    let hanging = || Router::new().route("/", get(pending::<()>));
    let limit = || GlobalConcurrencyLimitLayer::new(1);
    let (hidden, shown) = (metrics(), metrics());
    let stacked = hanging().layer(ServiceBuilder::new().layer(hidden.layer()).layer(limit()));
    let apart = hanging().layer(limit()).layer(shown.layer());
    for (metrics, app, seen) in [(hidden, stacked, 1), (shown, apart, 3)] {
        let mut requests = [(); 3].map(|()| Box::pin(call("GET /").send(&app)));
        assert!(requests.iter_mut().all(|request| request.now_or_never().is_none()));
        Scrape::of(&metrics).has(IN_FLIGHT, "", seen);
        drop(requests);
        Scrape::of(&metrics).has(REQUESTS, "status=499", seen);
    }
}

#[test]
fn without_a_router_a_queue_shows_if_the_wait_is_part_of_the_call() {
    let limited = || {
        let hang = |_: Request| pending::<Result<axum::response::Response, BoxError>>();
        ServiceBuilder::new().concurrency_limit(1).service_fn(hang)
    };
    let (hidden, shown, inner) = (metrics(), metrics(), limited());
    let stacked = ServiceBuilder::new().layer(hidden.layer()).service(limited());
    let apart = ServiceBuilder::new()
        .layer(shown.layer())
        .service_fn(move |request| inner.clone().oneshot(request));
    let mut requests = Vec::new();
    for _ in 0..3 {
        requests.push(stacked.clone().oneshot(call("GET /").0).map(drop).boxed_local());
        requests.push(apart.clone().oneshot(call("GET /").0).map(drop).boxed_local());
    }
    assert!(requests.iter_mut().all(|request| request.now_or_never().is_none()));
    Scrape::of(&hidden).has(IN_FLIGHT, "", 1);
    Scrape::of(&shown).has(IN_FLIGHT, "", 3);
}

#[test]
fn a_merge_after_the_layer_loses_the_404s_and_a_route_does_not() {
    for merges in [true, false] {
        let (metrics, app) = build(Metrics::builder(), routes(1));
        let guarded = metrics.endpoint().route_layer(from_fn(async |_: Request, _: Next| {
            StatusCode::UNAUTHORIZED.into_response()
        }));
        let app = if merges {
            app.merge(Router::new().route("/metrics", guarded))
        } else {
            app.route("/metrics", guarded)
        };
        let statuses =
            ["GET /r0", "GET /junk", "GET /metrics"].map(|line| call(line).to(&app).status());
        assert_eq!(statuses, [200, 404, 401]);
        let counted = Scrape::of(&metrics).values(REQUESTS, "status");
        assert_eq!(counted, ["200", "404"][..if merges { 1 } else { 2 }]);
    }
}

#[cfg(feature = "json")]
#[test]
fn a_json_source_reads_a_decompressed_body_only_if_it_can_watch_it() {
    use std::io::Write;

    use tower_http::decompression::RequestDecompressionLayer;
    use tower_meter::{MetricsLayer, RequestBodyLayer, Source};

    let model_of = |arrange: fn(Router, MetricsLayer, RequestDecompressionLayer) -> Router| {
        let source = Source::json_field("model").on_routes(["/r0"]);
        let metrics = Metrics::builder().label("model", source).build().unwrap();
        let app = arrange(routes(1), metrics.layer(), RequestDecompressionLayer::new());
        let (json, mut gzip) =
            (r#"{"model":"m"}"#, flate2::write::GzEncoder::new(Vec::new(), Default::default()));
        gzip.write_all(json.as_bytes()).unwrap();
        let compressed = call("POST /r0").header("content-encoding", "gzip");
        for request in [compressed.body(gzip.finish().unwrap()), call("POST /r0").body(json)] {
            assert_eq!(request.to(&app).body(), json);
        }
        Scrape::of(&metrics).values(REQUESTS, "model")
    };
    let stacked =
        model_of(|app, ours, gzip| app.layer(ServiceBuilder::new().layer(gzip).layer(ours)));
    assert_eq!(stacked, ["_OTHER"]);
    assert_eq!(model_of(|app, ours, gzip| app.layer(gzip).layer(ours)), ["_OTHER", "m"]);
    assert_eq!(model_of(|app, ours, gzip| app.layer(ours).layer(gzip)), ["m"]);
    assert_eq!(model_of(|app, ours, gzip| app.layer((gzip, ours, RequestBodyLayer::new()))), ["m"]);
}

/// The code that a client gets from a tonic server, and then the scrape.
macro_rules! check_health {
    ($metrics:expr, $server:expr) => {{
        let (listener, address) = listen().await;
        let (_reporter, health) = tonic_health::server::health_reporter();
        tokio::spawn($server.add_service(health).serve_with_incoming(TcpIncoming::from(listener)));
        let channel = Channel::from_shared(format!("http://{address}")).unwrap();
        let mut client = HealthClient::new(channel.connect().await.unwrap());
        let refusal = client.check(HealthCheckRequest::default()).await.unwrap_err();
        (refusal.code(), settled(&$metrics, 1).await)
    }};
}

type Reply = Result<axum::http::Response<tonic::body::Body>, BoxError>;

fn grpc() -> Metrics {
    Metrics::builder().grpc_status(true).build().unwrap()
}

#[tokio::test]
async fn tonics_timeout_is_499_and_one_inside_has_its_code() {
    let (limit, hang) = (Duration::from_millis(5), MapFutureLayer::new(|_| pending::<Reply>()));
    let metrics = grpc();
    let mut server = Server::builder().timeout(limit).layer(metrics.layer()).layer(hang.clone());
    let (code, scrape) = check_health!(metrics, server);
    assert_eq!(code, Code::Cancelled);
    scrape.has(INCOMPLETE, "status=499 grpc_status= reason=cancelled", 1);

    let metrics = grpc();
    let layers = ServiceBuilder::new()
        .layer(metrics.layer())
        .layer(RecoverErrorLayer::new())
        .map_err(|error: BoxError| -> BoxError {
            if error.is::<Elapsed>() {
                Status::deadline_exceeded("timed out").into()
            } else {
                error
            }
        })
        .timeout(limit);
    let (code, scrape) = check_health!(metrics, Server::builder().layer(layers).layer(hang));
    assert_eq!(code, Code::DeadlineExceeded);
    scrape.has(REQUESTS, "status=200 grpc_status=4", 1).lacks(INCOMPLETE, "");
}

#[tokio::test]
async fn an_inner_layers_status_is_500_unless_it_is_recovered_inside() {
    let deny =
        MapFutureLayer::new(|_| async { Reply::Err(Status::unauthenticated("who?").into()) });
    let metrics = grpc();
    let mut server = Server::builder().layer(metrics.layer()).layer(deny.clone());
    let (code, scrape) = check_health!(metrics, server);
    assert_eq!(code, Code::Unauthenticated);
    scrape.has(INCOMPLETE, "status=500 grpc_status= reason=error", 1);

    let metrics = grpc();
    let mut server =
        Server::builder().layer(metrics.layer()).layer(RecoverErrorLayer::new()).layer(deny);
    let (code, scrape) = check_health!(metrics, server);
    assert_eq!(code, Code::Unauthenticated);
    scrape.has(REQUESTS, "status=200 grpc_status=16", 1).lacks(INCOMPLETE, "");
}

#[tokio::test]
async fn what_hyper_refuses_shows_only_as_the_connections_error() {
    let (metrics, app) = build(Metrics::builder(), routes(1));
    let (listener, address) = listen().await;
    let server = async {
        let (stream, _) = listener.accept().await.unwrap();
        let service = TowerToHyperService::new(app);
        http1::Builder::new().serve_connection(TokioIo::new(stream), service).await
    };
    let client = async {
        let crowded = (0..200).fold(call("GET /r0"), |request, _| request.header("x-filler", "a"));
        Client::connect(address, Protocol::Http1).await.send(crowded.0).await.unwrap()
    };
    let (served, response) = tokio::join!(server, client);
    assert_eq!(response.status(), 431);
    Scrape::of(&metrics).lacks(REQUESTS, "");
    assert!(served.is_err_and(|error| error.is_parse()));
}

#[test]
fn preflights_dilute_errors_unless_cors_is_outside() {
    let (inside, outside) = (metrics(), metrics());
    let diluted = routes(1).layer(CorsLayer::permissive()).layer(inside.layer());
    let plain = routes(1).layer(outside.layer()).layer(CorsLayer::permissive());
    for (metrics, app, requests) in [(inside, diluted, 2), (outside, plain, 1)] {
        let preflight = call("OPTIONS /r0")
            .header("origin", "https://example.com")
            .header("access-control-request-method", "POST");
        assert_eq!(preflight.to(&app).headers()["access-control-allow-origin"], "*");
        call("POST /r0").status(500).to(&app);
        Scrape::of(&metrics).has(REQUESTS, "status=500", 1).has(REQUESTS, "route=/r0", requests);
    }
}

#[tokio::test]
async fn a_response_counts_as_complete_only_once_it_is_read() {
    let (metrics, app) = build(Metrics::builder(), routes(2));
    let unread = app.clone().oneshot(call("POST /r0").body("hi").0).await.unwrap();
    Scrape::of(&metrics).lacks(REQUESTS, "");
    drop(unread);
    app.oneshot(call("POST /r1").body("hi").0).await.unwrap().collect().await.unwrap();
    Scrape::of(&metrics)
        .has(REQUESTS, "status=200", 2)
        .has(INCOMPLETE, "route=/r0 reason=cancelled", 1)
        .has(INCOMPLETE, "", 1);
}

#[tokio::test]
async fn a_local_recorder_reaches_an_async_handler_only_through_a_guard() {
    let job = async || tokio::spawn(async { counter!("jobs_total").increment(1) }).await.unwrap();
    let (metrics, app) = build(Metrics::builder(), Router::new().route("/", get(job)));
    let recorder = metrics.recorder();
    with_local_recorder(&recorder, || call("GET /").send(&app)).await;
    Scrape::of(&metrics).has(REQUESTS, "", 1).lacks("jobs_total", "");

    let _guard = set_default_local_recorder(&recorder);
    call("GET /").send(&app).await;
    Scrape::of(&metrics).has("jobs_total", "", 1);
}
