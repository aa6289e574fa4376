//! The checked settings that decide which series can exist.

pub(crate) mod family;
mod label;

use std::{fmt::Display, ops::Index, sync::Arc};

pub(crate) use self::{
    family::{Family, FamilyId, FamilyMask, MetricType},
    label::{Label, LabelId, LabelMask, MAX_DYNAMIC},
};
use crate::{
    clock::Seconds,
    error::BuildError,
    labels::Methods,
    refusals::{Refusal, Refusals},
    warnings::Warnings,
};

/// A label's exposed name, and its value.
pub(crate) type Pair = (Arc<str>, Arc<str>);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) label_sets: usize,
    pub(crate) values: usize,
    pub(crate) value_bytes: usize,
    #[cfg(feature = "json")]
    pub(crate) json_bytes: usize,
    pub(crate) keep_retired: Seconds,
    pub(crate) idle: Option<Seconds>,
}

/// The labels of one meter.
#[derive(Debug)]
pub(crate) struct Labels {
    pub(crate) all: Vec<Label>,
    pub(crate) present: LabelMask,
    pub(crate) dynamic: LabelMask,
    pub(crate) strict: LabelMask,
    pub(crate) trusted: LabelMask,
    pub(crate) defaults: Vec<Pair>,
}

impl Labels {
    pub(crate) fn find(&self, name: &str) -> Option<LabelId> {
        self.all.iter().find(|label| label.name == name).map(|label| label.id)
    }

    pub(crate) fn find_dynamic(&self, name: &str) -> Option<LabelId> {
        self.find(name).filter(|label| self.dynamic.has(*label))
    }

    pub(crate) fn require_dynamic(&self, name: &str) -> Result<LabelId, BuildError> {
        self.find_dynamic(name).ok_or_else(|| {
            let known = self.names(self.dynamic);
            let cause =
                format!("it is not one of the dynamic labels {known:?}; add it with `label`");
            BuildError::invalid("label name", name, cause)
        })
    }

    /// A dynamic label, or the route, which a callback makes dynamic.
    pub(crate) fn require_bounded(&self, name: &str) -> Result<LabelId, BuildError> {
        match self.find(name) {
            Some(LabelId::ROUTE) => Ok(LabelId::ROUTE),
            _ => self.require_dynamic(name),
        }
    }

    pub(crate) fn names(&self, chosen: LabelMask) -> Vec<&str> {
        chosen.iter().map(|label| &*self[label].name).collect()
    }
}

impl Index<LabelId> for Labels {
    type Output = Label;

    fn index(&self, id: LabelId) -> &Label {
        self.all.iter().find(|label| label.id == id).expect("masks hold only the meter's labels")
    }
}

#[derive(Debug)]
pub(crate) struct Schema {
    pub(crate) labels: Labels,
    pub(crate) families: Vec<Family>,
    pub(crate) methods: Methods,
    pub(crate) limits: Limits,
    pub(crate) warnings: Warnings,
    pub(crate) refusals: Refusals,
    /// These three are what every request needs to know of the families.
    pub(crate) enabled: FamilyMask,
    pub(crate) exemplars: bool,
    /// The dynamic labels of the in-flight gauge.
    pub(crate) in_flight: LabelMask,
}

impl Schema {
    pub(crate) fn new(labels: Labels, families: Vec<Family>, limits: Limits) -> Self {
        let has_exemplars = |family: &Family| matches!(&family.kind, MetricType::Histogram(layout) if layout.exemplars);
        Self {
            methods: Methods::default(),
            warnings: Warnings::default(),
            refusals: Refusals::default(),
            exemplars: families.iter().any(has_exemplars),
            enabled: families
                .iter()
                .filter(|family| family.enabled)
                .map(|family| family.id)
                .collect(),
            in_flight: families[FamilyId::IN_FLIGHT.index()].labels.within(LabelMask::DYNAMIC),
            labels,
            families,
            limits,
        }
    }

    pub(crate) fn enabled(&self) -> impl Iterator<Item = &Family> {
        self.families.iter().filter(|family| family.enabled)
    }

    /// The enabled families whose names no metric of the app's can take.
    pub(crate) fn reserved(&self) -> impl Iterator<Item = &Family> {
        self.enabled().filter(|family| !FamilyMask::GIVES_WAY.has(family.id))
    }

    /// The reserved family that is exposed under this name.
    pub(crate) fn reserved_as(&self, exposed: &str) -> Option<&Family> {
        self.reserved().find(|family| *family.exposed == *exposed)
    }

    /// Whether this is the exposed name of a family that gives way to the app's.
    pub(crate) fn gives_way(&self, exposed: &str) -> bool {
        FamilyMask::GIVES_WAY.iter().any(|family| *self[family].exposed == *exposed)
    }

    /// Counts something of the app's that is dropped or folded. The first time for this reason and
    /// `metric` it logs `message`, so the caller must hold none of this crate's locks.
    #[cold]
    pub(crate) fn refuse(&self, refusal: Refusal, metric: &str, message: impl Display) {
        self.refusals.report(&self.warnings, refusal, metric, message);
    }

    /// One of the families that the app declared.
    pub(crate) fn declared(&self, name: &str) -> Option<&Family> {
        self.families[family::BUILT_IN.len()..].iter().find(|family| family.is_called(name))
    }

    /// The dynamic labels that the app's own metrics get. `signature` is there unasked, so it goes
    /// when the app has left it out of every family.
    pub(crate) fn labels_for_app(&self) -> LabelMask {
        if self.enabled().any(|family| family.labels.has(LabelId::SIGNATURE)) {
            self.labels.dynamic
        } else {
            self.labels.dynamic.without(LabelMask::of(&[LabelId::SIGNATURE]))
        }
    }
}

impl Index<FamilyId> for Schema {
    type Output = Family;

    fn index(&self, id: FamilyId) -> &Family {
        &self.families[id.index()]
    }
}
