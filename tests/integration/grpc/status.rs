//! The `grpc_status` label, with a tonic server and client.

#![cfg(feature = "templates")]

use std::convert::Infallible;

use crate::support::{Act::*, *};
use axum::http::{Request, Response};
use tonic::{
    Code,
    transport::{Channel, Server, server::TcpIncoming},
};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tower::{Layer, service_fn};
use tower_meter::{Metrics, MetricsBuilder, Source};

const CHECK: &str = "/grpc.health.v1.Health/Check";

fn grpc() -> MetricsBuilder {
    Metrics::builder().route_templates([CHECK]).label("model", Source::header("model"))
}

async fn client(address: std::net::SocketAddr) -> HealthClient<Channel> {
    HealthClient::new(
        Channel::from_shared(format!("http://{address}")).unwrap().connect().await.unwrap(),
    )
}

fn asking(service: &str, model: &str) -> tonic::Request<HealthCheckRequest> {
    let mut request = tonic::Request::new(HealthCheckRequest { service: service.into() });
    request.metadata_mut().insert("model", model.parse().unwrap());
    request
}

#[tokio::test]
async fn a_tonic_server_is_labelled_and_only_its_successes_admit() {
    let metrics = grpc().build().unwrap();
    let (listener, address) = listen().await;
    let (_reporter, health) = tonic_health::server::health_reporter();
    tokio::spawn(
        Server::builder()
            .layer(metrics.layer())
            .add_service(health)
            .serve_with_incoming(TcpIncoming::from(listener)),
    );
    let mut client = client(address).await;

    client.check(asking("", "real")).await.unwrap();
    assert_eq!(client.check(asking("missing", "junk")).await.unwrap_err().code(), Code::NotFound);
    let mut watch = client.watch(asking("", "abandoned")).await.unwrap().into_inner();
    watch.message().await.unwrap().unwrap();
    drop(watch);

    settled(&metrics, 3)
        .await
        .has(REQUESTS, &format!("route={CHECK} status=200 grpc_status=0 model=real"), 1)
        .has(REQUESTS, "status=200 grpc_status=5 model=_OTHER", 1)
        .has(INCOMPLETE, "reason=cancelled grpc_status= model=abandoned", 1)
        .has(INCOMPLETE, "", 1);
}

#[tokio::test]
async fn the_code_is_read_from_trailers_or_headers_and_reaches_the_client() {
    let respond = async |request: Request<_>| {
        let response = Response::builder().header("content-type", "application/grpc");
        Ok::<_, Infallible>(
            match request.headers()["model"].to_str().unwrap() {
                "trailers" => {
                    response.body(scripted(&[Send("\0\0\0\0\0"), Trailer("grpc-status", "13")]))
                }
                "headers" => response.header("grpc-status", "13").body(Default::default()),
                _ => response.body(scripted(&[Trailer("grpc-status", "4242")])),
            }
            .unwrap(),
        )
    };
    let metrics = grpc().allow("model", ["trailers", "headers"]).build().unwrap();
    metrics
        .declare_series("POST".parse().unwrap(), CHECK, &[200], &[("grpc_status", "14")])
        .unwrap();
    let mut client = client(serve(metrics.layer().layer(service_fn(respond))).await).await;
    for (place, code) in
        [("trailers", Code::Internal), ("headers", Code::Internal), ("odd", Code::Unknown)]
    {
        assert_eq!(client.check(asking("", place)).await.unwrap_err().code(), code);
    }
    settled(&metrics, 3)
        .await
        .has(REQUESTS, "grpc_status=13 model=trailers", 1)
        .has(REQUESTS, "grpc_status=13 model=headers", 1)
        .has(REQUESTS, "grpc_status=_OTHER model=_OTHER", 1)
        .has(REQUESTS, "grpc_status=14", 0);
}

#[test]
fn plain_http_beside_grpc_has_no_code_and_still_admits() {
    let (metrics, app) = build(grpc(), routes(1));
    call("GET /r0").header("model", "m").to(&app);
    Scrape::of(&metrics).has(REQUESTS, "grpc_status= model=m", 1);
}

#[tokio::test]
async fn a_calls_tokens_show_before_its_code_is_known() {
    use http_body_util::BodyExt;
    use tower::ServiceExt;

    let generate = async |request: Request<_>| {
        let handle = tower_meter::RequestMetrics::from_extensions(request.extensions());
        handle.mark_tokens(3);
        let response = Response::builder().header("content-type", "application/grpc");
        response.body(scripted(&[Send("\0\0\0\0\0"), Trailer("grpc-status", "0")]))
    };
    let metrics = grpc().build().unwrap();
    let service = metrics.layer().layer(service_fn(generate));
    let response = service.oneshot(call(&format!("POST {CHECK}")).0).await.unwrap();
    Scrape::of(&metrics).has("http_output_tokens_total", "grpc_status=", 3);
    response.into_body().collect().await.unwrap();
    Scrape::of(&metrics).has("http_output_tokens_total", "", 3).has(REQUESTS, "grpc_status=0", 1);
}

#[test]
fn a_client_cannot_fail_an_untyped_answer_by_claiming_to_speak_grpc() {
    let builder = tower_meter::Metrics::builder().labels_for(REQUESTS, ["route", "outcome"]);
    let untyped = || axum::routing::post(async || axum::body::Body::from("data"));
    let app = axum::Router::new().route("/upload", untyped()).route("/a.B/C", untyped());
    let (metrics, app) = build(builder, app);
    for line in ["POST /upload", "POST /a.B/C"] {
        call(line).header("content-type", "application/grpc").to(&app);
    }
    Scrape::of(&metrics).has(REQUESTS, "outcome=good", 2);
}

#[test]
fn a_code_counts_whatever_the_http_status() {
    let builder = Metrics::builder().labels_for(REQUESTS, ["status", "grpc_status", "outcome"]);
    let answer = async |request: Request<axum::body::Body>| {
        let status: http::StatusCode = *request.extensions().get().unwrap();
        (status, [("grpc-status", request.headers()["code"].clone())])
    };
    let (metrics, app) = build(builder, axum::Router::new().fallback(answer));
    for (status, code, outcome) in [(503, 8, "rejected"), (429, 14, "failed"), (500, 0, "failed")] {
        let request = call("POST /a.B/C").header("content-type", "application/grpc");
        request.header("code", code.to_string()).status(status).to(&app);
        let labels = format!("status={status} grpc_status={code} outcome={outcome}");
        Scrape::of(&metrics).has(REQUESTS, &labels, 1);
    }
}
