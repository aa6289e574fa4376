//! The rules and the dashboard in `examples/monitoring`.
//!
//! Most tests simulate a `fleet` of replicas for hours, and `replay` its series through `promtool`.
//! `layer` checks that a simulated `replica` exposes what a real one does. `live` and `dashboard`
//! run the examples and a real Prometheus.

#![cfg(all(feature = "axum", feature = "templates", feature = "protobuf"))]

mod dashboard;
mod failures;
mod files;
mod fleet;
mod hangs;
mod latency;
mod layer;
mod live;
mod outages;
mod rejections;
mod replay;
mod replica;
mod setups;
mod tickets;

/// One of the files in `examples/monitoring`.
fn shipped(name: &str) -> String {
    std::fs::read_to_string(crate::support::monitoring_folder().join(name)).unwrap()
}
