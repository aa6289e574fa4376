//! Reads a request's head: its route, its labels and whether it is excluded.

use std::sync::{
    Arc,
    atomic::{AtomicU64, Ordering},
};

use http::request::Parts;

use super::{
    Rank, RawLabels, RouteKind, Source,
    grpc::{is_method_path, is_service_template},
    route::{Templates, original_uri, own_part},
    setting::Callback,
};
use crate::schema::{LabelId, Limits};

pub(crate) type Predicate = Arc<dyn Fn(&Parts) -> bool + Send + Sync>;

/// A label's source, and its rank among that label's sources.
#[derive(Clone)]
pub(crate) struct Rule {
    pub(crate) label: LabelId,
    pub(crate) rank: Rank,
    pub(crate) source: Source,
}

/// Tells one service that the layer has wrapped from the others. Its clones have the same id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ServiceId(u64);

impl ServiceId {
    pub(crate) fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// What decides a request's route, besides its head.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RouteContext {
    #[cfg_attr(not(feature = "axum"), expect(dead_code))]
    pub(crate) service: ServiceId,
    /// Whether it says that it is a gRPC call.
    pub(crate) claims_grpc: bool,
    /// For a sub-request, how many bytes of axum's template are its parent's.
    pub(crate) inherited: Option<usize>,
}

/// Who named a request's route, in their order of precedence.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum RouteOrigin {
    Template,
    Callback,
    /// It takes over from axum's template only if that is a gRPC service's.
    Grpc,
    Axum,
    FallbackTemplate,
    Mount,
    /// Nobody, though the request has passed a router of axum's.
    AxumFallback,
    #[default]
    Nobody,
}

/// How a request came by its route.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Routing {
    origin: RouteOrigin,
    is_sub_request: bool,
}

impl Routing {
    /// Whether the route is the whole of axum's template.
    pub(crate) fn is_axums(self) -> bool {
        self.origin == RouteOrigin::Axum && !self.is_sub_request
    }

    /// Whether the request has at best the route of a fallback or a mount, which a router further
    /// in may replace.
    pub(crate) fn is_unrouted(self) -> bool {
        use RouteOrigin::{AxumFallback, FallbackTemplate, Mount, Nobody};

        matches!(self.origin, FallbackTemplate | Mount | AxumFallback | Nobody)
    }

    /// Whether the request has no route because one of axum's routers gave it to its fallback.
    pub(crate) fn is_axums_fallback(self) -> bool {
        self.origin == RouteOrigin::AxumFallback
    }
}

pub(crate) struct LabelReader {
    pub(crate) templates: Option<Templates>,
    pub(crate) route_callback: Option<Callback>,
    pub(crate) grpc_routes: bool,
    pub(crate) fallback_templates: Option<Templates>,
    pub(crate) excluded_routes: Vec<String>,
    /// The routes that settings name and that are no declared template, so axum has to give them.
    pub(crate) expected_routes: Vec<String>,
    pub(crate) exclusions: Vec<Predicate>,
    /// In the order of their ranks.
    pub(crate) rules: Vec<Rule>,
    /// Those of `rules` that read the response.
    pub(crate) response_rules: Vec<Rule>,
    /// Whether one of `rules` reads the request body.
    pub(crate) reads_bodies: bool,
    pub(crate) limits: Limits,
}

impl LabelReader {
    /// Reads the route. `matched` is axum's template.
    #[inline]
    pub(crate) fn read_route(
        &self,
        parts: &Parts,
        matched: &str,
        context: RouteContext,
        raw: &mut RawLabels,
    ) -> Routing {
        let is_sub_request = context.inherited.is_some();
        let matched = own_part(matched, context.inherited);
        let path = || path(parts, is_sub_request);
        let declared = |templates| Templates::find(Option::as_ref(templates)?, path());
        let of_callback;
        let (origin, kind, text) = if let Some(template) = declared(&self.templates) {
            (RouteOrigin::Template, RouteKind::Template, template)
        } else if let Some(callback) = &self.route_callback
            && let Some(text) = callback(parts).filter(|text| !text.is_empty() && text != matched)
        {
            of_callback = text;
            (RouteOrigin::Callback, RouteKind::Dynamic, &*of_callback)
        } else if context.claims_grpc
            && self.is_grpc_route(path(), matched)
            && (!matched.is_empty() || find_mount(parts, context).is_none())
        {
            // A mount takes its prefix off the path, so no gRPC service below it could be reached.
            (RouteOrigin::Grpc, RouteKind::Claimed, path())
        } else if !matched.is_empty() {
            (RouteOrigin::Axum, RouteKind::Template, matched)
        } else if let Some(template) = declared(&self.fallback_templates) {
            (RouteOrigin::FallbackTemplate, RouteKind::Template, template)
        } else {
            return Routing { origin: read_mount(parts, context, raw), is_sub_request };
        };
        raw.set_route(text, kind, self.limits.kept_bytes());
        Routing { origin, is_sub_request }
    }

    /// Whether a gRPC call's `path` is its route. An ordinary template that axum has `matched`
    /// stays, so that a content type cannot hide the route of an ordinary handler.
    pub(crate) fn is_grpc_route(&self, path: &str, matched: &str) -> bool {
        self.grpc_routes
            && (matched.is_empty() || is_service_template(matched))
            && is_method_path(path)
    }

    /// Reads the labels that the request's head holds.
    #[inline]
    pub(crate) fn read_labels(&self, parts: &mut Parts, routing: Routing, raw: &mut RawLabels) {
        for rule in &self.rules {
            self.apply(rule, parts, routing, raw);
        }
    }

