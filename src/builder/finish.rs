//! The ways to finish the builder, which check the settings and start a meter.

use std::{
    mem,
    sync::{Arc, atomic::Ordering},
};

use metrics::Recorder;

use super::{MetricsBuilder, buckets::bounds_for_amounts, labels::LabelSettings};
use crate::{
    error::BuildError,
    export::{
        foreign,
        prometheus::{
            Metrics,
            recorder::{AppRecorder, AppSettings},
        },
    },
    meter::{Destination, Meter},
    request::Setup,
    schema::{Families, FamilyMask, Labels, Schema, clashes, syntax::Syntax},
    store::{ExposedType, Foreign},
};

/// What the settings come to.
pub(super) struct Checked {
    pub(super) schema: Arc<Schema>,
    pub(super) setup: Setup,
    app: AppSettings,
}

/// # Finishing
impl MetricsBuilder {
    /// Like [`build`](Self::build), and makes its recorder the global one of `metrics`: the app's
    /// own `counter!`, `gauge!` and `histogram!` share the endpoint and the default labels.
    ///
    /// With the default feature `metrics-024`, so do those of code on `metrics` 0.24. If that version
    /// has a global recorder already, it keeps it, and there is one warning.
    ///
    /// # Errors
    ///
    /// If a setting is invalid, or `metrics` 0.25 has a global recorder already.
    pub fn install(self) -> Result<Metrics, BuildError> {
        let built = self.build()?;
        metrics::set_global_recorder(built.recorder())
            .map_err(|_| BuildError::AlreadyInstalled { version: "0.25" })?;
        #[cfg(feature = "metrics-024")]
        if built.bridge_metrics_024().is_err() {
            let warning = "`metrics` 0.24 has a global recorder other than this endpoint, so the \
                           metrics of code on that version go there. To have them on the \
                           endpoint, install no other recorder";
            built.shared().schema.warnings.once(warning, warning);
        }
        Ok(built)
    }

    /// Makes a meter with its own endpoint and touches no global state, which suits tests and
    /// several apps in one process.
    ///
    /// # Errors
    ///
    /// If a setting is invalid.
    pub fn build(self) -> Result<Metrics, BuildError> {
        let checked = self.check()?;
        self.start_endpoint(checked)
    }

    #[cfg(test)]
    pub(crate) fn build_with_feature(self, set_up: fn(&mut Setup)) -> Metrics {
        let mut setup = self.features.set_up().unwrap();
        set_up(&mut setup);
        let checked = self.check_with(setup, |_, _| Ok(())).unwrap();
        self.start_endpoint(checked).unwrap()
    }

    fn start_endpoint(
        self,
        Checked { schema, setup, app }: Checked,
    ) -> Result<Metrics, BuildError> {
        let recorder = Arc::new(AppRecorder::new(Arc::clone(&schema), app));
        let kept_up = Arc::clone(&recorder);
        let destination = Destination::Endpoint {
            app_idle: recorder.idle(),
            app_upkeep: Box::new(move || kept_up.upkeep()),
        };
        let meter = self.meter(schema, setup, destination)?;
        let offers_open_metrics = self.features.exemplars || self.families.native_histograms;
        Metrics::new(meter, recorder, self.hooks, offers_open_metrics)
    }

    /// Records into the app's own recorder, which the app also exposes and keeps up.
    ///
    /// Default labels are on the layer's series only. The recorder decides the buckets: give it
    /// [`histograms`](Self::histograms). Every write looks its series up again, so that one which
    /// the recorder has expired comes back. Meters that share a recorder need different default
    /// labels or prefixes, or they overwrite each other's gauges.
    ///
    /// # Errors
    ///
    /// If a setting is invalid, or is one for the endpoint, such as [`exemplars`](Self::exemplars).
    pub fn build_with_recorder(
        self,
        recorder: impl Recorder + Send + Sync + 'static,
    ) -> Result<Meter, BuildError> {
        self.build_foreign(foreign::v025::given(recorder))
    }

    /// Like [`build_with_recorder`](Self::build_with_recorder), for the global recorder that the
    /// app installs, before or after this call. Requests that end before it is there are lost.
    ///
    /// # Errors
    ///
    /// As for [`build_with_recorder`](Self::build_with_recorder).
    pub fn build_with_global_recorder(self) -> Result<Meter, BuildError> {
        self.build_foreign(foreign::v025::global())
    }

    /// [`build_with_recorder`](Self::build_with_recorder) for a recorder of `metrics` 0.24.
    ///
    /// # Errors
    ///
    /// As for [`build_with_recorder`](Self::build_with_recorder).
    #[cfg(feature = "metrics-024")]
    pub fn build_with_recorder_024(
        self,
        recorder: impl metrics_024::Recorder + Send + Sync + 'static,
    ) -> Result<Meter, BuildError> {
        self.build_foreign(foreign::v024::given(recorder))
    }

    /// [`build_with_global_recorder`](Self::build_with_global_recorder) for the global recorder of
    /// `metrics` 0.24.
    ///
    /// # Errors
    ///
    /// As for [`build_with_recorder`](Self::build_with_recorder).
    #[cfg(feature = "metrics-024")]
    pub fn build_with_global_recorder_024(self) -> Result<Meter, BuildError> {
        self.build_foreign(foreign::v024::global())
    }

