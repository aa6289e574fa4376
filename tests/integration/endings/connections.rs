//! Every way a request can end, over real HTTP/1.1 and HTTP/2 connections.

#![cfg(feature = "axum")]

use std::{
    io,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use crate::support::{Act::*, *};
use axum::{
    Router,
    body::Body,
    extract::{Request, WebSocketUpgrade},
    http::{Response, StatusCode},
    response::IntoResponse,
    routing::{any, get},
};
use futures_util::{FutureExt, SinkExt, StreamExt};
use http_body_util::BodyExt;
use tower::{Layer, Service, ServiceExt, service_fn};
use tower_meter::{Metrics, RequestMetrics};

const FIRST_BYTE: &str = "http_time_to_first_byte_seconds_count";

fn metrics() -> Metrics {
    Metrics::builder().allow("signature", ["s"]).build().unwrap()
}

/// Serves `/`, which sets the signature `s` and then responds.
async fn connect<F, R>(
    protocol: Protocol,
    respond: impl Fn() -> F + Clone + std::marker::Send + Sync + 'static,
) -> (Metrics, Client)
where
    F: Future<Output = R> + std::marker::Send,
    R: IntoResponse,
{
    let metrics = metrics();
    let handler = move |request: RequestMetrics| async move {
        request.set_signature("s");
        respond().await.into_response()
    };
    let address = serve(measured(Router::new().route("/", any(handler)), &metrics)).await;
    (metrics, Client::connect(address, protocol).await)
}

async fn ended(metrics: &Metrics, status: u16, reason: Option<&str>) -> Scrape {
    let scrape = settled(metrics, 1).await;
    let labels = format!("status={status} signature=s");
    scrape.has(REQUESTS, &labels, 1).has(IN_FLIGHT, "", 0);
    match reason {
        Some(reason) => {
            scrape.has(INCOMPLETE, &format!("{labels} reason={reason}"), 1).has(INCOMPLETE, "", 1)
        }
        None => scrape.lacks(INCOMPLETE, ""),
    };
    scrape
}

#[tokio::test]
async fn a_whole_body_is_complete_and_has_no_first_byte() {
    for protocol in PROTOCOLS {
        let (metrics, mut client) =
            connect(protocol, || async { (StatusCode::CREATED, "made") }).await;
        let response = client.send(call("POST /").0).await.unwrap();
        assert_eq!(
            (response.body().as_str(), &response.headers()["content-length"]),
            ("made", &"4".parse().unwrap())
        );
        ended(&metrics, 201, None)
            .await
            .has(REQUESTS, "method=POST route=/", 1)
            .lacks(FIRST_BYTE, "");
    }
}

#[tokio::test]
async fn a_stream_is_timed_to_its_end_and_its_first_byte() {
    for protocol in PROTOCOLS {
        let acts = [Send(""), Wait(50), Send("a"), Wait(200), Send("b")];
        let (metrics, mut client) =
            connect(protocol, move || std::future::ready(scripted(&acts))).await;
        assert_eq!(client.send(call("GET /").0).await.unwrap().body(), "ab");
        let scrape = ended(&metrics, 200, None).await;
        let first_byte =
            scrape.has(FIRST_BYTE, "", 1).sum("http_time_to_first_byte_seconds_sum", "");
        let duration = scrape.sum("http_request_duration_seconds_sum", "");
        assert!(first_byte >= 0.049 && duration - first_byte >= 0.199, "{first_byte} {duration}");
    }
}

#[tokio::test]
async fn a_response_with_no_body_due_is_complete() {
    for protocol in PROTOCOLS {
        for (line, status, unsent) in [
            ("HEAD /", 200, true),
            ("GET /", 204, true),
            ("GET /", 304, true),
            ("GET /", 200, false),
        ] {
            let body = move || {
                if unsent { scripted(&[Hang]) } else { Body::empty() }
            };
            let respond = move || async move { (StatusCode::from_u16(status).unwrap(), body()) };
            let (metrics, mut client) = connect(protocol, respond).await;
            assert_eq!(client.start(call(line).0).await.unwrap().status(), status);
            ended(&metrics, status, None).await;
        }
    }
}

#[tokio::test]
async fn a_stream_that_met_its_content_length_is_complete() {
    for protocol in PROTOCOLS {
        let respond =
            || async { ([("content-length", "4")], scripted(&[Send("ab"), Send("cd"), Hang])) };
        let (metrics, mut client) = connect(protocol, respond).await;
        let mut body = client.start(call("GET /").0).await.unwrap().into_body();
        let mut received = Vec::new();
        while received.len() < 4 {
            received.extend(body.frame().await.unwrap().unwrap().into_data().unwrap());
        }
        drop((body, client));
        ended(&metrics, 200, None).await.lacks(FIRST_BYTE, "");
    }
}

#[tokio::test]
async fn a_hang_up_before_the_response_is_499() {
    for protocol in PROTOCOLS {
        let (metrics, mut client) = connect(protocol, std::future::pending::<()>).await;
        let in_flight = eventually("the request", async || {
            (Scrape::of(&metrics).sum(IN_FLIGHT, "route=/") == 1.0).then_some(())
        });
        tokio::select! {
            _ = client.start(call("GET /").0) => panic!("it answered"),
            () = in_flight => drop(client),
        }
        ended(&metrics, 499, Some("cancelled")).await;
    }
}

#[tokio::test]
async fn a_hang_up_during_the_body_keeps_the_status() {
    for protocol in PROTOCOLS {
        let (metrics, mut client) =
            connect(protocol, || async { scripted(&[Send("a"), Hang]) }).await;
        let mut body = client.start(call("GET /").0).await.unwrap().into_body();
        body.frame().await.unwrap().unwrap();
        Scrape::of(&metrics).has(IN_FLIGHT, "route=/", 1).lacks(REQUESTS, "");
        drop((body, client));
        ended(&metrics, 200, Some("cancelled")).await.has(FIRST_BYTE, "", 1);
    }
}

#[tokio::test]
async fn a_panicking_handler_is_500() {
    for protocol in PROTOCOLS {
        let (metrics, mut client) = connect(protocol, || async { quiet_panic::<()>() }).await;
        client.send(call("GET /").0).await.unwrap_err();
        ended(&metrics, 500, Some("panic")).await;
    }
}

#[tokio::test]
async fn a_failing_body_keeps_the_status() {
    for protocol in PROTOCOLS {
        for (act, reason) in [(Fail, "error"), (Panic, "panic")] {
            let acts = [Send("a"), Yield, act];
            let (metrics, mut client) =
                connect(protocol, move || std::future::ready(scripted(&acts))).await;
            client.send(call("GET /").0).await.unwrap_err();
            ended(&metrics, 200, Some(reason)).await;
        }
    }
}

#[tokio::test]
async fn a_body_short_of_its_content_length_is_an_error() {
    for protocol in PROTOCOLS {
        let (metrics, mut client) =
            connect(protocol, || async { ([("content-length", "9")], scripted(&[Send("a")])) })
                .await;
        client.send(call("GET /").0).await.unwrap_err();
        ended(&metrics, 200, Some("error")).await;
    }
}

async fn failing<B>(request: Request<B>) -> io::Result<Response<Body>> {
    RequestMetrics::from_extensions(request.extensions()).set_signature("s");
    Err(io::Error::other("no backend"))
}

#[tokio::test]
async fn an_inner_error_is_500_and_reaches_the_caller() {
    for protocol in PROTOCOLS {
        let metrics = metrics();
        let address = serve(metrics.layer().layer(service_fn(failing))).await;
        Client::connect(address, protocol).await.send(call("GET /").0).await.unwrap_err();
        ended(&metrics, 500, Some("error")).await;
    }
    let result = metrics().layer().layer(service_fn(failing)).oneshot(call("GET /").0).await;
    assert_eq!(result.unwrap_err().to_string(), "no backend");
}

#[test]
fn a_panic_in_call_or_in_a_callback_is_500_and_reaches_the_caller() {
    let in_callback = Metrics::builder().exclude_if(|_| quiet_panic());
    for metrics in [metrics(), in_callback.build().unwrap()] {
        let mut service = metrics
            .layer()
            .layer(service_fn(|_| quiet_panic::<std::future::Ready<io::Result<Response<Body>>>>()));
        let payload = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            service.call(call("GET /").0)
        }))
        .unwrap_err();
        assert_eq!(payload.downcast_ref(), Some(&"scripted panic"));
        Scrape::of(&metrics).has(INCOMPLETE, "status=500 reason=panic", 1).has(REQUESTS, "", 1);
    }
}

