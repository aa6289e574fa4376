//! gRPC, under the conventions for RPC.

use axum::{Router, body::Body, http::StatusCode, routing::post};
use tonic::{
    Code,
    transport::{Channel, Server, server::TcpIncoming},
};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tower::Layer;
use tower_meter::Metrics;

use super::{
    clients::call_through,
    conventions::{HTTP_BOUNDS, assert_follows_conventions},
    sdk::{CLIENT_DURATION, DURATION, Sdk},
};
use crate::support::*;

pub const SERVED: &str = "rpc.server.call.duration_count";
const OUTBOUND: &str = "rpc.client.call.duration_count";

fn grpc_call(url: &str) -> Call {
    call(&format!("POST {url}")).header("content-type", "application/grpc")
}

#[tokio::test]
async fn a_tonic_server_and_client_follow_the_conventions() {
    let (sdk, meter) = Sdk::with_meter(Metrics::builder());
    let (listener, address) = listen().await;
    let (_, health) = tonic_health::server::health_reporter();
    let server = Server::builder().layer(meter.layer()).add_service(health);
    tokio::spawn(server.serve_with_incoming(TcpIncoming::from(listener)));
    let channel = Channel::from_shared(format!("http://{address}")).unwrap().connect_lazy();
    let mut client = HealthClient::new(meter.grpc_client_layer("health").unwrap().layer(channel));
    for (service, code) in [("", Code::Ok), ("unknown", Code::NotFound)] {
        let answer = client.check(HealthCheckRequest { service: service.into() }).await;
        assert_eq!(answer.map_or_else(|status| status.code(), |_| Code::Ok), code);
    }

    let export = eventually("the calls to end", async || {
        Some(sdk.export()).filter(|export| export.sum(SERVED, "") == 2.0)
    })
    .await;
    let check = "rpc.system.name=grpc rpc.method=grpc.health.v1.Health/Check rpc.status_code";
    export
        .has(SERVED, &format!("{check}=OK error.type="), 1)
        .has(SERVED, &format!("{check}=NOT_FOUND error.type="), 1)
        .has(OUTBOUND, &format!("{check}=OK error.type= client=health"), 1)
        .has(OUTBOUND, &format!("{check}=NOT_FOUND error.type=NOT_FOUND"), 1)
        .has(DURATION, "", 2)
        .has(CLIENT_DURATION, "", 2);
    let instruments = sdk.instruments();
    for name in ["rpc.server.call.duration", "rpc.client.call.duration"] {
        assert_follows_conventions(name, &instruments[name]);
        assert_eq!(instruments[name].bounds, HTTP_BOUNDS);
    }
}

#[test]
fn each_code_has_its_name_and_six_are_errors_of_a_servers() {
    let names = "OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS \
                 PERMISSION_DENIED RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE \
                 UNIMPLEMENTED INTERNAL UNAVAILABLE DATA_LOSS UNAUTHENTICATED";
    let (sdk, rig) = Sdk::with_rig(Metrics::builder());
    for code in 0..17 {
        let head = [("content-type", "application/grpc"), ("grpc-status", &code.to_string())];
        rig.start(grpc_call("/a")).respond(head).end();
    }
    let export = sdk.export();
    for (code, name) in names.split_whitespace().enumerate() {
        let error = if matches!(code, 2 | 4 | 12..=15) { name } else { "" };
        export.has(SERVED, &format!("rpc.status_code={name} error.type={error}"), 1);
    }
    // `/a` is a route, and no method.
    export.has(SERVED, "rpc.method=_OTHER", 17);
}

#[test]
fn a_call_that_ends_without_a_code_of_its_own_has_the_one_that_its_client_sees() {
    let (sdk, rig) = Sdk::with_rig(Metrics::builder());
    let head = [("content-type", "application/grpc")];
    drop(rig.start(grpc_call("/a")));
    rig.start(grpc_call("/a")).respond((head, scripted(&[Act::Fail]))).end();
    let marked = rig.start(grpc_call("/a"));
    marked.mark_failed();
    marked.respond((head, scripted(&[Act::Trailer("grpc-status", "0")]))).end();
    sdk.export()
        .has(SERVED, "rpc.status_code=CANCELLED error.type=", 1)
        .has(SERVED, "rpc.status_code=INTERNAL error.type=INTERNAL", 1)
        .has(SERVED, "rpc.status_code=OK error.type=error", 1);
}

#[test]
fn a_claim_of_grpcs_content_type_makes_no_call_and_no_error_of_an_ordinary_request() {
    let (sdk, meter) = Sdk::with_meter(Metrics::builder());
    let app = measured(Router::new().route("/{bucket}/{key}", post(obedient)), &meter);
    for status in [200, 400, 404] {
        grpc_call("/my.bucket/key").status(status).to(&app);
    }
    sdk.export().lacks(SERVED, "").has(DURATION, "error.type=", 3);
}

#[test]
fn a_call_that_a_proxy_turns_away_has_its_server_and_the_code_for_that_status() {
    let (sdk, meter) = Sdk::with_meter(Metrics::builder());
    let layer = meter.grpc_client_layer("stock").unwrap();
    let mut response = axum::http::Response::new(Body::empty());
    *response.status_mut() = StatusCode::SERVICE_UNAVAILABLE;
    call_through(&layer, grpc_call("https://example.com/shop.Stock/Get"), response);
    let attributes = "rpc.method=shop.Stock/Get rpc.status_code=UNAVAILABLE error.type=UNAVAILABLE \
                      server.address=example.com server.port=443";
    sdk.export().has(OUTBOUND, attributes, 1);
}
