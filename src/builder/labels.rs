//! The settings of labels, and their checks.

use std::collections::BTreeMap;

use super::{MetricsBuilder, environment, limits::check_max_values, strings};
use crate::{
    error::BuildError,
    schema::{LabelDef, LabelId, LabelMask, Labels, MAX_DYNAMIC, Pair, syntax::Syntax},
    source::Source,
};

const MODEL: &str = "model";

/// # Labels
impl MetricsBuilder {
    /// Adds a label to every series of the endpoint, the app's own included. A later call with the
    /// same name overrides this one, and so does a label of that name on one of the app's metrics.
    pub fn default_label(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.labels.add_default(name.into(), value.into());
        self
    }

    /// Adds default labels from an environment variable that holds a JSON object, such as
    /// `{"model_id":"qwen3-30b","shard":2}`. The variable is read now.
    ///
    /// Unset, blank or `{}` adds nothing. Numbers and booleans become text, as they are written.
    /// Anything else is an error that names the variable.
    pub fn default_labels_from_env(mut self, variable: impl Into<String>) -> Self {
        self.labels.add_defaults_from(variable.into());
        self
    }

    /// Adds a dynamic label, or gives `signature` a source. There can be 15 beside `signature`.
    ///
    /// Call it again with the same name to add sources: the first that has a value gives it. A
    /// request with no value does not have the label.
    pub fn label(mut self, name: impl Into<String>, source: Source) -> Self {
        self.labels.sources.push((name.into(), source));
        self
    }

    /// Declares values of a dynamic label, routes that are no template, or methods such as `PROPFIND`.
    /// [`Meter::allow`](crate::Meter::allow) does the same at run time.
    ///
    /// A declared value has its name from its first request on, whatever the status and whatever
    /// else clients send. An undeclared one has to
    /// [earn a place](crate::manual::cardinality#which-values-keep-their-names).
    pub fn allow(
        mut self,
        label: impl Into<String>,
        values: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        self.labels.allowed.push((label.into(), strings(values)));
        self
    }

    /// Records only the declared values of a dynamic label, or of `route`, whose templates count as
    /// declared. Every other value is `_OTHER`.
    pub fn strict(mut self, label: impl Into<String>) -> Self {
        self.labels.strict.push(label.into());
        self
    }

    /// Says that a dynamic label's values come from the app's code, such as an error type, so that
    /// any request earns them a place, even a 4xx. They fold as declared values do, and
    /// [`max_undeclared_values`](Self::max_undeclared_values) and the budgets still hold.
    ///
    /// With `route`, it is about gRPC methods, and the routes of a callback and of
    /// [`set_route`](crate::RequestMetrics::set_route).
    ///
    /// Do not trust a label that a client can choose: its junk would take the places.
    pub fn trusted(mut self, label: impl Into<String>) -> Self {
        self.labels.trusted.push(label.into());
        self
    }

    /// Exposes one of the layer's labels, such as `route`, as `exposed`. Its old name is then free
    /// for a label of the app's.
    pub fn rename_label(mut self, label: impl Into<String>, exposed: impl Into<String>) -> Self {
        self.labels.renames.insert(label.into(), exposed.into());
        self
    }

    /// Whether gRPC calls have the label `grpc_status`, with the number of the code that the server
    /// sent. It is on by default, unless the app has a label of that name.
    ///
    /// For the code's name, give `grpc_code` to [`labels_for`](Self::labels_for) instead.
    pub fn grpc_status(mut self, enabled: bool) -> Self {
        self.labels.grpc_status = Some(enabled);
        self
    }
}

/// A default label, or what was wrong with the variable that should have held some.
#[derive(Clone, Debug)]
enum DefaultLabel {
    Label { name: String, value: String, variable: Option<String> },
    Unreadable { variable: String, cause: String },
}

#[derive(Clone, Debug, Default)]
pub(super) struct LabelSettings {
    pub(super) syntax: Syntax,
    defaults: Vec<DefaultLabel>,
    pub(super) sources: Vec<(String, Source)>,
    pub(super) allowed: Vec<(String, Vec<String>)>,
    pub(super) strict: Vec<String>,
    pub(super) trusted: Vec<String>,
    pub(super) renames: BTreeMap<String, String>,
    /// The limits of `max_values_for`, by label.
    pub(super) max_values: BTreeMap<String, usize>,
    /// `None` until the app chooses.
    grpc_status: Option<bool>,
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

    /// Has `model` read from the POSTs on these routes, after the app's own sources: from the path,
    /// and then from the body. It is left alone if the app has a value for every request.
    #[cfg(feature = "llm")]
    pub(super) fn read_model_on(&mut self, routes: &[String]) {
        let mut sources = self.sources.iter();
        if self.is_name_taken(MODEL)
            || sources.any(|(name, source)| name == MODEL && source.always_has_value())
        {
            return;
        }
        let with_param =
            routes.iter().filter(|route| crate::source::route::has_param(route, MODEL));
        for (source, routes) in [
            (Source::path_param(MODEL), Vec::from_iter(with_param)),
            (Source::json_field(MODEL), Vec::from_iter(routes)),
        ] {
            if !routes.is_empty() {
                let source =
                    Source { method: Some(http::Method::POST), ..source.on_routes(routes) };
                self.sources.push((MODEL.into(), source));
            }
        }
    }

