//! What is known of one request, and the handler's handle on it.

mod ending;
mod handle;
mod lineage;
mod mistakes;
mod record;
mod session;
mod shared;
mod tokens;

pub(crate) use self::{
    ending::{Ending, Marks, Upload},
    lineage::Arrival,
    record::Record,
    shared::SharedRecord,
    tokens::TokenSource,
};
pub use self::{handle::RequestMetrics, session::Session};
