//! gRPC-Web, which tonic-web translates inside the layer.

#![cfg(all(feature = "axum", feature = "templates"))]

use crate::support::{health::*, *};
use hyper_util::{client::legacy, rt::TokioExecutor};
use prost::Message;
use tonic::{Code, service::Routes};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};
use tonic_web::{GrpcWebClientLayer, GrpcWebLayer};
use tower::ServiceBuilder;
use tower_meter::{Metrics, names};

async fn server() -> (Metrics, std::net::SocketAddr) {
    let labels = ["route", "grpc_code", "outcome"];
    let metrics = Metrics::builder().labels_for(names::REQUESTS, labels).build().unwrap();
    let layers = ServiceBuilder::new().layer(metrics.layer()).layer(GrpcWebLayer::new());
    let address = serve(layers.service(Routes::new(health()))).await;
    (metrics, address)
}

fn asking_for(code: Code) -> HealthCheckRequest {
    HealthCheckRequest { service: (code as i32).to_string() }
}

#[tokio::test]
async fn a_call_has_its_method_and_the_code_in_its_head_or_its_last_frame() {
    let (metrics, address) = server().await;
    let http = legacy::Client::builder(TokioExecutor::new()).build_http();
    let web = ServiceBuilder::new().layer(GrpcWebClientLayer::new()).service(http);
    let mut client = HealthClient::with_origin(web, format!("http://{address}").parse().unwrap());

    client.check(asking_for(Code::Ok)).await.unwrap();
    client.check(asking_for(Code::Unavailable)).await.unwrap_err();
    let unary = settled(&metrics, 2).await;
    assert!(!unary.text.contains(names::FIRST_BYTE), "{}", unary.text);

    let mut watch = client.watch(asking_for(Code::DataLoss)).await.unwrap().into_inner();
    watch.message().await.unwrap().unwrap();
    assert_eq!(watch.message().await.unwrap_err().code(), Code::DataLoss);
    settled(&metrics, 3)
        .await
        .has(REQUESTS, &format!("route={CHECK} grpc_code=OK outcome=good"), 1)
        .has(REQUESTS, &format!("route={CHECK} grpc_code=Unavailable outcome=failed"), 1)
        .has(REQUESTS, &format!("route={WATCH} grpc_code=DataLoss outcome=failed"), 1)
        .lacks(INCOMPLETE, "");
}

#[tokio::test]
async fn an_answer_in_base64_has_its_code_too() {
    let (metrics, address) = server().await;
    for code in [Code::Ok, Code::Unavailable] {
        let message = asking_for(code).encode_to_vec();
        let request = call(&format!("POST {CHECK}"))
            .header("content-type", "application/grpc-web+proto")
            .header("accept", "application/grpc-web-text")
            .body([vec![0, 0, 0, 0, message.len() as u8], message].concat());
        let mut client = Client::connect(address, Protocol::Http1).await;
        let response = client.send(request.0).await.unwrap();
        assert_eq!(response.headers()["content-type"], "application/grpc-web-text+proto");
    }
    let scrape = settled(&metrics, 2).await;
    assert!(!scrape.text.contains(names::FIRST_BYTE), "{}", scrape.text);
    scrape.has(REQUESTS, &format!("route={CHECK} grpc_code=OK outcome=good"), 1).has(
        REQUESTS,
        &format!("route={CHECK} grpc_code=Unavailable outcome=failed"),
        1,
    );
}

#[tokio::test]
async fn a_request_that_is_not_base64_is_the_clients_fault() {
    let (metrics, address) = server().await;
    for body in ["!!!!", "A"] {
        let request =
            call(&format!("POST {CHECK}")).header("content-type", "application/grpc-web-text");
        Client::connect(address, Protocol::Http1).await.send(request.body(body).0).await.unwrap();
    }
    settled(&metrics, 2).await.has(REQUESTS, "grpc_code=Internal outcome=rejected", 2);
}
