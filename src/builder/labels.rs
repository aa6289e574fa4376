//! The settings of labels, and their checks.

use std::collections::BTreeMap;

use crate::{
    error::BuildError,
    labels::{environment, source::Source, syntax::check_label_name},
    schema::{Label, LabelId, LabelMask, Labels, MAX_DYNAMIC, Pair},
};

pub(super) const STATUS_CLASS: &str = "status_class";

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

    /// The name `status_class` is the app's to use unless a family asks for the layer's.
    pub(super) fn check(&self, wants_status_class: bool) -> Result<Labels, BuildError> {
        let all = self.exposed(self.names(wants_status_class)?)?;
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
            labels.trusted.add(labels.require_dynamic(name)?);
            if self.strict.contains(name) {
                let cause = "it cannot be both `strict` and `trusted`";
                return Err(BuildError::invalid("label name", name, cause));
            }
        }
        Ok(labels)
    }

    fn names(&self, wants_status_class: bool) -> Result<Vec<(LabelId, &str)>, BuildError> {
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
            if names.iter().any(|(_, fixed)| fixed == name) {
                return Err(taken(name));
            } else if !dynamic.contains(&name.as_str()) {
                dynamic.push(name);
            }
        }
        if let Some(name) = dynamic.get(MAX_DYNAMIC) {
            let cause = format!("there can be {MAX_DYNAMIC} dynamic labels, `signature` included");
            return Err(BuildError::invalid("label name", name, cause));
        }
        if wants_status_class && !dynamic.contains(&STATUS_CLASS) {
            names.push((LabelId::STATUS_CLASS, STATUS_CLASS));
        }
        names.extend((0..).map(LabelId::dynamic).zip(dynamic));
        Ok(names)
    }

    fn exposed(&self, names: Vec<(LabelId, &str)>) -> Result<Vec<Label>, BuildError> {
        let known = Vec::from_iter(names.iter().map(|(_, name)| *name));
        super::check_renames("label name", &self.renames, &known)?;
        let mut all = Vec::<Label>::new();
        for (id, name) in names {
            let exposed = self.renames.get(name).map_or(name, String::as_str);
            check_label_name(exposed)?;
            if all.iter().any(|other| *other.exposed == *exposed) {
                return Err(taken(exposed));
            }
            all.push(Label { id, name: name.into(), exposed: exposed.into() });
        }
        Ok(all)
    }

    fn checked_defaults(&self, ours: &[Label]) -> Result<Vec<Pair>, BuildError> {
        let mut defaults = Vec::<Pair>::new();
        for default in self.defaults.iter().cloned() {
            let (name, value, variable) = match default {
                DefaultLabel::Label { name, value, variable } => (name, value, variable),
                DefaultLabel::Unreadable { variable, cause } => {
                    return Err(BuildError::Environment { variable, cause });
                }
            };
            let is_taken = ours.iter().any(|label| *label.exposed == *name);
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
