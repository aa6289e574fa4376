//! Outbound calls through tonic's client.

#![cfg(all(feature = "axum", feature = "templates"))]

use crate::support::{health::*, upstream::*, *};
use tonic::{Code, service::Routes};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tower::Layer;
use tower_meter::{Metrics, MetricsBuilder, names};

fn builder() -> MetricsBuilder {
    Metrics::builder().labels_for(names::CLIENT_REQUESTS, ["route", "status", "grpc_code"])
}

#[tokio::test]
async fn with_grpc_routes_a_call_has_its_method_and_code() {
    let address = serve(Routes::new(health()).into_axum_router()).await;
    let metrics = builder().build().unwrap();
    let channel = metrics.client_layer("health", [WATCH]).unwrap().layer(channel(address));
    for code in [Code::Ok, Code::NotFound] {
        assert_eq!(call_for(&channel, CHECK, code).await, code);
    }
    assert_eq!(call_for(&channel, "/junk.Service/Get", Code::Ok).await, Code::Unimplemented);
    let watch = HealthClient::new(channel).watch(HealthCheckRequest::default()).await.unwrap();
    Scrape::of(&metrics).has(CALLS_IN_FLIGHT, &format!("route={WATCH}"), 1);
    drop(watch);

    Scrape::of(&metrics)
        .has(CALLS, &format!("client=health route={CHECK} status=200 grpc_code=OK"), 1)
        .has(CALLS, &format!("route={CHECK} status=200 grpc_code=NotFound"), 1)
        .has(CALLS, "route=_OTHER grpc_code=Unimplemented", 1)
        .has(CALLS, &format!("route={WATCH} status=200 grpc_code=Canceled"), 1)
        .has(CALLS_IN_FLIGHT, "", 0)
        .lacks(REQUESTS, "");
}

#[tokio::test]
async fn a_refused_connection_has_the_code_that_the_caller_gets() {
    let (_socket, closed) = closed_port();
    let metrics = builder().build().unwrap();
    let channel = metrics.client_layer("health", [CHECK]).unwrap().layer(channel(closed));
    assert_eq!(call_for(&channel, CHECK, Code::Ok).await, Code::Unavailable);
    let labels = format!("client=health route={CHECK} status=_ERROR grpc_code=Unavailable");
    Scrape::of(&metrics).has(CALLS, &labels, 1);
}
