//! A request's route and label values, and how they are read from it.

mod grpc;
#[cfg(feature = "json")]
pub(crate) mod json;
#[cfg(feature = "axum")]
mod mount;
#[cfg(all(feature = "axum", feature = "templates"))]
mod params;
mod raw;
mod reader;
pub(crate) mod route;
pub(crate) mod setting;
mod value;

#[cfg(feature = "opentelemetry")]
pub(crate) use self::grpc::is_method_path;
pub use self::setting::Source;
pub(crate) use self::{
    grpc::{GrpcType, is_grpc_call},
    raw::{Rank, RawLabels, RouteKind},
    reader::{LabelReader, Predicate, RouteContext, Routing, Rule, ServiceId},
    value::{FoldReason, RawValue, check_declared, check_value},
};

/// Stands for a value that a decoder found not to be UTF-8, and did not keep.
const NOT_UTF_8: &[u8] = &[0xfe];
