//! `grpc_routes` and `grpc_code`, on tonic's server and merged into axum.

#![cfg(all(feature = "axum", feature = "templates"))]

use std::{
    convert::Infallible,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll},
};

use crate::support::{health::*, upstream::CALLS, *};
use axum::{Router, routing::post};
use futures_util::future::BoxFuture;
use tonic::{
    Code, Status,
    server::NamedService,
    service::{InterceptorLayer, Routes},
    transport::{Server, server::TcpIncoming},
};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tower::Layer;
use tower_meter::{Metrics, MetricsBuilder, Objective, Source, names};

fn builder() -> MetricsBuilder {
    Metrics::builder().labels_for(names::REQUESTS, ["route", "grpc_code"])
}

async fn on_tonic(builder: MetricsBuilder) -> (Metrics, SocketAddr) {
    let metrics = builder.build().unwrap();
    let (listener, address) = listen().await;
    let server = Server::builder().layer(metrics.layer()).add_service(health());
    tokio::spawn(server.serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true))));
    (metrics, address)
}

async fn in_axum(builder: MetricsBuilder) -> (Metrics, SocketAddr) {
    let app = Router::new().route("/orders/{id}", post(obedient));
    let (metrics, app) = build(builder, app.merge(Routes::new(health()).into_axum_router()));
    (metrics, serve(app).await)
}

pub async fn both(builder: MetricsBuilder) -> [(Metrics, SocketAddr); 2] {
    [on_tonic(builder.clone()).await, in_axum(builder).await]
}

#[tokio::test]
async fn a_method_earns_its_route_by_any_code_that_only_a_handler_gives() {
    let proofs = [(Code::Ok, "OK"), (Code::Internal, "Internal"), (Code::NotFound, "NotFound")];
    for (proof, name) in proofs {
        for (metrics, address) in both(builder()).await {
            let channel = channel(address);
            for code in [Code::PermissionDenied, proof, Code::PermissionDenied] {
                assert_eq!(call_for(&channel, CHECK, code).await, code);
            }
            settled(&metrics, 3)
                .await
                .has(REQUESTS, "route=_OTHER grpc_code=PermissionDenied", 1)
                .has(REQUESTS, &format!("route={CHECK} grpc_code={name}"), 1)
                .has(REQUESTS, &format!("route={CHECK} grpc_code=PermissionDenied"), 1);
        }
    }
}

#[tokio::test]
async fn a_scan_of_unknown_methods_makes_no_series() {
    let builder = builder().objective(Objective::new()).requests_started(true);
    for (metrics, address) in both(builder.max_undeclared_values(1)).await {
        let channel = channel(address);
        for n in 0..20 {
            for path in [format!("/junk{n}.Service/Get"), format!("/grpc.health.v1.Health/junk{n}")]
            {
                assert_eq!(call_for(&channel, &path, Code::Ok).await, Code::Unimplemented);
            }
        }
        // Without gRPC's content type, tonic answers with the same 200.
        fetch_over_http2(address, "POST /grpc.health.v1.Health/junk").await;
        call_for(&channel, CHECK, Code::Ok).await;

        let scrape = settled(&metrics, 42).await;
        scrape.has(REQUESTS, "route=_OTHER grpc_code=Unimplemented", 40);
        scrape.has(REQUESTS, &format!("route={CHECK}"), 1);
        assert!(!scrape.text.contains("junk"), "{}", scrape.text);
    }
}

async fn fetch_over_http2(address: SocketAddr, line: &str) {
    Client::connect(address, Protocol::Http2).await.send(call(line).0).await.unwrap();
}

#[tokio::test]
async fn every_code_is_spelled_as_in_go() {
    let names = "OK Canceled Unknown InvalidArgument DeadlineExceeded NotFound AlreadyExists \
                 PermissionDenied ResourceExhausted FailedPrecondition Aborted OutOfRange \
                 Unimplemented Internal Unavailable DataLoss Unauthenticated";
    let (metrics, address) = on_tonic(builder()).await;
    let channel = channel(address);
    for (number, name) in (0..).zip(names.split(' ')) {
        call_for(&channel, CHECK, Code::from_i32(number)).await;
        settled(&metrics, number as u32 + 1).await.has(REQUESTS, &format!("grpc_code={name}"), 1);
    }
}

#[tokio::test]
async fn a_call_that_its_client_leaves_is_canceled() {
    for (metrics, address) in both(builder().allow("route", [CHECK, WATCH])).await {
        let mut client = HealthClient::new(channel(address));
        let mut watch = client.watch(HealthCheckRequest::default()).await.unwrap().into_inner();
        watch.message().await.unwrap().unwrap();
        let both_run = async || (Scrape::of(&metrics).sum(IN_FLIGHT, "") == 2.0).then_some(());
        tokio::select! {
            _ = client.check(HealthCheckRequest::default()) => panic!("the server answered"),
            () = eventually("both calls to run", both_run) => drop(watch),
        }
        settled(&metrics, 2)
            .await
            .has(REQUESTS, &format!("route={CHECK} grpc_code=Canceled"), 1)
            .has(REQUESTS, &format!("route={WATCH} grpc_code=Canceled"), 1);
    }
}

#[tokio::test]
async fn an_axum_route_beside_grpc_keeps_its_template_whatever_the_content_type() {
    let (metrics, address) = in_axum(builder()).await;
    fetch(address, "POST /orders/1", "").await;
    call_for(&channel(address), "/orders/2", Code::Ok).await;
    settled(&metrics, 2).await.has(REQUESTS, "route=/orders/{id} grpc_code=", 1).has(
        REQUESTS,
        "route=/orders/{id} grpc_code=Unknown",
        1,
    );
}

