//! The examples that the dashboard is tried on, and traffic that gives each panel data.

use std::{future::pending, net::SocketAddr, process::Command, time::Duration};

use axum::{
    Router,
    body::Body,
    extract::Request,
    http::{Response, StatusCode},
    routing::{get, post},
};
use serde_json::json;
use tokio::time::timeout;
use tower::{Layer, ServiceExt, service_fn};
use tower_meter::Metrics;

use crate::support::*;

pub struct Apps {
    model_server: Example,
    gateway: Example,
    shop: Example,
    /// A meter in this process, for the outbound calls that no example makes.
    caller: Metrics,
    /// Each job, and where its metrics are.
    pub jobs: [(&'static str, SocketAddr); 4],
}

impl Apps {
    pub async fn start() -> Self {
        let backend = format!("http://{}", serve(backend()).await);
        let run = |name| {
            let mut command = Command::new(build_example(name));
            command.envs([("UPSTREAM", &backend), ("WAREHOUSE_URL", &backend)]);
            command.env("METRICS_ADDR", "127.0.0.1:0").env_remove("METRIC_DEFAULT_LABELS");
            Example::run(&mut command).unwrap()
        };
        let [model_server, gateway, mut shop] = ["model_server", "llm_gateway", "service"].map(run);
        let line = shop.next_line();
        let private = line.trim_start_matches("Metrics on http://").trim_end_matches("/metrics");
        let caller = Metrics::builder().build().unwrap();
        let jobs = [
            ("model_server", model_server.address),
            ("gateway", gateway.address),
            ("shop", private.parse().unwrap()),
            ("caller", serve(Router::new().route("/metrics", caller.endpoint())).await),
        ];
        Self { model_server, gateway, shop, caller, jobs }
    }

    /// Each call sends the same requests.
    pub async fn send_traffic(&self) {
        let predict = "POST /v1/models/half_plus_two:predict";
        let chat = r#"{"model":"small","stream":true}"#;
        for (app, line, body, status) in [
            (&self.model_server, predict, r#"{"signature_name":"double","instances":[1]}"#, 200),
            (&self.model_server, predict, r#"{"signature_name":"junk","instances":[1]}"#, 400),
            (&self.model_server, "POST /v1/generate", r#"{"tokens":3,"interval_ms":5}"#, 200),
            (&self.gateway, "POST /v1/messages", chat, 200),
            (&self.gateway, "POST /v1/chat/completions", chat, 200),
            (&self.shop, "GET /api/items/7", "", 502),
        ] {
            let request = call(line)
                .header("authorization", "Bearer demo")
                .header("content-type", "application/json")
                .header("traceparent", format!("00-{TRACE_ID}-00f067aa0ba902b7-01"));
            let mut client = Client::connect(app.address, Protocol::Http1).await;
            assert_eq!(client.send(request.body(body).0).await.unwrap().status(), status, "{line}");
        }
        self.hang_up_on_a_stream().await;
        self.call_out().await;
    }

    async fn hang_up_on_a_stream(&self) {
        let request = call("POST /v1/generate").body(r#"{"tokens":9,"interval_ms":60000}"#);
        let mut client = Client::connect(self.model_server.address, Protocol::Http1).await;
        client.start(request.0).await.unwrap();
    }

    /// The client `grpc` gets `Unavailable`, `dropped` is given up on, and `healthy` gets a 200.
    async fn call_out(&self) {
        let backend = service_fn(async |request: Request| match request.uri().path() {
            "/healthy" => Response::builder().body(Body::empty()),
            "/dropped" => pending().await,
            _ => Response::builder()
                .header("content-type", "application/grpc")
                .header("grpc-status", "14")
                .body(Body::empty()),
        });
        for (client, request) in [
            ("healthy", call("GET /healthy")),
            ("dropped", call("GET /dropped")),
            ("grpc", call("POST /shop.Stock/Get").header("content-type", "application/grpc")),
        ] {
            let layer = self.caller.client_layer(client, ["/healthy", "/dropped"]).unwrap();
            let answer =
                timeout(Duration::from_millis(150), layer.layer(backend).oneshot(request.0));
            assert_eq!(answer.await.is_err(), client == "dropped");
        }
    }
}

/// A warehouse that fails, and a model whose answers have every kind of token between them.
pub fn backend() -> Router {
    let chat = [
        json!({"choices": [{"index": 0, "delta": {"content": "a"}}]}),
        json!({"choices": [{"index": 0, "delta": {"content": "b"}, "finish_reason": "stop"}]}),
        json!({"model": "large", "choices": [], "usage": {
            "prompt_tokens": 9, "completion_tokens": 5,
            "completion_tokens_details": {"reasoning_tokens": 3},
        }}),
    ];
    let chat =
        String::from_iter(chat.map(|event| format!("data: {event}\n\n"))) + "data: [DONE]\n\n";
    let message = json!({"type": "message", "content": [], "stop_reason": "end_turn", "usage": {
        "input_tokens": 1, "output_tokens": 2,
        "cache_read_input_tokens": 3, "cache_creation_input_tokens": 4,
    }});
    let chat = &*chat.leak();
    let events =
        async move || ([("content-type", "text/event-stream")], scripted(&[Act::Send(chat)]));
    Router::new()
        .route("/stock/{item}", get(StatusCode::SERVICE_UNAVAILABLE))
        .route("/v1/chat/completions", post(events))
        .route("/v1/messages", post(axum::Json(message)))
}
