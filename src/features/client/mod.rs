//! Outbound calls. They have a guard and metrics of their own, and share with served requests the
//! progress of a response and the decision on how it went.

#[cfg(feature = "templates")]
mod body;
#[cfg(feature = "templates")]
mod call;
#[cfg(feature = "templates")]
mod error;
mod families;
#[cfg(feature = "templates")]
mod future;
#[cfg(feature = "templates")]
mod layer;
#[cfg(feature = "reqwest")]
mod reqwest;
#[cfg(feature = "templates")]
mod service;

pub(super) use self::families::set_up;
#[cfg(feature = "templates")]
pub use self::{
    body::ClientBody, future::ClientFuture, layer::ClientLayer, service::ClientService,
};
