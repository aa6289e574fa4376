//! The labels of one meter.

use std::ops::Index;

use super::{LabelDef, LabelId, LabelMask, Pair, syntax::Syntax};
use crate::error::BuildError;

#[derive(Debug)]
pub(crate) struct Labels {
    /// The rules for their names, and for those of the meter's metrics.
    pub(crate) syntax: Syntax,
    /// A label of the app's comes before one of the layer's that has the same name.
    pub(crate) all: Vec<LabelDef>,
    /// The ids of `all`. The next three masks are parts of it.
    pub(crate) present: LabelMask,
    pub(crate) dynamic: LabelMask,
    pub(crate) strict: LabelMask,
    pub(crate) trusted: LabelMask,
    /// The labels that have a limit of their own on undeclared values.
    pub(crate) max_values: Vec<(LabelId, usize)>,
    /// The label `model` of outbound calls. It is the app's dynamic label of that name, if there is
    /// one. Otherwise it has the id of a dynamic label, but is not in `dynamic`.
    pub(crate) model: Option<LabelId>,
    pub(crate) defaults: Vec<Pair>,
}

impl Labels {
    pub(crate) fn find(&self, name: &str) -> Option<LabelId> {
        self.all.iter().find(|label| label.name == name).map(|label| label.id)
    }

    pub(crate) fn find_dynamic(&self, name: &str) -> Option<LabelId> {
        self.find(name).filter(|label| self.dynamic.has(*label))
    }

    /// Why `name` is not a dynamic label's, and what to do about that.
    pub(crate) fn why_not_dynamic(&self, name: &str) -> String {
        let fix = match self.find(name) {
            Some(LabelId::ROUTE) => "a route comes from `route_callback` or `set_route`",
            Some(LabelId::METHOD | LabelId::STATUS) => "the layer sets this one itself",
            _ => "add it with `label`",
        };
        format!("it is not one of the dynamic labels {:?}; {fix}", self.names(self.dynamic))
    }

    pub(crate) fn require_dynamic(&self, name: &str) -> Result<LabelId, BuildError> {
        self.find_dynamic(name)
            .ok_or_else(|| BuildError::invalid("label name", name, self.why_not_dynamic(name)))
    }

    /// A label whose values admission judges: a dynamic one, or the route.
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
    type Output = LabelDef;

    fn index(&self, id: LabelId) -> &LabelDef {
        self.all.iter().find(|label| label.id == id).expect("masks hold only the meter's labels")
    }
}
