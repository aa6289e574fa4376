//! The stacks of layers that `deployment.md` recommends, whose clients see what both back ends record.

use std::{future::pending, time::Duration};

use axum::{
    Router,
    body::Body,
    error_handling::HandleErrorLayer,
    extract::Request,
    http::{Response, StatusCode},
    routing::get,
};
use tonic::{
    Code, Status,
    client::Grpc,
    service::{RecoverErrorLayer, Routes},
    transport::{Channel, Server, server::TcpIncoming},
};
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};
use tonic_prost::ProstCodec;
use tower::{
    ServiceBuilder, limit::GlobalConcurrencyLimitLayer, timeout::error::Elapsed,
    util::MapResultLayer,
};
use tower_http::{
    catch_panic::CatchPanicLayer, compression::CompressionLayer, cors::CorsLayer,
    decompression::RequestDecompressionLayer, timeout::TimeoutLayer,
};
use tower_meter::{Meter, Metrics, RequestBodyLayer, names};

use super::{
    grpc::SERVED,
    sdk::{DURATION, Sdk},
};
use crate::support::*;

const TIMEOUT: Duration = Duration::from_millis(200);

/// The result of a layer that fails with `error` wherever the handler answers 418.
fn refuse_teapots<B, E: Into<BoxError>>(
    result: Result<Response<B>, E>,
    error: impl Into<BoxError>,
) -> Result<Response<B>, BoxError> {
    match result.map_err(Into::into)? {
        response if response.status() == StatusCode::IM_A_TEAPOT => Err(error.into()),
        response => Ok(response),
    }
}

fn axum_stack(meter: &Meter) -> Router {
    let fallible = ServiceBuilder::new()
        .layer(HandleErrorLayer::new(async |_: BoxError| StatusCode::TOO_MANY_REQUESTS))
        .layer(MapResultLayer::new(|result: Result<Response<Body>, std::convert::Infallible>| {
            refuse_teapots(result, "overloaded")
        }));
    Router::new()
        .route("/ok", get("ok"))
        .route("/down", get(StatusCode::SERVICE_UNAVAILABLE))
        .route("/panic", get(async || -> StatusCode { quiet_panic() }))
        .route("/hang", get(pending::<()>))
        .route("/refused", get(StatusCode::IM_A_TEAPOT))
        .layer(fallible)
        .layer(GlobalConcurrencyLimitLayer::new(64))
        .layer(TimeoutLayer::with_status_code(StatusCode::GATEWAY_TIMEOUT, TIMEOUT))
        .layer(CatchPanicLayer::new())
        .layer(meter.layer())
        .layer(RequestDecompressionLayer::new())
        .layer(CompressionLayer::new())
        .layer(CorsLayer::new())
}

#[tokio::test]
async fn with_axum_each_request_has_the_status_that_its_client_got() {
    let (sdk, meter) = Sdk::with_meter(Metrics::builder());
    let metrics = Metrics::builder().build().unwrap();
    for (path, status) in
        [("/ok", 200), ("/down", 503), ("/panic", 500), ("/hang", 504), ("/refused", 429)]
    {
        for meter in [&meter, &*metrics] {
            let response = call(&format!("GET {path}")).send(&axum_stack(meter)).await;
            assert_eq!(response.status(), status);
        }
        let error = if status >= 500 { status.to_string() } else { String::new() };
        let attributes =
            format!("http.route={path} http.response.status_code={status} error.type={error}");
        sdk.export().has(DURATION, &attributes, 1);
        Scrape::of(&metrics).has(REQUESTS, &format!("route={path} status={status}"), 1);
    }
}

async fn tonic_stack(meter: &Meter) -> Grpc<Channel> {
    let methods = async |request: Request| match request.uri().path() {
        "/shop.Stock/Down" => Status::unavailable("down").into_http::<Body>(),
        "/shop.Stock/Panic" => quiet_panic(),
        "/shop.Stock/Hang" => pending().await,
        _ => Response::builder().status(StatusCode::IM_A_TEAPOT).body(Body::empty()).unwrap(),
    };
    let layers = ServiceBuilder::new()
        .layer(meter.layer())
        .layer(RequestBodyLayer::new())
        .layer(RecoverErrorLayer::new())
        .map_err(|error: BoxError| -> BoxError {
            if error.is::<Elapsed>() {
                Status::deadline_exceeded("timed out").into()
            } else {
                error
            }
        })
        .timeout(TIMEOUT)
        .layer(CatchPanicLayer::custom(|_| {
            Status::internal("panic").into_http::<tonic::body::Body>()
        }))
        .map_result(|result: Result<Response<tonic::body::Body>, std::convert::Infallible>| {
            refuse_teapots(result, Status::aborted("try again"))
        });
    let (listener, address) = listen().await;
    let routes = Routes::from(Router::new().fallback(methods));
    let server = Server::builder().layer(layers).add_routes(routes);
    tokio::spawn(server.serve_with_incoming(TcpIncoming::from(listener)));
    Grpc::new(Channel::from_shared(format!("http://{address}")).unwrap().connect_lazy())
}

#[tokio::test]
async fn with_tonic_each_call_has_the_code_that_its_client_got() {
    let (sdk, meter) = Sdk::with_meter(Metrics::builder());
    let builder = Metrics::builder().labels_for(names::REQUESTS, ["route", "grpc_code"]);
    let metrics = builder.build().unwrap();
    let mut clients = [tonic_stack(&meter).await, tonic_stack(&metrics).await];
    for (method, code, name) in [
        ("shop.Stock/Down", Code::Unavailable, "UNAVAILABLE"),
        ("shop.Stock/Panic", Code::Internal, "INTERNAL"),
        ("shop.Stock/Hang", Code::DeadlineExceeded, "DEADLINE_EXCEEDED"),
        ("shop.Stock/Refused", Code::Aborted, "ABORTED"),
    ] {
        for client in &mut clients {
            client.ready().await.unwrap();
            let request = tonic::Request::new(HealthCheckRequest::default());
            let codec = ProstCodec::<_, HealthCheckResponse>::default();
            let answer = client.unary(request, format!("/{method}").parse().unwrap(), codec).await;
            assert_eq!(answer.unwrap_err().code(), code, "{method}");
        }
        let attributes = format!("rpc.method={method} rpc.status_code={name}");
        let labels = format!("route=/{method} grpc_code={code:?}");
        eventually(&attributes, async || {
            let counts = [
                sdk.export().sum(SERVED, &attributes),
                Scrape::of(&metrics).sum(REQUESTS, &labels),
            ];
            (counts == [1.0; 2]).then_some(())
        })
        .await;
    }
}
