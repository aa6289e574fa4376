//! Finishing the builder with OpenTelemetry.

use super::{MetricsBuilder, finish::Checked};
use crate::{
    error::BuildError,
    export::otel::{self, Instrument},
    meter::{Destination, Meter},
    schema::{Family, FamilyId, LabelId, Schema, syntax::Syntax},
};

/// # OpenTelemetry
impl MetricsBuilder {
    /// Records into the app's OpenTelemetry SDK, under the names of the semantic conventions.
    /// [The manual](crate::manual::opentelemetry) has the names.
    ///
    /// [`max_label_sets`](Self::max_label_sets) is then 1,500 by default, for counters and gauges too,
    /// which keeps every instrument within the SDK's limit. The meter lives as long as the SDK does.
    ///
    /// ```
    /// use opentelemetry::metrics::MeterProvider;
    ///
    /// # let provider = opentelemetry_sdk::metrics::SdkMeterProvider::default();
    /// let meter = tower_meter::Metrics::builder().build_with_opentelemetry(&provider.meter("app"))?;
    /// # Ok::<(), tower_meter::BuildError>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If a setting is invalid, or is one for the endpoint, such as [`exemplars`](Self::exemplars).
    pub fn build_with_opentelemetry(
        mut self,
        sdk: &opentelemetry::metrics::Meter,
    ) -> Result<Meter, BuildError> {
        self.labels.syntax = Syntax::OpenTelemetry;
        self.families.resolve_aliases(otel::family_of_instrument);
        let label_sets = *self.limits.label_sets.get_or_insert(otel::LABEL_SETS);
        let mut setup = self.features.set_up()?;
        otel::set_up(
            &mut setup,
            [&*self.features.llm_routes, &self.features.token_routes].concat(),
        );
        otel::adapt_metrics(&mut setup, self.families.buckets.default.is_some());
        let Checked { schema, setup, .. } = self.check_with(setup, |labels, families| {
            let in_flight = &mut families.all[FamilyId::IN_FLIGHT.index()];
            if !self.families.chooses_labels_of(in_flight) {
                in_flight.labels = LabelId::METHOD.into();
            }
            otel::adapt_families(labels, families, label_sets)
        })?;
        self.refuse_what_needs_the_endpoint(&schema)?;

        let instruments = Instrument::all(&schema)?;
        let histograms = otel::histograms(sdk, &instruments, &schema);
        let meter = self.meter(schema, setup, Destination::Foreign(histograms))?;
        otel::observe(sdk, instruments, &meter);
        Ok(meter)
    }

    fn refuse_what_needs_the_endpoint(&self, schema: &Schema) -> Result<(), BuildError> {
        if let Some(setter) = self.setter_for_endpoint() {
            let cause =
                "it is for the layer's own endpoint, and cannot configure OpenTelemetry's SDK";
            return Err(BuildError::invalid("setting", setter, cause));
        }
        for (metric, _) in &self.families.buckets.by_metric {
            if Family::position(&schema.families, metric).is_none() {
                let cause = "it is not one of `names`. With OpenTelemetry, the app's own histograms \
                             get their buckets from the SDK";
                return Err(BuildError::invalid("metric name", metric, cause));
            }
        }
        Ok(())
    }
}
