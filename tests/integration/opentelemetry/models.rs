//! Language models, under the conventions for GenAI.

use std::time::Duration;

use axum::{
    Router,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::any,
};
use tower_meter::{Metrics, Objective};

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

#[test]
fn a_model_servers_metrics_follow_the_conventions() {
    let builder = Metrics::builder()
        .default_label("provider", "vllm")
        .llm_routes(["/v1/chat/completions", "/v1/embeddings"]);
    let (sdk, meter) = Sdk::with_meter(builder);
    let app = measured(model_server(), &meter);
    let others = [call("POST /health"), call("GET /v1/embeddings")];
    let asked = [ask("/v1/chat/completions"), ask("/v1/embeddings")];
    on_paused_clock(async {
        for request in asked.into_iter().chain(others) {
            request.send(&app).await;
        }
    });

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
    let _clock = TestClock::stop();
    let open = rig.start(call("POST /a")).stream(200);
    TestClock::advance(Duration::from_millis(250));
    open.mark_tokens(1);
    open.end();
    let unknown = "gen_ai.operation.name=_OTHER gen_ai.provider.name=_OTHER";
    let export = sdk.export();
    export.has("gen_ai.server.request.duration_count", unknown, 1);
    export.has("gen_ai.server.time_to_first_token_sum", unknown, 0.25);
}

const INFERENCE: &str = "gen_ai.client.inference";
const EMBEDDINGS: &str = "gen_ai.client.embeddings";
const TOKEN: Act = Act::Send("data: {\"choices\":[{\"delta\":{\"content\":\"a\"}}]}\n\n");

fn json(answer: &'static str) -> Response {
    ([("content-type", "application/json")], answer).into_response()
}

fn events(acts: &[Act]) -> Response {
    ([("content-type", "text/event-stream")], scripted(acts)).into_response()
}

/// The SDK of a client `openai`, whose calls to these paths have had these responses.
fn after_calls(calls: impl IntoIterator<Item = (&'static str, Response)>) -> Sdk {
    let (sdk, meter) = Sdk::with_meter(Metrics::builder());
    let templates = ["/chat/completions", "/messages", "/embeddings", "/{model}/chat/completions"];
    let layer = meter.client_layer("openai", templates).unwrap().llm();
    for (path, response) in calls {
        call_through(&layer, call(&format!("POST https://example.com{path}")), response);
    }
    sdk
}

#[test]
fn calls_for_inference_follow_the_conventions() {
    let usage = Act::Send(
        "data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}],\"usage\":{\
         \"prompt_tokens\":7,\"completion_tokens\":5,\
         \"completion_tokens_details\":{\"reasoning_tokens\":3}}}\n\ndata: [DONE]\n\n",
    );
    let message = r#"{"type":"message","content":[],"stop_reason":"end_turn","usage":{
        "input_tokens":1,"output_tokens":2,
        "cache_read_input_tokens":30,"cache_creation_input_tokens":40}}"#;
    let sdk = after_calls([
        ("/chat/completions", events(&[TOKEN, usage])),
        ("/messages", json(message)),
        ("/messages", StatusCode::TOO_MANY_REQUESTS.into_response()),
    ]);

    let chat = "gen_ai.provider.name=openai gen_ai.operation.name=chat \
                server.address=example.com server.port=443";
    let (export, instruments) = (sdk.export(), sdk.instruments());
    export
        .has(&format!("{INFERENCE}.duration_count"), &format!("{chat} error.type="), 2)
        .has(&format!("{INFERENCE}.duration_count"), &format!("{chat} error.type=429"), 1)
        .has(&format!("{INFERENCE}.time_to_first_chunk_count"), chat, 1)
        .has(&format!("{INFERENCE}.usage.input_tokens"), "gen_ai.token.modality=unknown", 78)
        .has("http_client_answers_total", "client=openai finish_reason=stop", 2);
    for (kind, tokens) in [
        ("input", 78),
        ("output", 7),
        ("cache_read.input", 30),
        ("cache_write.input", 40),
        ("reasoning.output", 3),
    ] {
        let name = format!("{INFERENCE}.usage.{kind}_tokens");
        export.has(&name, chat, tokens);
        assert_follows_conventions(&name, &instruments[&name]);
    }
    for name in ["duration", "time_to_first_chunk"].map(|name| format!("{INFERENCE}.{name}")) {
        assert_follows_conventions(&name, &instruments[&name]);
        assert_eq!(instruments[&name].bounds, SECONDS);
    }
    assert_eq!(instruments.keys().filter(|name| name.starts_with("gen_ai.")).count(), 7);
}

#[test]
fn calls_for_embeddings_have_metrics_of_their_own() {
    let answer = r#"{"object":"list","data":[{"object":"embedding","embedding":[0.5]}],
        "usage":{"prompt_tokens":8,"total_tokens":8}}"#;
    let sdk = after_calls([
        ("/embeddings", json(answer)),
        ("/embeddings", StatusCode::SERVICE_UNAVAILABLE.into_response()),
    ]);

    let (duration, tokens) =
        (format!("{EMBEDDINGS}.duration"), format!("{EMBEDDINGS}.operation.input_tokens"));
    sdk.export()
        .has(&format!("{duration}_count"), "gen_ai.operation.name=embeddings", 2)
        .has(&format!("{tokens}_sum"), "error.type=", 8)
        .has(&format!("{tokens}_count"), "error.type=503", 1)
        .has(&format!("{tokens}_sum"), "error.type=503", 0);
    let instruments = sdk.instruments();
    let powers_of_four = Vec::from_iter((0..14).map(|power| f64::from(4_u32.pow(power))));
    for (name, bounds) in [(duration, SECONDS), (tokens, &powers_of_four)] {
        assert_follows_conventions(&name, &instruments[&name]);
        assert_eq!(instruments[&name].bounds, bounds);
    }
    assert!(!instruments.keys().any(|name| name.starts_with(INFERENCE)));
}

#[test]
fn a_count_of_events_is_not_reported_as_usage() {
    let sdk = after_calls([(
        "/chat/completions",
        events(&[TOKEN, TOKEN, Act::Send("data: [DONE]\n\n")]),
    )]);
    sdk.export()
        .has(&format!("{INFERENCE}.duration_count"), "", 1)
        .lacks(&format!("{INFERENCE}.usage.output_tokens"), "")
        .has("http_metrics_unreadable_answers_total", "reason=no_usage", 1);
}

#[test]
fn the_answers_model_is_never_taken_for_the_requests() {
    let answer =
        r#"{"model":"m-1","choices":[],"usage":{"prompt_tokens":7,"completion_tokens":2}}"#;
    let sdk =
        after_calls(["/chat/completions", "/m/chat/completions"].map(|to| (to, json(answer))));
    let export = sdk.export();
    for (name, each) in [("duration_count", 1), ("usage.input_tokens", 7)] {
        for models in [
            "gen_ai.request.model= gen_ai.response.model=m-1",
            "gen_ai.request.model=m gen_ai.response.model=",
        ] {
            let attributes = format!("{models} gen_ai.operation.name=chat");
            export.has(&format!("{INFERENCE}.{name}"), &attributes, each);
        }
    }
}

#[test]
fn a_client_that_calls_no_model_has_no_metric_of_one() {
    let (sdk, meter) = Sdk::with_meter(Metrics::builder());
    let layer = meter.client_layer("plain", ["/embeddings"]).unwrap();
    call_through(&layer, call("POST /embeddings"), json("{}"));
    assert!(!sdk.instruments().keys().any(|name| name.starts_with("gen_ai.")));
}
