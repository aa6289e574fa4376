//! Calls the server at the URL given with async-openai, through `client_layer(..)?.llm()`, and checks
//! that the metrics agree with what the SDK was told.

use std::{env, error::Error};

use async_openai::{
    Client,
    config::OpenAIConfig,
    error::OpenAIError,
    middleware::{HttpRequestFactory, retry::OpenAIRetryLayer},
    types::{
        chat::{
            ChatCompletionRequestUserMessage, ChatCompletionStreamOptions, CompletionUsage,
            CreateChatCompletionRequestArgs,
        },
        embeddings::CreateEmbeddingRequestArgs,
    },
};
use futures_util::TryStreamExt;
use reqwest_middleware::{ClientBuilder, ClientWithMiddleware};
use tower::ServiceBuilder;
use tower_meter::{Metrics, names};

const CHAT: &str = "/v1/chat/completions";
const EMBEDDINGS: &str = "/v1/embeddings";

/// The SDK, with its own retries around `http`.
fn sdk(config: OpenAIConfig, http: ClientWithMiddleware) -> Client<OpenAIConfig> {
    let send = move |factory: HttpRequestFactory| {
        let http = http.clone();
        async move {
            http.execute(factory.build().await?).await.map_err(|error| match error {
                reqwest_middleware::Error::Reqwest(error) => OpenAIError::Reqwest(error),
                other => OpenAIError::Boxed(other.into()),
            })
        }
    };
    let service = ServiceBuilder::new().layer(OpenAIRetryLayer::default()).service_fn(send);
    Client::with_config(config).with_http_service(service)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let url = env::args().nth(1).ok_or("give the server's URL")?;
    let metrics = Metrics::builder().build()?;
    let layer = metrics.client_layer("llama", [CHAT, EMBEDDINGS])?.llm();
    let http = ClientBuilder::new(reqwest::Client::builder().no_proxy().build()?).with(layer);
    let config = OpenAIConfig::new().with_api_base(format!("{url}/v1")).with_api_key("none");
    let client = sdk(config, http.build());

    let mut request = CreateChatCompletionRequestArgs::default();
    let question = ChatCompletionRequestUserMessage::from("Tell me a long story.");
    request
        .model("small")
        .messages([question.into()])
        .max_completion_tokens(8_u32)
        .temperature(0.0);
    let whole = client.chat().create(request.build()?).await?.usage.ok_or("no usage")?;
    let options =
        ChatCompletionStreamOptions { include_usage: Some(true), include_obfuscation: None };
    let stream = client.chat().create_stream(request.stream_options(options).build()?).await?;
    let mut chunks = stream.try_collect::<Vec<_>>().await?;
    let streamed = chunks.pop().and_then(|chunk| chunk.usage).ok_or("no usage in the stream")?;
    let request = CreateEmbeddingRequestArgs::default().model("small").input("Paris").build()?;
    let embedded = client.embeddings().create(request).await?.usage;

    let cached = |usage: &CompletionUsage| {
        usage.prompt_tokens_details.as_ref().and_then(|details| details.cached_tokens).unwrap_or(0)
    };
    let chat = [("route", CHAT)];
    for (name, labels, told) in [
        (names::CLIENT_REQUESTS, [("outcome", "good")], 3),
        (names::CLIENT_INPUT_TOKENS, chat, whole.prompt_tokens + streamed.prompt_tokens),
        (names::CLIENT_OUTPUT_TOKENS, chat, whole.completion_tokens + streamed.completion_tokens),
        (names::CLIENT_CACHE_READ_TOKENS, chat, cached(&whole) + cached(&streamed)),
        (names::CLIENT_INPUT_TOKENS, [("route", EMBEDDINGS)], embedded.prompt_tokens),
        (names::CLIENT_ANSWERS, [("finish_reason", "length")], 2),
        ("http_client_time_to_first_token_seconds_count", chat, 1),
        ("http_client_time_per_output_token_seconds_count", chat, 1),
    ] {
        let counted = metrics.value(name, &[labels[0], ("client", "llama"), ("model", "small")]);
        assert!(told > 0 && counted == f64::from(told), "{name}: {told}\n{}", metrics.render());
        println!("{name} {labels:?}: {told}");
    }
    Ok(())
}
