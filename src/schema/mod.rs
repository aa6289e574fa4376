//! The checked settings that decide which series can exist.

mod family;
mod label;
mod labels;
mod objectives;
pub(crate) mod table;

use std::{fmt::Display, ops::Index, sync::Arc};

pub(crate) use self::{
    family::{Family, FamilyId, FamilyMask, MAX_MEASURES, MetricType},
    label::{LabelDef, LabelId, LabelMask, MAX_DYNAMIC},
    labels::Labels,
    objectives::{Objectives, Targets},
};
use crate::{
    clock::Seconds,
    histogram::is_usable_sample,
    labels::Methods,
    refusals::{Refusal, Refusals},
    warnings::Warnings,
};

/// A label's exposed name, and its value.
pub(crate) type Pair = (Arc<str>, Arc<str>);

/// Past this, a counter would no longer notice an increment of 1.
const MAX_INCREMENT: f64 = (1_u64 << 52) as f64;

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

#[derive(Debug)]
pub(crate) struct Schema {
    pub(crate) labels: Labels,
    /// Indexed by [`FamilyId`]: the rows of the table, and then the app's measures.
    pub(crate) families: Vec<Family>,
    pub(crate) enabled: FamilyMask,
    pub(crate) methods: Methods,
    pub(crate) limits: Limits,
    pub(crate) objectives: Objectives,
    pub(crate) llm_routes: Vec<String>,
    /// The dynamic labels that the app's own metrics get.
    pub(crate) app_labels: LabelMask,
    pub(crate) exemplars: bool,
    /// Some setting needs the codes of gRPC calls.
    pub(crate) reads_grpc: bool,
    /// Some setting needs to know when a response begins, even of a request that has no handle out.
    pub(crate) follows_responses: bool,
    pub(crate) warnings: Warnings,
    pub(crate) refusals: Refusals,
}

impl Schema {
    pub(crate) fn new(
        labels: Labels,
        (families, enabled): (Vec<Family>, FamilyMask),
        limits: Limits,
        objectives: Objectives,
        llm_routes: Vec<String>,
        grpc_routes: bool,
    ) -> Self {
        let has_exemplars = |family: &Family| matches!(&family.kind, MetricType::Histogram(layout) if layout.exemplars);
        let has_grpc_label =
            [LabelId::GRPC_STATUS, LabelId::GRPC_CODE].map(|id| labels.present.has(id));
        let mut schema = Self {
            app_labels: labels.dynamic,
            exemplars: families.iter().any(has_exemplars),
            reads_grpc: grpc_routes || objectives.any() || has_grpc_label.contains(&true),
            follows_responses: objectives.any()
                || !llm_routes.is_empty()
                || enabled.has(FamilyId::STARTED),
            methods: Methods::default(),
            warnings: Warnings::default(),
            refusals: Refusals::default(),
            labels,
            families,
            enabled,
            limits,
            objectives,
            llm_routes,
        };
        // `signature` is there unasked, so it goes when the app has left it out of every family.
        if !schema.labels_of(enabled).has(LabelId::SIGNATURE) {
            schema.app_labels = schema.app_labels.without(LabelId::SIGNATURE.into());
        }
        schema
    }

    pub(crate) fn enabled(&self) -> impl Iterator<Item = &Family> {
        self.enabled.iter().map(|id| &self[id])
    }

    /// The labels that any of `families` has, leaving out those that are disabled.
    pub(crate) fn labels_of(&self, families: FamilyMask) -> LabelMask {
        families.within(self.enabled).iter().fold(LabelMask::NONE, |all, id| all | self[id].labels)
    }

    /// The enabled families whose names no metric of the app's can take.
    pub(crate) fn reserved(&self) -> impl Iterator<Item = &Family> {
        self.enabled().filter(|family| !family.id.gives_way())
    }

    /// The reserved family that is exposed under this name.
    pub(crate) fn reserved_as(&self, exposed: &str) -> Option<&Family> {
        self.reserved().find(|family| *family.exposed == *exposed)
    }

    /// Whether this is the exposed name of a family that gives way to the app's.
    pub(crate) fn gives_way(&self, exposed: &str) -> bool {
        self.enabled().any(|family| family.id.gives_way() && *family.exposed == *exposed)
    }

    /// Counts something of the app's that is dropped or folded. The first time for this reason and
    /// `metric` it logs `message`, so the caller must hold none of this crate's locks.
    #[cold]
    pub(crate) fn refuse(&self, refusal: Refusal, metric: &str, message: impl Display) {
        self.refusals.report(&self.warnings, refusal, metric, message);
    }

    /// Whether `family` can take a value from the app. If not, the value is [refused](Self::refuse).
    pub(crate) fn accepts(&self, family: &Family, value: f64) -> bool {
        let (is_usable, rule) = match &family.kind {
            MetricType::Histogram(layout) => (
                is_usable_sample(value, &layout.bounds),
                "NaN, infinite or beyond 2^63 and its buckets",
            ),
            _ => ((0.0..=MAX_INCREMENT).contains(&value), "NaN, negative or beyond 2^52"),
        };
        if !is_usable {
            let name = &family.name;
            let message = format!(
                "{name} ignores values that are {rule}; look for a division by zero or an integer that wraps"
            );
            self.refuse(Refusal::Sample, name, message);
        }
        is_usable
    }

    /// The app's `request_counter`s and `request_histogram`s.
    pub(crate) fn measures(&self) -> &[Family] {
        &self.families[table::BUILT_IN.len()..]
    }

    /// The measure of this name whose own label has this value, or that has no such label.
    pub(crate) fn measure(&self, name: &str, label_value: Option<&str>) -> Option<&Family> {
        self.measures().iter().find(|family| {
            family.is_called(name)
                && family.own_label.as_ref().map(|(_, value)| &**value) == label_value
        })
    }

    /// Why [`measure`](Self::measure) did not find `name`, and what to do about that.
    pub(crate) fn why_not_a_measure(&self, name: &str) -> String {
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
