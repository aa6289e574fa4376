//! Servers under the layer orders that the manual shows.

use std::{
    convert::Infallible,
    future::pending,
    sync::mpsc::{Receiver, channel},
    time::Duration,
};

use axum::{
    Router,
    body::{Body, to_bytes},
    error_handling::HandleErrorLayer,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::post,
};
use futures_util::stream;
use http_body_util::BodyExt;
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
    service::TowerToHyperService,
};
use tokio::{
    io::{DuplexStream, duplex},
    sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel},
    time::sleep,
};
use tonic::{Status, service::RecoverErrorLayer};
use tower::{ServiceBuilder, limit::GlobalConcurrencyLimitLayer, timeout::error::Elapsed};
use tower_http::{
    catch_panic::CatchPanicLayer,
    compression::CompressionLayer,
    cors::CorsLayer,
    decompression::RequestDecompressionLayer,
    timeout::{RequestBodyTimeoutLayer, TimeoutError, TimeoutLayer},
};
use tower_meter::{Ended, Metrics, Objective, RequestBodyLayer, Source};

use crate::support::{Act::*, health::health, *};

pub const TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stack {
    Axum,
    AxumWithoutObjective,
    /// With a limit on each pause of an upload, outside the layer.
    AxumWithBodyTimeout,
    /// With hyper's own request body.
    Hyper,
    /// Its timeout is answered with 503. That is not among `ALL`, since a body that is whole at the
    /// last moment then looks like one that the handler has failed at once.
    HyperWith503,
    Tonic,
}

impl Stack {
    pub const ALL: [Self; 5] = [
        Self::Axum,
        Self::AxumWithoutObjective,
        Self::AxumWithBodyTimeout,
        Self::Hyper,
        Self::Tonic,
    ];
}

pub struct Server {
    pub metrics: Metrics,
    connections: UnboundedSender<DuplexStream>,
    endings: Receiver<(u16, String)>,
}

impl Server {
    pub fn start(stack: Stack) -> Self {
        let ((ended, endings), (connections, mut incoming)) = (channel(), unbounded_channel());
        let mut builder = Metrics::builder().llm_routes(["/chat"]).on_end(move |end: &Ended| {
            let _ = ended.send((end.status().as_u16(), end.outcome().to_string()));
        });
        builder =
            builder.label("model", Source::json_field("model").on_routes(["/predict", "/chat"]));
        if stack != Stack::AxumWithoutObjective {
            builder = builder.objective(Objective::new());
        }
        if matches!(stack, Stack::Hyper | Stack::HyperWith503) {
            builder = builder.route_templates(["/predict", "/chat", "/{bucket}/{key}", "/{other}"]);
        }
        let metrics = builder.build().unwrap();
        match stack {
            Stack::Tonic => {
                let layers = ServiceBuilder::new()
                    .layer(metrics.layer())
                    .layer(RequestBodyLayer::new())
                    .layer(RecoverErrorLayer::new())
                    .map_err(|error: BoxError| match error.is::<Elapsed>() {
                        true => Status::deadline_exceeded("timed out").into(),
                        false => error,
                    })
                    .timeout(TIMEOUT)
                    .layer(CatchPanicLayer::custom(|_| {
                        Status::internal("panic").into_http::<tonic::body::Body>()
                    }));
                let incoming = stream::poll_fn(move |cx| {
                    incoming.poll_recv(cx).map(|next| next.map(Ok::<_, Infallible>))
                });
                let server =
                    tonic::transport::Server::builder().layer(layers).add_service(health());
                tokio::spawn(server.serve_with_incoming(incoming));
            }
            Stack::Hyper | Stack::HyperWith503 => {
                let status = if stack == Stack::Hyper { 504 } else { 503 };
                let service = ServiceBuilder::new()
                    .layer(metrics.layer())
                    .layer(RequestBodyLayer::new())
                    .layer(HandleErrorLayer::new(async move |_| {
                        StatusCode::from_u16(status).unwrap()
                    }))
                    .timeout(TIMEOUT)
                    .service(routes());
                tokio::spawn(accept(incoming, boxed(service)));
            }
            _ => {
                let mut app = routes()
                    .layer(GlobalConcurrencyLimitLayer::new(64))
                    .layer(TimeoutLayer::with_status_code(StatusCode::GATEWAY_TIMEOUT, TIMEOUT))
                    .layer(CatchPanicLayer::new())
                    .layer(metrics.layer())
                    .layer(RequestDecompressionLayer::new())
                    .layer(CompressionLayer::new())
                    .layer(CorsLayer::permissive());
                if stack == Stack::AxumWithBodyTimeout {
                    app = app.layer(RequestBodyTimeoutLayer::new(TIMEOUT / 3));
                }
                tokio::spawn(accept(incoming, boxed(app.with_state(()))));
            }
        }
        Self { metrics, connections, endings }
    }

