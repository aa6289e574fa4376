//! The settings of labels, and their checks.

use std::collections::BTreeMap;

use super::families::FamilySettings;
use crate::{
    error::BuildError,
    labels::{environment, source::Source, syntax::check_label_name},
    schema::{LabelDef, LabelId, LabelMask, Labels, MAX_DYNAMIC, Pair, table::OptIn},
};

/// The app may have labels under the same names as these, as long as no one family has both.
const MAY_SHARE_A_NAME: LabelMask = LabelMask::of(&[LabelId::CLIENT, LabelId::OUTCOME]);

/// A default label, or what was wrong with the variable that should have held some.
#[derive(Clone, Debug)]
enum DefaultLabel {
    Label { name: String, value: String, variable: Option<String> },
    Unreadable { variable: String, cause: String },
}

#[derive(Clone, Debug, Default)]
pub(super) struct LabelSettings {
    defaults: Vec<DefaultLabel>,
    pub(super) sources: Vec<(String, Source)>,
    pub(super) allowed: Vec<(String, Vec<String>)>,
    pub(super) strict: Vec<String>,
    pub(super) trusted: Vec<String>,
    pub(super) renames: BTreeMap<String, String>,
    pub(super) grpc_status: bool,
}

impl LabelSettings {
    pub(super) fn add_default(&mut self, name: String, value: String) {
        self.defaults.push(DefaultLabel::Label { name, value, variable: None });
    }

    pub(super) fn add_defaults_from(&mut self, variable: String) {
        match environment::read(&variable) {
            Ok(pairs) => self.defaults.extend(pairs.into_iter().map(|(name, value)| {
                DefaultLabel::Label { name, value, variable: Some(variable.clone()) }
            })),
            Err(cause) => self.defaults.push(DefaultLabel::Unreadable { variable, cause }),
        }
    }

    /// Has `model` read from the request body on these routes, after the app's own sources. It is
    /// left alone if the app has that name for something else, or a value for every request.
    #[cfg(feature = "llm")]
    pub(super) fn read_model_on(&mut self, routes: &[String]) {
        let is_default = |default: &DefaultLabel| matches!(default, DefaultLabel::Label { name, .. } if name == "model");
        let is_taken = self.defaults.iter().any(is_default)
            || self.renames.iter().any(|(name, exposed)| name != exposed && exposed == "model")
            || self
                .sources
                .iter()
                .any(|(name, source)| name == "model" && source.always_has_value());
        if !is_taken && !routes.is_empty() {
            self.sources.push(("model".into(), Source::json_field("model").on_routes(routes)));
        }
    }

    pub(super) fn check(&self, families: &FamilySettings) -> Result<Labels, BuildError> {
        let all = self.exposed(self.names(families)?)?;
        let present = LabelMask::from_iter(all.iter().map(|label| label.id));
        let mut labels = Labels {
            defaults: self.checked_defaults(&all)?,
            all,
            present,
            dynamic: present.within(LabelMask::DYNAMIC),
            strict: LabelMask::default(),
            trusted: LabelMask::default(),
        };
        for name in &self.strict {
            labels.strict.add(labels.require_bounded(name)?);
        }
        for name in &self.trusted {
            labels.trusted.add(labels.require_bounded(name)?);
            if self.strict.contains(name) {
                let cause = "it cannot be both `strict` and `trusted`";
                return Err(BuildError::invalid("label name", name, cause));
            }
        }
        Ok(labels)
    }

    fn names(&self, families: &FamilySettings) -> Result<Vec<(LabelId, &str)>, BuildError> {
        let mut names = vec![
            (LabelId::METHOD, "method"),
            (LabelId::ROUTE, "route"),
            (LabelId::STATUS, "status"),
            (LabelId::LABEL, "label"),
            (LabelId::REASON, "reason"),
        ];
        names.extend(self.grpc_status.then_some((LabelId::GRPC_STATUS, "grpc_status")));
        let mut dynamic = vec!["signature"];
        for (name, _) in &self.sources {
            if name == "route" {
                return Err(
                    taken(name).with_advice("`route_callback` and `set_route` can name a route")
                );
            } else if names.iter().any(|(_, fixed)| fixed == name) {
                return Err(taken(name));
            } else if !dynamic.contains(&name.as_str()) {
                dynamic.push(name);
            }
        }
        if let Some(name) = dynamic.get(MAX_DYNAMIC) {
            let cause = format!("there can be {MAX_DYNAMIC} dynamic labels, `signature` included");
            return Err(BuildError::invalid("label name", name, cause));
        }
        // These two names are the app's to use, unless a family asks for the layer's label.
        for (id, name) in
            [(LabelId::STATUS_CLASS, "status_class"), (LabelId::GRPC_CODE, "grpc_code")]
        {
            names.extend(
                (families.asks_for(name) && !dynamic.contains(&name)).then_some((id, name)),
            );
        }
        names.extend((0..).map(LabelId::dynamic).zip(dynamic));
        names.push((LabelId::CLIENT, "client"));
        let has_objective = families.opted_in.contains(&OptIn::Objective);
        names.extend(has_objective.then_some((LabelId::OUTCOME, "outcome")));
        Ok(names)
    }

    fn exposed(&self, names: Vec<(LabelId, &str)>) -> Result<Vec<LabelDef>, BuildError> {
        let known = Vec::from_iter(names.iter().map(|(_, name)| *name));
        super::check_renames("label name", &self.renames, &known)?;
        let mut all = Vec::<LabelDef>::new();
        for (id, name) in names {
            let exposed = self.renames.get(name).map_or(name, String::as_str);
            check_label_name(exposed)?;
            if !MAY_SHARE_A_NAME.has(id) && all.iter().any(|other| *other.exposed == *exposed) {
                return Err(taken(exposed));
            }
            all.push(LabelDef { id, name: name.into(), exposed: exposed.into() });
        }
        Ok(all)
    }

    fn checked_defaults(&self, ours: &[LabelDef]) -> Result<Vec<Pair>, BuildError> {
        let mut defaults = Vec::<Pair>::new();
        for default in self.defaults.iter().cloned() {
            let (name, value, variable) = match default {
                DefaultLabel::Label { name, value, variable } => (name, value, variable),
                DefaultLabel::Unreadable { variable, cause } => {
                    return Err(BuildError::Environment { variable, cause });
                }
            };
            let is_taken =
                ours.iter().any(|label| !MAY_SHARE_A_NAME.has(label.id) && *label.exposed == *name);
            let checked = if is_taken { Err(taken(&name)) } else { check_label_name(&name) };
            checked.map_err(|error| match variable {
                Some(variable) => BuildError::Environment { variable, cause: error.to_string() },
                None => error,
            })?;
            defaults.retain(|(earlier, _)| **earlier != *name);
            defaults.push((name.into(), value.into()));
        }
        Ok(defaults)
    }
}

fn taken(label: &str) -> BuildError {
    BuildError::invalid("label name", label, "it is reserved for one of the layer's own labels")
}
