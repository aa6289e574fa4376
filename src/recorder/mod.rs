//! Both directions of the `metrics` crate. The files named `app` are the endpoint's recorder, which
//! takes the app's own metrics. `foreign` writes the layer's metrics to a recorder of the app's.

mod app;
mod app_labels;
mod app_overflow;
mod app_registry;
mod app_series;
#[cfg(feature = "metrics-024")]
pub(crate) mod bridge;
mod foreign;

#[cfg(feature = "metrics-024")]
pub(crate) use self::foreign::v024;
pub(crate) use self::{
    app::AppRecorder, app_labels::add_defaults, app_registry::AppSettings, foreign::v025,
};
