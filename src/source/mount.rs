//! The route of a service that axum has mounted with `nest_service`, such as `/assets/{*path}`.
//!
//! axum gives such a request no `MatchedPath`, and keeps the mount's template to itself. But it puts
//! that template in front of the template of the next router that the request passes. So a copy of
//! the request's extensions goes through a router of ours, whose one route is `/{*path}`.

use std::{
    cell::RefCell,
    convert::Infallible,
    future::{Ready, ready},
    pin::pin,
    sync::LazyLock,
    task::{Context, Poll, Waker},
};

use axum::{
    Router,
    body::Body,
    extract::{MatchedPath, NestedPath, Request},
    response::Response,
};
use foldhash::HashMap;
use http::{Uri, request::Parts};
use tower_service::Service;

use super::ServiceId;

const BELOW_MOUNT: &str = "/{*path}";

/// A thread forgets what it has found when it has this many answers.
const MAX_KEPT: usize = 1_024;

static PROBE: LazyLock<Router> =
    LazyLock::new(|| Router::new().route_service(BELOW_MOUNT, TellTemplate));

thread_local! {
    static KEPT: RefCell<HashMap<ServiceId, Option<Box<str>>>> = RefCell::default();
}

/// The route of the mount that a request with no `MatchedPath` is below, if there is one.
///
/// `Router::layer` wraps each route apart, so a `service` is always the same mount or none, and the
/// answer is kept. That does not hold below a prefix, as one router can be nested at several.
pub(super) fn find(parts: &Parts, service: ServiceId) -> Option<Box<str>> {
    if parts.extensions.get::<NestedPath>().is_some() {
        return ask_axum(parts);
    }
    if let Ok(Some(mount)) = KEPT.try_with(|kept| kept.borrow().get(&service).cloned()) {
        return mount;
    }
    let mount = ask_axum(parts);
    // While the thread exits, nothing can be kept.
    let _ = KEPT.try_with(|kept| {
        let kept = &mut *kept.borrow_mut();
        if kept.len() == MAX_KEPT {
            kept.clear();
        }
        kept.insert(service, mount.clone());
    });
    mount
}

fn ask_axum(parts: &Parts) -> Option<Box<str>> {
    let mut request = Request::new(Body::empty());
    *request.uri_mut() = Uri::from_static("/probe");
    *request.extensions_mut() = parts.extensions.clone();
    let answer = pin!(PROBE.clone().call(request)).poll(&mut Context::from_waker(Waker::noop()));
    let Poll::Ready(Ok(response)) = answer else { return None };
    let template = response.extensions().get::<MatchedPath>()?.as_str();
    (template != BELOW_MOUNT).then(|| template.into())
}

/// Answers at once, with the request's extensions.
#[derive(Clone)]
struct TellTemplate;

impl Service<Request> for TellTemplate {
    type Response = Response;
    type Error = Infallible;
    type Future = Ready<Result<Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let mut response = Response::default();
        *response.extensions_mut() = request.into_parts().0.extensions;
        ready(Ok(response))
    }
}