    /// The pipe is so narrow that a client which does not read holds the response up.
    pub fn connect(&self) -> DuplexStream {
        let (client, server) = duplex(64);
        self.connections.send(server).unwrap();
        client
    }

    /// The status and the outcome of each request that has ended since the last call.
    pub fn endings(&self) -> Vec<(u16, String)> {
        self.endings.try_iter().collect()
    }
}

async fn accept(mut incoming: UnboundedReceiver<DuplexStream>, app: BoxedApp) {
    while let Some(pipe) = incoming.recv().await {
        let service = TowerToHyperService::new(app.clone());
        tokio::spawn(async move {
            let server = auto::Builder::new(TokioExecutor::new());
            let _ = server.serve_connection(TokioIo::new(pipe), service).await;
        });
    }
}

fn routes() -> Router {
    let store = async |body| read(body).await.map(|_| Response::new(Body::from("stored")));
    let proxy = async |body| to_bytes(body, 1_000).await.or(Err(StatusCode::BAD_GATEWAY));
    let healthy = Router::new()
        .route("/predict", post(predict))
        .route("/chat", post(chat))
        .route("/proxy", post(proxy))
        .route("/echo", post(async |body: Body| body))
        .route("/{bucket}/{key}", post(store));

    let hang = async |body| {
        let _ = read(body).await;
        pending::<()>().await;
    };
    let unavailable = async |body| read(body).await.and(Ok(StatusCode::SERVICE_UNAVAILABLE));
    let proxy_fails = async |body| {
        let _ = tokio::time::timeout(TIMEOUT / 2, read(body)).await;
        StatusCode::BAD_GATEWAY
    };
    // Its upstream takes two pieces, and no more.
    let proxy_hangs = async |mut body: Body| {
        let _ = (body.frame().await, body.frame().await);
        pending::<()>().await;
    };
    healthy
        .route("/hang", post(hang))
        .route("/hang-unread", post(pending::<()>))
        .route(
            "/gateway-timeout",
            post(async |body| read(body).await.and(Ok(StatusCode::GATEWAY_TIMEOUT))),
        )
        .route("/unavailable", post(unavailable))
        .route("/proxy-fails", post(proxy_fails))
        .route("/proxy-hangs", post(proxy_hangs))
}

/// Reads the body, works for a moment, and tells whether the body names the one real model.
async fn read(body: Body) -> Result<bool, StatusCode> {
    let bytes = to_bytes(body, 1_000).await.map_err(|error| {
        let mut causes =
            std::iter::successors(Some(&error as &dyn std::error::Error), |e| e.source());
        match causes.any(|cause| cause.is::<TimeoutError>()) {
            true => StatusCode::REQUEST_TIMEOUT,
            false => StatusCode::BAD_REQUEST,
        }
    })?;
    sleep(Duration::from_millis(20)).await;
    let json = serde_json::from_slice::<serde_json::Value>(&bytes);
    Ok(json.or(Err(StatusCode::BAD_REQUEST))?["model"] == "real")
}

async fn predict(body: Body) -> Result<&'static str, StatusCode> {
    read(body).await?.then_some("0.93").ok_or(StatusCode::NOT_FOUND)
}

/// Answers 200 at once, and refuses an unknown model only in the stream.
async fn chat(body: Body) -> Result<impl IntoResponse, StatusCode> {
    const TOKEN: &str = "data: {\"choices\":[{\"delta\":{\"content\":\"Hi\"}}]}\n\n";
    const REFUSAL: &str = "data: {\"error\":{\"type\":\"invalid_request_error\",\"code\":404}}\n\n";
    let answer = match read(body).await? {
        true => scripted(&[Wait(250), Send(TOKEN), Wait(250), Send("data: [DONE]\n\n")]),
        false => scripted(&[Send(": ping\n\n"), Wait(250), Send(REFUSAL)]),
    };
    Ok(([("content-type", "text/event-stream")], answer))
}
