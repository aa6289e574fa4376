//! Watching the request body as the app reads it.
//!
//! The main layer leaves the body's type alone, or requests without one would pay for axum to box
//! it again. It swaps an axum body in place; any other type needs a layer that changes the type.

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use http::Request;
use http_body::{Body, SizeHint};
use pin_project_lite::pin_project;
use tower_layer::Layer;
use tower_service::Service;

use super::body::Polled;
use crate::request::{Notes, RequestMetrics, State, Upload};

/// Lets the layer see request bodies other than axum's, such as hyper's `Incoming`.
///
/// JSON sources and the request size histogram need it, and it shows an upload that stops short of
/// its `Content-Length` as a hang-up. Put it inside the
/// [`MetricsLayer`](crate::MetricsLayer); the service then receives a
/// [`RequestBody`](crate::middleware::RequestBody).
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
        self.inner.call(request.map(|inner| RequestBody { inner, state }))
    }
}

pin_project! {
    /// A request body that the layer watches. Its frames, size hint and end are those of the
    /// inner body.
    pub struct RequestBody<B> {
        #[pin]
        inner: B,
        state: Option<Arc<State>>,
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
                    state.update(|notes, lease| notes.read_body(lease, piece));
                }
            }
            // An error of this type cannot be looked into, so the announced length has to tell.
            (Some(Err(_)), Some(state)) if this.inner.size_hint().lower() > 0 => {
                state.notes().end_upload(Upload::CutShort);
            }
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

/// Watches `body` if it is axum's, which can hold any other body.
#[cfg_attr(not(feature = "axum"), allow(unused_variables))]
pub(super) fn watch_in_place(body: &mut dyn std::any::Any, state: &Arc<State>, notes: &mut Notes) {
    #[cfg(feature = "axum")]
    if let Some(body) = body.downcast_mut::<axum::body::Body>()
        && notes.claim_body()
        && !body.is_end_stream()
    {
        let watched = RequestBody { inner: std::mem::take(body), state: Some(Arc::clone(state)) };
        let state = Arc::clone(state);
        *body = axum::body::Body::new(http_body_util::BodyExt::map_err(watched, move |error| {
            let has_left = super::hang_up::is_hang_up(&error);
            state.notes().end_upload(if has_left { Upload::Abandoned } else { Upload::Sound });
            // `Body::new` wraps errors once more, and axum unwraps only so often to find a 413.
            error.into_inner()
        }));
    }
}
