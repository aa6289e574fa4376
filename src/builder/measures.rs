//! The app's measures: counters and histograms that have the labels of its requests.

use metrics::Unit;

use super::{MetricsBuilder, strings};
use crate::{
    error::BuildError,
    schema::{Families, Family, FamilyId, Kind, Metric, Subject, Write, syntax::ValueRules},
    source::check_declared,
};

const MAX_MEASURES: usize = 32;

/// # Your own measures
impl MetricsBuilder {
    /// Declares a counter of what handlers [`observe`](crate::RequestMetrics::observe), such as prompt
    /// tokens, as [`request_histogram`](Self::request_histogram) does a histogram.
    pub fn request_counter(mut self, name: impl Into<String>, help: impl Into<String>) -> Self {
        self.families.measures.declared.push(Measure {
            name: name.into(),
            help: help.into(),
            bounds: None,
        });
        self
    }

    /// Declares a histogram for [`RequestMetrics::observe`](crate::RequestMetrics::observe).
    ///
    /// It is one of the layer's: it has the request labels and a budget, and its series retire with
    /// their values. Its name gets no prefix, and it has exemplars if that ends in `seconds`.
    /// There can be 32 of these and of request counters.
    pub fn request_histogram(
        mut self,
        name: impl Into<String>,
        help: impl Into<String>,
        bounds: impl AsRef<[f64]>,
    ) -> Self {
        let bounds = Some(bounds.as_ref().to_vec());
        self.families.measures.declared.push(Measure {
            name: name.into(),
            help: help.into(),
            bounds,
        });
        self
    }

    /// Gives a [`request_histogram`](Self::request_histogram) or
    /// [`request_counter`](Self::request_counter) one label of its own, whose value each call of
    /// [`observe_as`](crate::RequestMetrics::observe_as) picks from `values`. Each value has its own
    /// budget, and counts as one of the 32 measures.
    ///
    /// ```
    /// use tower_meter::{Metrics, RequestMetrics};
    ///
    /// let metrics = Metrics::builder()
    ///     .request_counter("tokens_total", "Tokens used.")
    ///     .measure_label("tokens_total", "token_type", ["input", "output"])
    ///     .build()?;
    ///
    /// fn bill(request: &RequestMetrics, prompt: &[u32]) {
    ///     request.observe_as("tokens_total", "input", prompt.len() as f64);
    /// }
    /// # Ok::<(), tower_meter::BuildError>(())
    /// ```
    pub fn measure_label(
        mut self,
        measure: impl Into<String>,
        label: impl Into<String>,
        values: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        let (measure, label, values) = (measure.into(), label.into(), strings(values));
        self.families.measures.labels.push(MeasureLabel { measure, label, values });
        self
    }
}

/// A family that the app declares: a counter, unless it has bounds.
#[derive(Clone, Debug)]
struct Measure {
    name: String,
    help: String,
    bounds: Option<Vec<f64>>,
}

impl Measure {
    fn metric(&self) -> Metric<'_> {
        let unit = [Unit::Seconds, Unit::Bytes]
            .into_iter()
            .find(|unit| self.name.ends_with(unit.as_str()));
        let kind = match &self.bounds {
            None => Kind::Counter(Write::Samples),
            Some(bounds) => Kind::Histogram(unit, bounds),
        };
        Metric { name: &self.name, help: &self.help, kind, subject: Subject::Request }
    }
}

/// The arguments of one call of `measure_label`.
#[derive(Clone, Debug)]
struct MeasureLabel {
    measure: String,
    label: String,
    values: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct MeasureSettings {
    declared: Vec<Measure>,
    labels: Vec<MeasureLabel>,
}

impl MeasureSettings {
    pub(super) fn metrics(&self) -> Result<Vec<Metric<'_>>, BuildError> {
        match self.declared.get(MAX_MEASURES) {
            Some(extra) => Err(too_many(&extra.name)),
            None => Ok(self.declared.iter().map(Measure::metric).collect()),
        }
    }

    /// Turns each measure with a label of its own into one family for each of its values.
    pub(super) fn split(
        &self,
        families: &mut Families,
        rules: ValueRules,
    ) -> Result<(), BuildError> {
        for setting in &self.labels {
            rules.syntax.check_label_name(&setting.label)?;
            split_measure(setting, families, rules)?;
        }
        Ok(())
    }
}

fn split_measure(
    MeasureLabel { measure, label, values }: &MeasureLabel,
    Families { all: families, first_measure, enabled }: &mut Families,
    rules: ValueRules,
) -> Result<(), BuildError> {
    let refuse = |cause| Err(BuildError::invalid("metric name", measure, cause));
    let mut measures = families[*first_measure..].iter();
    let Some(whole) = measures.find(|family| family.is_called(measure)).cloned() else {
        return refuse(
            "`measure_label` needs a `request_counter` or `request_histogram` of this name",
        );
    };
    if whole.own_label.is_some() {
        return refuse("a measure can have one label of its own");
    } else if values.is_empty() {
        return refuse("`measure_label` was given no value");
    }
    for (position, value) in
        values.iter().enumerate().filter(|(at, value)| !values[..*at].contains(value))
    {
        check_declared(label, value, rules)?;
        let own_label = Some((label.as_str().into(), value.as_str().into()));
        if position == 0 {
            families[whole.id.index()].own_label = own_label;
            continue;
        } else if families.len() == *first_measure + MAX_MEASURES {
            return Err(too_many(measure));
        }
        let id = FamilyId::at(families.len());
        families.push(Family { id, own_label, ..whole.clone() });
        if enabled.has(whole.id) {
            enabled.add(id);
        }
    }
    Ok(())
}

fn too_many(measure: &str) -> BuildError {
    let cause = format!(
        "there can be {MAX_MEASURES} request counters and histograms, and each value of a \
         `measure_label` counts as one"
    );
    BuildError::invalid("metric name", measure, cause)
}
