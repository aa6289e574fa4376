//! The layer that measures served requests: its service, future and bodies, the guard that moves
//! between them, and the handle that a handler gets.

#[cfg(feature = "axum")]
mod axum_body;
mod body;
mod future;
mod guard;
mod handle;
mod request_body;
mod service;
mod upload;

pub use self::{
    body::ResponseBody,
    future::ResponseFuture,
    handle::RequestMetrics,
    request_body::{RequestBody, RequestBodyLayer, RequestBodyService},
    service::{MetricsLayer, MetricsService},
};
