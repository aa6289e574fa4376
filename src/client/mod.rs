//! Outbound calls. They pass through the same guard and store as served requests, into families of
//! their own.

mod layer;
#[cfg(feature = "reqwest")]
mod reqwest;
mod service;

pub use self::{layer::ClientLayer, service::ClientService};
