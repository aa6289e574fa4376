//! However a handler is reached, it has its own request's handle.

#![cfg(feature = "axum")]

use std::sync::{Arc, OnceLock};

use crate::support::*;
use axum::{
    Router,
    body::Body,
    extract::Request,
    http::Uri,
    middleware::{Next, from_fn},
    routing::get,
};
use tower_meter::{Metrics, RequestMetrics};

const TIMES: u32 = 100;

async fn sign(request: RequestMetrics, uri: Uri) {
    tokio::task::yield_now().await;
    tokio::spawn(async move { request.set_signature(uri.query().unwrap()) }).await.unwrap();
}

fn signing() -> Router {
    Router::new().route("/", get(sign))
}

/// Many requests, and then many at once with another signature.
async fn check(metrics: &Metrics, app: Router) {
    let app = measured(app, metrics);
    for _ in 0..TIMES {
        call("GET /?usual").send(&app).await;
    }
    futures_util::future::join_all((0..TIMES).map(|_| call("GET /?rare").send(&app))).await;
    Scrape::of(metrics).has(REQUESTS, "signature=usual", TIMES).has(
        REQUESTS,
        "signature=rare",
        TIMES,
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn middleware_may_move_or_copy_the_request() {
    let spawning = from_fn(async |request: Request, next: Next| match request.uri().query() {
        Some("rare") => tokio::spawn(next.run(request)).await.unwrap(),
        _ => next.run(request).await,
    });
    let copying = from_fn(async |request: Request, next: Next| {
        next.run(Request::from_parts(request.into_parts().0.clone(), Body::empty())).await
    });
    for app in [signing(), signing().layer(spawning.clone()), signing().layer(copying)] {
        check(&Metrics::builder().build().unwrap(), app).await;
    }

    let metrics = Metrics::builder().build().unwrap();
    check(&metrics, signing().layer(metrics.layer()).layer(spawning)).await;
    Scrape::of(&metrics).has(REQUESTS, "", 2 * TIMES);
}

#[tokio::test]
async fn a_request_that_a_handler_makes_is_one_of_its_own() {
    let whole_app = Arc::new(OnceLock::new());
    let app = whole_app.clone();
    let batch = async move |request: RequestMetrics, uri: Uri| {
        request.set_signature(uri.query().unwrap());
        if uri.query() != Some("inner") {
            call("GET /?inner").send(app.get().unwrap()).await;
            call("GET /?unmeasured").send(&signing()).await;
        }
    };
    let (metrics, app) =
        (Metrics::builder().build().unwrap(), Router::new().route("/", get(batch)));
    whole_app.set(measured(app.clone(), &metrics)).unwrap();
    check(&metrics, app).await;
    Scrape::of(&metrics).has(REQUESTS, "signature=inner", 2 * TIMES).has(REQUESTS, "", 4 * TIMES);
}

#[test]
fn a_handle_that_outlives_its_request_cannot_write_to_a_later_one() {
    let (keep, kept) = std::sync::mpsc::channel();
    let leaky = async move |request: RequestMetrics| keep.send(request).unwrap();
    let (metrics, app) = build(Metrics::builder(), routes(1).route("/", get(leaky)));
    for _ in 0..TIMES {
        call("GET /").to(&app);
        kept.recv().unwrap().set_signature("late");
        call("GET /r0").to(&app);
    }
    Scrape::of(&metrics).has(REQUESTS, "signature=", 2 * TIMES);
}

#[test]
fn an_unmeasured_requests_handle_does_nothing() {
    let request = RequestMetrics::from_extensions(&Default::default());
    request.set_signature("s");
    request.mark_first_token();
    request.mark_failed();
    assert!(request.labels().is_empty());
}

#[test]
fn a_meter_can_be_dropped_as_its_thread_exits() {
    thread_local!(static KEPT: (Metrics, Router) = build(Metrics::builder(), routes(1)));
    let thread = std::thread::spawn(|| {
        KEPT.with(|(metrics, app)| {
            call("GET /r0").to(app);
            Scrape::of(metrics).has(REQUESTS, "", 1);
            call("GET /r0").to(app);
        });
    });
    thread.join().unwrap();
}
