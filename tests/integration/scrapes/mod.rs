//! The endpoint, its formats and the app's own metrics.

mod app_metrics;
mod consumers;
mod endpoint;
mod formats;
mod hooks;
mod merged;
mod prometheus;
mod whole;
