//! The settings of routes and exclusions, and their checks.

use super::labels::LabelSettings;
use crate::{
    error::BuildError,
    labels::{
        LabelReader, Predicate, Rank, Rule, UNMATCHED,
        route::{Templates, check_template},
        source::Callback,
    },
    schema::Schema,
};

#[derive(Clone, Default)]
pub(super) struct RouteSettings {
    pub(super) templates: Vec<String>,
    pub(super) fallback_templates: Vec<String>,
    pub(super) callback: Option<Callback>,
    pub(super) excluded: Vec<String>,
    pub(super) exclusions: Vec<Predicate>,
}

impl RouteSettings {
    pub(super) fn check(
        &self,
        labels: &LabelSettings,
        schema: &Schema,
    ) -> Result<LabelReader, BuildError> {
        self.excluded.iter().try_for_each(|route| self.check_route(route))?;
        let mut bounded = labels.strict.iter().chain(labels.allowed.iter().map(|(label, _)| label));
        if self.callback.is_none() && bounded.any(|label| label == "route") {
            return Err(BuildError::route_needs_callback());
        }
        let rules = self.rules(labels, schema)?;
        Ok(LabelReader {
            templates: Templates::new(&self.templates)?,
            route_callback: self.callback.clone(),
            fallback_templates: Templates::new(&self.fallback_templates)?,
            excluded_routes: self.excluded.clone(),
            exclusions: self.exclusions.clone(),
            response_rules: rules
                .iter()
                .filter(|rule| rule.source.reads_responses())
                .cloned()
                .collect(),
            rules,
            limits: schema.limits,
        })
    }

    fn rules(&self, labels: &LabelSettings, schema: &Schema) -> Result<Vec<Rule>, BuildError> {
        let mut rules = Vec::<Rule>::new();
        for (name, source) in &labels.sources {
            source.check(name)?;
            source.routes.iter().flatten().try_for_each(|route| self.check_route(route))?;
            let label = schema.labels.require_dynamic(name)?;
            let mut earlier =
                rules.iter().filter(|rule| rule.label == label).map(|rule| &rule.source);
            if earlier.any(|source| source.default.is_some() && source.routes.is_none()) {
                let cause =
                    "an earlier source has a default value, so this one would never be read";
                return Err(BuildError::invalid("source of label", name, cause));
            }
            rules.push(Rule { label, rank: Rank::of_source(rules.len()), source: source.clone() });
        }
        Ok(rules)
    }

    /// Whether a request could have this `route` label. A callback can return any text.
    fn check_route(&self, route: &str) -> Result<(), BuildError> {
        if route == UNMATCHED || self.callback.is_some() {
            return Ok(());
        }
        check_template(route)
    }
}
