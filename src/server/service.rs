use std::{
    fmt,
    task::{Context, Poll},
};

use http::{Request, Response};
use http_body::Body;
use tower_layer::Layer;
use tower_service::Service;

use super::{ResponseBody, ResponseFuture, guard::Guard};
use crate::{
    request::{MeterRef, MeterRefs},
    source::ServiceId,
};

/// The tower layer that measures requests, from [`Meter::layer`](crate::Meter::layer).
///
/// The clock starts when the service is called and stops when the response body ends or is
/// dropped. Responses, errors, panics and readiness pass through unchanged.
///
/// With axum, add it through `Router::layer` after the routes: a layer wrapped around the router
/// runs before the route is known. Where one meter's layer is applied twice, only the outer one
/// records, with the inner one's route if it had none. Where two meters measure one request, the
/// handler's labels reach the inner one.
#[derive(Clone)]
pub struct MetricsLayer {
    pub(crate) refs: MeterRefs,
}

impl<S> Layer<S> for MetricsLayer {
    type Service = MetricsService<S>;

    fn layer(&self, inner: S) -> MetricsService<S> {
        MetricsService {
            inner,
            id: ServiceId::new(),
            meter: self.refs.current().clone(),
            _refs: Some(self.refs.clone()),
        }
    }
}

impl fmt::Debug for MetricsLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MetricsLayer").finish_non_exhaustive()
    }
}

/// A service wrapped by [`MetricsLayer`].
pub struct MetricsService<S> {
    inner: S,
    id: ServiceId,
    meter: MeterRef,
    /// Keeps every shard's reference alive. The clones, which are made per request, go without.
    _refs: Option<MeterRefs>,
}

impl<S: Clone> Clone for MetricsService<S> {
    fn clone(&self) -> Self {
        Self { inner: self.inner.clone(), id: self.id, meter: self.meter.clone(), _refs: None }
    }
}

impl<S, In, Out> Service<Request<In>> for MetricsService<S>
where
    S: Service<Request<In>, Response = Response<Out>>,
    In: 'static,
    Out: Body,
{
    type Response = Response<ResponseBody<Out>>;
    type Error = S::Error;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    #[inline]
    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (mut parts, mut body) = request.into_parts();
        let guard = Guard::start(&self.meter, self.id, &mut parts, &mut body);
        ResponseFuture::new(self.inner.call(Request::from_parts(parts, body)), guard)
    }
}

impl<S: fmt::Debug> fmt::Debug for MetricsService<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MetricsService").field("inner", &self.inner).finish_non_exhaustive()
    }
}