    /// Whether a default label has this name, or another label is exposed under it.
    fn is_name_taken(&self, wanted: &str) -> bool {
        let is_default = |default: &DefaultLabel| matches!(default, DefaultLabel::Label { name, .. } if name == wanted);
        self.defaults.iter().any(is_default)
            || self.renames.iter().any(|(name, exposed)| name != exposed && exposed == wanted)
    }

    pub(super) fn check(&self) -> Result<Labels, BuildError> {
        let all = self.definitions()?;
        let present = LabelMask::from_iter(all.iter().map(|label| label.id));
        let model = all.iter().find(|label| label.name == MODEL && !self.is_name_taken(MODEL));
        let mut labels = Labels {
            syntax: self.syntax,
            model: model.map(|label| label.id),
            defaults: self.checked_defaults()?,
            all,
            present,
            dynamic: (0..self.dynamic_names()?.len()).map(LabelId::dynamic).collect(),
            strict: LabelMask::default(),
            trusted: LabelMask::default(),
            max_values: Vec::new(),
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
        for (name, &limit) in &self.max_values {
            labels.max_values.push((labels.require_bounded(name)?, limit));
            if self.strict.contains(name) {
                let cause =
                    "it is `strict`, so it has no undeclared values for `max_values_for` to limit";
                return Err(BuildError::invalid("label name", name, cause));
            }
            check_max_values(name, limit)?;
        }
        Ok(labels)
    }

    /// The app's labels, and then the layer's. Whether two of one name clash depends on the
    /// families that have them, and is checked with those.
    fn definitions(&self) -> Result<Vec<LabelDef>, BuildError> {
        let mut fixed = vec![
            (LabelId::CLIENT, "client"),
            (LabelId::METHOD, "method"),
            (LabelId::ROUTE, "route"),
            (LabelId::STATUS, "status"),
            (LabelId::STATUS_CLASS, "status_class"),
            (LabelId::GRPC_CODE, "grpc_code"),
            (LabelId::OUTCOME, "outcome"),
            (LabelId::FINISH_REASON, "finish_reason"),
            (LabelId::LABEL, "label"),
            (LabelId::REASON, "reason"),
        ];
        let is_free =
            |name| !self.is_name_taken(name) && self.sources.iter().all(|(own, _)| own != name);
        if self.grpc_status.unwrap_or_else(|| is_free("grpc_status")) {
            fixed.push((LabelId::GRPC_STATUS, "grpc_status"));
        }
        let mut dynamic = self.dynamic_names()?;
        // `ClientLayer::llm` is called after the builder, so its label has to be ready. It leaves
        // the last dynamic label to OpenTelemetry.
        if cfg!(feature = "llm") && is_free(MODEL) && dynamic.len() < MAX_DYNAMIC - 1 {
            dynamic.push(MODEL);
        }
        let dynamic = (0..).map(LabelId::dynamic).zip(dynamic);
        let names = Vec::from_iter(dynamic.chain(fixed));
        let known = Vec::from_iter(names.iter().map(|(_, name)| *name));
        super::check_renames("label name", &self.renames, &known)?;

        let mut all = Vec::new();
        for (position, &(id, name)) in names.iter().enumerate() {
            // Of two labels with one name, the layer's is the one that gets renamed.
            let is_renamable = !known[position + 1..].contains(&name);
            let exposed =
                self.renames.get(name).filter(|_| is_renamable).map_or(name, String::as_str);
            self.syntax.check_label_name(exposed)?;
            all.push(LabelDef { id, name: name.into(), exposed: exposed.into() });
        }
        Ok(all)
    }

    fn dynamic_names(&self) -> Result<Vec<&str>, BuildError> {
        let mut names = vec!["signature"];
        for (name, _) in &self.sources {
            if name == "route" {
                let cause = "it is reserved for one of the layer's own labels, but `route_callback` \
                             and `set_route` can name a route";
                return Err(BuildError::invalid("label name", name, cause));
            } else if !names.contains(&name.as_str()) {
                names.push(name);
            }
        }
        if let Some(name) = names.get(MAX_DYNAMIC) {
            let cause = format!("there can be {MAX_DYNAMIC} dynamic labels, `signature` included");
            return Err(BuildError::invalid("label name", name, cause));
        }
        Ok(names)
    }

    fn checked_defaults(&self) -> Result<Vec<Pair>, BuildError> {
        let mut defaults = Vec::<Pair>::new();
        for default in self.defaults.iter().cloned() {
            let (name, value) = match default {
                DefaultLabel::Label { name, value, .. } => (name, value),
                DefaultLabel::Unreadable { variable, cause } => {
                    return Err(BuildError::Environment { variable, cause });
                }
            };
            self.syntax.check_label_name(&name).map_err(|error| self.blame(error))?;
            defaults.retain(|(earlier, _)| **earlier != *name);
            defaults.push((name.into(), value.into()));
        }
        Ok(defaults)
    }

    /// Has an error about a label's name point to the environment variable that gave it, if one did.
    pub(super) fn blame(&self, error: BuildError) -> BuildError {
        let BuildError::Invalid { value: refused, .. } = &error else { return error };
        let variable = self.defaults.iter().find_map(|default| match default {
            DefaultLabel::Label { name, variable, .. } if name == refused => variable.clone(),
            _ => None,
        });
        match variable {
            Some(variable) => BuildError::Environment { variable, cause: error.to_string() },
            None => error,
        }
    }
}
