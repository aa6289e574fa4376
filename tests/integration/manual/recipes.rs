//! The manual's recipes for model servers. Each file in `recipes` is one of its code blocks.

#![cfg(all(feature = "axum", feature = "templates", feature = "json"))]

mod gateway;
mod go_names;
mod grpc;

use std::{
    convert::Infallible,
    task::{Context, Poll},
};

use crate::support::*;
use axum::{
    Router,
    http::{Request, Response},
};
use futures_util::{FutureExt, future::BoxFuture};
use serde_json::json;
use tonic::{
    Code,
    body::Body,
    client::Grpc,
    server::NamedService,
    transport::{Channel, Server, server::TcpIncoming},
};
use tonic_prost::ProstCodec;
use tower::{Service, service_fn};
use tower_meter::Metrics;

#[test]
fn the_manual_has_the_code_that_is_tested() {
    let manual = include_str!("../../../docs/model-serving.md");
    for recipe in [include_str!("recipes/gateway.rs"), include_str!("recipes/grpc.rs")] {
        assert!(manual.contains(recipe), "the manual lacks\n{recipe}");
    }
    assert!(
        include_str!("../../../docs/services.md").contains(include_str!("recipes/go_names.rs"))
    );
}

#[test]
fn every_url_form_of_tensorflow_serving_has_its_route_model_and_signature() {
    let (metrics, app) = build(gateway::builder(), Router::new().fallback(obedient));
    let forms = [("", ""), ("/versions/7", "/versions/{n}"), ("/labels/canary", "/labels/{label}")];
    for (version, template) in forms {
        for verb in ["predict", "classify", "regress"] {
            let line = format!("POST /v1/models/resnet{version}:{verb}");
            call(&line).body(r#"{"instances":[NaN],"signature_name":"top5"}"#).to(&app);
            call(&line).body(r#"{"examples":[]}"#).status(500).to(&app);
            let labels = format!("route=/v1/models/{{model}}{template}:{verb} model=resnet");
            Scrape::of(&metrics)
                .has(REQUESTS, &format!("{labels} status=200 signature=top5"), 1)
                .has(REQUESTS, &format!("{labels} status=500 signature=serving_default"), 1);
        }
    }
    call("POST /v1/models/resnet:explain").status(404).to(&app);
    Scrape::of(&metrics).has(REQUESTS, "route=_UNMATCHED", 1).has(REQUESTS, "stream=", 19);
}

#[test]
fn a_chat_request_has_its_model_and_whether_it_streams() {
    let (metrics, app) = build(gateway::builder(), Router::new().fallback(obedient));
    for body in [r#"{"model":"qwen"}"#, r#"{"stream":true,"messages":[],"model":"qwen"}"#] {
        call("POST /v1/chat/completions").body(body).to(&app);
    }
    let scrape = Scrape::of(&metrics);
    scrape.has(REQUESTS, "route=/v1/chat/completions model=qwen signature=", 2);
    assert_eq!(scrape.values(REQUESTS, "stream"), ["false", "true"]);
}

/// What tonic would generate around the recipe's method.
#[derive(Clone)]
struct Prediction;

impl NamedService for Prediction {
    const NAME: &str = "serving.Prediction";
}

impl Service<Request<Body>> for Prediction {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let mut server = tonic::server::Grpc::new(ProstCodec::default());
        async move { Ok(server.unary(service_fn(grpc::predict), request).await) }.boxed()
    }
}

const PREDICT: &str = "/serving.Prediction/Predict";

/// A client of a tonic server that has [`Prediction`] behind this meter's layer.
async fn prediction_client(metrics: &Metrics) -> Grpc<Channel> {
    let (listener, address) = listen().await;
    let server = Server::builder().layer(metrics.layer()).add_service(Prediction);
    tokio::spawn(server.serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true))));
    Grpc::new(Channel::from_shared(format!("http://{address}")).unwrap().connect().await.unwrap())
}

