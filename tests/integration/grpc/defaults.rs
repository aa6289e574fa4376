//! gRPC with no settings: tonic's server, tonic mounted in axum, and tonic's client.

#![cfg(all(feature = "axum", feature = "templates"))]

use std::{convert::Infallible, net::SocketAddr};

use super::servers::both;
use crate::support::{health::*, upstream::*, *};
use axum::{Router, body::Body, http::Response};
use tonic::{Code, Status, service::Routes};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tower::{Layer, service_fn};
use tower_meter::{Metrics, MetricsBuilder, Source};

const JUNK: [&str; 4] = ["/reset/user@example.com/1", "/junk", "/junk/Get", "/junk.Service/Get/2"];

/// A server that gives every path this code, as an overloaded or careless layer does.
async fn answering(code: Code, metrics: &Metrics) -> SocketAddr {
    let answer =
        move |_| async move { Ok::<Response<Body>, Infallible>(Status::new(code, "").into_http()) };
    serve(metrics.layer().layer(service_fn(answer))).await
}

fn methods(scrape: &Scrape, family: &str, prefix: &str) -> usize {
    scrape.values(family, "route").iter().filter(|route| route.starts_with(prefix)).count()
}

#[tokio::test]
async fn a_server_shows_its_methods_and_codes() {
    for (metrics, address) in both(Metrics::builder()).await {
        let channel = channel(address);
        for code in [Code::Unavailable, Code::Ok, Code::NotFound] {
            assert_eq!(call_for(&channel, CHECK, code).await, code);
        }
        let scrape = settled(&metrics, 3).await;
        for code in [14, 0, 5] {
            let labels = format!("route={CHECK} status=200 grpc_status={code}");
            scrape.has(REQUESTS, &labels, 1).has(DURATION_COUNT, &labels, 1);
        }
    }
}

#[tokio::test]
async fn a_client_shows_its_methods_and_codes() {
    let address = serve(Routes::new(health()).into_axum_router()).await;
    let metrics = Metrics::builder().build().unwrap();
    let channel = metrics.grpc_client_layer("health").unwrap().layer(channel(address));
    for (code, number) in [(Code::Unavailable, 14), (Code::Ok, 0), (Code::NotFound, 5)] {
        assert_eq!(call_for(&channel, CHECK, code).await, code);
        let labels = format!("client=health route={CHECK} grpc_status={number}");
        Scrape::of(&metrics).has(CALLS, &labels, 1);
    }
}

#[tokio::test]
async fn a_watch_that_only_its_client_ends_has_its_method() {
    for (metrics, address) in both(Metrics::builder()).await {
        let channel = metrics.grpc_client_layer("health").unwrap().layer(channel(address));
        let watch = HealthClient::new(channel).watch(HealthCheckRequest::default()).await;
        watch.unwrap().into_inner().message().await.unwrap().unwrap();
        let route = format!("route={WATCH}");
        settled(&metrics, 1).await.has(REQUESTS, &route, 1).has(CALLS, &route, 1);
    }
}

#[tokio::test]
async fn a_junk_path_is_no_route_whatever_code_answers_it() {
    for code in [Code::Ok, Code::Unavailable, Code::Unimplemented] {
        let metrics = Metrics::builder().build().unwrap();
        let channel = channel(answering(code, &metrics).await);
        let channel = metrics.grpc_client_layer("any").unwrap().layer(channel);
        for path in JUNK {
            call_for(&channel, path, Code::Ok).await;
        }
        let scrape = settled(&metrics, 4).await;
        scrape.has(REQUESTS, "route=_UNMATCHED", 4).has(CALLS, "route=_UNMATCHED", 4);
    }
}

#[test]
fn a_plain_answer_makes_no_method_of_a_path() {
    let (metrics, app) = build(Metrics::builder(), Router::new().fallback(obedient));
    for status in [200, 302, 404, 500] {
        for path in JUNK.into_iter().chain(["/junk.Service/Get"]) {
            let request = call(&format!("POST {path}")).header("content-type", "application/grpc");
            request.status(status).body("text").to(&app);
        }
    }
    assert_eq!(Scrape::of(&metrics).values(REQUESTS, "route"), ["_OTHER", "_UNMATCHED"]);
}

