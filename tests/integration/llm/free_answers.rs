//! The example gateway gives no answer for nothing, whatever the path, method or moment of leaving.

use axum::{
    Router,
    body::Body,
    extract::Request,
    response::{IntoResponse, Response},
};
use futures_channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures_util::{StreamExt, future, stream};
use http_body_util::BodyExt;
use tower_http::compression::{CompressionLayer, predicate::SizeAbove};

use super::{answers::*, clients::*, reading::*};
use crate::support::*;

/// The price of the model `small` for a token of input and one of output.
const INPUT_PRICE: f64 = 1e-6;
const OUTPUT_PRICE: f64 = 4e-6;

/// The path as a lenient server sees it: decoded, in lower case, and without dots, parameters or
/// empty segments.
fn tidied(path: &str) -> String {
    let decoded = percent_encoding::percent_decode_str(path).decode_utf8_lossy().to_lowercase();
    let mut segments = Vec::new();
    for segment in decoded.split(['/', '\\']).map(|segment| segment.split(';').next().unwrap()) {
        match segment {
            "" | "." => {}
            ".." => _ = segments.pop(),
            _ => segments.push(segment),
        }
    }
    format!("/{}", segments.join("/"))
}

/// Gives a model's answer on any path but the free ones, to any method.
async fn lenient_upstream(request: Request) -> String {
    match tidied(request.uri().path()).as_str() {
        "/v1/models" | "/v1/messages/count_tokens" => "{}".into(),
        _ => Api::Chat.whole().to_string(),
    }
}

