//! Every outbound call has an outcome, and a reason if no whole response came.

use std::time::Duration;

use http_body_util::BodyExt;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use tonic::{Code, client::Grpc};
use tonic_health::pb::{HealthCheckRequest, HealthCheckResponse};
use tower::{Layer, ServiceBuilder, ServiceExt};
use tower_meter::Metrics;

use crate::support::{health::*, upstream::*, *};

const SOON: Duration = Duration::from_millis(50);

#[tokio::test]
async fn through_hyper() {
    let (upstream, (_socket, closed)) = (Upstream::start().await.address, closed_port());
    let metrics = Metrics::builder().build().unwrap();
    let client = |name| hyper_client(&metrics, name);
    for status in [200, 429, 503] {
        read(&client("whole"), upstream, &format!("GET /status/{status}")).await;
    }
    client("refused").oneshot(request_to(closed, "GET /silent")).await.unwrap_err();
    let dropped = client("dropped").oneshot(request_to(upstream, "GET /silent"));
    tokio::time::timeout(SOON, dropped).await.unwrap_err();
    let broken = client("broken").oneshot(request_to(upstream, "GET /broken")).await.unwrap();
    broken.into_body().collect().await.unwrap_err();
    drop(client("unread").oneshot(request_to(upstream, "GET /endless")).await.unwrap());
    let timed = ServiceBuilder::new()
        .layer(metrics.client_layer("timed", TEMPLATES).unwrap())
        .timeout(SOON)
        .service(Client::builder(TokioExecutor::new()).build_http());
    timed.oneshot(request_to(upstream, "GET /silent")).await.unwrap_err();
    let stalled = ServiceBuilder::new()
        .layer(metrics.client_layer("stalled", TEMPLATES).unwrap())
        .layer(tower_http::timeout::ResponseBodyTimeoutLayer::new(SOON))
        .service(Client::builder(TokioExecutor::new()).build_http());
    let stalled = stalled.oneshot(request_to(upstream, "GET /endless")).await.unwrap();
    stalled.into_body().collect().await.map(drop).unwrap_err();

    Scrape::of(&metrics)
        .has(CALLS, "client=whole status=200 outcome=good reason=", 1)
        .has(CALLS, "client=whole status=429 outcome=rejected reason=", 1)
        .has(CALLS, "client=whole status=503 outcome=failed reason=", 1)
        .has(CALLS, "client=refused status=_ERROR outcome=failed reason=connect", 1)
        .has(CALLS, "client=dropped status=499 outcome=abandoned reason=cancelled", 1)
        .has(CALLS, "client=broken status=_ERROR outcome=failed reason=error", 1)
        .has(CALLS, "client=unread status=200 outcome=good reason=", 1)
        .has(CALLS, "client=stalled status=_ERROR outcome=failed reason=timeout", 1)
        .has(CALLS, "client=timed status=_ERROR outcome=failed reason=timeout", 1);
}

#[cfg(feature = "reqwest")]
#[tokio::test]
async fn through_reqwest() {
    let (upstream, (_socket, closed)) = (Upstream::start().await.address, closed_port());
    let metrics = Metrics::builder().build().unwrap();
    let get = |name, url: String| {
        let plain = reqwest::Client::builder().no_proxy().build().unwrap();
        let layer = metrics.client_layer(name, TEMPLATES).unwrap();
        reqwest_middleware::ClientBuilder::new(plain).with(layer).build().get(url)
    };
    let at = |path| format!("http://{upstream}{path}");
    get("refused", format!("http://{closed}/TimedOut")).send().await.unwrap_err();
    get("timed", at("/silent")).timeout(SOON).send().await.unwrap_err();
    tokio::time::timeout(SOON, get("dropped", at("/silent")).send()).await.unwrap_err();
    get("broken", at("/broken")).send().await.unwrap().bytes().await.unwrap_err();
    let stalled = get("stalled", at("/endless")).timeout(Duration::from_secs(1)).send();
    stalled.await.unwrap().bytes().await.unwrap_err();

    Scrape::of(&metrics)
        .has(CALLS, "client=refused outcome=failed reason=connect", 1)
        .has(CALLS, "client=timed outcome=failed reason=timeout", 1)
        .has(CALLS, "client=dropped outcome=abandoned reason=cancelled", 1)
        .has(CALLS, "client=broken outcome=failed reason=error", 1)
        .has(CALLS, "client=stalled outcome=failed reason=timeout", 1);
}

#[tokio::test]
async fn through_tonic() {
    let (_socket, closed) = closed_port();
    let server = serve(health()).await;
    let labels = ["grpc_code", "outcome", "reason"];
    let metrics = Metrics::builder().labels_for(CALLS, labels).build().unwrap();
    let client =
        |name, address| metrics.client_layer(name, [CHECK]).unwrap().layer(channel(address));
    for code in [Code::Ok, Code::NotFound, Code::Unavailable] {
        call_for(&client("whole", server), CHECK, code).await;
    }
    call_for(&client("refused", closed), CHECK, Code::Ok).await;
    let mut timed = Grpc::new(client("timed", server));
    timed.ready().await.unwrap();
    let mut request = tonic::Request::new(HealthCheckRequest { service: "never".into() });
    request.set_timeout(SOON);
    let codec = tonic_prost::ProstCodec::<_, HealthCheckResponse>::default();
    timed.unary(request, CHECK.parse().unwrap(), codec).await.unwrap_err();

    Scrape::of(&metrics)
        .has(CALLS, "client=whole grpc_code=OK outcome=good reason=", 1)
        .has(CALLS, "client=whole grpc_code=NotFound outcome=rejected reason=", 1)
        .has(CALLS, "client=whole grpc_code=Unavailable outcome=failed reason=", 1)
        .has(CALLS, "client=refused grpc_code=Unavailable outcome=failed reason=connect", 1)
        .has(CALLS, "client=timed grpc_code=DeadlineExceeded outcome=failed reason=timeout", 1);
}
