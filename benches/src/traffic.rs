//! Apps and requests, called in process.

use std::{
    hint::black_box,
    net::SocketAddr,
    pin::pin,
    task::{Context, Poll, Waker},
};

use axum::{
    Router,
    body::Body,
    extract::{ConnectInfo, Request},
    http::{HeaderName, HeaderValue, Method, StatusCode, Uri},
    routing::{MethodRouter, get},
};
use http_body_util::BodyExt;
use tower::Service;
use tower_meter::RequestMetrics;

pub const ROUTES: usize = 20;

/// A request to send. A copy of a static one costs nothing.
#[derive(Clone, Default)]
pub struct Call {
    pub method: Method,
    pub uri: Uri,
    pub header: Option<(HeaderName, HeaderValue)>,
    pub body: Option<&'static str>,
    /// Whether it carries two extensions of the app's: the peer's address and a request id.
    pub has_extensions: bool,
}

#[derive(Clone)]
struct RequestId(#[expect(dead_code)] u128);

impl Call {
    pub fn new(method: &str, uri: &str) -> Self {
        Self { method: method.parse().unwrap(), uri: uri.parse().unwrap(), ..Self::default() }
    }

    fn leaked(method: &str, uri: String) -> Self {
        let uri = Uri::from_static(uri.leak());
        Self { method: method.parse().unwrap(), uri, ..Self::default() }
    }
}

pub fn app(routes: usize, handler: MethodRouter) -> Router {
    (0..routes).fold(Router::new(), |app, route| {
        app.route(&format!("/api/v1/resource{route}/{{id}}"), handler.clone())
    })
}

pub fn plain_app(routes: usize) -> Router {
    app(routes, get(|| async { "ok" }))
}

/// Its handlers take the query string for the signature, and answer with `STATUS`.
///
/// The status is a constant because a handler that captures a value costs axum two allocations,
/// which the baseline would lack.
pub fn signature_app<const STATUS: u16>() -> Router {
    app(
        ROUTES,
        get(|request: RequestMetrics, uri: Uri| async move {
            request.set_signature(uri.query().unwrap_or_default());
            (StatusCode::from_u16(STATUS).unwrap(), "ok")
        }),
    )
}

/// Its handlers set the signature too, and then ask for the labels of the app's own metrics.
pub fn labels_app() -> Router {
    app(
        ROUTES,
        get(|request: RequestMetrics, uri: Uri| async move {
            request.set_signature(uri.query().unwrap_or_default());
            black_box(request.labels());
            (StatusCode::OK, "ok")
        }),
    )
}

/// The same handlers without this crate's extractor, whose cost then counts as added.
pub fn signature_baseline() -> Router {
    app(
        ROUTES,
        get(|uri: Uri| async move {
            black_box(uri.query());
            (StatusCode::OK, "ok")
        }),
    )
}

pub fn signature(number: usize) -> String {
    format!("serving_default_{number}")
}

/// Every route with every signature, shuffled.
pub fn real_calls(routes: usize, signatures: usize) -> Vec<Call> {
    let mut calls: Vec<_> = (0..routes * signatures)
        .map(|n| format!("/api/v1/resource{}/42?{}", n % routes, signature(n / routes)))
        .map(|uri| Call::leaked("GET", uri))
        .collect();
    fastrand::Rng::with_seed(1).shuffle(&mut calls);
    calls
}

/// Unrouted paths, half of them with a made-up method. They are few, so that the peers' series
/// stay few too.
pub fn scanner_calls() -> Vec<Call> {
    (0..ROUTES)
        .map(|n| {
            let method = if n % 2 == 0 { "GET".to_owned() } else { format!("X{n}") };
            Call::leaked(&method, format!("/wp-admin/{n}.php"))
        })
        .collect()
}

/// Sends a request, and reads the response to its end.
pub fn send(router: &mut Router, call: Call) {
    let mut request = Request::new(call.body.map_or_else(Body::empty, Body::from));
    (*request.method_mut(), *request.uri_mut()) = (call.method, call.uri);
    if let Some((name, value)) = call.header {
        request.headers_mut().insert(name, value);
    }
    if call.has_extensions {
        request.extensions_mut().insert(ConnectInfo(SocketAddr::from(([127, 0, 0, 1], 4711))));
        request.extensions_mut().insert(RequestId(1));
    }
    exchange(router, request);
}

pub fn exchange(router: &mut Router, request: Request) {
    let response = ready(router.call(request)).unwrap();
    let mut body = response.into_body();
    while let Some(frame) = ready(body.frame()) {
        black_box(frame.unwrap());
    }
}

fn ready<T>(future: impl Future<Output = T>) -> T {
    match pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => value,
        Poll::Pending => panic!("nothing in these apps waits"),
    }
}
