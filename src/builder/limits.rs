//! The settings of limits, and their checks.

use std::time::Duration;

use super::MetricsBuilder;
use crate::{error::BuildError, schema::Limits, util::clock::Seconds};

/// Ids are 32 bits wide, and a scrape of this many label sets would be gigabytes.
const MOST_LABEL_SETS: usize = 10_000_000;

/// # Limits
impl MetricsBuilder {
    /// The budget of each histogram, in label sets; 5,000 by default. Counters and gauges have a
    /// multiple of it. Past a [budget](crate::manual::cardinality#the-budget), labels are folded and
    /// requests are still counted. [OpenTelemetry](crate::manual::opentelemetry) has a lower default.
    pub fn max_label_sets(mut self, limit: usize) -> Self {
        self.limits.label_sets = Some(limit);
        self
    }

    /// How many undeclared values each dynamic label may have on each route; 100 by default. It is
    /// also the number of routes that a callback, `set_route` and gRPC calls may add.
    ///
    /// These [places](crate::manual::cardinality#which-values-keep-their-names) go to values that
    /// succeed. Unless the limit is 0, ten more go to values that only redirect or fail.
    pub fn max_undeclared_values(mut self, limit: usize) -> Self {
        self.limits.layer.undeclared_values = limit;
        self
    }

    /// Like [`max_undeclared_values`](Self::max_undeclared_values), for one dynamic label or for
    /// `route`. A later call for the same label overrides this one.
    ///
    /// It does not raise the budget of [`max_label_sets`](Self::max_label_sets), which
    /// [many values can fill](crate::manual::cardinality#limits).
    ///
    /// ```
    /// use tower_meter::{Metrics, Source};
    ///
    /// let metrics = Metrics::builder()
    ///     .label("tenant", Source::header("x-tenant"))
    ///     .max_values_for("tenant", 1_000)
    ///     .build()?;
    /// # Ok::<(), tower_meter::BuildError>(())
    /// ```
    pub fn max_values_for(mut self, label: impl Into<String>, limit: usize) -> Self {
        self.labels.max_values.insert(label.into(), limit);
        self
    }

    /// The length past which a dynamic value is `_OTHER`; 128 bytes by default.
    pub fn max_value_bytes(mut self, limit: usize) -> Self {
        self.limits.layer.value_bytes = limit;
        self
    }

    /// How far into a request body to look for a [JSON field](crate::Source::json_field); 64 MiB by
    /// default.
    #[cfg(feature = "json")]
    pub fn max_json_bytes(mut self, limit: usize) -> Self {
        self.limits.layer.json_bytes = limit;
        self
    }

    /// How long the series of a [retired](crate::Meter::retire) value stay after their last count; two
    /// minutes by default. Keep it above the scrape interval, or their last counts go unseen.
    pub fn keep_retired_for(mut self, time: Duration) -> Self {
        self.limits.layer.keep_retired = time.as_secs_f64();
        self
    }

    /// Retires the undeclared values that nothing has carried for this long; off by default. One
    /// that is carried again before it is freed stays.
    ///
    /// A client can then win each place for undeclared values anew, at most once in this time plus
    /// [`keep_retired_for`](Self::keep_retired_for). If the app's own metrics take a request's
    /// labels, set [`expire_idle_app_series`](Self::expire_idle_app_series) too, or their series
    /// pile up at that rate.
    pub fn expire_idle_values(mut self, idle: Duration) -> Self {
        self.limits.layer.idle = Some(idle.as_secs_f64());
        self
    }

    /// The label sets that each of the app's own metrics may have; no limit by default. All that
    /// come later share one more, whose values are `_OTHER`, so a counter keeps its total. A series
    /// with no labels of its own is always kept. For a counter that is set with `absolute`, the total
    /// holds for 10,000 folded label sets.
    pub fn max_app_series(mut self, limit: usize) -> Self {
        self.limits.app_series = Some(limit);
        self
    }

    /// Drops a series of the app's own metrics that has not been used for this long; off by default.
    ///
    /// That includes a gauge which was set only once. A series stays while the app holds its
    /// handle, such as the `Gauge` that `gauge!` returns.
    pub fn expire_idle_app_series(mut self, idle: Duration) -> Self {
        self.limits.app_idle = Some(idle.as_secs_f64());
        self
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct LimitSettings {
    pub(super) layer: Limits,
    /// It replaces the default in `layer`.
    pub(super) label_sets: Option<usize>,
    pub(super) app_series: Option<usize>,
    pub(super) app_idle: Option<Seconds>,
}

impl Default for LimitSettings {
    fn default() -> Self {
        let layer = Limits {
            label_sets: 5_000,
            undeclared_values: 100,
            value_bytes: 128,
            #[cfg(feature = "json")]
            json_bytes: 64 << 20,
            keep_retired: 120.0,
            idle: None,
        };
        Self { layer, label_sets: None, app_series: None, app_idle: None }
    }
}

impl LimitSettings {
    pub(super) fn check(&self) -> Result<Limits, BuildError> {
        let mut limits = self.layer;
        limits.label_sets = self.label_sets.unwrap_or(limits.label_sets);
        check_limit("max_label_sets", limits.label_sets, MOST_LABEL_SETS)?;
        check_limit("max_value_bytes", limits.value_bytes, usize::MAX)?;
        check_limit("max_app_series", self.app_series.unwrap_or(1), usize::MAX)?;
        #[cfg(feature = "json")]
        check_limit("max_json_bytes", limits.json_bytes, usize::MAX)?;
        for (setting, idle) in
            [("expire_idle_values", limits.idle), ("expire_idle_app_series", self.app_idle)]
        {
            if idle == Some(0.0) {
                return Err(BuildError::invalid(setting, "0s", "it must be longer than that"));
            }
        }
        Ok(limits)
    }
}

/// Checks the limit that `max_values_for` gives a label.
pub(super) fn check_max_values(label: &str, limit: usize) -> Result<(), BuildError> {
    let cause = match limit {
        0 => format!("it must be at least 1; to give {label:?} only declared values, use `strict`"),
        1..=MOST_LABEL_SETS => return Ok(()),
        _ => format!("{label:?} can have at most {MOST_LABEL_SETS}"),
    };
    Err(BuildError::invalid("max_values_for", limit, cause))
}

fn check_limit(setting: &'static str, limit: usize, most: usize) -> Result<(), BuildError> {
    match limit {
        0 => Err(BuildError::invalid(setting, limit, "it must be at least 1")),
        _ if limit > most => {
            Err(BuildError::invalid(setting, limit, format!("it can be at most {most}")))
        }
        _ => Ok(()),
    }
}
