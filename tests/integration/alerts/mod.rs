//! The rules and the dashboard in `examples/monitoring`.
//!
//! `pages`, `tickets` and `calm` replay what the layer recorded through `promtool`. `live` and
//! `dashboard` run a real Prometheus.

#![cfg(all(feature = "axum", feature = "templates", feature = "protobuf"))]

mod calm;
mod dashboard;
mod files;
mod fleet;
mod live;
mod pages;
mod replay;
mod replica;
mod tickets;

/// One of the files in `examples/monitoring`.
fn shipped(name: &str) -> String {
    std::fs::read_to_string(crate::support::monitoring_folder().join(name)).unwrap()
}