#[tokio::test]
async fn a_method_that_only_answers_not_found_has_its_name_on_both_sides() {
    for (metrics, address) in both(builder()).await {
        let client = metrics.grpc_client_layer("health").unwrap().layer(channel(address));
        for _ in 0..5 {
            call_for(&client, CHECK, Code::NotFound).await;
        }
        call_for(&client, "/grpc.health.v1.Health/Gone", Code::Ok).await;
        let scrape = settled(&metrics, 6).await;
        for family in [REQUESTS, CALLS] {
            scrape.has(family, &format!("route={CHECK}"), 5).has(family, "route=_OTHER", 1);
        }
    }
}

#[tokio::test]
async fn a_trusted_method_has_its_name_whatever_the_code() {
    for (metrics, address) in both(builder().trusted("route")).await {
        call_for(&channel(address), CHECK, Code::Unauthenticated).await;
        settled(&metrics, 1).await.has(REQUESTS, &format!("route={CHECK}"), 1);
    }
}

#[tokio::test]
async fn a_flood_behind_an_interceptor_takes_no_place_from_a_real_method() {
    for refusal in [Code::Unauthenticated, Code::PermissionDenied, Code::ResourceExhausted] {
        let metrics = builder().build().unwrap();
        let is_flooding = Arc::new(AtomicBool::new(true));
        let refuses = Arc::clone(&is_flooding);
        let interceptor = InterceptorLayer::new(move |request| match refuses.load(Relaxed) {
            true => Err(Status::new(refusal, "")),
            false => Ok(request),
        });
        let (listener, address) = listen().await;
        let server =
            Server::builder().layer(metrics.layer()).layer(interceptor).add_service(health());
        tokio::spawn(
            server.serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true))),
        );

        let channel = channel(address);
        for n in 0..120 {
            assert_eq!(call_for(&channel, &format!("/Junk/Get{n}"), Code::Ok).await, refusal);
        }
        is_flooding.store(false, Relaxed);
        call_for(&channel, CHECK, Code::NotFound).await;
        assert_eq!(settled(&metrics, 121).await.values(REQUESTS, "route"), [CHECK, "_OTHER"]);
    }
}

/// The health service, under a name with no package.
#[derive(Clone)]
struct Greeter;

impl NamedService for Greeter {
    const NAME: &'static str = "Greeter";
}

impl tower::Service<http::Request<tonic::body::Body>> for Greeter {
    type Response = http::Response<tonic::body::Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, mut request: http::Request<tonic::body::Body>) -> Self::Future {
        *request.uri_mut() = CHECK.parse().unwrap();
        health().call(request)
    }
}

#[tokio::test]
async fn a_method_needs_no_package_and_wins_over_a_fallback_template() {
    let metrics = builder().fallback_templates(["/{*path}"]).build().unwrap();
    let routes = Routes::new(Greeter).add_service(health());
    let around = serve(metrics.layer().layer(routes.clone())).await;
    for address in [around, serve(measured(routes.into_axum_router(), &metrics)).await] {
        for path in ["/Greeter/SayHello", CHECK] {
            assert_eq!(call_for(&channel(address), path, Code::Ok).await, Code::Ok);
        }
    }
    settled(&metrics, 4).await.has(REQUESTS, "route=/Greeter/SayHello", 2).has(
        REQUESTS,
        &format!("route={CHECK}"),
        2,
    );
}

#[tokio::test]
async fn a_unary_call_is_no_stream() {
    for (metrics, address) in both(Metrics::builder()).await {
        for _ in 0..3 {
            call_for(&channel(address), CHECK, Code::Ok).await;
        }
        let text = settled(&metrics, 3).await.text;
        assert!(!text.contains("first_byte") && !text.contains("http_streams"), "{text}");
    }
}

#[tokio::test]
async fn leaving_before_the_first_message_earns_nothing_whatever_the_request_claims() {
    let builder = Metrics::builder().label("tenant", Source::header("tenant"));
    let silent = async || ([("content-type", "application/grpc")], scripted(&[Act::Hang]));
    let (metrics, app) = build(builder, Router::new().fallback(silent));
    for (method, kind) in
        [("POST", "application/grpc"), ("POST", "text/plain"), ("PUT", "application/grpc")]
    {
        let request = call(&format!("{method} {WATCH}")).header("content-type", kind);
        drop(request.header("tenant", "junk").open(&app));
    }
    Scrape::of(&metrics).has(REQUESTS, "tenant=_OTHER", 3);
}

#[tokio::test]
async fn a_backends_message_that_cannot_be_read_is_the_servers_fault() {
    let corrupt = async || {
        let body = scripted(&[Act::Send("\0\0\0\0\x01\x7f"), Act::Trailer("grpc-status", "0")]);
        ([("content-type", "application/grpc")], body)
    };
    let backend = channel(serve(Router::new().fallback(corrupt)).await);
    let pass_on = async move |_: axum::body::Bytes| {
        let error =
            HealthClient::new(backend).check(HealthCheckRequest::default()).await.unwrap_err();
        assert!(error.message().starts_with("failed to decode Protobuf"), "{error}");
        error.into_http::<axum::body::Body>()
    };
    let builder = Metrics::builder().labels_for(names::REQUESTS, ["outcome"]);
    let (metrics, app) = build(builder, Router::new().fallback(pass_on));
    assert_eq!(call_for(&channel(serve(app).await), CHECK, Code::Ok).await, Code::Internal);
    settled(&metrics, 1).await.has(REQUESTS, "outcome=failed", 1);
}
