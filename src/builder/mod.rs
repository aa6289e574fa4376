//! The settings, with a file for each topic. They are only collected, and checked when the builder
//! is finished.

// In the order of the documentation.
mod labels;

mod routes;

mod features;

mod limits;

mod families;

mod measures;

mod buckets;

mod scrapes;

mod finish;

#[cfg(feature = "opentelemetry")]
mod opentelemetry;

mod environment;
mod subjects;

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, atomic::AtomicBool},
};

pub use self::buckets::DEFAULT_BUCKETS;
use self::{
    families::FamilySettings, labels::LabelSettings, limits::LimitSettings, routes::RouteSettings,
};
use crate::{
    error::BuildError,
    export::prometheus::{HookList, Metrics},
    features::FeatureSettings,
};

/// Configures the layer. Start with [`Metrics::builder`](crate::Metrics::builder).
///
/// The settings are grouped by topic: [labels](#labels), [routes](#routes),
/// [objectives, tokens and hooks](#objectives-tokens-and-hooks), [limits](#limits),
/// [the layer's metrics](#the-layers-metrics), [your own measures](#your-own-measures),
/// [buckets](#buckets) and [scrapes](#scrapes).
///
/// Most apps [finish](#finishing) with [`install`](Self::install), and their tests with
/// [`build`](Self::build). The other ways are for an app that keeps an exporter of its own.
///
/// No setter fails or panics: a bad setting is a [`BuildError`](crate::BuildError) at the finish.
/// Setters refer to the layer's labels and metrics by their names before any renaming.
///
/// ```
/// use tower_meter::{Metrics, Source};
///
/// let metrics = Metrics::builder()
///     .default_label("service", "ranker")
///     .label("tenant", Source::header("x-tenant"))
///     .allow("signature", ["serving_default"])
///     .exclude_route("/health")
///     .build()?;
/// # Ok::<(), tower_meter::BuildError>(())
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct MetricsBuilder {
    labels: LabelSettings,
    routes: RouteSettings,
    features: FeatureSettings,
    limits: LimitSettings,
    families: FamilySettings,
    hooks: HookList,
    /// The first setter that was given a list of routes with none in it.
    given_no_route: Option<&'static str>,
    /// `histograms` was called on this builder or a clone, so a foreign recorder can have the buckets.
    has_listed_histograms: Arc<AtomicBool>,
}

impl Metrics {
    /// A builder with the default settings.
    pub fn builder() -> MetricsBuilder {
        MetricsBuilder::default()
    }
}

impl fmt::Debug for MetricsBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MetricsBuilder")
            .field("labels", &self.labels.sources)
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}

fn strings(texts: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<String> {
    texts.into_iter().map(|text| text.as_ref().to_owned()).collect()
}

fn check_renames(
    setting: &'static str,
    renames: &BTreeMap<String, String>,
    known: &[&str],
) -> Result<(), BuildError> {
    match renames.keys().find(|name| !known.contains(&name.as_str())) {
        Some(name) => {
            Err(BuildError::invalid(setting, name, format!("only these can be renamed: {known:?}")))
        }
        None => Ok(()),
    }
}
