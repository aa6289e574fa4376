//! The settings of buckets and quantiles, and their checks.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    encode::ExposedType,
    error::BuildError,
    labels::syntax::{check_identifier, is_misspelling, misspelt_histogram},
    schema::{Family, MetricType, table::Quantity},
};

/// The default upper bounds, in seconds: Prometheus's usual 5 ms to 10 s, widened to run from
/// 1 ms to 10 minutes.
pub const DEFAULT_BUCKETS: &[f64] = &[
    0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 20.0, 30.0, 60.0,
    120.0, 300.0, 600.0,
];

/// Finest from 10 to 50 ms, where most models' tokens fall.
const TOKEN_GAP_BUCKETS: &[f64] = &[
    0.001, 0.0025, 0.005, 0.0075, 0.01, 0.015, 0.02, 0.025, 0.03, 0.04, 0.05, 0.075, 0.1, 0.15,
    0.25, 0.5, 1.0, 2.5, 10.0,
];

/// From a second to a day.
const SESSION_BUCKETS: &[f64] = &[
    1.0, 5.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 1_800.0, 3_600.0, 7_200.0, 21_600.0, 86_400.0,
];

#[derive(Clone, Debug)]
pub(super) enum Distribution {
    Buckets(Vec<f64>),
    Quantiles(Vec<f64>),
}

#[derive(Clone, Debug, Default)]
pub(super) struct BucketSettings {
    pub(super) default: Option<Vec<f64>>,
    pub(super) by_metric: Vec<(String, Distribution)>,
}

impl BucketSettings {
    pub(super) fn default_bounds(&self, quantity: Quantity) -> Result<Arc<[f64]>, BuildError> {
        match quantity {
            Quantity::Bytes => Ok((3..=13).map(|power| f64::from(4_u32.pow(power))).collect()),
            Quantity::TokenGaps => Ok(TOKEN_GAP_BUCKETS.into()),
            Quantity::SessionLengths => Ok(SESSION_BUCKETS.into()),
            _ => check_buckets(self.default.as_deref().unwrap_or(DEFAULT_BUCKETS)),
        }
    }

    /// Gives `families` the bounds that were chosen for them.
    pub(super) fn apply(&self, families: &mut [Family]) -> Result<(), BuildError> {
        for (metric, distribution) in &self.by_metric {
            let refuse = |cause| Err(BuildError::invalid("metric name", metric, cause));
            let Some(family) = families.iter_mut().find(|family| family.is_called(metric)) else {
                continue;
            };
            match (distribution, &mut family.kind) {
                (Distribution::Buckets(bounds), MetricType::Histogram(layout)) => {
                    layout.bounds = check_buckets(bounds)?;
                }
                // The setting may be for a histogram that the app has under this name.
                _ if family.id.gives_way() => {}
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
        families: &[Family],
    ) -> Result<BTreeMap<String, ExposedType>, BuildError> {
        let ours = || families.iter().filter(|family| !family.id.gives_way());
        let mut kinds = BTreeMap::new();
        for (metric, distribution) in &self.by_metric {
            if !ours().any(|family| family.is_called(metric)) {
                let kind = match distribution {
                    Distribution::Buckets(bounds) => ExposedType::Histogram(check_buckets(bounds)?),
                    Distribution::Quantiles(ranks) => ExposedType::Summary(check_quantiles(ranks)?),
                };
                kinds.insert(app_name(metric)?, kind);
            }
        }
        let histograms = ours().filter(|family| matches!(family.kind, MetricType::Histogram(_)));
        kinds.extend(histograms.map(|family| (family.exposed.to_string(), (&family.kind).into())));
        Ok(kinds)
    }

    /// A warning for each name in `buckets_for` that looks like a slip for one of the layer's.
    pub(super) fn misspellings(&self, families: &[Family]) -> Vec<String> {
        let histograms =
            || families.iter().filter(|family| matches!(family.kind, MetricType::Histogram(_)));
        let misspelling = |(metric, _): &(String, Distribution)| {
            let meant = histograms().find(|family| {
                is_misspelling(metric, &family.name) || is_misspelling(metric, &family.exposed)
            })?;
            let is_known = families.iter().any(|family| family.is_called(metric));
            (!is_known).then(|| misspelt_histogram(metric, &meant.name))
        };
        self.by_metric.iter().filter_map(misspelling).collect()
    }
}

/// Apps often write `model.runtime`, which is exposed as `model_runtime`.
pub(super) fn app_name(metric: &str) -> Result<String, BuildError> {
    let exposed = metric.replace(['.', '-'], "_");
    check_identifier("metric name", &exposed, true)?;
    Ok(exposed)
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
