//! Recorders of the `metrics` crate: the global ones, and those that the app owns.

mod app_code;
mod foreign;
mod install;
mod metrics_024;
