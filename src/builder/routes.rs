//! The settings of routes and exclusions, and their checks.

use super::labels::LabelSettings;
use crate::{
    error::BuildError,
    labels::{
        LabelReader, NamedRoute, Predicate, Rank, Rule, UNMATCHED,
        route::{Templates, check_template},
        source::Callback,
    },
    schema::{LabelId, Schema},
};

#[derive(Clone, Default)]
pub(super) struct RouteSettings {
    pub(super) templates: Vec<String>,
    pub(super) fallback_templates: Vec<String>,
    pub(super) callback: Option<Callback>,
    pub(super) grpc: bool,
    pub(super) excluded: Vec<String>,
    pub(super) exclusions: Vec<Predicate>,
    /// `None` unless `llm_routes` was called.
    pub(super) llm: Option<Vec<String>>,
}

impl RouteSettings {
    pub(super) fn check(
        &self,
        labels: &LabelSettings,
        schema: &Schema,
    ) -> Result<LabelReader, BuildError> {
        if self.llm.as_ref().is_some_and(Vec::is_empty) {
            return Err(BuildError::invalid("setting", "llm_routes", "it was given no route"));
        }
        let has_free_routes = self.callback.is_some() || schema.labels.trusted.has(LabelId::ROUTE);
        let mut bounded = labels.strict.iter().chain(labels.allowed.iter().map(|(label, _)| label));
        if !has_free_routes && !self.grpc && bounded.any(|label| label == "route") {
            return Err(BuildError::route_needs_callback());
        }
        let named_routes = self.named_routes(labels, schema);
        // A callback or a handler can give a route any text.
        for (setter, route) in
            named_routes.iter().filter(|(_, route)| !has_free_routes && route != UNMATCHED)
        {
            check_template(route).map_err(|error| match *setter {
                "exclude_route" if route.contains("/*") => error.with_advice(
                    "it must equal a route's template; to leave out all below a prefix, use `exclude_if`",
                ),
                _ => error,
            })?;
        }
        let rules = rules(labels, schema)?;
        Ok(LabelReader {
            templates: Templates::new(&self.templates)?,
            route_callback: self.callback.clone(),
            grpc_routes: self.grpc,
            fallback_templates: Templates::new(&self.fallback_templates)?,
            excluded_routes: self.excluded.clone(),
            exclusions: self.exclusions.clone(),
            response_rules: rules
                .iter()
                .filter(|rule| rule.source.reads_responses())
                .cloned()
                .collect(),
            rules,
            named_routes: named_routes
                .into_iter()
                .map(|(setter, route)| NamedRoute { setter, route, is_seen: false.into() })
                .collect(),
            limits: schema.limits,
        })
    }

    /// Every route that a setting names, after the name of that setting.
    fn named_routes(&self, labels: &LabelSettings, schema: &Schema) -> Vec<(&'static str, String)> {
        let of_sources =
            labels.sources.iter().flat_map(|(_, source)| source.routes.iter().flatten());
        let of_sources = of_sources.filter(|route| !schema.llm_routes.contains(route));
        let mut named = Vec::new();
        named.extend(self.excluded.iter().map(|route| ("exclude_route", route.clone())));
        named.extend(of_sources.map(|route| ("Source::on_routes", route.clone())));
        named.extend(
            schema.objectives.named_routes().map(|route| ("Objective::on_routes", route.into())),
        );
        named.extend(schema.llm_routes.iter().map(|route| ("llm_routes", route.clone())));
        named
    }
}

fn rules(labels: &LabelSettings, schema: &Schema) -> Result<Vec<Rule>, BuildError> {
    let mut rules = Vec::<Rule>::new();
    for (name, source) in &labels.sources {
        source.check(name)?;
        let label = schema.labels.require_dynamic(name)?;
        if rules.iter().any(|rule| rule.label == label && rule.source.always_has_value()) {
            let cause = "an earlier source has a default value, so this one would never be read";
            return Err(BuildError::invalid("source of label", name, cause));
        }
        rules.push(Rule { label, rank: Rank::of_source(rules.len()), source: source.clone() });
    }
    Ok(rules)
}
