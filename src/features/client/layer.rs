use std::{fmt, sync::Arc};

use http::request::Parts;
use tower_layer::Layer;

use super::{
    ClientService,
    call::{Call, Callee},
    families::CallFamilies,
};
use crate::{
    clashes,
    error::BuildError,
    labels::{RouteKind, check_declared, route::Templates},
    request::MeterRefs,
    schema::FamilyMask,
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
        check_declared("client", name, schema.limits.value_bytes)?;
        let families @ CallFamilies { requests, duration, in_flight } = schema.ids();
        clashes::check(schema, FamilyMask::of(&[requests, duration, in_flight]))?;
        let templates = Templates::new(templates)?;
        Ok(Self { client: Arc::new(Client { meters, families, name: name.into(), templates }) })
    }

    /// Starts to measure a call. Its route comes from its `path` alone, since a request that a proxy
    /// forwards still has the extensions of the route that served it.
    pub(super) fn start(&self, parts: &Parts, path: &str) -> Box<Call> {
        let Client { meters, families, name, templates } = &*self.client;
        let meter = meters.current();
        let (route, route_kind) =
            match templates.as_ref().and_then(|templates| templates.find(path)) {
                Some(template) => (template, RouteKind::Template),
                None if meter.reader.is_grpc_route(parts) => (path, RouteKind::GrpcMethod),
                None => ("", RouteKind::Template),
            };
        Call::start(meter, *families, Callee { client: name, route, route_kind }, parts)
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
