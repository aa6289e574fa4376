//! The settings of buckets and quantiles, and their checks.

use std::{collections::BTreeMap, sync::Arc};

use super::MetricsBuilder;
use crate::{
    error::BuildError,
    schema::{Family, MetricType, Schema},
    store::ExposedType,
};

/// The default upper bounds, in seconds: Prometheus's usual 5 ms to 10 s, widened to run from
/// 100 µs to 10 minutes.
pub const DEFAULT_BUCKETS: &[f64] = &[
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5,
    5.0, 10.0, 20.0, 30.0, 60.0, 120.0, 300.0, 600.0,
];

/// What follows [`DEFAULT_BUCKETS`] in a histogram that may count rows, bytes or anything else.
const LARGE_BUCKETS: &[f64] = &[
    1e3, 2.5e3, 5e3, 1e4, 2.5e4, 5e4, 1e5, 2.5e5, 5e5, 1e6, 2.5e6, 5e6, 1e7, 2.5e7, 5e7, 1e8,
    2.5e8, 5e8, 1e9,
];

/// The bounds of the app's histograms that are not known to be of seconds.
pub(super) fn bounds_for_amounts() -> Arc<[f64]> {
    [DEFAULT_BUCKETS, LARGE_BUCKETS].concat().into()
}

/// # Buckets
impl MetricsBuilder {
    /// The upper bounds of durations, in seconds and in increasing order. The default is
    /// [`DEFAULT_BUCKETS`].
    ///
    /// They are for requests and outbound calls, the first byte, the first token, and those of the
    /// app's own histograms whose name or unit says seconds. The app's other histograms keep bounds
    /// that go on to 10⁹, unless [`buckets_for`](Self::buckets_for) names them.
    pub fn buckets(mut self, bounds: impl AsRef<[f64]>) -> Self {
        self.families.buckets.default = Some(bounds.as_ref().to_vec());
        self
    }

    /// The upper bounds of one histogram: the app's, or the layer's by either of its names.
    pub fn buckets_for(mut self, metric: impl Into<String>, bounds: impl AsRef<[f64]>) -> Self {
        let bounds = Aggregation::Buckets(bounds.as_ref().to_vec());
        self.families.buckets.by_metric.push((metric.into(), bounds));
        self
    }

    /// Exposes one of the app's histograms as a summary, with these quantiles of the last minute.
    /// Summaries cannot be added up across replicas, so the layer's own histograms refuse this.
    pub fn quantiles_for(
        mut self,
        metric: impl Into<String>,
        quantiles: impl AsRef<[f64]>,
    ) -> Self {
        let quantiles = Aggregation::Quantiles(quantiles.as_ref().to_vec());
        self.families.buckets.by_metric.push((metric.into(), quantiles));
        self
    }
}

/// How one histogram is to be exposed.
#[derive(Clone, Debug)]
pub(super) enum Aggregation {
    Buckets(Vec<f64>),
    Quantiles(Vec<f64>),
}

#[derive(Clone, Debug, Default)]
pub(super) struct BucketSettings {
    pub(super) default: Option<Vec<f64>>,
    pub(super) by_metric: Vec<(String, Aggregation)>,
}

impl BucketSettings {
    /// The bounds of `buckets`.
    pub(super) fn durations(&self) -> Result<Arc<[f64]>, BuildError> {
        check_buckets(self.default.as_deref().unwrap_or(DEFAULT_BUCKETS))
    }

    /// Gives `families` the bounds that were chosen for them.
    pub(super) fn apply(&self, families: &mut [Family]) -> Result<(), BuildError> {
        for (metric, aggregation) in &self.by_metric {
            let Some(position) = Family::position(families, metric) else { continue };
            let refuse = |cause| Err(BuildError::invalid("metric name", metric, cause));
            match (aggregation, &mut families[position].kind) {
                (Aggregation::Buckets(bounds), MetricType::Histogram(layout)) => {
                    layout.bounds = check_buckets(bounds)?;
                }
                (_, MetricType::Counter | MetricType::Gauge) => {
                    return refuse("it is not a histogram");
                }
                _ => return refuse("the layer's histograms have buckets, never quantiles"),
            }
        }
        Ok(())
    }

    /// How the app's histograms are exposed, by name: those that have a setting, and those that
    /// would join one of the layer's families.
    pub(super) fn of_app(
        &self,
        schema: &Schema,
    ) -> Result<BTreeMap<String, ExposedType>, BuildError> {
        let mut kinds = BTreeMap::new();
        for (metric, aggregation) in &self.by_metric {
            if !schema.enabled().any(|family| family.is_called(metric)) {
                let kind = match aggregation {
                    Aggregation::Buckets(bounds) => ExposedType::Histogram(check_buckets(bounds)?),
                    Aggregation::Quantiles(ranks) => ExposedType::Summary(check_quantiles(ranks)?),
                };
                kinds.insert(schema.labels.syntax.app_name(metric)?, kind);
            }
        }
        let histograms =
            schema.enabled().filter(|family| matches!(family.kind, MetricType::Histogram(_)));
        kinds.extend(histograms.map(|family| (family.exposed.to_string(), (&family.kind).into())));
        Ok(kinds)
    }
}

pub(super) fn check_buckets(given: &[f64]) -> Result<Arc<[f64]>, BuildError> {
    // Every histogram ends in `+Inf`, and naming it would expose it twice.
    let bounds = given.strip_suffix(&[f64::INFINITY]).unwrap_or(given);
    let cause = if bounds.is_empty() {
        "there must be at least one finite bound".into()
    } else if let Some(bound) = bounds.iter().find(|bound| !bound.is_finite()) {
        format!("{bound} is not a finite number")
    } else if let Some(pair) = bounds.windows(2).find(|pair| pair[0] >= pair[1]) {
        format!("bounds must increase, but {} follows {}", pair[1], pair[0])
    } else {
        return Ok(bounds.into());
    };
    Err(BuildError::invalid("buckets", format!("{given:?}"), cause))
}

fn check_quantiles(given: &[f64]) -> Result<Arc<[f64]>, BuildError> {
    if given.is_empty() || !given.iter().all(|quantile| (0.0..=1.0).contains(quantile)) {
        let cause = "give at least one, each from 0 to 1";
        return Err(BuildError::invalid("quantiles", format!("{given:?}"), cause));
    }
    let mut quantiles = given.to_vec();
    quantiles.sort_by(f64::total_cmp);
    quantiles.dedup();
    Ok(quantiles.into())
}
