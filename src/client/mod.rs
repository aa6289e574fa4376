//! The layer that measures outbound calls. A call has a guard of its own, and shares with served
//! requests the progress of a response and the decision on how it went.

mod body;
mod call;
mod error;
mod future;
mod layer;
#[cfg(feature = "reqwest")]
mod reqwest;

pub use self::{
    body::ClientBody,
    future::ClientFuture,
    layer::{ClientLayer, ClientService},
};
