//! Watching a request body of any type as the app reads it.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use http::{Request, Version};
use http_body::{Body, SizeHint};
use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

use super::{
    RequestMetrics,
    upload::{HangUpSign, UploadWatcher},
};
use crate::request::Polled;

/// Lets the layer see request bodies other than axum's, such as hyper's `Incoming`.
///
/// JSON sources and the request size histogram need it, and so does the layer to tell a slow
/// upload from a slow server. Put it directly inside the
/// [`MetricsLayer`](crate::MetricsLayer); the service then receives a
/// [`RequestBody`](crate::middleware::RequestBody).
///
/// It also shows an upload that the client cuts off as a 499, if the upload has a `Content-Length`
/// or is hyper's own body over HTTP/2. Any other cannot be told from a malformed one, and keeps the
/// handler's status.
///
/// ```
/// use http::{Request, Response};
/// use hyper::body::Incoming;
/// use tower_meter::{Metrics, RequestBodyLayer, middleware::RequestBody};
///
/// let metrics = Metrics::builder().body_sizes(true).build()?;
/// let service = tower::ServiceBuilder::new()
///     .layer(metrics.layer())
///     .layer(RequestBodyLayer::new())
///     .service_fn(|_: Request<RequestBody<Incoming>>| async {
///         Ok::<_, std::convert::Infallible>(Response::new(String::new()))
///     });
/// # Ok::<(), tower_meter::BuildError>(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct RequestBodyLayer;

impl RequestBodyLayer {
    /// The layer. It has no settings, and serves whichever meter's layer is outside it.
    pub fn new() -> Self {
        Self
    }
}

impl<S> Layer<S> for RequestBodyLayer {
    type Service = RequestBodyService<S>;

    fn layer(&self, inner: S) -> RequestBodyService<S> {
        RequestBodyService { inner }
    }
}

/// A service wrapped by [`RequestBodyLayer`](crate::RequestBodyLayer).
#[derive(Clone, Debug)]
pub struct RequestBodyService<S> {
    inner: S,
}

impl<S: Service<Request<RequestBody<B>>>, B> Service<Request<B>> for RequestBodyService<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = S::Future;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<B>) -> S::Future {
        let sign = match request.version() {
            Version::HTTP_2 => HangUpSign::LengthOrHyperError,
            _ => HangUpSign::Length,
        };
        let watcher = RequestMetrics::from_extensions(request.extensions())
            .request
            .filter(|shared| shared.update(|served| served.claim_upload()))
            .map(|shared| UploadWatcher::new(shared, sign));
        self.inner.call(request.map(|inner| RequestBody { inner, watcher }))
    }
}

pin_project! {
    /// A request body that the layer watches. Its frames, size hint and end are those of the
    /// inner body.
    pub struct RequestBody<B> {
        #[pin]
        inner: B,
        watcher: Option<UploadWatcher>,
    }
}

impl<B: Body> Body for RequestBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Polled<B>> {
        let this = self.project();
        match this.watcher {
            Some(watcher) => watcher.poll(this.inner, cx),
            None => this.inner.poll_frame(cx),
        }
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}

impl<B: fmt::Debug> fmt::Debug for RequestBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RequestBody").field("inner", &self.inner).finish_non_exhaustive()
    }
}
