//! What a label may hold, and how it is read from a request.

pub(crate) mod environment;
mod grpc;
mod grpc_status;
#[cfg(feature = "json")]
pub(crate) mod json;
#[cfg(feature = "axum")]
mod mount;
mod outcome;
#[cfg(all(feature = "axum", feature = "templates"))]
mod params;
mod raw;
mod reader;
mod reason;
pub(crate) mod route;
pub(crate) mod source;
mod value;

#[cfg(feature = "opentelemetry")]
pub(crate) use self::grpc::is_method_path;
pub use self::outcome::Outcome;
pub(crate) use self::{
    grpc::{GrpcType, is_grpc_call},
    grpc_status::{GrpcStatus, tells_of_unreadable_request},
    raw::{Rank, RawLabels, RouteKind},
    reader::{Approach, LabelReader, Predicate, Routing, Rule, ServiceId},
    reason::Reason,
    value::{FoldReason, RawValue, check_declared, check_value},
};
pub(crate) use crate::schema::{MethodLabel, OTHER};

/// The route of a request that matched no template.
pub(crate) const UNMATCHED: &str = "_UNMATCHED";

/// The status of an outbound call that failed, before its response or in its body.
pub(crate) const CALL_FAILED: &str = "_ERROR";

/// Stands for a value that a decoder found not to be UTF-8, and did not keep.
const NOT_UTF_8: &[u8] = &[0xfe];