    /// The exposed name and upper bounds of each of the layer's histograms, and of those given to
    /// [`buckets_for`](Self::buckets_for), to configure a recorder of your own.
    ///
    /// ```
    /// use tower_meter::{Metrics, metrics_exporter_prometheus::{Matcher, PrometheusBuilder}};
    ///
    /// let builder = Metrics::builder().prefix("shop");
    /// let mut exporter = PrometheusBuilder::new();
    /// for (name, bounds) in builder.histograms()? {
    ///     exporter = exporter.set_buckets_for_metric(Matcher::Full(name), &bounds)?;
    /// }
    /// let meter = builder.build_with_recorder(exporter.build_recorder())?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a name, a limit or a list of buckets is invalid.
    pub fn histograms(&self) -> Result<Vec<(String, Vec<f64>)>, BuildError> {
        let bounds = |(name, kind)| match kind {
            ExposedType::Histogram(bounds) => Some((name, bounds.to_vec())),
            _ => None,
        };
        let histograms = self.check()?.app.histograms;
        self.has_listed_histograms.store(true, Ordering::Relaxed);
        Ok(histograms.into_iter().filter_map(bounds).collect())
    }

    fn build_foreign(mut self, foreign: Foreign) -> Result<Meter, BuildError> {
        self.labels.syntax = Syntax::ForeignRecorder;
        let Checked { schema, setup, app } = self.check()?;
        let cause = |setter| format!("`{setter}` cannot configure the app's own recorder");
        if let Some((metric, _)) =
            app.histograms.iter().find(|(_, kind)| matches!(kind, ExposedType::Summary(_)))
        {
            return Err(BuildError::invalid("metric name", metric, cause("quantiles_for")));
        }
        if let Some(setter) = self.setter_for_endpoint() {
            return Err(BuildError::invalid("setting", setter, cause(setter)));
        }
        let buckets = &self.families.buckets;
        let has_buckets = buckets.default.is_some() || !buckets.by_metric.is_empty();
        if has_buckets && !self.has_listed_histograms.load(Ordering::Relaxed) {
            let warning = "`buckets` and `buckets_for` do not reach the app's own recorder. Configure \
                           it with the builder's `histograms`";
            schema.warnings.once(warning, warning);
        }
        self.meter(schema, setup, Destination::Foreign(foreign))
    }

    /// A setter that has been called, and that only the layer's own endpoint can obey.
    pub(super) fn setter_for_endpoint(&self) -> Option<&'static str> {
        let of_endpoint = [
            ("exemplars", self.features.exemplars),
            ("native_histograms", self.families.native_histograms),
            ("max_app_series", self.limits.app_series.is_some()),
            ("expire_idle_app_series", self.limits.app_idle.is_some()),
        ];
        let setter = of_endpoint.into_iter().find_map(|(setter, is_set)| is_set.then_some(setter));
        setter.or(self.hooks.any_setter())
    }

    fn check(&self) -> Result<Checked, BuildError> {
        self.check_with(self.features.set_up()?, |_, _| Ok(()))
    }

    /// Applies the settings to the metrics of `setup`, and lets the destination `adapt` the result.
    pub(super) fn check_with(
        &self,
        mut setup: Setup,
        adapt: impl FnOnce(&mut Labels, &mut Families) -> Result<(), BuildError>,
    ) -> Result<Checked, BuildError> {
        if let Some(setter) = self.given_no_route {
            return Err(BuildError::invalid("setting", setter, "it was given no route"));
        }
        let limits = self.limits.check()?;
        let mut labels = self.label_settings().check()?;
        let mut families =
            self.families.check(&setup.metrics, &labels, limits, self.features.exemplars)?;
        adapt(&mut labels, &mut families)?;
        let schema = Schema::new(labels, families, mem::take(&mut setup.ids), limits);
        clashes::check(&schema, FamilyMask::NONE).map_err(|error| self.labels.blame(error))?;
        let app = AppSettings {
            bounds_for_seconds: self.families.buckets.durations()?,
            bounds_for_others: bounds_for_amounts(),
            histograms: self.families.buckets.of_app(&schema)?,
            max_series: self.limits.app_series,
            idle: self.limits.app_idle,
        };
        Ok(Checked { schema: Arc::new(schema), setup, app })
    }

    #[cfg(test)]
    pub(crate) fn schema(&self) -> Arc<Schema> {
        self.check().unwrap().schema
    }

    /// The settings of labels, with the source that `llm_routes` adds.
    fn label_settings(&self) -> LabelSettings {
        #[cfg_attr(not(feature = "llm"), expect(unused_mut))]
        let mut labels = self.labels.clone();
        #[cfg(feature = "llm")]
        labels.read_model_on(&self.features.llm_routes);
        labels
    }

    pub(super) fn meter(
        &self,
        schema: Arc<Schema>,
        setup: Setup,
        destination: Destination,
    ) -> Result<Meter, BuildError> {
        let reader = self.routes.check(&self.label_settings(), &self.features, &schema)?;
        let meter = Meter::start(schema, reader, setup, destination)?;
        for (label, values) in &self.labels.allowed {
            meter.allow(label, values)?;
        }
        for (label, source) in &self.labels.sources {
            meter.allow(label, &source.default)?;
        }
        Ok(meter)
    }
}
