//! Outbound calls through reqwest.

use std::time::Duration;

use super::upstream::*;
use crate::support::*;
use axum::{
    Router,
    extract::{Request, WebSocketUpgrade, ws::Message},
    routing::{any, get},
};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};
use tokio::io::AsyncReadExt;
use tower_meter::Metrics;

fn plain() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

fn measured_client() -> (Metrics, ClientWithMiddleware) {
    let metrics = Metrics::builder().build().unwrap();
    let layer = metrics.client_layer("billing", TEMPLATES).unwrap();
    (metrics, ClientBuilder::new(plain()).with(layer).build())
}

#[tokio::test]
async fn the_caller_gets_the_same_response_as_without_the_layer() {
    let upstream = Upstream::start().await.address;
    let (metrics, client) = measured_client();
    let describe = async |mut response: reqwest::Response| {
        response.headers_mut().remove("date");
        assert_eq!(response.remote_addr(), Some(upstream));
        let (version, length) = (response.version(), response.content_length());
        // `Debug` has the URL, the status and the headers.
        let head = format!("{response:?} {version:?} {length:?} {}", response.extensions().len());
        (head, response.text().await.unwrap())
    };
    for path in ["/invoices/1?full", "/moved", "/status/204", "/status/500"] {
        let url = format!("http://{upstream}{path}");
        let expected = describe(plain().get(&url).send().await.unwrap()).await;
        assert_eq!(describe(client.get(&url).send().await.unwrap()).await, expected);
    }
    Scrape::of(&metrics)
        .has(CALLS, "client=billing method=GET route=/invoices/{id} status=200", 1)
        .has(CALLS, "route=/moved status=200", 1)
        .has(CALLS, "route=/status/{code} status=204", 1)
        .has(CALLS, "route=/status/{code} status=500", 1)
        .has(CALL_COUNT, "", 4);
}

#[tokio::test]
async fn the_upstream_gets_the_same_request_as_without_the_layer() {
    let echo = async |request: Request| {
        let (head, body) = request.into_parts();
        let body = axum::body::to_bytes(body, 100).await.unwrap();
        format!("{} {} {:?} {body:?}", head.method, head.uri, head.headers)
    };
    let address = serve(Router::new().route("/invoices/{id}", any(echo))).await;
    let url = format!("http://{address}/invoices/1?full");
    let (metrics, client) = measured_client();
    for builder in [plain().delete(&url), plain().put(&url).bearer_auth("key").body("{}")] {
        let request = builder.build().unwrap();
        let expected = plain().execute(request.try_clone().unwrap()).await.unwrap();
        let found = client.execute(request).await.unwrap();
        assert_eq!(found.text().await.unwrap(), expected.text().await.unwrap());
    }
    Scrape::of(&metrics).has(CALLS, "method=DELETE", 1).has(CALLS, "method=PUT", 1);
}

#[tokio::test]
async fn a_connection_can_still_be_upgraded() {
    let greet = async |upgrade: WebSocketUpgrade| {
        upgrade.on_upgrade(async |mut socket| socket.send(Message::text("hi")).await.unwrap())
    };
    let address = serve(Router::new().route("/", get(greet))).await;
    let (metrics, client) = measured_client();
    let request = client
        .get(format!("http://{address}/"))
        .header("connection", "upgrade")
        .header("upgrade", "websocket")
        .header("sec-websocket-version", "13")
        .header("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA==");
    let mut socket = request.send().await.unwrap().upgrade().await.unwrap();
    let mut frame = [0; 4];
    socket.read_exact(&mut frame).await.unwrap();
    assert_eq!(&frame, b"\x81\x02hi");
    Scrape::of(&metrics).has(CALLS, "status=101", 1).has(CALLS_IN_FLIGHT, "", 0);
}

#[tokio::test]
async fn a_call_runs_until_its_body_is_dropped() {
    let upstream = Upstream::start().await.address;
    let (metrics, client) = measured_client();
    let mut response = client.get(format!("http://{upstream}/endless")).send().await.unwrap();
    assert_eq!(response.chunk().await.unwrap().unwrap(), "a");
    Scrape::of(&metrics).has(CALLS_IN_FLIGHT, "route=/endless", 1).lacks(CALLS, "");
    drop(response);
    Scrape::of(&metrics).has(CALLS, "status=200", 1).has(CALLS_IN_FLIGHT, "", 0);
}

#[tokio::test]
async fn a_refusal_and_a_timeout_are_errors_and_a_dropped_call_is_a_499() {
    let ((_socket, closed), upstream) = (closed_port(), Upstream::start().await);
    let (metrics, client) = measured_client();
    let refused = client.get(format!("http://{closed}/invoices/1")).send().await;
    assert!(refused.unwrap_err().is_connect());

    let silent = || client.get(format!("http://{}/silent", upstream.address));
    tokio::select! {
        _ = silent().send() => panic!("the upstream answered"),
        () = upstream.reached.notified() => {}
    }
    assert!(silent().timeout(Duration::from_millis(1)).send().await.unwrap_err().is_timeout());
    Scrape::of(&metrics)
        .has(CALLS, "client=billing route=/invoices/{id} status=_ERROR", 1)
        .has(CALLS, "route=/silent status=499", 1)
        .has(CALLS, "route=/silent status=_ERROR", 1)
        .has(CALLS_IN_FLIGHT, "", 0);
}

#[tokio::test]
async fn a_body_that_breaks_off_gives_the_caller_the_same_kind_of_error() {
    let url = format!("http://{}/broken", Upstream::start().await.address);
    let (metrics, client) = measured_client();
    let describe = async |response: reqwest::Response| {
        let error = response.bytes().await.unwrap_err();
        let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |e| e.source());
        let cause = chain.last().unwrap().to_string();
        (error.to_string(), error.is_decode(), error.is_body(), error.is_timeout(), cause)
    };
    let expected = describe(plain().get(&url).send().await.unwrap()).await;
    assert_eq!(describe(client.get(&url).send().await.unwrap()).await, expected);
    Scrape::of(&metrics).has(CALLS, "route=/broken status=_ERROR", 1);
}