#[test]
fn a_request_dropped_by_someone_elses_panic_is_cancelled() {
    let (metrics, mut app) =
        build(Metrics::builder(), Router::new().route("/", get(std::future::pending::<()>)));
    let unwound = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        let mut waiting = Box::pin(app.call(call("GET /").0));
        assert!(waiting.as_mut().now_or_never().is_none());
        quiet_panic::<()>()
    }));
    assert!(unwound.is_err());
    Scrape::of(&metrics).has(INCOMPLETE, "status=499 reason=cancelled", 1);
}

#[tokio::test]
async fn trailers_arrive_and_end_the_request() {
    for protocol in PROTOCOLS {
        let respond = || async {
            ([("trailer", "checksum")], scripted(&[Send("a"), Trailer("checksum", "7"), Hang]))
        };
        let (metrics, mut client) = connect(protocol, respond).await;
        let response = client.start(call("GET /").header("te", "trailers").0).await.unwrap();
        assert_eq!(response.collect().await.unwrap().trailers().unwrap()["checksum"], "7");
        ended(&metrics, 200, None).await;
    }
}

#[tokio::test]
async fn a_websocket_is_timed_to_its_handshake() {
    let metrics = metrics();
    let echo = async |request: RequestMetrics, upgrade: WebSocketUpgrade| {
        request.set_signature("s");
        upgrade.on_upgrade(async |mut socket| {
            while let Some(Ok(message)) = socket.recv().await {
                let _ = socket.send(message).await;
            }
        })
    };
    let address = serve(measured(Router::new().route("/", get(echo)), &metrics)).await;
    let (mut socket, _) =
        tokio_tungstenite::connect_async(format!("ws://{address}/")).await.unwrap();
    let at_handshake = ended(&metrics, 101, None).await;
    socket.send("ping".into()).await.unwrap();
    assert_eq!(socket.next().await.unwrap().unwrap().to_text().unwrap(), "ping");
    socket.close(None).await.unwrap();
    assert_eq!(ended(&metrics, 101, None).await.samples, at_handshake.samples);
}

