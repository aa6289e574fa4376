//! The dashboard's queries, in a Prometheus that has been sent OTLP.

#![cfg(feature = "opentelemetry")]

use std::{future::pending, net::SocketAddr, time::Duration};

use axum::{
    Router,
    body::Body,
    extract::Request,
    http::StatusCode,
    routing::{get, post},
};
use futures_util::FutureExt;
use http_body_util::BodyExt;
use opentelemetry::{KeyValue, metrics::MeterProvider};
use opentelemetry_otlp::{MetricExporter, WithExportConfig};
use opentelemetry_sdk::{
    Resource,
    metrics::{PeriodicReader, SdkMeterProvider},
};
use tower::{Layer, ServiceExt};
use tower_meter::{Meter, Metrics, Objective};

use super::{
    apps::backend,
    empty_queries,
    file::{expand, targets},
};
use crate::support::*;

fn provider(receiver: SocketAddr) -> SdkMeterProvider {
    let endpoint = format!("http://{receiver}/opentelemetry/v1/metrics");
    let exporter = MetricExporter::builder().with_http().with_endpoint(endpoint).build();
    let reader =
        PeriodicReader::builder(exporter.unwrap()).with_interval(Duration::from_millis(500));
    let resource = Resource::builder_empty()
        .with_service_name("gateway")
        .with_attribute(KeyValue::new("service.instance.id", "0"));
    SdkMeterProvider::builder().with_resource(resource.build()).with_reader(reader.build()).build()
}

/// A gateway to the model and the failing warehouse of `backend`.
fn gateway(meter: &Meter) -> Router {
    let templates = ["/v1/{*api}", "/stock/{item}"];
    let upstream = meter.client_layer("openai", templates).unwrap().llm().layer(backend());
    let forward = async move |request: Request| {
        let (mut parts, body) = request.into_parts();
        parts.extensions.clear();
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
        let request = Request::from_parts(parts, Body::from(body));
        upstream.oneshot(request).await.unwrap().map(Body::new)
    };
    let app = Router::new()
        .route("/v1/chat/completions", post(forward.clone()))
        .route("/v1/messages", post(forward.clone()))
        .route("/stock/{item}", get(forward))
        .route("/stream", post(async || scripted(&[Act::Send("a"), Act::Hang])))
        .route("/wait", post(pending::<StatusCode>));
    measured(app, meter)
}

async fn send_traffic(app: &Router) {
    for line in ["POST /v1/chat/completions", "POST /v1/messages", "GET /stock/7"] {
        let request = call(line).header("content-type", "application/json");
        request.body(r#"{"model":"small"}"#).send(app).await;
    }
    drop(open_stream(app));
}

/// A response that has sent a frame, and waits for its next.
fn open_stream(app: &Router) -> Body {
    let mut stream = call("POST /stream").open(app);
    (0..2).for_each(|_| drop(stream.frame().now_or_never()));
    stream
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Prometheus 3 and a recent vmagent on PATH"]
async fn every_panel_has_data_from_otlp() {
    let receiver = OtlpReceiver::start().await;
    let (prometheus, address) = (&receiver.prometheus, receiver.address);
    // The exporter's client blocks, which it may not do on the runtime's threads.
    let provider = tokio::task::spawn_blocking(move || provider(address)).await.unwrap();
    let builder = Metrics::builder()
        .objective(Objective::new())
        .llm_routes(["/v1/chat/completions", "/v1/messages"]);
    let app = gateway(&builder.build_with_opentelemetry(&provider.meter("test")).unwrap());
    let _streaming = open_stream(&app);
    let _waiting = [(); 2].map(|()| tokio::spawn(app.clone().oneshot(call("POST /wait").0)));

    // A rate needs a count that grows between exports, and a page needs failures that go on.
    eventually("the gateway to page", async || {
        send_traffic(&app).await;
        prometheus.query(r#"ALERTS{alertname="HttpErrorRatioHigh"}"#).await.pop()
    })
    .await;
    // Nothing is discovered where nothing is scraped. The panel's other line has data.
    let expected = ["Replicas: {{cluster}} {{namespace}} {{job}} discovered"];
    assert_eq!(empty_queries(prometheus, "").await, expected);

    let rows = async |panel: &str, chosen: &str| {
        let (_, target) = targets().into_iter().find(|(title, _)| title == panel).unwrap();
        prometheus.query(&expand(&target["expr"], chosen)).await
    };
    for (panel, chosen, label, value) in [
        ("Latency", "route=/v1/messages", "route", "/v1/messages"),
        ("Time to first token", "model=small", "model", "small"),
        ("Outbound latency", "", "route", "/stock/{item}"),
        ("Outbound tokens", "model=large", "model", "large"),
        ("Outbound time to first token", "model=large", "client", "openai"),
    ] {
        let rows = rows(panel, chosen).await;
        let shown = Vec::from_iter(rows.iter().map(|(labels, _)| value_of(labels, label)));
        assert!(shown.contains(&value), "{panel} of {chosen}: {shown:?}");
        assert!(chosen.is_empty() || shown.len() == 1, "{panel} of {chosen}: {shown:?}");
    }
    eventually("two of the three open requests to wait", async || {
        matches!(rows("Waiting and streaming", "").await[..], [(_, 2.0)]).then_some(())
    })
    .await;
    tokio::task::spawn_blocking(move || provider.shutdown()).await.unwrap().unwrap();
}
