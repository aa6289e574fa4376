//! What series can exist: the families, their labels and limits, and the values that the layer gives
//! those labels itself.

pub(crate) mod clashes;
mod family;
mod grpc_status;
pub(crate) mod histogram;
mod labels;
mod method;
mod metric;
mod outcome;
mod refusals;
pub(crate) mod syntax;

use std::{fmt::Display, ops::Index, sync::Arc};

use http::Extensions;

pub use self::outcome::Outcome;
pub(crate) use self::{
    family::{Family, FamilyId, FamilyMask, MetricType},
    grpc_status::{GrpcStatus, tells_of_unreadable_request},
    labels::{CALL_FAILED, LabelDef, LabelId, LabelMask, Labels, MAX_DYNAMIC, OTHER, UNMATCHED},
    method::{MethodLabel, Methods},
    metric::{CORE_METRICS, Kind, Metric, Subject, Use, Write},
    outcome::Reason,
    refusals::Refusal,
};
use self::{refusals::Refusals, syntax::ValueRules};
use crate::util::{Warnings, clock::Seconds};

/// A label's exposed name, and its value.
pub(crate) type Pair = (Arc<str>, Arc<str>);

/// The values that a total can take from the app. Any other comes from a fault, such as a division
/// by zero or an integer that wrapped, and would swallow every ordinary one that is added after it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum SampleRange<'a> {
    /// For a counter that is kept as a float. Past 2^52 it would no longer notice an increment of 1.
    Increment,
    /// Numbers below 2^63, of either sign, and larger ones that these bounds provide for.
    Amount(&'a [f64]),
}

impl SampleRange<'_> {
    #[inline]
    fn contains(self, value: f64) -> bool {
        match self {
            Self::Increment => (0.0..=(1_u64 << 52) as f64).contains(&value),
            Self::Amount(bounds) => {
                value.abs() < (1_u64 << 63) as f64
                    || bounds.iter().any(|bound| value.abs() <= bound.abs())
            }
        }
    }

    fn outside(self) -> &'static str {
        match self {
            Self::Increment => "NaN, negative or beyond 2^52",
            Self::Amount(_) => "NaN, infinite, or beyond 2^63 and any bucket",
        }
    }
}

/// The builder's limits, which its `max_` setters describe.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) label_sets: usize,
    pub(crate) undeclared_values: usize,
    pub(crate) value_bytes: usize,
    #[cfg(feature = "json")]
    pub(crate) json_bytes: usize,
    pub(crate) keep_retired: Seconds,
    /// The time of `expire_idle_values`.
    pub(crate) idle: Option<Seconds>,
}

impl Limits {
    /// The length up to which a request keeps a value. That is more than a series may have, since
    /// the app's hooks get the value as it came.
    pub(crate) fn kept_bytes(&self) -> usize {
        self.value_bytes.max(1_024)
    }
}

/// The families of a meter, with the builder's settings applied.
#[derive(Debug)]
pub(crate) struct Families {
    /// Indexed by [`FamilyId`]: the core's, the features' and then the app's measures.
    pub(crate) all: Vec<Family>,
    pub(crate) first_measure: usize,
    pub(crate) enabled: FamilyMask,
}

#[derive(Debug)]
pub(crate) struct Schema {
    pub(crate) labels: Labels,
    /// Indexed by [`FamilyId`].
    pub(crate) families: Vec<Family>,
    first_measure: usize,
    pub(crate) enabled: FamilyMask,
    /// The ids of the families that are written on demand, in a type of each feature's own.
    on_demand: Extensions,
    pub(crate) methods: Methods,
    pub(crate) limits: Limits,
    /// The dynamic labels that the app's own metrics get.
    pub(crate) app_labels: LabelMask,
    pub(crate) warnings: Warnings,
    pub(crate) refusals: Refusals,
}

impl Schema {
    pub(crate) fn new(
        labels: Labels,
        families: Families,
        on_demand: Extensions,
        limits: Limits,
    ) -> Self {
        let mut schema = Self {
            app_labels: labels.dynamic,
            methods: Methods::default(),
            warnings: Warnings::default(),
            refusals: Refusals::default(),
            labels,
            families: families.all,
            first_measure: families.first_measure,
            enabled: families.enabled,
            on_demand,
            limits,
        };
        // `signature` is there unasked, so it goes when the app has left it out of every family.
        if !schema.labels_of(schema.enabled).has(LabelId::SIGNATURE) {
            schema.app_labels = schema.app_labels.without(LabelId::SIGNATURE.into());
        }
        schema
    }