#[tokio::test]
async fn an_answer_is_refused_or_billed_on_any_path_and_method() {
    let upstream = serve(Router::new().fallback(lenient_upstream)).await;
    let gateway = Gateway::start(upstream);
    let (mut requests, mut answers) = (0, Vec::new());
    for method in ["POST", "GET", "PUT", "PATCH", "DELETE", "OPTIONS", "post"] {
        for path in [
            "/v1/chat/completions",
            "/v1/chat/completions?a=/../../models",
            "/v1/chat/%63ompletions",
            "/v1/chat%2Fcompletions",
            "/v1/chat/Completions",
            "/v1/chat/completions/",
            "/v1/chat/completions;a",
            "/v1/chat//completions",
            "//v1/chat/completions",
            "/v1/./chat/completions",
            "/v1/../api/generate",
            "/v1/models/../chat/completions",
            "/v1/models/..%2Fchat%2Fcompletions",
            "/v1/models/%2e%2e%5Cresponses%5Cresp_1",
            "/v1/messages/count_tokens/..",
            "/v1/messages/batches",
            "/v1/responses/resp_1",
            "/v1/audio/speech",
        ] {
            let line = format!("{method} {path}");
            let response = fetch(gateway.address, &line, r#"{"model":"small"}"#).await;
            requests += 1;
            if response.body().contains("Paris") {
                answers.push(line);
            } else {
                assert!(matches!(response.status().as_u16(), 404 | 405), "{line}: {response:?}");
            }
        }
    }
    for line in ["GET /v1/models", "POST /v1/messages/count_tokens"] {
        assert_eq!(fetch(gateway.address, line, "").await.body(), "{}");
        requests += 1;
    }
    assert_eq!(answers.len(), 2, "{answers:?}");
    // Each has 10 plain tokens of input, 20 from the cache and 5 of output.
    let cost = 2.0 * (12.0 * INPUT_PRICE + 5.0 * OUTPUT_PRICE);
    let scrape = gateway.scrape_after(requests).await;
    assert!((scrape.sum(COST, "usage=reported") - cost).abs() < 1e-12, "{}", scrape.text);
    scrape.lacks(COST, "usage=estimated");
}

/// What the upstream sends before it ends or goes silent. With `None` it sends not even a head.
type Script = Option<(String, Then)>;

/// A gateway whose upstream follows a script, and compresses its answer if it may.
struct Stage {
    gateway: Gateway,
    /// Has an item for each request that has reached the upstream.
    arrivals: UnboundedReceiver<()>,
}

impl Stage {
    async fn new(script: Script) -> Self {
        let (arrived, arrivals) = unbounded();
        let app = Router::new().fallback(async move |_: String| follow(script, arrived).await);
        let app = app.layer(CompressionLayer::new().compress_when(SizeAbove::new(0)));
        Self { gateway: Gateway::start(serve(app).await), arrivals }
    }
}

async fn follow(script: Script, arrived: UnboundedSender<()>) -> Response {
    arrived.unbounded_send(()).unwrap();
    let Some((body, then)) = script else { return future::pending().await };
    let silence = stream::pending().take(usize::from(then == Then::HangUp));
    Body::from_stream(stream::iter([Ok::<_, String>(body)]).chain(silence)).into_response()
}

/// Asks with a prompt of 1,000 tokens, reads all that the upstream sends, and leaves. Returns the
/// estimated cost.
async fn estimate(route: &str, script: Script, protocol: Protocol) -> f64 {
    let Stage { gateway, mut arrivals } = Stage::new(script.clone()).await;
    let prompt = format!(r#"{{"model":"small","prompt":"{}"}}"#, "word".repeat(1_000));
    let request = call(&format!("POST {route}")).header("accept-encoding", "gzip").body(prompt);
    let mut client = Client::connect(gateway.address, protocol).await;
    match script {
        None => tokio::select! {
            response = client.start(request.0) => panic!("{response:?}"),
            _ = arrivals.next() => {}
        },
        Some((sent, then)) => {
            let mut body = client.start(request.0).await.unwrap().into_body();
            let mut received = Vec::new();
            while received.len() < sent.len() || then == Then::End {
                let Some(frame) = body.frame().await else { break };
                received.extend(frame.unwrap().into_data().unwrap());
                assert!(sent.as_bytes().starts_with(&received), "the answer is not plain");
            }
        }
    }
    drop(client);
    let scrape = gateway.scrape_after(1).await;
    scrape.lacks(COST, "usage=reported").sum(COST, "usage=estimated")
}

#[tokio::test]
async fn an_answer_without_a_final_usage_is_billed_at_about_its_cost() {
    const CHAT: &str = "/v1/chat/completions";
    let chunk = |tokens| {
        let (id, text) = ("1".repeat(100), "word".repeat(tokens));
        format!(r#"{{"id":"{id}","choices":[{{"delta":{{"content":"{text}"}}}}]}}"#)
    };
    let token_by_token = stream_of(&[chunk(1).as_str(); 1_000]);
    let whole = format!(r#"{{"choices":[{{"message":{{"content":"{}"}}}}],"#, "word".repeat(1_000));
    let vectors = format!(r#"{{"data":[{{"embedding":[{}0]}}],"#, "0.5,".repeat(10_000));
    let delta = format!(r#"{{"type":"text_delta","text":"{}"}}"#, "word".repeat(20));
    let data = format!(r#"{{"type":"content_block_delta","index":0,"delta":{delta}}}"#);
    let in_twenties = format!("event: content_block_delta\ndata: {data}\n\n").repeat(50);
    let cases = [
        // The client did not ask for the usage.
        (CHAT, Some((token_by_token.clone() + &stream_of(&[DONE]), Then::End)), 1_000.0),
        // It leaves just before the usage.
        (CHAT, Some((token_by_token, Then::HangUp)), 1_000.0),
        (CHAT, Some((stream_of(&[&chunk(1_000)]), Then::HangUp)), 1_000.0),
        ("/v1/messages", Some((in_twenties, Then::HangUp)), 1_000.0),
        (CHAT, Some((whole, Then::HangUp)), 1_000.0),
        ("/v1/embeddings", Some((vectors, Then::HangUp)), 0.0),
        // It leaves before the first token, or before the head.
        (CHAT, Some((PING.into(), Then::HangUp)), 0.0),
        (CHAT, None, 0.0),
    ];
    for (number, (route, script, output)) in cases.into_iter().enumerate() {
        for protocol in PROTOCOLS {
            let cost = 1_000.0 * INPUT_PRICE + output * OUTPUT_PRICE;
            let share = estimate(route, script.clone(), protocol).await / cost;
            assert!((0.9..1.1).contains(&share), "case {number} in {protocol:?}: {share}");
        }
    }
}

#[tokio::test]
async fn a_failure_in_place_of_an_answer_is_not_billed() {
    let error = Some((Api::Chat.events().error, Then::End));
    assert_eq!(estimate("/v1/chat/completions", error, Protocol::Http1).await, 0.0);
}

#[tokio::test]
async fn a_compressed_prompt_is_refused_since_its_size_says_nothing() {
    let gateway = Gateway::start(serve(Router::new().fallback(lenient_upstream)).await);
    let request = call("POST /v1/chat/completions").header("content-encoding", "gzip").body("a");
    let mut client = Client::connect(gateway.address, Protocol::Http1).await;
    assert_eq!(client.send(request.0).await.unwrap().status(), 415);
}
