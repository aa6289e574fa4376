//! The service, future and body types that the layers produce. Most apps never name them.

mod body;
mod future;
mod guard;
#[cfg(feature = "axum")]
mod hang_up;
mod progress;
pub(crate) mod request_body;
pub(crate) mod service;
mod upload;

#[cfg(feature = "templates")]
pub(crate) use self::guard::Guard;
pub use self::{
    body::ResponseBody,
    future::ResponseFuture,
    request_body::{RequestBody, RequestBodyService},
    service::MetricsService,
};
#[cfg(feature = "templates")]
pub use crate::client::ClientService;
