use std::{
    fmt::Debug,
    task::{Context, Poll},
};

use http::{Request, Response};
use http_body::Body;
use tower_layer::Layer;
use tower_service::Service;

use super::{ClientBody, ClientFuture, ClientLayer};

impl<S> Layer<S> for ClientLayer {
    type Service = ClientService<S>;

    fn layer(&self, inner: S) -> ClientService<S> {
        ClientService { inner, layer: self.clone() }
    }
}

/// A client wrapped by [`ClientLayer`].
#[derive(Clone, Debug)]
pub struct ClientService<S> {
    inner: S,
    layer: ClientLayer,
}

impl<S, In, Out> Service<Request<In>> for ClientService<S>
where
    S: Service<Request<In>, Response = Response<Out>, Error: Debug + 'static>,
    Out: Body,
{
    type Response = Response<ClientBody<Out>>;
    type Error = S::Error;
    type Future = ClientFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, request: Request<In>) -> Self::Future {
        let (parts, body) = request.into_parts();
        let mut call = self.layer.start(&parts, parts.uri.path(), None);
        let future = call.progress.run_inner(|| self.inner.call(Request::from_parts(parts, body)));
        ClientFuture::new(future, call)
    }
}