async fn predict(client: &mut Grpc<Channel>, path: &str, signature: &str) -> Result<f64, Code> {
    let message = grpc::PredictRequest { model: "ranker".into(), signature_name: signature.into() };
    client.ready().await.unwrap();
    let answer =
        client.unary(tonic::Request::new(message), path.parse().unwrap(), ProstCodec::default());
    answer.await.map(tonic::Response::into_inner).map_err(|error| error.code())
}

#[tokio::test]
async fn a_tonic_service_sets_the_signature_from_its_message() {
    let metrics = grpc::builder().build().unwrap();
    let mut client = prediction_client(&metrics).await;
    assert_eq!(predict(&mut client, PREDICT, "score").await, Ok(0.5));
    assert_eq!(predict(&mut client, PREDICT, "junk").await, Err(Code::NotFound));
    settled(&metrics, 2)
        .await
        .has(REQUESTS, &format!("route={PREDICT} model=ranker"), 2)
        .has(REQUESTS, "grpc_status=0 signature=score", 1)
        .has(REQUESTS, "grpc_status=5 signature=_OTHER", 1);
}

/// The scrape under Go's names after a success, three calls that find nothing and a scanner's.
async fn scrape_with_go_names() -> Scrape {
    let metrics = go_names::builder().build().unwrap();
    let mut client = prediction_client(&metrics).await;
    predict(&mut client, PREDICT, "score").await.unwrap();
    for path in [PREDICT, PREDICT, PREDICT, "/junk.Service/junk"] {
        predict(&mut client, path, "junk").await.unwrap_err();
    }
    let all_ended = async || {
        Some(Scrape::of(&metrics)).filter(|found| found.sum("grpc_server_handled_total", "") == 5.0)
    };
    eventually("calls to end", all_ended).await
}

#[tokio::test]
async fn the_grpc_recipe_has_the_names_of_go_grpc_middleware() {
    let scrape = scrape_with_go_names().await;
    let method = "grpc_service=serving.Prediction grpc_method=Predict";
    scrape
        .has("grpc_server_handled_total", &format!("{method} grpc_code=OK"), 1)
        .has("grpc_server_handled_total", &format!("{method} grpc_code=NotFound"), 3)
        .has("grpc_server_handled_total", "grpc_method=_OTHER grpc_code=Unimplemented", 1)
        .has("grpc_server_handling_seconds_bucket", &format!("{method} le=+Inf"), 4)
        // The first call began before its method had earned a series.
        .has("grpc_server_started_total", method, 3)
        .has("grpc_server_started_total", "", 5);
    assert!(!scrape.text.contains("junk"), "{}", scrape.text);
}

#[tokio::test]
#[ignore = "needs promtool on PATH"]
async fn an_alerts_query_for_go_grpc_middleware_finds_the_failing_method() {
    let query = r#"
        sum by (grpc_service, grpc_method) (increase(grpc_server_handled_total{grpc_code=~"NotFound|Internal"}[5m]))
        / sum by (grpc_service, grpc_method) (increase(grpc_server_handled_total[5m])) > bool 0.7
        and histogram_quantile(0.99, sum by (grpc_service, grpc_method, le) (rate(grpc_server_handling_seconds_bucket[5m]))) > 0"#;
    // The same calls come again every minute.
    let scrape = scrape_with_go_names().await;
    let lines = scrape.text.lines().filter(|line| line.starts_with("grpc_server_"));
    let series = lines.map(|line| line.rsplit_once(' ').unwrap());
    let series =
        series.map(|(name, step)| json!({"series": name, "values": format!("0+{step}x10")}));
    let labels = r#"{grpc_service="serving.Prediction",grpc_method="Predict"}"#;
    let check =
        json!({"expr": query, "eval_time": "10m", "exp_samples": [{"labels": labels, "value": 1}]});
    let test = json!({"interval": "1m", "input_series": Vec::from_iter(series), "promql_expr_test": [check]});
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("test.yml"), json!({"tests": [test]}).to_string()).unwrap();
    promtool(folder.path(), &["test", "rules", "test.yml"], "");
}
