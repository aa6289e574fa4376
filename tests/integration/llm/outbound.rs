//! The calls of an `llm()` client.

use std::net::SocketAddr;

use axum::{
    Router,
    body::{Body, Bytes},
    http::{Request, StatusCode},
    routing::any,
};
use http_body_util::BodyExt;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use tower::{Layer, ServiceExt};
use tower_meter::{ClientLayer, Metrics, Source, names::*};

use super::{
    encodings::compress,
    reading::{DONE, TEXT, USAGE, stream_of},
};
use crate::support::*;

const TEMPLATES: [&str; 2] = ["/{answer}", "/models/{model}:generate"];
const FIRST_TOKEN_COUNT: &str = "http_client_time_to_first_token_seconds_count";

/// The path says how it answers.
async fn upstream() -> SocketAddr {
    const LAST: &str = r#"{"model":"small-1","choices":[{"finish_reason":"length"}],"usage":{
        "prompt_tokens":9,"completion_tokens":4,"completion_tokens_details":{"reasoning_tokens":1},
        "prompt_tokens_details":{"cached_tokens":5,"cache_write_tokens":2}}}"#;
    let events = |data: &[&str], then: &[Act]| {
        let acts = [&[Act::Send(stream_of(data).leak())], then].concat();
        any(async move |_: Bytes| scripted(&acts))
    };
    let packed =
        async |_: Bytes| ([("content-encoding", "gzip")], compress("gzip", &[LAST]).concat());
    let app = Router::new()
        .route("/stream", events(&[TEXT, TEXT, LAST, DONE], &[]))
        .route("/failure", events(&[TEXT, r#"{"error":"a"}"#], &[]))
        .route("/mistake", events(&[r#"{"error":{"code":400}}"#], &[]))
        .route("/silence", events(&[""], &[Act::Hang]))
        .route("/stall", events(&[TEXT], &[Act::Hang]))
        .route("/busy", any(async |_: Bytes| (StatusCode::TOO_MANY_REQUESTS, USAGE)))
        .fallback(packed);
    serve(app).await
}

fn measured() -> (Metrics, ClientLayer) {
    let metrics = Metrics::builder().build().unwrap();
    let layer = metrics.client_layer("models", TEMPLATES).unwrap().llm();
    (metrics, layer)
}

/// Makes a call such as `POST /stream` through hyper, and reads at most `frames` of its body.
async fn send(layer: &ClientLayer, upstream: SocketAddr, line: &str, frames: usize) {
    let (method, path) = line.split_once(' ').unwrap();
    let request = Request::builder().method(method).uri(format!("http://{upstream}{path}"));
    let client = layer.layer(Client::builder(TokioExecutor::new()).build_http());
    let mut body = client.oneshot(request.body(Body::empty()).unwrap()).await.unwrap().into_body();
    for _ in 0..frames {
        let Some(frame) = body.frame().await else { break };
        frame.unwrap();
    }
}

#[tokio::test]
async fn a_call_gives_every_series_under_the_model_that_answered() {
    let ((metrics, layer), upstream) = (measured(), upstream().await);
    for line in ["POST /stream", "POST /gzip"] {
        send(&layer, upstream, line, usize::MAX).await;
    }
    let (scrape, labels) = (Scrape::of(&metrics), "client=models route=/{answer} model=small-1");
    for (name, count) in [
        (CLIENT_REQUESTS, 2),
        ("http_client_request_duration_seconds_count", 2),
        (CLIENT_INPUT_TOKENS, 18),
        (CLIENT_CACHE_READ_TOKENS, 10),
        (CLIENT_CACHE_WRITE_TOKENS, 4),
        (CLIENT_OUTPUT_TOKENS, 8),
        (CLIENT_REASONING_TOKENS, 2),
        (FIRST_TOKEN_COUNT, 1),
        ("http_client_time_per_output_token_seconds_count", 1),
    ] {
        scrape.has(name, labels, count);
    }
    scrape.has(CLIENT_ANSWERS, &format!("{labels} finish_reason=length"), 2);
    scrape.has(CLIENT_INPUT_TOKENS, "method= status=", 18).lacks(INPUT_TOKENS, "");
}

#[tokio::test]
async fn the_body_decides_the_outcome() {
    let upstream = upstream().await;
    for (line, frames, labels, output) in [
        ("POST /failure", usize::MAX, "status=200 outcome=failed", 1.0),
        ("POST /mistake", usize::MAX, "status=200 outcome=rejected", 0.0),
        ("POST /silence", 1, "outcome=abandoned reason=cancelled", 0.0),
        ("POST /stall", 1, "outcome=good reason=cancelled", 1.0),
        ("POST /busy", usize::MAX, "status=429 outcome=rejected", 0.0),
        ("GET /failure", usize::MAX, "outcome=good", 0.0),
    ] {
        let (metrics, layer) = measured();
        send(&layer, upstream, line, frames).await;
        let scrape = Scrape::of(&metrics);
        scrape.has(CLIENT_REQUESTS, labels, 1);
        assert_eq!(scrape.sum(CLIENT_OUTPUT_TOKENS, ""), output, "{line}");
        assert_eq!(
            scrape.sum(UNREADABLE_ANSWERS, "client=models reason=no_usage"),
            output,
            "{line}"
        );
    }
}

#[tokio::test]
async fn a_client_without_llm_reads_nothing() {
    let metrics = Metrics::builder().build().unwrap();
    let layer = metrics.client_layer("plain", TEMPLATES).unwrap();
    send(&layer, upstream().await, "POST /failure", usize::MAX).await;
    let scrape = Scrape::of(&metrics);
    scrape.has(CLIENT_REQUESTS, "outcome=good model=", 1).lacks(CLIENT_OUTPUT_TOKENS, "");
}

#[tokio::test]
async fn a_calls_model_is_bounded_as_any_label_is() {
    let metrics = Metrics::builder()
        .label("model", Source::handler())
        .allow("model", ["large"])
        .strict("model")
        .build()
        .unwrap();
    let (layer, upstream) =
        (metrics.client_layer("models", TEMPLATES).unwrap().llm(), upstream().await);
    for line in ["POST /models/large:generate", "POST /models/junk:generate"] {
        send(&layer, upstream, line, usize::MAX).await;
    }
    let scrape = Scrape::of(&metrics);
    scrape.has(CLIENT_INPUT_TOKENS, "model=large", 9).has(CLIENT_INPUT_TOKENS, "model=_OTHER", 9);
}

#[tokio::test]
async fn a_default_label_named_model_stands_in_for_a_calls() {
    let metrics = Metrics::builder().default_label("model", "ours").build().unwrap();
    let layer = metrics.client_layer("models", TEMPLATES).unwrap().llm();
    send(&layer, upstream().await, "POST /stream", usize::MAX).await;
    Scrape::of(&metrics).has(CLIENT_INPUT_TOKENS, "model=ours", 9);
}

#[test]
fn a_name_that_the_app_has_taken_gives_a_warning() {
    for (label, warning) in [("model", "do not get their `model`"), ("finish_reason", "no effect")]
    {
        let metrics = Metrics::builder().default_label(label, "ours").build().unwrap();
        let warnings =
            warnings_during(|| _ = metrics.client_layer("models", TEMPLATES).unwrap().llm());
        assert!(matches!(&warnings[..], [only] if only.contains(warning)), "{warnings:?}");
    }
}

#[cfg(feature = "reqwest")]
mod through_reqwest {
    use reqwest::{Request, Response};
    use reqwest_middleware::{ClientBuilder, Middleware, Next, Result};

    use super::*;

    fn plain() -> ClientBuilder {
        ClientBuilder::new(reqwest::Client::builder().no_proxy().build().unwrap())
    }

    #[tokio::test]
    async fn the_model_is_the_templates_else_the_requests_else_the_answers() {
        let upstream = upstream().await;
        for (path, body, model) in [
            ("/models/large:generate", r#"{"model":"small"}"#, "large"),
            ("/stream", r#"{"messages":[{"model":"inner"}],"model":"small"}"#, "small"),
            ("/stream", "{}", "small-1"),
            ("/stream", "no JSON", "small-1"),
        ] {
            let (metrics, layer) = measured();
            let request = plain().with(layer).build().post(format!("http://{upstream}{path}"));
            request.body(body).send().await.unwrap().bytes().await.unwrap();
            Scrape::of(&metrics).has(CLIENT_INPUT_TOKENS, &format!("model={model}"), 9);
        }
    }

    /// Tries the path `/busy` first.
    struct Retry;

    #[async_trait::async_trait]
    impl Middleware for Retry {
        async fn handle(
            &self,
            request: Request,
            extensions: &mut axum::http::Extensions,
            next: Next<'_>,
        ) -> Result<Response> {
            let mut first = request.try_clone().unwrap();
            first.url_mut().set_path("/busy");
            assert_eq!(next.clone().run(first, extensions).await?.status(), 429);
            next.run(request, extensions).await
        }
    }

    #[tokio::test]
    async fn inside_a_retry_layer_each_attempt_counts_and_outside_it_only_the_last() {
        let (metrics, upstream) = (measured().0, upstream().await);
        let [outside, inside] =
            ["outside", "inside"].map(|name| metrics.client_layer(name, TEMPLATES).unwrap().llm());
        let client = plain().with(outside).with(Retry).with(inside).build();
        client
            .post(format!("http://{upstream}/stream"))
            .send()
            .await
            .unwrap()
            .bytes()
            .await
            .unwrap();
        Scrape::of(&metrics)
            .has(CLIENT_REQUESTS, "client=inside outcome=rejected", 1)
            .has(CLIENT_REQUESTS, "client=inside outcome=good", 1)
            .has(CLIENT_REQUESTS, "client=outside", 1)
            .has(CLIENT_INPUT_TOKENS, "client=inside", 9)
            .has(CLIENT_INPUT_TOKENS, "client=outside", 9);
    }
}
