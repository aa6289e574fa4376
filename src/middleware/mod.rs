//! The service, future and body types that the layers produce. Most apps never name them.

mod axum_body;
mod body;
mod future;
mod guard;
#[cfg(feature = "axum")]
mod hang_up;
pub(crate) mod request_body;
pub(crate) mod service;
mod upload;

pub use self::{
    body::ResponseBody,
    future::ResponseFuture,
    request_body::{RequestBody, RequestBodyService},
    service::MetricsService,
};
#[cfg(feature = "templates")]
pub use crate::features::client::{ClientBody, ClientFuture, ClientService};
