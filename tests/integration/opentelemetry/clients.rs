//! Outbound calls.

use axum::{body::Body, extract::Request, http::Response};
use futures_util::FutureExt;
use http_body_util::BodyExt;
use hyper_util::{client::legacy, rt::TokioExecutor};
use tower::{Layer, ServiceExt, service_fn};
use tower_meter::{ClientLayer, Metrics};

use super::{
    conventions::{HTTP_BOUNDS, assert_follows_conventions},
    sdk::{CLIENT_DURATION, Sdk},
};
use crate::support::*;

/// Makes a call that gets `response` from a stand-in for the client, and reads what there is of it.
pub fn call_through(layer: &ClientLayer, Call(request): Call, response: Response<Body>) {
    let mut response = Some(response);
    let client = service_fn(move |_: Request| {
        std::future::ready(Ok::<_, BoxError>(response.take().unwrap()))
    });
    let response = layer.layer(client).oneshot(request).now_or_never().unwrap().unwrap();
    drop(response.into_body().collect().now_or_never());
}

#[tokio::test]
async fn a_clients_metrics_follow_the_conventions() {
    let (sdk, meter) = Sdk::with_meter(Metrics::builder());
    let address = serve(routes(1)).await;
    let (_, closed) = listen().await;
    let client = legacy::Client::builder(TokioExecutor::new()).build_http::<Body>();
    let client = meter.client_layer("billing", ["/r0"]).unwrap().layer(client);
    for url in [format!("{address}/r0"), format!("{address}/other"), format!("{closed}/r0")] {
        if let Ok(response) = client.clone().oneshot(call(&format!("GET http://{url}")).0).await {
            response.into_body().collect().await.unwrap();
        }
    }

    let to = |port| format!("client=billing server.address=127.0.0.1 server.port={port}");
    let (open, closed) = (to(address.port()), to(closed.port()));
    let answered = format!("{open} network.protocol.version=1.1 http.response.status_code");
    sdk.export()
        .has(CLIENT_DURATION, &format!("{answered}=200 url.template=/r0 error.type="), 1)
        .has(CLIENT_DURATION, &format!("{answered}=404 url.template= error.type=404"), 1)
        .has(CLIENT_DURATION, &format!("{closed} http.response.status_code= error.type=connect"), 1)
        .has("http.client.active_requests", &open, 0)
        .has("http_client_requests_total", "client=billing route=/r0 outcome=good", 1);
    let instruments = sdk.instruments();
    for name in ["http.client.request.duration", "http.client.active_requests"] {
        assert_follows_conventions(name, &instruments[name]);
    }
    assert_eq!(instruments["http.client.request.duration"].bounds, HTTP_BOUNDS);
}

#[test]
fn the_server_is_the_urls_host_and_port_and_never_its_password() {
    for (request, address, port) in [
        (call("GET https://Example.com/"), "example.com", "443"),
        (call("GET wss://example.com/"), "example.com", "443"),
        (call("GET http://user:secret@example.com/"), "example.com", "80"),
        (call("GET http://[::1]:8080/"), "::1", "8080"),
        (call("GET /").header("host", "example.com:81"), "example.com", "81"),
        (call("GET /"), "", ""),
    ] {
        let (sdk, meter) = Sdk::with_meter(Metrics::builder());
        call_through(&meter.client_layer("a", ["/"]).unwrap(), request, Response::default());
        let server = format!("server.address={address} server.port={port}");
        sdk.export().has(CLIENT_DURATION, &server, 1);
    }
}

#[test]
fn each_ending_of_a_call_has_its_error_type() {
    let get = || call("GET http://example.com/");
    let grpc = call("POST http://example.com/a.B/C").header("content-type", "application/grpc");
    for (request, acts, error) in [
        (get(), [Act::Fail], "error"),
        // The caller has no use for the rest of the body.
        (get(), [Act::Hang], ""),
        (grpc, [Act::Trailer("grpc-status", "5")], "NOT_FOUND"),
    ] {
        let (sdk, meter) = Sdk::with_meter(Metrics::builder());
        let layer = meter.client_layer("a", ["/"]).unwrap();
        let mut response = Response::new(scripted(&acts));
        *response.headers_mut() = request.0.headers().clone();
        call_through(&layer, request, response);
        let attributes = format!("http.response.status_code=200 error.type={error}");
        sdk.export().has(CLIENT_DURATION, &attributes, 1);
    }

    let (sdk, meter) = Sdk::with_meter(Metrics::builder());
    let silent = service_fn(|_| std::future::pending::<Result<Response<Body>, BoxError>>());
    let client = meter.client_layer("a", ["/"]).unwrap().layer(silent);
    assert!(client.oneshot(get().0).now_or_never().is_none());
    sdk.export().has(CLIENT_DURATION, "http.response.status_code= error.type=cancelled", 1);
}

#[cfg(feature = "reqwest")]
#[tokio::test]
async fn a_call_of_reqwests_has_its_server() {
    let (sdk, meter) = Sdk::with_meter(Metrics::builder());
    let address = serve(routes(1)).await;
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let layer = meter.client_layer("billing", ["/r0"]).unwrap();
    let client = reqwest_middleware::ClientBuilder::new(client).with(layer).build();
    client.get(format!("http://{address}/r0?a=b")).send().await.unwrap().bytes().await.unwrap();
    let server =
        format!("url.template=/r0 server.address=127.0.0.1 server.port={}", address.port());
    sdk.export().has(CLIENT_DURATION, &server, 1).has("http.client.active_requests", &server, 0);
}