    /// The route that a router further in has given a request, and the labels that depend on a
    /// route. That is what it has `matched`, or else one of its mounts.
    pub(crate) fn read_inner_route(
        &self,
        parts: &mut Parts,
        matched: &str,
        context: RouteContext,
        outer: Routing,
    ) -> Option<(RawLabels, Routing)> {
        let (mut raw, mut routing) = (RawLabels::default(), outer);
        if !matched.is_empty() {
            routing.origin = RouteOrigin::Axum;
            raw.set_route(matched, RouteKind::Template, usize::MAX);
        } else if outer.origin != RouteOrigin::FallbackTemplate && !outer.is_sub_request {
            routing.origin = read_mount(parts, context, &mut raw);
        }
        if raw.route_bytes().is_empty() {
            return None;
        }
        for rule in self.rules.iter().filter(|rule| rule.source.depends_on_route()) {
            self.apply(rule, parts, routing, &mut raw);
        }
        Some((raw, routing))
    }

    /// Whether `exclude_route` names the request's route, or its path if it has no route.
    #[inline]
    pub(crate) fn is_route_excluded(
        &self,
        parts: &Parts,
        routing: Routing,
        raw: &RawLabels,
    ) -> bool {
        self.excluded_routes.iter().any(|route| {
            route.as_bytes() == raw.route_label_bytes()
                || routing.is_unrouted() && route == path(parts, routing.is_sub_request)
        })
    }

    /// Whether the request has its mount's `route`, while a setting names a route below that mount.
    pub(crate) fn hides_expected_route(&self, routing: Routing, route: &str) -> bool {
        let prefix = route.strip_suffix("{*path}").filter(|_| routing.origin == RouteOrigin::Mount);
        let mut rests = self.expected_routes.iter().filter_map(|named| named.strip_prefix(prefix?));
        rests.any(|rest| !matches!(rest, "" | "{*path}"))
    }

    /// Whether a predicate of `exclude_if` is true of the request.
    #[inline]
    pub(crate) fn is_request_excluded(&self, parts: &Parts) -> bool {
        self.exclusions.iter().any(|excludes| excludes(parts))
    }

    #[cfg_attr(not(feature = "templates"), allow(unused_variables))]
    #[inline(never)]
    fn apply(&self, rule: &Rule, parts: &mut Parts, routing: Routing, raw: &mut RawLabels) {
        let Rule { label, rank, source } = rule;
        let is_other_method = source.method.as_ref().is_some_and(|method| method != parts.method);
        if is_other_method || !source.applies_to(raw) || !raw.is_open(*label, *rank) {
            return;
        }
        let offer = |raw: &mut RawLabels, value: &[u8]| {
            raw.offer(*label, *rank, value, self.limits.kept_bytes());
        };
        if let Some(default) = &source.default {
            offer(raw, default.as_bytes());
        }
        match &source.kind {
            #[cfg(feature = "json")]
            super::setting::SourceKind::Json { field, scalars } => {
                let scanner =
                    || super::json::Scanner::new(self.limits.json_bytes, self.limits.kept_bytes());
                raw.await_field(*label, *rank, (field, *scalars), scanner);
            }
            #[cfg(feature = "templates")]
            super::setting::SourceKind::PathParam(name) => {
                self.read_param(name, parts, routing, raw, offer)
            }
            _ => {
                if let Some(value) = source.read_request(parts) {
                    offer(raw, &value);
                }
            }
        }
    }

    #[cfg(feature = "templates")]
    fn read_param(
        &self,
        name: &str,
        parts: &mut Parts,
        Routing { origin, is_sub_request }: Routing,
        raw: &mut RawLabels,
        offer: impl Fn(&mut RawLabels, &[u8]),
    ) {
        // axum adds a sub-request's parameters to those of its parent.
        if is_sub_request
            && origin != RouteOrigin::Callback
            && !super::route::has_param(raw.route_label(), name)
        {
            return;
        }
        let of_callback;
        let templates = match origin {
            RouteOrigin::Template => &self.templates,
            RouteOrigin::FallbackTemplate => &self.fallback_templates,
            RouteOrigin::Callback if raw.route_label().contains('{') => {
                of_callback = Templates::new(&[raw.route_label()]).unwrap_or_default();
                &of_callback
            }
            _ => &None,
        };
        if let Some(templates) = templates {
            offer(raw, &templates.param(name, path(parts, is_sub_request)).unwrap_or_default());
        } else {
            #[cfg(feature = "axum")]
            offer(raw, super::params::Params::of(parts).get(name).unwrap_or_default());
        }
    }
}

/// Gives a request that has no other route that of its mount, if it is below one.
#[inline(never)]
fn read_mount(parts: &Parts, context: RouteContext, raw: &mut RawLabels) -> RouteOrigin {
    if let Some(mount) = find_mount(parts, context) {
        raw.set_route(&mount, RouteKind::Template, usize::MAX);
        RouteOrigin::Mount
    } else if original_uri(parts).is_some() {
        RouteOrigin::AxumFallback
    } else {
        RouteOrigin::Nobody
    }
}

#[cfg_attr(not(feature = "axum"), expect(unused_variables))]
fn find_mount(parts: &Parts, context: RouteContext) -> Option<Box<str>> {
    // A sub-request has the mount of its parent, which says nothing of its own path.
    #[cfg(feature = "axum")]
    if context.inherited.is_none() && original_uri(parts).is_some() {
        return super::mount::find(parts, context.service);
    }
    None
}

/// The whole path. A sub-request has its parent's original URI, so its own URI has to do.
fn path(parts: &Parts, is_sub_request: bool) -> &str {
    original_uri(parts).filter(|_| !is_sub_request).unwrap_or(&parts.uri).path()
}
