//! A model server in the style of TensorFlow Serving: `cargo run --example model_server`.
//!
//! It predicts, streams tokens, and loads and unloads models while it runs. `ADDR` sets where it
//! listens, and `METRIC_DEFAULT_LABELS` holds a JSON object of labels.

use std::{
    collections::HashMap,
    convert::Infallible,
    env,
    error::Error,
    process::ExitCode,
    sync::{Arc, RwLock},
    time::{Duration, Instant},
};

use axum::{
    Extension, Json, Router,
    body::Bytes,
    extract::{Path, State},
    http::{Method, StatusCode},
    response::{
        IntoResponse, Response,
        sse::{Event, KeepAlive, Sse},
    },
    routing::{post, put},
};
use futures_util::{Stream, StreamExt, stream};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tower_http::compression::CompressionLayer;
use tower_meter::{
    BuildError, Metrics, Objective, RequestMetrics, Source,
    metrics::{Gauge, describe_gauge, gauge},
    names,
};

const PREDICT: &str = "/v1/models/{model}:predict";
const GENERATE: &str = "/v1/generate";
const RUNTIME: &str = "model_runtime_seconds";
const DEFAULT_SIGNATURE: &str = "serving_default";
const MAX_TOKENS: u32 = 10_000;
const MAX_INTERVAL_MS: u64 = 60_000;

struct Model {
    name: &'static str,
    signatures: &'static [Signature],
}

