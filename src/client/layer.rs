use std::{fmt, sync::Arc};

use http::request::Parts;
use tower_layer::Layer;

use super::ClientService;
use crate::{
    labels::{RouteKind, route::Templates},
    meter_ref::MeterRefs,
    middleware::Guard,
};

/// The tower layer that measures outbound calls, from
/// [`Meter::client_layer`](crate::Meter::client_layer). With the `reqwest` feature it is also a
/// middleware for `reqwest-middleware`.
///
/// The clock starts when the service is called, and stops when the response body ends or is
/// dropped. Requests, responses, errors and readiness pass through unchanged.
#[derive(Clone)]
pub struct ClientLayer {
    client: Arc<Client>,
}

/// One client's meter, and what its calls are labelled with.
struct Client {
    meters: MeterRefs,
    name: Box<str>,
    templates: Option<Templates>,
}

impl ClientLayer {
    pub(crate) fn new(meters: MeterRefs, name: &str, templates: Option<Templates>) -> Self {
        Self { client: Arc::new(Client { meters, name: name.into(), templates }) }
    }

    /// Starts to measure a call. Its route comes from its `path` alone, since a request that a proxy
    /// forwards still has the extensions of the route that served it.
    pub(super) fn start(&self, parts: &Parts, path: &str) -> Box<Guard> {
        let Client { meters, name, templates } = &*self.client;
        let meter = meters.current();
        let (route, kind) = match templates.as_ref().and_then(|templates| templates.find(path)) {
            Some(template) => (template, RouteKind::Template),
            None if meter.reader.is_grpc_route(parts) => (path, RouteKind::GrpcMethod),
            None => ("", RouteKind::Template),
        };
        Guard::start_outbound(meter, parts, (name, route, kind))
    }
}

impl<S> Layer<S> for ClientLayer {
    type Service = ClientService<S>;

    fn layer(&self, inner: S) -> ClientService<S> {
        ClientService { inner, layer: self.clone() }
    }
}

impl fmt::Debug for ClientLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientLayer").field("client", &self.client.name).finish_non_exhaustive()
    }
}
