//! Requests that a test takes through their life step by step, on either kind of recorder.

use std::{ops::Deref, sync::mpsc};

use axum::{
    Router,
    body::Body,
    extract::Request,
    response::{IntoResponse, Response},
    routing::any,
};
use futures_util::{FutureExt, future::BoxFuture};
use http_body_util::BodyExt;
use tokio::sync::oneshot;
use tower::ServiceExt;
use tower_meter::{
    Meter, MetricsBuilder, RequestMetrics,
    metrics_exporter_prometheus::{Matcher, PrometheusBuilder},
};

use super::{Act, Call, Scrape, measured, scripted};

/// A measured app with the routes `/a` and `/b`.
pub struct Rig {
    pub meter: Meter,
    app: Router,
    render: Box<dyn Fn() -> String + Send + Sync>,
}

/// Where the handler hands over its request, and the means to answer it.
#[derive(Clone)]
struct Handover(mpsc::Sender<(Request, oneshot::Sender<Response>)>);

async fn hand_over(mut request: Request) -> Response {
    let Handover(test) = request.extensions_mut().remove().unwrap();
    let (answer, response) = oneshot::channel();
    test.send((request, answer)).unwrap();
    response.await.unwrap()
}

impl Rig {
    pub fn new(meter: Meter, render: impl Fn() -> String + Send + Sync + 'static) -> Self {
        let app = Router::new().route("/a", any(hand_over)).route("/b", any(hand_over));
        Self { app: measured(app, &meter), meter, render: Box::new(render) }
    }

    pub fn with_endpoint(builder: MetricsBuilder) -> Self {
        let metrics = builder.build().unwrap();
        Self::new(Meter::clone(&metrics), move || metrics.render())
    }

    pub fn with_foreign_recorder(builder: MetricsBuilder) -> Self {
        let mut exporter = PrometheusBuilder::new();
        for (name, bounds) in builder.histograms().unwrap() {
            exporter = exporter.set_buckets_for_metric(Matcher::Full(name), &bounds).unwrap();
        }
        let exporter = exporter.build_recorder();
        let handle = exporter.handle();
        Self::new(builder.build_with_recorder(exporter).unwrap(), move || handle.render())
    }

    /// One of each kind. A failure's output names the one that was under test.
    pub fn both(builder: MetricsBuilder) -> impl Iterator<Item = Self> {
        let endpoint = ("the endpoint", Self::with_endpoint(builder.clone()));
        let foreign = ("a foreign recorder", Self::with_foreign_recorder(builder));
        [endpoint, foreign].into_iter().map(|(kind, rig)| {
            println!("With {kind}");
            rig
        })
    }

    pub fn scrape(&self) -> Scrape {
        Scrape::parse((self.render)())
    }

    pub fn start(&self, Call(mut request): Call) -> Waiting {
        let (handover, handed) = mpsc::channel();
        request.extensions_mut().insert(Handover(handover));
        let mut response = self.app.clone().oneshot(request).map(Result::unwrap).boxed();
        assert!((&mut response).now_or_never().is_none());
        let (request, answer) = handed.try_recv().unwrap();
        let handle = RequestMetrics::from_extensions(request.extensions());
        Waiting { handle, body: request.into_body(), answer, response }
    }
}

/// A request in its handler. Dropping it hangs up.
pub struct Waiting {
    handle: RequestMetrics,
    body: Body,
    answer: oneshot::Sender<Response>,
    response: BoxFuture<'static, Response>,
}

impl Waiting {
    /// Reads one frame of the request body.
    pub fn read(&mut self) {
        self.body.frame().now_or_never().unwrap().unwrap().unwrap();
    }

    pub fn respond(self, response: impl IntoResponse) -> Open {
        self.answer.send(response.into_response()).unwrap();
        Open { handle: self.handle, body: self.response.now_or_never().unwrap().into_body() }
    }

    /// Answers with a body of unknown length.
    pub fn stream(self, status: u16) -> Open {
        let body = scripted(&[Act::Send("da"), Act::Send("ta")]);
        self.respond(Response::builder().status(status).body(body).unwrap())
    }

    pub fn end(self, status: u16) {
        self.stream(status).end();
    }
}

/// A response whose body has yet to be sent. Dropping it hangs up.
pub struct Open {
    handle: RequestMetrics,
    body: Body,
}

impl Open {
    /// Asks the body for so many frames, as a server does while its client reads.
    pub fn poll(&mut self, times: usize) {
        (0..times).for_each(|_| _ = self.body.frame().now_or_never());
    }

    /// Sends the body, up to its end or its error.
    pub fn end(self) {
        drop(self.body.collect().now_or_never().unwrap());
    }
}

impl Deref for Waiting {
    type Target = RequestMetrics;

    fn deref(&self) -> &RequestMetrics {
        &self.handle
    }
}

impl Deref for Open {
    type Target = RequestMetrics;

    fn deref(&self) -> &RequestMetrics {
        &self.handle
    }
}

/// The message of a builder's error.
#[track_caller]
pub fn refusal(builder: MetricsBuilder) -> String {
    builder.build().unwrap_err().to_string()
}
