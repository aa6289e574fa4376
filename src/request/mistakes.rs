//! The mistakes in an app's setup that only its requests reveal.

use std::sync::atomic::Ordering::Relaxed;

use http::{
    Method,
    header::{ACCESS_CONTROL_REQUEST_METHOD, CONTENT_ENCODING},
    request::Parts,
};

use super::Ending;
use crate::{
    labels::{
        GrpcStatus, MethodLabel, NamedRoute, Outcome, RawLabels, Reason, RouteKind, UNMATCHED,
        route::fits, syntax::is_misspelling,
    },
    meter_ref::MeterRef,
    schema::{FamilyId, LabelMask},
};

/// A warning for each mistake in the order of layers that this request's head reveals.
#[cold]
pub(super) fn mistakes_in_head(parts: &Parts, raw: &RawLabels) -> Vec<String> {
    let is_compressed =
        parts.headers.get(CONTENT_ENCODING).is_some_and(|coding| coding != "identity");
    warnings([
        (
            is_compressed && raw.awaits_body(LabelMask::DYNAMIC),
            "a JSON source got a compressed body, so its label is `_OTHER`. Put request \
             decompression outside the metrics layer",
        ),
        (
            parts.method == Method::OPTIONS
                && parts.headers.contains_key(ACCESS_CONTROL_REQUEST_METHOD),
            "a CORS preflight is counted as a request, which dilutes error ratios. Put the CORS \
             layer outside the metrics layer",
        ),
    ])
}

/// The warnings whose mistakes were made.
fn warnings<const N: usize>(mistakes: [(bool, &str); N]) -> Vec<String> {
    mistakes
        .into_iter()
        .filter(|(is_made, _)| *is_made)
        .map(|(_, warning)| warning.into())
        .collect()
}

/// What is known of a request that has ended.
pub(super) struct Evidence<'a> {
    pub(super) meter: &'a MeterRef,
    pub(super) raw: &'a RawLabels,
    pub(super) ending: &'a Ending,
    pub(super) is_body_watched: bool,
}

impl Evidence<'_> {
    /// A warning for each mistake. They quote only the app's own settings and route templates.
    #[cold]
    pub(super) fn mistakes(&self) -> Vec<String> {
        let Self { meter, raw, ending, is_body_watched } = *self;
        let (labels, route) = (ending.labels, raw.route_label());
        let is_success = labels.status.is_some_and(|status| status.is_success());
        let is_options = labels.method == MethodLabel::OPTIONS;
        let mut found = warnings([
            (
                route == UNMATCHED && is_success && !is_options && !labels.grpc_status.is_error(),
                "a request succeeded without a route, so its route is `_UNMATCHED`. With axum 0.8, \
                 add the layer through `Router::layer` after the routes, and to a router below \
                 `nest_service` as well. Name a fallback with `fallback_templates`, the routes of \
                 other servers with `route_templates`, and gRPC methods with `grpc_routes`",
            ),
            (
                !is_body_watched && raw.awaits_body(LabelMask::DYNAMIC),
                "a JSON source cannot see the request body, which is not axum's, so its label is \
                 `_OTHER`. Add `RequestBodyLayer` inside the metrics layer, or give decompression \
                 a `Router::layer` call of its own",
            ),
            (
                !is_body_watched && meter.schema.enabled.has(FamilyId::REQUEST_SIZE),
                "`body_sizes` cannot see the request body, which is not axum's. Add \
                 `RequestBodyLayer` inside the metrics layer",
            ),
            (
                !is_body_watched
                    && labels.outcome == Some(Outcome::Slow)
                    && labels.method != MethodLabel::GET,
                "a request was `slow`, but its body is not axum's, so the time of its upload counted \
                 against the server. Add `RequestBodyLayer` inside the metrics layer",
            ),
            (
                labels.grpc_code != GrpcStatus::NONE
                    && ending.bytes_sent.is_none()
                    && labels.reason == Some(Reason::Error),
                "a layer returned `Err` for a gRPC call, which counts as a 500 whatever its code. \
                 Put tonic's `RecoverErrorLayer` inside the metrics layer",
            ),
        ]);
        found.extend(self.misnamed_routes());
        found
    }

    /// Warns of settings that seem meant for this request's route, but do not name it exactly.
    fn misnamed_routes(&self) -> impl Iterator<Item = String> {
        let (all, route) = (&self.meter.reader.named_routes, self.raw.route_label());
        let exact = move || all.iter().filter(move |named| named.route == route);
        exact().for_each(|named| named.is_seen.store(true, Relaxed));
        let misses = all.iter().filter(move |named| {
            self.raw.route_kind() == RouteKind::Template
                && seems_meant_for(named, route)
                && exact().all(|other| other.setter != named.setter)
        });
        misses.map(move |NamedRoute { setter, route: name, .. }| {
            let or =
                if *setter == "exclude_route" { ", or use `exclude_if` for a prefix" } else { "" };
            format!(
                "`{setter}` was given {name:?}, which must equal a whole `route` label, so it \
                 misses {route:?}. If that was meant, name it{or}"
            )
        })
    }
}

fn seems_meant_for(NamedRoute { setter, route: name, is_seen }: &NamedRoute, route: &str) -> bool {
    let is_pattern = name.contains("{*") && fits(name, route) || shape(name) == shape(route);
    // A slip of the keys, a missing prefix of `nest`, or a path in place of its template.
    let is_near = is_misspelling(name, route)
        || name.len() > 1 && route.ends_with(&**name)
        || !route.contains("{*") && fits(route, name);
    // An excluded route is never seen, and one that fails to be excluded shows in the scrape.
    is_pattern || is_near && *setter != "exclude_route" && !is_seen.load(Relaxed)
}

/// A template's segments, without the names of its parameters or a slash at the end.
fn shape(template: &str) -> Vec<&str> {
    let segments = template.trim_end_matches('/').split('/');
    segments.map(|segment| segment.find('{').map_or(segment, |at| &segment[..=at])).collect()
}
