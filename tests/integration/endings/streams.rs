//! First tokens, how streams begin and end, and body sizes.

#![cfg(feature = "axum")]

use std::{io, time::Duration};

use crate::support::*;
use axum::{
    Router,
    body::Body,
    routing::{get, post},
};
use futures_util::{FutureExt, StreamExt, stream};
use http_body_util::BodyExt;
use tower::ServiceExt;
use tower_meter::{Metrics, MetricsBuilder, RequestMetrics, names};

#[tokio::test]
async fn the_first_token_is_timed_apart_from_a_keep_alive() {
    let _clock = TestClock::stop();
    let generate = async |request: RequestMetrics| {
        Body::from_stream(stream::iter(0..3).then(move |n| {
            let request = request.clone();
            async move {
                TestClock::advance(Duration::from_secs(1));
                if n > 0 {
                    request.set_signature("late");
                    request.mark_first_token();
                }
                io::Result::Ok("data")
            }
        }))
    };
    let (metrics, app) = build(Metrics::builder(), routes(1).route("/", get(generate)));
    call("GET /").send(&app).await;
    call("GET /r0").to(&app);
    let scrape = Scrape::of(&metrics);
    scrape.has("http_time_to_first_token_seconds_count", "", 1);
    let times = ["time_to_first_byte", "time_to_first_token", "request_duration"]
        .map(|name| scrape.sum(&format!("http_{name}_seconds_sum"), "signature=late"));
    assert_eq!(times, [1.0, 2.0, 3.0]);
}

#[test]
fn a_marked_failure_keeps_its_status_and_its_signature() {
    let failing = async |request: RequestMetrics, signature: String| {
        request.set_signature(signature);
        Body::from_stream(stream::once(async move {
            request.mark_failed();
            io::Result::Ok("event: error\n\n")
        }))
    };
    let (metrics, app) = build(
        Metrics::builder().allow("signature", ["known"]),
        Router::new().route("/", post(failing)),
    );
    for signature in ["known", "new"] {
        assert_eq!(call("POST /").body(signature).to(&app).body(), "event: error\n\n");
    }
    let scrape = Scrape::of(&metrics);
    assert_eq!(scrape.values(REQUESTS, "signature"), ["known", "new"]);
    scrape.has(INCOMPLETE, "status=200 reason=error", 2);
}

#[test]
fn sizes_are_opt_in_and_count_the_bytes_that_moved() {
    for enabled in [false, true] {
        let app = routes(1)
            .route("/ignore", post(|| async { scripted(&[Act::Send("ab"), Act::Send("c")]) }));
        let (metrics, app) = build(Metrics::builder().body_sizes(enabled), app);
        call("POST /r0").body(scripted(&[Act::Send("12345"), Act::Send("67")])).to(&app);
        call("POST /ignore").header("content-length", "999999999999").body("unread").to(&app);
        let scrape = Scrape::of(&metrics);
        assert_eq!(scrape.text.contains("size_bytes"), enabled);
        if enabled {
            scrape
                .has("http_request_size_bytes_sum", "route=/r0", 7)
                .has("http_request_size_bytes_sum", "route=/ignore", 0)
                .has("http_response_size_bytes_sum", "route=/r0", 7)
                .has("http_response_size_bytes_sum", "route=/ignore", 3)
                .has("http_response_size_bytes_bucket", "le=64", 2);
        }
    }
}

const STARTED: &str = "http_streams_started_total";
const ENDED: &str = "http_streams_ended_total";

#[tokio::test]
async fn a_client_that_leaves_at_the_last_event_cancels_unless_it_was_marked() {
    let generate = async |request: RequestMetrics, mark: String| {
        let done = stream::once(async move {
            if mark == "mark" {
                request.mark_complete();
            }
            io::Result::Ok("data: [DONE]\n\n")
        });
        Body::from_stream(done.chain(stream::pending()))
    };
    for protocol in PROTOCOLS {
        for (mark, cancelled) in [("mark", 0.0), ("", 1.0)] {
            let (metrics, app) =
                build(Metrics::builder(), Router::new().route("/", post(generate)));
            let mut client = Client::connect(serve(app).await, protocol).await;
            let mut body = client.start(call("POST /").body(mark).0).await.unwrap().into_body();
            body.frame().await.unwrap().unwrap();
            Scrape::of(&metrics).has(IN_FLIGHT, "", 1).lacks(REQUESTS, "");
            drop((body, client));
            let scrape = settled(&metrics, 1).await;
            scrape.has(REQUESTS, "status=200", 1).has(ENDED, "route=/", 1);
            assert_eq!(scrape.sum(INCOMPLETE, "reason=cancelled"), cancelled);
            assert_eq!(scrape.sum(INCOMPLETE, ""), cancelled);
        }
    }
}

