//! Watching the request body as the app reads it.
//!
//! The main layer leaves the body's type alone, or requests without one would pay for axum to box
//! it again. It swaps an axum body in place; any other type needs a layer that changes the type.

use std::{
    any::{Any, type_name},
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use http::{Request, Version};
use http_body::{Body, SizeHint};
use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

use super::body::Polled;
use crate::request::{Notes, RequestMetrics, State, Upload};

/// Lets the layer see request bodies other than axum's, such as hyper's `Incoming`.
///
/// JSON sources and the request size histogram need it. Put it directly inside the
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
        let state = RequestMetrics::from_extensions(request.extensions())
            .state
            .filter(|state| state.notes().claim_body());
        let evidence =
            if request.version() == Version::HTTP_2 { Evidence::Stream } else { Evidence::Length };
        self.inner.call(request.map(|inner| RequestBody { inner, state, evidence }))
    }
}

/// What tells whether a body failed because its client left. [`RequestBody`] cannot look into an
/// error, whose type has no bounds.
#[derive(Clone, Copy)]
enum Evidence {
    /// Less has come than was announced.
    Length,
    /// Also that hyper fails an HTTP/2 body only when its stream is gone.
    Stream,
    /// The error itself, which a wrapper that knows its type reads.
    #[cfg(feature = "axum")]
    Error,
}

impl Evidence {
    fn judge<B: Body>(self, failed: &B) -> Upload {
        // The crate depends on no server. The tests over real sockets fail if the name changes.
        let is_hypers = type_name::<B::Error>().starts_with("hyper::");
        let is_short = failed.size_hint().lower() > 0;
        match self {
            Self::Stream if is_hypers => Upload::Abandoned,
            Self::Length if is_hypers && is_short => Upload::Abandoned,
            Self::Stream | Self::Length if is_short => Upload::CutShort,
            _ => Upload::Sound,
        }
    }
}

/// A later error of a body that is polled again takes nothing back.
fn report(state: &State, upload: Upload) {
    if upload != Upload::Sound {
        let mut notes = state.notes();
        notes.marks.has_left |= upload == Upload::Abandoned;
        notes.end_upload(upload);
    }
}

pin_project! {
    /// A request body that the layer watches. Its frames, size hint and end are those of the
    /// inner body.
    pub struct RequestBody<B> {
        #[pin]
        inner: B,
        state: Option<Arc<State>>,
        evidence: Evidence,
    }
}

impl<B: Body> Body for RequestBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Polled<B>> {
        let mut this = self.project();
        let polled = ready!(this.inner.as_mut().poll_frame(cx));
        match (&polled, this.state) {
            (Some(Ok(frame)), Some(state)) => {
                if let Some(piece) = frame.data_ref() {
                    state.update(|notes, meter| notes.read_body(meter, piece));
                }
            }
            (Some(Err(_)), Some(state)) => report(state, this.evidence.judge(&*this.inner)),
            _ => {}
        }
        Poll::Ready(polled)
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

/// Whether `body` has to be watched here. It can be if it is axum's, which can hold any other body.
#[cfg_attr(not(feature = "axum"), allow(unused_variables))]
#[inline]
pub(super) fn claim_in_place(body: &dyn Any, notes: &mut Notes) -> bool {
    #[cfg(feature = "axum")]
    if let Some(body) = body.downcast_ref::<axum::body::Body>() {
        return notes.claim_body() && !body.is_end_stream();
    }
    false
}

#[cfg_attr(not(feature = "axum"), allow(unused_variables))]
pub(super) fn watch_in_place(body: &mut dyn Any, state: &Arc<State>) {
    #[cfg(feature = "axum")]
    if let Some(body) = body.downcast_mut::<axum::body::Body>() {
        let watched = RequestBody {
            inner: std::mem::take(body),
            state: Some(Arc::clone(state)),
            evidence: Evidence::Error,
        };
        let state = Arc::clone(state);
        *body = axum::body::Body::new(http_body_util::BodyExt::map_err(watched, move |error| {
            if super::hang_up::is_hang_up(&error) {
                report(&state, Upload::Abandoned);
            }
            // `Body::new` wraps errors once more, and axum unwraps only so often to find a 413.
            error.into_inner()
        }));
    }
}
