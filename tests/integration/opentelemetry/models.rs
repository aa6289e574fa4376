//! Language models, under the conventions for GenAI.

use std::time::Duration;

use axum::{Router, http::StatusCode, response::IntoResponse, routing::any};
use http_body_util::BodyExt;
use tower::{Layer, ServiceExt};
use tower_meter::{Metrics, Objective, Source};

use super::{clients::call_through, conventions::assert_follows_conventions, sdk::Sdk};
use crate::support::*;

/// The bounds are from the conventions' page on GenAI metrics.
const SECONDS: &[f64] =
    &[0.01, 0.02, 0.04, 0.08, 0.16, 0.32, 0.64, 1.28, 2.56, 5.12, 10.24, 20.48, 40.96, 81.92];
const FIRST_TOKEN: &[f64] =
    &[0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0];
const PER_TOKEN: &[f64] =
    &[0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1.0, 2.5];

/// Reads the request, and streams two tokens for a prompt of seven.
async fn chat(_request: String) -> impl IntoResponse {
    let token = Act::Send("data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\n\n");
    let end = Act::Send(
        "data: {\"model\":\"m-1\",\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}],\
         \"usage\":{\"prompt_tokens\":7,\"completion_tokens\":2}}\n\ndata: [DONE]\n\n",
    );
    ([("content-type", "text/event-stream")], scripted(&[token.clone(), Act::Wait(2), token, end]))
}

fn model_server() -> Router {
    Router::new()
        .route("/v1/chat/completions", any(chat))
        .route("/v1/embeddings", any(async |_: String| StatusCode::SERVICE_UNAVAILABLE))
        .route("/health", any("ok"))
}

fn ask(url: &str) -> Call {
    call(&format!("POST {url}")).header("content-type", "application/json").body(r#"{"model":"m"}"#)
}

#[tokio::test]
async fn a_model_servers_metrics_follow_the_conventions() {
    let builder = Metrics::builder()
        .default_label("provider", "vllm")
        .llm_routes(["/v1/chat/completions", "/v1/embeddings"]);
    let (sdk, meter) = Sdk::with_meter(builder);
    let app = measured(model_server(), &meter);
    let others = [call("POST /health"), call("GET /v1/embeddings")];
    for request in [ask("/v1/chat/completions"), ask("/v1/embeddings")].into_iter().chain(others) {
        request.send(&app).await;
    }

    let of_model = "gen_ai.provider.name=vllm gen_ai.request.model=m";
    let chat = format!("{of_model} gen_ai.operation.name=chat error.type=");
    let embeddings = format!("{of_model} gen_ai.operation.name=embeddings error.type=503");
    let export = sdk.export();
    export
        .has("gen_ai.server.request.duration_count", "", 2)
        .has("gen_ai.server.request.duration_count", &embeddings, 1)
        .has("http_input_tokens_total", "model=m", 7)
        .has("http_output_tokens_total", "model=m", 2);
    let instruments = sdk.instruments();
    for (name, bounds) in [
        ("gen_ai.server.request.duration", SECONDS),
        ("gen_ai.server.time_to_first_token", FIRST_TOKEN),
        ("gen_ai.server.time_per_output_token", PER_TOKEN),
    ] {
        export.has(&format!("{name}_count"), &chat, 1);
        assert_follows_conventions(name, &instruments[name]);
        assert_eq!(instruments[name].bounds, bounds);
    }
}

#[test]
fn a_handlers_own_tokens_have_the_attributes_that_are_required() {
    let (sdk, rig) =
        Sdk::with_rig(Metrics::builder().objective(Objective::new()).token_routes(["/a"]));
    let open = rig.start(call("POST /a")).stream(200);
    std::thread::sleep(Duration::from_millis(2));
    open.mark_tokens(1);
    open.end();
    let unknown = "gen_ai.operation.name=_OTHER gen_ai.provider.name=_OTHER";
    let export = sdk.export();
    export.has("gen_ai.server.request.duration_count", unknown, 1);
    assert!(export.sum("gen_ai.server.time_to_first_token_sum", unknown) > 0.001);
}

#[tokio::test]
async fn a_model_clients_metrics_follow_the_conventions() {
    let (sdk, meter) = Sdk::with_meter(Metrics::builder());
    let layer = meter.client_layer("openai", ["/v1/chat/completions", "/v1/embeddings"]).unwrap();
    let plain = meter.client_layer("plain", ["/v1/embeddings"]).unwrap();
    let layer = layer.llm();
    for (layer, path) in
        [(&layer, "chat/completions"), (&layer, "embeddings"), (&plain, "embeddings")]
    {
        let request = ask(&format!("https://example.com/v1/{path}"));
        let response = layer.layer(model_server()).oneshot(request.0).await.unwrap();
        response.into_body().collect().await.unwrap();
    }

    let server = "gen_ai.provider.name=openai server.address=example.com server.port=443";
    let chat = format!("{server} gen_ai.operation.name=chat gen_ai.request.model=m-1 error.type=");
    let embeddings = format!("{server} gen_ai.operation.name=embeddings error.type=503");
    sdk.export()
        .has("gen_ai.client.operation.duration_count", "", 2)
        .has("gen_ai.client.operation.duration_count", &chat, 1)
        .has("gen_ai.client.operation.duration_count", &embeddings, 1)
        .has("gen_ai.client.operation.time_to_first_chunk_count", &chat, 1)
        .has("gen_ai.client.token.usage_count", "", 2)
        .has("gen_ai.client.token.usage_sum", &format!("{chat} gen_ai.token.type=input"), 7)
        .has("gen_ai.client.token.usage_sum", &format!("{chat} gen_ai.token.type=output"), 2)
        .has("http_client_answers_total", "client=openai model=m-1 finish_reason=stop", 1);
    let instruments = sdk.instruments();
    let tokens = Vec::from_iter((0..14).map(|power| f64::from(4_u32.pow(power))));
    for (name, bounds) in [
        ("gen_ai.client.operation.duration", SECONDS),
        ("gen_ai.client.operation.time_to_first_chunk", SECONDS),
        ("gen_ai.client.token.usage", &tokens),
    ] {
        assert_follows_conventions(name, &instruments[name]);
        assert_eq!(instruments[name].bounds, bounds);
    }
}

#[test]
fn the_two_kinds_of_tokens_share_one_instruments_budget() {
    let builder = Metrics::builder().label("model", Source::handler()).trusted("model");
    let (sdk, meter) = Sdk::with_meter(builder.max_undeclared_values(2_000));
    let layer = meter.client_layer("openai", ["/{model}"]).unwrap().llm();
    let answer = r#"{"choices":[],"usage":{"prompt_tokens":7,"completion_tokens":2}}"#;
    for model in 0..1_500 {
        let response = ([("content-type", "application/json")], answer).into_response();
        call_through(&layer, call(&format!("POST /m{model}")), response);
    }
    sdk.export().has("gen_ai.client.token.usage_sum", "", 1_500 * 9);
}
