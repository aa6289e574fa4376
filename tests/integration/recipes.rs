//! The manual's recipes for model servers. Each file in `recipes` is one of its code blocks.

#![cfg(all(feature = "axum", feature = "templates", feature = "json"))]

mod gateway;
#[cfg(feature = "llm")]
mod gen_ai;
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
use tonic::{
    Code,
    body::Body,
    server::NamedService,
    transport::{Channel, Server, server::TcpIncoming},
};
use tonic_prost::ProstCodec;
use tower::{Service, service_fn};

#[test]
fn the_manual_has_the_code_that_is_tested() {
    let manual = include_str!("../../docs/model-serving.md");
    for recipe in [include_str!("recipes/gateway.rs"), include_str!("recipes/grpc.rs")] {
        assert!(manual.contains(recipe), "the manual lacks\n{recipe}");
    }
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

#[tokio::test]
async fn a_tonic_service_sets_the_signature_from_its_message() {
    const PREDICT: &str = "/serving.Prediction/Predict";
    let metrics = grpc::builder().build().unwrap();
    let (listener, address) = listen().await;
    let server = Server::builder().layer(metrics.layer()).add_service(Prediction);
    tokio::spawn(server.serve_with_incoming(TcpIncoming::from(listener)));

    let channel = Channel::from_shared(format!("http://{address}")).unwrap();
    let mut client = tonic::client::Grpc::new(channel.connect().await.unwrap());
    for (signature, expected) in [("score", Ok(0.5)), ("junk", Err(Code::NotFound))] {
        let message =
            grpc::PredictRequest { model: "ranker".into(), signature_name: signature.into() };
        let codec = ProstCodec::<_, f64>::default();
        client.ready().await.unwrap();
        let answer =
            client.unary(tonic::Request::new(message), PREDICT.parse().unwrap(), codec).await;
        assert_eq!(answer.map(tonic::Response::into_inner).map_err(|error| error.code()), expected);
    }
    settled(&metrics, 2)
        .await
        .has(REQUESTS, &format!("route={PREDICT} model=ranker"), 2)
        .has(REQUESTS, "grpc_status=0 signature=score", 1)
        .has(REQUESTS, "grpc_status=5 signature=_OTHER", 1);
}

#[cfg(feature = "llm")]
#[test]
fn the_gen_ai_recipe_has_open_telemetrys_names() {
    assert!(
        include_str!("../../docs/model-serving.md").contains(include_str!("recipes/gen_ai.rs"))
    );
    let chat = async |request: tower_meter::RequestMetrics, _: String| {
        gen_ai::report(&request, 20, 2);
        let event = Act::Send("data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\n\n");
        ([("content-type", "text/event-stream")], scripted(&[event.clone(), event]))
    };
    let app = Router::new().route("/v1/chat/completions", axum::routing::post(chat));
    let (metrics, app) = build(gen_ai::builder(), app);
    call("POST /v1/chat/completions").body(r#"{"model":"m"}"#).to(&app);
    let (scrape, labels) =
        (Scrape::of(&metrics), "gen_ai_operation_name=chat gen_ai_request_model=m");
    for name in ["request_duration", "time_to_first_token", "time_per_output_token"] {
        scrape.has(&format!("gen_ai_server_{name}_seconds_count"), labels, 1);
    }
    scrape.has("gen_ai_client_token_usage_sum", &format!("{labels} gen_ai_token_type=input"), 20);
}