#[tokio::test]
async fn leaving_a_plain_stream_makes_no_method_of_a_path() {
    for content_type in [None, Some("text/html")] {
        let page = async move || {
            let mut response = Response::new(scripted(&[Act::Send("<html>"), Act::Hang]));
            if let Some(value) = content_type {
                response.headers_mut().insert("content-type", value.parse().unwrap());
            }
            response
        };
        let (metrics, app) = build(Metrics::builder(), Router::new().fallback(page));
        let request = call("POST /junk.Service/Get").header("content-type", "application/grpc");
        http_body_util::BodyExt::frame(&mut request.open(&app)).await.unwrap().unwrap();
        Scrape::of(&metrics).has(REQUESTS, "route=_OTHER", 1);
    }
}

#[tokio::test]
async fn made_up_methods_that_fail_take_ten_places_and_none_from_real_ones() {
    let metrics = Metrics::builder().build().unwrap();
    let failing = channel(answering(Code::Unavailable, &metrics).await);
    let working = channel(answering(Code::Ok, &metrics).await);
    for (channel, service) in [(failing, "junk"), (working, "real")] {
        for n in 0..100 {
            call_for(&channel, &format!("/{service}.Service/Get{n}"), Code::Ok).await;
        }
    }
    let scrape = settled(&metrics, 200).await;
    assert_eq!(["/junk", "/real"].map(|prefix| methods(&scrape, REQUESTS, prefix)), [10, 100]);
}

#[tokio::test]
async fn a_clients_methods_leave_the_server_its_places() {
    let [metrics, elsewhere] = [(); 2].map(|()| Metrics::builder().build().unwrap());
    let outbound = channel(answering(Code::Ok, &elsewhere).await);
    let outbound = metrics.grpc_client_layer("other").unwrap().layer(outbound);
    for n in 0..80 {
        call_for(&outbound, &format!("/theirs.Service/Get{n}"), Code::Ok).await;
    }
    let inbound = channel(answering(Code::Ok, &metrics).await);
    for n in 0..100 {
        call_for(&inbound, &format!("/ours.Service/Get{n}"), Code::Ok).await;
    }
    let scrape = settled(&metrics, 100).await;
    assert_eq!(methods(&scrape, CALLS, "/theirs"), 80);
    assert_eq!(methods(&scrape, REQUESTS, "/ours"), 100);
}

#[tokio::test]
async fn both_can_be_turned_off() {
    let builder = Metrics::builder().grpc_routes(false).grpc_status(false);
    for (metrics, address) in both(builder).await {
        call_for(&channel(address), CHECK, Code::Unavailable).await;
        let scrape = settled(&metrics, 1).await;
        scrape.has(REQUESTS, "grpc_status=", 1).lacks(REQUESTS, &format!("route={CHECK}"));
        let error = metrics.grpc_client_layer("health").unwrap_err().to_string();
        assert!(error.contains("health") && error.contains("grpc_routes"), "{error}");
    }
}

#[test]
fn an_app_may_have_its_own_label_named_grpc_status() {
    let shown = |builder: MetricsBuilder| {
        let (metrics, app) = build(builder, routes(1));
        call("GET /r0").header("code", "own").to(&app);
        Scrape::of(&metrics).values(REQUESTS, "grpc_status")
    };
    let own = || Metrics::builder().label("grpc_status", Source::header("code"));
    assert_eq!(shown(own()), ["own"]);
    assert_eq!(shown(Metrics::builder().default_label("grpc_status", "own")), ["own"]);
    assert_eq!(shown(Metrics::builder().rename_label("status", "grpc_status")), ["200"]);
    assert!(own().grpc_status(true).build().unwrap_err().to_string().contains("grpc_status"));
}
