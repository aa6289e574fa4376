//! Everything that speaks `metrics`: the recorder for the app's own metrics, and the app's
//! recorder for the layer's.

mod app;
mod app_series;
mod backend;
#[cfg(feature = "metrics-024")]
pub(crate) mod bridge;
mod foreign;
mod gate;

#[cfg(feature = "metrics-024")]
pub(crate) use self::backend::v024;
pub(crate) use self::{
    app::AppRecorder,
    backend::v025,
    foreign::{Foreign, ForeignSeries},
    gate::AppSettings,
};