    /// The family under which this one is exposed. That is itself, unless it is a later part of a
    /// measure with a label of its own.
    pub(crate) fn first_part<'a>(&'a self, family: &'a Family) -> &'a Family {
        let is_part = |other: &&Family| family.own_label.is_some() && other.name == family.name;
        self.measures().iter().find(is_part).unwrap_or(family)
    }

    pub(crate) fn value_rules(&self) -> ValueRules {
        ValueRules { max_bytes: self.limits.value_bytes, syntax: self.labels.syntax }
    }

    /// The ids that a feature has kept of its families.
    pub(crate) fn ids<T: Copy + Send + Sync + 'static>(&self) -> T {
        *self.on_demand.get().expect("every feature is set up for every meter")
    }

    pub(crate) fn enabled(&self) -> impl Iterator<Item = &Family> {
        self.enabled.iter().map(|id| &self[id])
    }

    /// The labels that any of `families` has, leaving out those that are disabled.
    pub(crate) fn labels_of(&self, families: FamilyMask) -> LabelMask {
        families.within(self.enabled).iter().fold(LabelMask::NONE, |all, id| all | self[id].labels)
    }

    /// Counts something of the app's that is dropped or folded. The first time for this reason and
    /// `metric` it logs `message`, so the caller must hold none of this crate's locks.
    #[cold]
    pub(crate) fn refuse(&self, refusal: Refusal, metric: &str, message: impl Display) {
        self.refusals.report(&self.warnings, refusal, metric, message);
    }

    /// [`accepts_sample`](Self::accepts_sample) for one of the layer's families.
    pub(crate) fn accepts(&self, family: &Family, value: f64) -> bool {
        let range = match &family.kind {
            MetricType::Histogram(layout) => SampleRange::Amount(&layout.bounds),
            MetricType::Counter | MetricType::Gauge => SampleRange::Increment,
        };
        self.accepts_sample(&family.name, range, value)
    }

    /// Whether `metric` can take a value from the app. If not, the value is [refused](Self::refuse).
    #[inline]
    pub(crate) fn accepts_sample(&self, metric: &str, range: SampleRange<'_>, value: f64) -> bool {
        let is_usable = range.contains(value);
        if !is_usable {
            let message = format!(
                "{metric:.200} ignores values that are {}; look for a division by zero or an \
                 integer that wraps",
                range.outside()
            );
            self.refuse(Refusal::Sample, metric, message);
        }
        is_usable
    }

    /// The app's `request_counter`s and `request_histogram`s.
    pub(crate) fn measures(&self) -> &[Family] {
        &self.families[self.first_measure..]
    }

    /// The measure that takes `value` from the app's `observe` or `observe_as`. If there is none,
    /// the app is told why, so the caller must hold none of this crate's locks.
    pub(crate) fn measure_for(
        &self,
        name: &str,
        label_value: Option<&str>,
        value: f64,
    ) -> Option<&Family> {
        let Some(family) = self.measure(name, label_value) else {
            let warning = format!("`observe` ignores {name:?}: {}", self.why_not_a_measure(name));
            self.warnings.once(&warning, &warning);
            return None;
        };
        self.accepts(family, value).then_some(family)
    }

    /// The measure of this name whose own label has this value, or that has no such label.
    fn measure(&self, name: &str, label_value: Option<&str>) -> Option<&Family> {
        self.measures().iter().find(|family| {
            family.is_called(name)
                && family.own_label.as_ref().map(|(_, value)| &**value) == label_value
        })
    }

    /// Why [`measure`](Self::measure) did not find `name`, and what to do about that.
    fn why_not_a_measure(&self, name: &str) -> String {
        let called = Vec::from_iter(self.measures().iter().filter(|family| family.is_called(name)));
        let values =
            Vec::from_iter(called.iter().filter_map(|family| Some(&family.own_label.as_ref()?.1)));
        if !values.is_empty() {
            format!("it has a label of its own, so call `observe_as` with one of {values:?}")
        } else if !called.is_empty() {
            "it has no label of its own; call `observe`, or give it one with `measure_label`".into()
        } else if self.families.iter().any(|family| family.is_called(name)) {
            "the layer records this metric itself, and takes output tokens from `mark_tokens`"
                .into()
        } else {
            let known = Vec::from_iter(self.measures().iter().map(|family| &family.name));
            format!(
                "it is not one of {known:?}; declare it with `request_counter` or `request_histogram`"
            )
        }
    }
}

impl Index<FamilyId> for Schema {
    type Output = Family;

    fn index(&self, id: FamilyId) -> &Family {
        &self.families[id.index()]
    }
}
