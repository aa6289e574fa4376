//! The example gateway, in front of a mock upstream.

use std::{collections::BTreeMap, process::Command};

use axum::{
    Json, Router,
    extract::Request,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use http_body_util::BodyExt;
use serde_json::{Value, json};

use super::{answers::*, clients::*, exchange::asking, *};
use crate::support::*;

fn upstream() -> Router {
    let add = |app: Router, api: Api| {
        app.route(api.route(), post(async move |Json(request)| answer(api, request)))
    };
    let embed = async |_: Json<Value>| Json(embeddings());
    APIS.into_iter().fold(Router::new(), add).route("/v1/embeddings", post(embed))
}

fn answer(api: Api, request: Value) -> Response {
    if request["stream"] != true {
        return Json(api.whole()).into_response();
    }
    let events = api.events().all().leak();
    // OpenAI's client hangs up at `[DONE]`. A stream that stays open makes sure that it is first.
    let stays_open = events.ends_with("[DONE]\n\n").then_some(Act::Hang);
    let acts = Vec::from_iter([Act::Send(events)].into_iter().chain(stays_open));
    ([("content-type", "text/event-stream")], scripted(&acts)).into_response()
}

#[tokio::test]
#[ignore = "needs the Python packages in tests/requirements.txt"]
async fn the_gateway_counts_what_the_real_clients_are_told() {
    for told in check_against_clients(serve(upstream()).await).await {
        let output_tokens = if told.route == "/v1/embeddings" { 0 } else { 5 };
        assert_eq!((told.input_tokens, told.output_tokens), (30, output_tokens), "{told:?}");
        assert_eq!(told.text.starts_with("Paris\n\ndata: [DONE]"), output_tokens > 0, "{told:?}");
    }
}

#[tokio::test]
async fn the_gateway_streams_and_reads_answers_in_either_protocol() {
    let gateway = Gateway::start(serve(upstream()).await);
    for protocol in PROTOCOLS {
        let mut client = Client::connect(gateway.address, protocol).await;
        let request = |stream| {
            let request = call("POST /v1/chat/completions");
            let body = json!({ "model": "small", "stream": stream }).to_string();
            request.header("content-type", "application/json").body(body).0
        };
        let whole = client.send(request(false)).await.unwrap();
        assert_eq!(whole.body(), &Api::Chat.whole().to_string());
        let mut body = client.start(request(true)).await.unwrap().into_body();
        let mut received = Vec::new();
        while received != Api::Chat.events().all().as_bytes() {
            received.extend(body.frame().await.unwrap().unwrap().into_data().unwrap());
        }
    }
    let scrape = gateway.scrape_after(4).await;
    scrape.has(INPUT, "model=small", 120).has(OUTPUT, "model=small", 20).has(FIRST_TOKEN, "", 2);
    assert_eq!(scrape.sum(INCOMPLETE, ""), 0.0);
}

#[tokio::test]
async fn the_gateway_bills_each_of_a_thousand_tenants() {
    let gateway = Gateway::start(serve(upstream()).await);
    let mut client = Client::connect(gateway.address, Protocol::Http1).await;
    for tenant in 0..1_000 {
        let request = asking("/v1/messages", "small").header("x-tenant", tenant.to_string());
        client.send(request.0).await.unwrap();
    }
    let scrape = gateway.scrape_after(1_000).await;
    assert_eq!(scrape.count(COST, "model=small usage=reported"), 1_000);
    // 10 plain tokens of input, 15 from the cache, 5 into it, and 5 of output.
    let cost = (10.0 + 15.0 * 0.1 + 5.0 * 1.25 + 5.0 * 4.0) / 1e6;
    for tenant in [0, 999] {
        assert!((scrape.sum(COST, &format!("tenant={tenant}")) - cost).abs() < 1e-12);
    }
    scrape.lacks(OVERFLOW, "").has(DURATION_COUNT, "tenant=", 1_000);
}

#[tokio::test]
async fn the_gateway_forwards_all_but_the_headers_of_a_connection() {
    let echo = async |request: Request| {
        let headers =
            request.headers().iter().map(|(name, value)| (name.as_str(), value.to_str().ok()));
        let seen =
            json!({ "uri": request.uri().to_string(), "headers": BTreeMap::from_iter(headers) });
        ([("connection", "x-hop"), ("x-hop", "1"), ("x-request-id", "7")], Json(seen))
    };
    let upstream = serve(Router::new().route("/v1/models", get(echo))).await;
    let gateway = Gateway::start(upstream);
    let request = call("GET /v1/models?limit=1").header("authorization", "Bearer key");
    let request = request.header("connection", "keep-alive, X-Hop").header("x-hop", "1");
    let mut client = Client::connect(gateway.address, Protocol::Http1).await;
    let response = client.send(request.header("te", "trailers").0).await.unwrap();

    let headers = json!({
        "accept-encoding": "identity",
        "authorization": "Bearer key",
        "host": upstream.to_string(),
    });
    let seen = serde_json::from_str::<Value>(response.body()).unwrap();
    assert_eq!(seen, json!({ "uri": "/v1/models?limit=1", "headers": headers }));
    assert_eq!(response.headers()["x-request-id"], "7");
    assert!(!response.headers().contains_key("x-hop"));
}

#[tokio::test]
async fn an_upstream_that_does_not_answer_is_a_502() {
    let (listener, upstream) = listen().await;
    tokio::spawn(async move { while listener.accept().await.is_ok() {} });
    let gateway = Gateway::start(upstream);
    let response = fetch(gateway.address, "POST /v1/messages", r#"{"model":"small"}"#).await;
    assert_eq!(response.status(), 502);
    gateway.scrape_after(1).await.has(REQUESTS, "status=502 model=small", 1);
}

#[test]
fn the_gateway_refuses_an_upstream_that_it_cannot_use() {
    for url in ["", "https://127.0.0.1:1", "http://127.0.0.1:1/v1"] {
        let mut command = Command::new(build_example("llm_gateway"));
        let output = output_of(command.env("ADDR", "127.0.0.1:0").env("UPSTREAM", url), b"");
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && error.contains("UPSTREAM") && error.contains(url));
    }
}
