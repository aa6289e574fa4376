//! The builder's settings for the app's own metrics.

use std::{collections::BTreeMap, sync::Arc};

use crate::{clock::Seconds, store::ExposedType};

#[derive(Clone, Debug)]
pub(crate) struct AppSettings {
    /// The default bounds of a histogram whose name or unit says seconds.
    pub(crate) bounds_for_seconds: Arc<[f64]>,
    /// The default bounds of any other histogram.
    pub(crate) bounds_for_others: Arc<[f64]>,
    /// The buckets or quantiles of each histogram that has its own, by its exposed name.
    pub(crate) histograms: BTreeMap<String, ExposedType>,
    /// The limit of `max_app_series`.
    pub(crate) max_series: Option<usize>,
    /// The time of `expire_idle_app_series`.
    pub(crate) idle: Option<Seconds>,
}
