//! The layer for outbound calls, and the service that it makes.

use std::{
    fmt,
    fmt::Debug,
    sync::Arc,
    task::{Context, Poll},
};

use http::{Request, Response, request::Parts};
use http_body::Body;
use tower_layer::Layer;
use tower_service::Service;

use super::{
    ClientBody, ClientFuture,
    call::{Call, Callee},
};
#[cfg(feature = "llm")]
use crate::features::tokens::ModelCalls;
use crate::{
    error::BuildError,
    features::calls::CallFamilies,
    request::MeterRefs,
    schema::{FamilyMask, clashes},
    source::{RouteKind, check_declared, is_grpc_call, route::Templates},
};

/// The tower layer that measures outbound calls, from
/// [`Meter::client_layer`](crate::Meter::client_layer). With the `reqwest` feature it is also a
/// middleware for `reqwest-middleware`.
///
/// The clock starts when the service is called, and stops when the response body ends or is
/// dropped. It leaves out the time for which the caller holds a response before reading its body.
/// Requests, responses, errors and readiness pass through unchanged.
#[derive(Clone)]
pub struct ClientLayer {
    client: Arc<Client>,
    /// `Some` if the client calls a language model.
    #[cfg(feature = "llm")]
    model_calls: Option<ModelCalls>,
}

/// One client's meter, and what its calls are labelled with.
struct Client {
    meters: MeterRefs,
    families: CallFamilies,
    name: Box<str>,
    templates: Option<Templates>,
}

impl ClientLayer {
    pub(crate) fn new(
        meters: MeterRefs,
        name: &str,
        templates: &[impl AsRef<str>],
    ) -> Result<Self, BuildError> {
        let schema = &meters.current().schema;
        if name.is_empty() {
            return Err(BuildError::invalid("client", name, "it needs a name"));
        }
        check_declared("client", name, schema.value_rules())?;
        let families @ CallFamilies { requests, duration, in_flight } = schema.ids();
        clashes::check(schema, FamilyMask::of(&[requests, duration, in_flight]))?;
        let templates = Templates::new(templates)?;
        Ok(Self {
            client: Arc::new(Client { meters, families, name: name.into(), templates }),
            #[cfg(feature = "llm")]
            model_calls: None,
        })
    }

    /// Reads the answers to this client's POSTs as a language model's, for
    /// [their tokens, times and errors](crate::manual::model_serving#measure-the-calls-that-you-make).
    /// Its calls gain the label `model`.
    ///
    /// If the app has taken the name of one of their metrics, this has no effect but one warning.
    ///
    /// ```
    /// # let metrics = tower_meter::Metrics::builder().build()?;
    /// let layer = metrics.client_layer("openai", ["/v1/chat/completions"])?.llm();
    /// # Ok::<(), tower_meter::BuildError>(())
    /// ```
    #[cfg(feature = "llm")]
    #[must_use]
    pub fn llm(self) -> Self {
        Self { model_calls: ModelCalls::new(&self.client.meters.current().schema), ..self }
    }

    /// Starts to measure a call. Its route comes from its `path` alone, since a request that a proxy
    /// forwards still has the extensions of the route that served it. `body` is the request's, if
    /// that is in memory.
    #[cfg_attr(not(feature = "llm"), expect(unused_variables, unused_mut))]
    pub(super) fn start(&self, parts: &Parts, path: &str, body: Option<&[u8]>) -> Box<Call> {
        let Client { meters, families, name, templates } = &*self.client;
        let meter = meters.current();
        let (route, route_kind) =
            match templates.as_ref().and_then(|templates| templates.find(path)) {
                Some(template) => (template, RouteKind::Template),
                None if is_grpc_call(parts) && meter.reader.is_grpc_route(path, "") => {
                    (path, RouteKind::Claimed)
                }
                None => ("", RouteKind::Template),
            };
        let mut call =
            Call::start(meter, *families, Callee { client: name, route, route_kind }, parts);
        #[cfg(feature = "llm")]
        if let Some(model_calls) = self.model_calls.filter(|_| parts.method == http::Method::POST) {
            let in_path = templates.as_ref().and_then(|templates| templates.param("model", path));
            call.update(|record, observers, _| {
                model_calls.start(record, observers, in_path.as_deref(), body);
                for feature in &meter.features {
                    feature.on_model_call(observers);
                }
            });
        }
        call
    }
}

impl fmt::Debug for ClientLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientLayer").field("client", &self.client.name).finish_non_exhaustive()
    }
}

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