#[tokio::test]
async fn hints_and_readiness_pass_through() {
    use hyper::body::Body as _;

    let metrics = metrics();
    for (text, ended) in [("four", false), ("", true)] {
        let inner = service_fn(async |_| io::Result::Ok(Response::new(text.to_owned())));
        let body = metrics.layer().layer(inner).oneshot(call("GET /").0).await.unwrap().into_body();
        assert_eq!(
            (body.size_hint().exact(), body.is_end_stream()),
            (Some(text.len() as u64), ended)
        );
    }

    let mut limited =
        metrics.layer().layer(tower::limit::ConcurrencyLimit::new(service_fn(failing::<Body>), 1));
    let holder = limited.ready().await.unwrap().call(call("GET /").0);
    assert!(limited.ready().now_or_never().is_none());
    drop(holder);
    assert!(limited.ready().now_or_never().is_some());
}

#[tokio::test(flavor = "multi_thread", worker_threads = 4)]
async fn totals_hold_under_mixed_traffic_and_scrapers() {
    let soaked = soak::soak(7, 800, Duration::from_secs(120)).await;
    assert!(soaked.hang_ups > 0 && soaked.panics > 0 && soaked.scrapes >= 3, "{soaked:?}");
}

/// The one check of the real clock's rate, so it has to sleep. The layer's reading lies between two
/// of the test's, so a slow host cannot fail it.
#[test]
fn a_duration_agrees_with_the_system_clock() {
    let (report, slept) = mpsc::channel();
    let sleeper = async move || {
        let start = Instant::now();
        thread::sleep(Duration::from_millis(200));
        report.send(start.elapsed()).unwrap();
    };
    let (metrics, app) = build(Metrics::builder(), routes(1).route("/", get(sleeper)));
    // The clock's calibration would widen the outer reading until a clock that ran fast fitted too.
    call("GET /r0").to(&app);
    let start = Instant::now();
    call("GET /").to(&app);
    let (outside, inside) = (start.elapsed().as_secs_f64(), slept.recv().unwrap().as_secs_f64());
    let measured = Scrape::of(&metrics).sum("http_request_duration_seconds_sum", "route=/");
    assert!((0.99 * inside..=1.01 * outside).contains(&measured), "{inside} {measured} {outside}");
}
