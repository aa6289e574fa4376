//! The endpoint's recorder, which takes the app's own metrics from the `metrics` crate.

mod app;
#[cfg(feature = "metrics-024")]
pub(crate) mod bridge;
mod labels;
mod overflow;
mod registry;
mod series;

pub(crate) use self::{app::AppRecorder, labels::add_defaults, registry::AppSettings};
