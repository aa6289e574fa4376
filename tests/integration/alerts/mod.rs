//! The rules and the dashboard in `examples/monitoring`.

#![cfg(feature = "axum")]

mod incidents;
mod monitoring;
mod replay;
mod replica;