#[test]
fn a_mark_of_completion_hides_no_failure_and_stays_with_its_request() {
    let marking = |acts: &'static [Act]| {
        get(async move |request: RequestMetrics| {
            request.mark_complete();
            scripted(acts)
        })
    };
    let unanswered = async |request: RequestMetrics| {
        request.mark_complete();
        std::future::pending::<()>().await
    };
    let app = Router::new()
        .route("/failed", marking(&[Act::Send("a"), Act::Fail]))
        .route("/marked", marking(&[Act::Hang]))
        .route("/unmarked", get(async || scripted(&[Act::Hang])))
        .route("/unanswered", get(unanswered));
    let (metrics, app) = build(Metrics::builder(), app);
    for path in ["/failed", "/marked", "/unmarked", "/unanswered"] {
        let response = app.clone().oneshot(call(&format!("GET {path}")).0).now_or_never();
        drop(response.map(|response| response.unwrap().collect().now_or_never()));
    }
    Scrape::of(&metrics)
        .has(INCOMPLETE, "route=/failed status=200 reason=error", 1)
        .has(INCOMPLETE, "route=/unmarked status=200 reason=cancelled", 1)
        .has(INCOMPLETE, "route=/unanswered status=499 reason=cancelled", 1)
        .has(INCOMPLETE, "", 3)
        .has(REQUESTS, "", 4);
}

/// Sends these acts on `/`.
fn streaming(builder: MetricsBuilder, acts: &'static [Act]) -> (Metrics, Router) {
    build(builder, routes(1).route("/", get(async move || scripted(acts))))
}

#[tokio::test]
async fn a_stream_is_open_from_its_first_byte_until_its_client_leaves() {
    for protocol in PROTOCOLS {
        let (metrics, app) =
            streaming(Metrics::builder(), &[Act::Send("a"), Act::Send("b"), Act::Hang]);
        let mut client = Client::connect(serve(app).await, protocol).await;
        let mut body = client.start(call("GET /").0).await.unwrap().into_body();
        body.frame().await.unwrap().unwrap();
        Scrape::of(&metrics).has(STARTED, "route=/", 1).has(ENDED, "route=/", 0);
        drop((body, client));
        settled(&metrics, 1).await.has(STARTED, "route=/", 1).has(ENDED, "route=/", 1);
    }
}

#[tokio::test]
async fn a_stream_ends_once_however_it_ends() {
    let endings: [&[Act]; 4] = [
        &[Act::Send("a"), Act::Send("b")],
        &[Act::Send("a"), Act::Yield, Act::Trailer("checksum", "7")],
        &[Act::Send("a"), Act::Fail],
        &[Act::Send("a"), Act::Panic],
    ];
    for protocol in PROTOCOLS {
        for acts in endings {
            let (metrics, app) = streaming(Metrics::builder(), acts);
            let _ = Client::connect(serve(app).await, protocol).await.send(call("GET /").0).await;
            settled(&metrics, 1).await.has(STARTED, "", 1).has(ENDED, "", 1);
        }
    }
}

#[test]
fn what_has_a_length_or_sent_no_byte_is_no_stream() {
    let (metrics, app) = streaming(Metrics::builder(), &[Act::Send(""), Act::Hang]);
    call("POST /r0").body("whole").to(&app);
    call("HEAD /").to(&app);
    assert!(call("GET /").send(&app).now_or_never().is_none());
    Scrape::of(&metrics).has(REQUESTS, "", 3).lacks(STARTED, "").lacks(ENDED, "");
}

#[test]
fn one_frame_that_the_end_follows_at_once_is_no_stream() {
    for acts in [&[Act::Send("a")][..], &[Act::Send("a"), Act::Trailer("checksum", "7")]] {
        let (metrics, app) = streaming(Metrics::builder(), acts);
        call("GET /").to(&app);
        let scrape = Scrape::of(&metrics);
        scrape.has(REQUESTS, "", 1).lacks(STARTED, "");
        assert!(!scrape.text.contains(names::FIRST_BYTE), "{}", scrape.text);
    }
}

#[test]
fn streams_are_not_counted_if_excluded_or_without_the_metrics_they_go_with() {
    for builder in [
        Metrics::builder().exclude_route("/"),
        Metrics::builder().disable(names::FIRST_BYTE),
        Metrics::builder().disable(names::IN_FLIGHT),
    ] {
        let (metrics, app) = streaming(builder, &[Act::Send("a"), Act::Send("b")]);
        assert_eq!(call("GET /").to(&app).body(), "ab");
        Scrape::of(&metrics).lacks(STARTED, "").lacks(ENDED, "");
    }
}

#[test]
fn a_stream_ends_in_the_series_that_it_started_in() {
    let builder = Metrics::builder().route_callback(|request| Some(request.uri.path().into()));
    let stream = async || scripted(&[Act::Send("a"), Act::Hang]);
    let (metrics, app) = build(builder, Router::new().fallback(stream));
    let mut body = call("GET /new").open(&app);
    assert!(body.frame().now_or_never().is_some() && body.frame().now_or_never().is_none());
    drop(call("GET /new").open(&app));
    drop(body);
    Scrape::of(&metrics).has(REQUESTS, "route=/new", 2).has(
        "http_streams_ended_total",
        "route=_OTHER",
        1,
    );
}

#[test]
fn a_value_on_a_bound_is_in_that_bounds_bucket() {
    let (metrics, app) = build(Metrics::builder().body_sizes(true), routes(1));
    for size in [63, 64, 65, 256, 257] {
        call("POST /r0").body(vec![0; size]).to(&app);
    }
    Scrape::of(&metrics)
        .has("http_response_size_bytes_bucket", "le=64", 2)
        .has("http_response_size_bytes_bucket", "le=256", 4)
        .has("http_response_size_bytes_bucket", "le=1024", 5);
}
