//! The mistakes in an app's setup that only its requests reveal, and that are certain.

use http::{header::CONTENT_ENCODING, request::Parts};

use super::{observer::End, record::Record};
use crate::{
    labels::{GrpcStatus, MethodLabel, Reason, UNMATCHED},
    schema::LabelMask,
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
pub(super) fn warn_of_ending(record: &mut Record<'_>, end: &End) {
    let labels = end.ending.labels;
    let is_success = end.ending.status.is_success() && !labels.grpc_status.is_error();
    // A CORS layer answers a preflight for any path.
    let is_preflight = labels.method == MethodLabel::OPTIONS;
    if is_success && !is_preflight && record.labels().route_label() == UNMATCHED {
        record.warn(
            "a request succeeded without a route, so its route is `_UNMATCHED`. With axum 0.8, \
             add the layer through `Router::layer` after the routes, and to a router below \
             `nest_service` as well. Name a fallback with `fallback_templates`, and the routes of \
             other servers with `route_templates`",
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
