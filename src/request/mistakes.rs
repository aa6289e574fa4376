//! The mistakes in an app's setup that only its requests reveal, and that are certain.

use http::{header::CONTENT_ENCODING, request::Parts};

use super::{is_timeout, observer::End, record::Record};
use crate::{
    schema::{GrpcStatus, LabelMask, MethodLabel, Outcome, Reason, UNMATCHED},
    source::{LabelReader, Routing},
};

/// For a request that has a label in its body.
#[cold]
pub(super) fn warn_of_compressed_body(record: &mut Record<'_>, parts: &Parts) {
    let is_compressed =
        parts.headers.get(CONTENT_ENCODING).is_some_and(|coding| coding != "identity");
    if is_compressed && record.labels().awaits_body(LabelMask::DYNAMIC) {
        record.warn(
            "a JSON source got a compressed body, so its label is `_OTHER`. Put request \
             decompression outside the metrics layer",
        );
    }
}

/// Warns of what a request's ending reveals.
#[cold]
pub(super) fn warn_of_ending(
    record: &mut Record<'_>,
    end: &End,
    reader: &LabelReader,
    routing: Routing,
) {
    let labels = end.ending.labels;
    let is_success = end.ending.status.is_success() && !labels.grpc_status.is_error();
    // A CORS layer answers a preflight for any path.
    let is_preflight = labels.method == MethodLabel::OPTIONS;
    let needs_route = is_success && !is_preflight;
    if needs_route && record.labels().route_label() == UNMATCHED {
        warn_of_success_without_route(record, reader, routing);
    }
    if needs_route && reader.hides_expected_route(routing, record.labels().route_label()) {
        record.warn(
            "a setting such as `llm_routes` names a route below `nest_service`, but a request there \
             has only the mount's route, so the setting misses it. Add the layer to the router that \
             declares the route, or list the route in `fallback_templates`",
        );
    }
    if end.may_have_unseen_upload()
        && end.ending.outcome == Outcome::Failed
        && is_timeout(end.ending.status, labels.grpc_status)
    {
        record.warn(
            "a request timed out and is `failed`, but its body is not axum's, so the layer cannot \
             tell whether its client had stalled. Add `RequestBodyLayer` inside the metrics layer",
        );
    }
    if end.request_bytes.is_none() && record.labels().awaits_body(LabelMask::DYNAMIC) {
        record.warn(
            "a JSON source cannot see the request body, which is not axum's, so its label is \
             `_OTHER`. Add `RequestBodyLayer` inside the metrics layer, or give decompression a \
             `Router::layer` call of its own",
        );
    }
    let is_grpc_call = labels.grpc_code != GrpcStatus::NONE;
    if is_grpc_call && !end.ending.has_response && labels.reason == Some(Reason::Error) {
        record.warn(
            "a layer returned `Err` for a gRPC call, which counts as a 500 whatever its code. Put \
             tonic's `RecoverErrorLayer` inside the metrics layer",
        );
    }
}

fn warn_of_success_without_route(record: &mut Record<'_>, reader: &LabelReader, routing: Routing) {
    let warning = match (routing.is_axums_fallback(), &reader.fallback_templates, &reader.templates)
    {
        // The app has named those of its fallback's paths that it cares about.
        (true, Some(_), _) => return,
        (true, None, _) => {
            "a fallback has served a request, whose route is `_UNMATCHED`. If the fallback is a \
             router, add the layer to that too, through `Router::layer`. Otherwise name its pages \
             with `fallback_templates`"
        }
        (false, None, None) => {
            "a request succeeded without a route, so its route is `_UNMATCHED`. With axum 0.8, add \
             the layer through `Router::layer` after the routes. With another server, declare the \
             routes with `route_templates`"
        }
        (false, ..) => {
            "a request succeeded on a path that matches none of the declared templates, so its \
             route is `_UNMATCHED`. Add a template for that path"
        }
    };
    record.warn(warning);
}
