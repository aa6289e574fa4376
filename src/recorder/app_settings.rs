//! The builder's settings for the app's own metrics.

use std::{collections::BTreeMap, sync::Arc};

use crate::{clock::Seconds, encode::ExposedType};

#[derive(Clone, Debug)]
pub(crate) struct AppSettings {
    pub(crate) default_buckets: Arc<[f64]>,
    /// The buckets or quantiles of each histogram that has its own, by its exposed name.
    pub(crate) histograms: BTreeMap<String, ExposedType>,
    /// The limit of `max_app_series`.
    pub(crate) max_series: Option<usize>,
    /// The time of `expire_idle_app_series`.
    pub(crate) idle: Option<Seconds>,
}
