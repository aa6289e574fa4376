//! Outbound calls through reqwest.

#![cfg(feature = "reqwest")]

use std::time::Duration;

use crate::support::{upstream::*, *};
use axum::{
    Router,
    extract::{Request, WebSocketUpgrade, ws::Message},
    routing::{any, get},
};
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware, Error, Middleware, Next};
use reqwest_retry::{RetryError, RetryTransientMiddleware, policies::ExponentialBackoff};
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

#[tokio::test]
async fn the_time_for_which_the_caller_holds_a_response_is_its_own() {
    let url = format!("http://{}/invoices/1", Upstream::start().await.address);
    let _clock = TestClock::stop();
    for is_read in [false, true] {
        let (metrics, client) = measured_client();
        let response = client.post(&url).send().await.unwrap().error_for_status().unwrap();
        TestClock::advance(Duration::from_secs(5));
        if is_read {
            assert_eq!(response.text().await.unwrap(), "paid");
        } else {
            drop(response);
        }
        Scrape::of(&metrics).has(CALLS, "status=200 outcome=good reason=", 1).has(
            "http_client_request_duration_seconds_sum",
            "",
            0,
        );
    }
}

/// Gives up on a call with tokio's timeout, or with an error whose text names another reason.
struct GiveUp;

#[async_trait::async_trait]
impl Middleware for GiveUp {
    async fn handle(
        &self,
        request: reqwest::Request,
        extensions: &mut http::Extensions,
        next: Next<'_>,
    ) -> reqwest_middleware::Result<reqwest::Response> {
        match request.url().path() {
            "/refuse" => Err(Error::middleware(std::io::Error::other("TimedOut at Connect"))),
            "/give-up" => {
                let call = tokio::time::timeout(Duration::ZERO, next.run(request, extensions));
                call.await.map_err(Error::middleware)?
            }
            _ => next.run(request, extensions).await,
        }
    }
}

#[tokio::test]
async fn an_error_has_its_reason_through_any_middleware_whatever_its_url_says() {
    let (_socket, closed) = closed_port();
    let silent = serve(Router::new().fallback(std::future::pending::<()>)).await;
    let (soon, never) = (Duration::from_millis(10), Duration::from_secs(60));
    for retries in [0, 1] {
        for (url, timeout, reason) in [
            (format!("http://{silent}/Connect"), soon, "timeout"),
            (format!("http://{silent}/give-up"), never, "timeout"),
            (format!("http://{closed}/TimedOut"), never, "connect"),
            (format!("http://{closed}/refuse"), never, "error"),
        ] {
            let metrics = Metrics::builder().build().unwrap();
            let policy = ExponentialBackoff::builder().retry_bounds(soon, soon);
            let client = ClientBuilder::new(plain())
                .with(metrics.client_layer("billing", TEMPLATES).unwrap())
                .with(GiveUp)
                .with(RetryTransientMiddleware::new_with_policy(
                    policy.build_with_max_retries(retries),
                ))
                .build();
            let error = client.get(&url).timeout(timeout).send().await.unwrap_err();
            let is_retrys = matches!(error, Error::Middleware(error) if error.is::<RetryError>());
            assert_eq!(is_retrys, url.ends_with("/Connect") || url.ends_with("/TimedOut"));
            Scrape::of(&metrics).has(CALLS, &format!("outcome=failed reason={reason}"), 1);
        }
    }
}
