//! A snapshot of families, and the formats that it is written in.

mod format;
mod lines;
mod open_metrics;
#[cfg(feature = "protobuf")]
mod protobuf;
mod snapshot;

pub(crate) use self::{format::Format, lines::text, snapshot::Snapshot};
