//! An app whose answers the request chooses, and calls to it in process.

use axum::{
    Router,
    body::{Body, Bytes},
    extract::Request,
    http::{Response, StatusCode},
    routing::any,
};
use futures_util::FutureExt;
use http_body_util::BodyExt;
use tower::ServiceExt;
use tower_meter::{Meter, Metrics, MetricsBuilder, RequestMetrics};

#[derive(Clone)]
struct Signature(String);

/// Reads the body, sets the signature and answers the status that the request names.
pub async fn obedient(request: Request) -> (StatusCode, Bytes) {
    if let Some(Signature(signature)) = request.extensions().get() {
        RequestMetrics::from_extensions(request.extensions()).set_signature(signature);
    }
    let status = request.extensions().get().copied().unwrap_or(StatusCode::OK);
    (status, request.into_body().collect().await.unwrap().to_bytes())
}

/// `/r0`, `/r1` and so on, all [`obedient`].
pub fn routes(count: usize) -> Router {
    (0..count).fold(Router::new(), |app, n| app.route(&format!("/r{n}"), any(obedient)))
}

pub fn measured(app: Router, meter: &Meter) -> Router {
    app.layer(meter.layer()).with_state(())
}

pub fn build(builder: MetricsBuilder, app: Router) -> (Metrics, Router) {
    let metrics = builder.build().unwrap();
    let app = measured(app, &metrics);
    (metrics, app)
}

pub struct Call(pub Request);

/// `line` is a method and a path.
pub fn call(line: &str) -> Call {
    let (method, path) = line.split_once(' ').unwrap();
    Call(Request::builder().method(method).uri(path).body(Body::empty()).unwrap())
}

impl Call {
    pub fn status(mut self, status: u16) -> Self {
        self.0.extensions_mut().insert(StatusCode::from_u16(status).unwrap());
        self
    }

    pub fn signature(mut self, signature: impl Into<String>) -> Self {
        self.0.extensions_mut().insert(Signature(signature.into()));
        self
    }

    pub fn header(mut self, name: &'static str, value: impl AsRef<[u8]>) -> Self {
        self.0.headers_mut().append(name, value.as_ref().try_into().unwrap());
        self
    }

    pub fn body(mut self, body: impl Into<Body>) -> Self {
        *self.0.body_mut() = body.into();
        self
    }

    pub async fn send(self, app: &Router) -> Response<Bytes> {
        let (head, body) = app.clone().oneshot(self.0).await.unwrap().into_parts();
        Response::from_parts(head, body.collect().await.unwrap().to_bytes())
    }

    /// The unread body of the response, whose request runs until that is dropped.
    pub fn open(self, app: &Router) -> Body {
        app.clone().oneshot(self.0).now_or_never().expect("the app waited").unwrap().into_body()
    }

    /// For an app that never waits.
    pub fn to(self, app: &Router) -> Response<Bytes> {
        self.send(app).now_or_never().expect("the app waited")
    }
}
