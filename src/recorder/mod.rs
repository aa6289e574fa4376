//! Both directions of the `metrics` crate: the endpoint's recorder, which takes the app's own
//! metrics, and a foreign recorder, which the layer's metrics can be written to.

mod app;
mod app_family;
mod app_labels;
mod app_series;
mod app_settings;
#[cfg(feature = "metrics-024")]
pub(crate) mod bridge;
mod folded_counter;
mod folded_totals;
mod gate;
mod spelling;
mod versions;

#[cfg(feature = "metrics-024")]
pub(crate) use self::versions::v024;
pub(crate) use self::{
    app::AppRecorder, app_labels::add_defaults, app_settings::AppSettings, versions::v025,
};