type Signature = (&'static str, fn(f64) -> f64);

/// The models that can be loaded.
const REPOSITORY: &[Model] = &[
    Model {
        name: "half_plus_two",
        signatures: &[(DEFAULT_SIGNATURE, |x| x / 2.0 + 2.0), ("double", |x| 2.0 * x)],
    },
    Model { name: "half_plus_three", signatures: &[(DEFAULT_SIGNATURE, |x| x / 2.0 + 3.0)] },
];
const DEFAULT_MODEL: &Model = &REPOSITORY[0];

#[tokio::main]
async fn main() -> ExitCode {
    serve().await.map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn install_metrics() -> Result<Metrics, BuildError> {
    let error_type = Source::response_callback(|response| {
        response.extensions.get().map(|ErrorType(name)| (*name).into())
    });
    // A model may take 5 s over any token, the first included. After 10 s it has stalled.
    let generation = Objective::new()
        .within(Duration::from_secs(5), 0.99)
        .stalled_after(Duration::from_secs(10))
        .on_routes([GENERATE]);
    let metrics = Metrics::builder()
        .objective(Objective::new())
        .objective(generation)
        .default_labels_from_env("METRIC_DEFAULT_LABELS")
        // axum cannot route a verb after a parameter, so the template is declared here.
        .route_templates([PREDICT])
        .label("model", Source::path_param("model"))
        .label("error_type", error_type)
        .trusted("error_type")
        .labels_for(names::IN_FLIGHT, ["route", "model"])
        .request_histogram(RUNTIME, "Time spent in the model.", [1e-5, 1e-4, 1e-3, 1e-2, 0.1, 1.0])
        .labels_for(RUNTIME, ["model", "signature"])
        .expire_idle_app_series(Duration::from_secs(120))
        .exemplars(true)
        .native_histograms(true)
        .install()?;
    describe_gauge!("model_load_seconds", "Time that the model took to load.");
    Ok(metrics)
}

async fn serve() -> Result<(), Box<dyn Error>> {
    let metrics = install_metrics()?;
    let models = Models { metrics: metrics.clone(), loaded: Arc::default() };
    models.load(DEFAULT_MODEL)?;

    let app = Router::new()
        .route("/v1/models/{call}", post(predict))
        .route(GENERATE, post(generate))
        .route("/v1/repository/{name}", put(load).delete(unload))
        .layer(metrics.layer())
        .route("/metrics", metrics.endpoint().layer(CompressionLayer::new()))
        .with_state(models);

    let wanted = env::var("ADDR").unwrap_or_else(|_| "127.0.0.1:3000".into());
    let listener = TcpListener::bind(&wanted)
        .await
        .map_err(|error| format!("cannot listen on {wanted} (set ADDR to change it): {error}"))?;
    let address = listener.local_addr()?;
    println!(
        "Listening on http://{address}\n\n\
         curl -d '{{\"instances\":[1.0,2.0]}}' http://{address}/v1/models/half_plus_two:predict\n\
         curl -d '{{\"tokens\":3,\"interval_ms\":100}}' http://{address}{GENERATE}\n\
         curl -X PUT http://{address}/v1/repository/half_plus_three\n\
         curl -X DELETE http://{address}/v1/repository/half_plus_three\n\
         curl http://{address}/metrics"
    );
    Ok(axum::serve(listener, app).await?)
}

/// The models that are being served.
#[derive(Clone)]
struct Models {
    metrics: Metrics,
    loaded: Arc<RwLock<HashMap<&'static str, Loaded>>>,
}

struct Loaded {
    model: &'static Model,
    /// Its series stays while this is held, and expires once the model is unloaded.
    _load_time: Gauge,
}

impl Models {
    fn get(&self, name: &str) -> Result<&'static Model, Refusal> {
        self.loaded.read().unwrap().get(name).map(|loaded| loaded.model).ok_or(Refusal::NoModel)
    }

    fn load(&self, model: &'static Model) -> Result<(), BuildError> {
        let start = Instant::now();
        // A real server would read the weights here.
        let elapsed = start.elapsed();

        let mut loaded = self.loaded.write().unwrap();
        // These declare the model and its signatures too, so that no flood can take their place.
        let name = ("model", model.name);
        self.metrics.declare_series(Method::POST, GENERATE, &[200, 499, 500], &[name])?;
        for (signature, _) in model.signatures {
            let labels = [name, ("signature", signature)];
            self.metrics.declare_series(Method::POST, PREDICT, &[200, 500], &labels)?;
        }
        let load_time = gauge!("model_load_seconds", self.metrics.labels(&[name])?);
        load_time.set(elapsed);
        loaded.insert(model.name, Loaded { model, _load_time: load_time });
        Ok(())
    }

    /// The series of the model go two minutes after their last count.
    fn unload(&self, name: &str) -> Result<(), Refusal> {
        let mut loaded = self.loaded.write().unwrap();
        loaded.remove(name).ok_or(Refusal::NoModel)?;
        self.metrics.retire("model", [name]).map_err(Refusal::Metrics)
    }
}

async fn load(State(models): State<Models>, Path(name): Path<String>) -> Result<(), Refusal> {
    let model = REPOSITORY.iter().find(|model| model.name == name).ok_or(Refusal::NoModel)?;
    models.load(model).map_err(Refusal::Metrics)
}

async fn unload(State(models): State<Models>, Path(name): Path<String>) -> Result<(), Refusal> {
    models.unload(&name)
}

#[derive(Deserialize)]
struct Predict {
    signature_name: Option<String>,
    instances: Vec<f64>,
}

async fn predict(
    request: RequestMetrics,
    State(models): State<Models>,
    Path(call): Path<String>,
    body: Bytes,
) -> Result<Json<Value>, Refusal> {
    let model = models.get(call.strip_suffix(":predict").ok_or(Refusal::NoModel)?)?;
    // The path has it already, unless the client wrote the colon as `%3A`.
    request.set_label("model", model.name);

    let Predict { signature_name, instances } = parse(&body)?;
    let named = signature_name.as_deref().filter(|name| !name.is_empty());
    let signature = named.unwrap_or(DEFAULT_SIGNATURE);
    request.set_signature(signature);
    let found = model.signatures.iter().find(|(name, _)| *name == signature);
    let (_, run) = found.ok_or(Refusal::NoSignature)?;

    let start = Instant::now();
    let predictions = Vec::from_iter(instances.into_iter().map(run));
    request.observe(RUNTIME, start.elapsed().as_secs_f64());
    Ok(Json(json!({ "predictions": predictions })))
}

#[derive(Deserialize)]
struct Generate {
    model: Option<String>,
    tokens: u32,
    /// How long the pretended model takes over each token.
    #[serde(default)]
    interval_ms: u64,
}

async fn generate(
    request: RequestMetrics,
    State(models): State<Models>,
    body: Bytes,
) -> Result<Sse<impl Stream<Item = Result<Event, Infallible>>>, Refusal> {
    let Generate { model, tokens, interval_ms } = parse(&body)?;
    let name = model.as_deref().unwrap_or(DEFAULT_MODEL.name);
    request.set_label("model", name);
    models.get(name)?;
    if tokens > MAX_TOKENS || interval_ms > MAX_INTERVAL_MS {
        return Err(Refusal::TooLong);
    }

    // A real server would run the model here.
    let generated = stream::iter(0..tokens).then(move |token| async move {
        tokio::time::sleep(Duration::from_millis(interval_ms)).await;
        token
    });
    let events = generated.map(move |token| {
        request.mark_tokens(1);
        if token + 1 == tokens {
            request.mark_complete();
        }
        Ok(Event::default().data(json!({ "token": token }).to_string()))
    });
    Ok(Sse::new(events).keep_alive(KeepAlive::default()))
}

/// Like TensorFlow Serving, it asks for no content type.
fn parse<T: DeserializeOwned>(body: &[u8]) -> Result<T, Refusal> {
    serde_json::from_slice(body).map_err(Refusal::BadJson)
}

enum Refusal {
    NoModel,
    NoSignature,
    BadJson(serde_json::Error),
    TooLong,
    Metrics(BuildError),
}

/// A response extension, which becomes the label `error_type`.
#[derive(Clone)]
struct ErrorType(&'static str);

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let (status, error_type, message) = match self {
            Self::NoModel => (StatusCode::NOT_FOUND, "no_model", "no such model".into()),
            Self::NoSignature => {
                (StatusCode::BAD_REQUEST, "no_signature", "no such signature".into())
            }
            Self::BadJson(error) => (StatusCode::BAD_REQUEST, "bad_json", error.to_string()),
            Self::TooLong => (
                StatusCode::BAD_REQUEST,
                "too_long",
                format!("tokens can be at most {MAX_TOKENS}, and interval_ms {MAX_INTERVAL_MS}"),
            ),
            Self::Metrics(error) => {
                (StatusCode::INTERNAL_SERVER_ERROR, "internal", error.to_string())
            }
        };
        let body = Json(json!({ "error": message }));
        (status, Extension(ErrorType(error_type)), body).into_response()
    }
}
