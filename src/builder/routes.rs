//! The settings of routes and exclusions, and their checks.

use std::{borrow::Cow, sync::Arc};

use http::request::Parts;

use super::{MetricsBuilder, labels::LabelSettings};
use crate::{
    error::BuildError,
    features::FeatureSettings,
    schema::{LabelId, Schema, UNMATCHED},
    source::{
        LabelReader, Predicate, Rank, Rule,
        route::{Templates, check_template},
        setting::Callback,
    },
};

/// # Routes
impl MetricsBuilder {
    /// Declares route templates, such as `/users/{id}`, `/assets/{*path}` or
    /// `/v1/models/{model}:predict`.
    ///
    /// They are matched against the whole original path, and win over a route callback and axum's
    /// own route. They only name requests, and route nothing. A wildcard also matches an empty rest, so
    /// `/{*path}` covers `/`.
    #[cfg(feature = "templates")]
    pub fn route_templates(
        mut self,
        templates: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.routes.templates.extend(templates.into_iter().map(Into::into));
        self
    }

    /// Like [`route_templates`](Self::route_templates), but for requests that are no gRPC call and
    /// have no route of axum's, such as the pages of a fallback. They come before the name of a
    /// mount, so `/{*path}` also takes what is below `nest_service`.
    #[cfg(feature = "templates")]
    pub fn fallback_templates(
        mut self,
        templates: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        self.routes.fallback_templates.extend(templates.into_iter().map(Into::into));
        self
    }

    /// Computes the route of requests that match no declared template. It wins over axum's route,
    /// so that it can split a catch-all; return `None` to keep axum's, or `_UNMATCHED`.
    ///
    /// The result is bounded as a dynamic value, so it may come from the path.
    ///
    /// ```
    /// // One route for each upstream of a proxy.
    /// let metrics = tower_meter::Metrics::builder()
    ///     .route_callback(|request| {
    ///         let upstream = request.uri.path().strip_prefix("/proxy/")?.split('/').next()?;
    ///         Some(format!("/proxy/{upstream}").into())
    ///     })
    ///     .build()?;
    /// # Ok::<(), tower_meter::BuildError>(())
    /// ```
    pub fn route_callback(
        mut self,
        callback: impl Fn(&Parts) -> Option<Cow<'_, str>> + Send + Sync + 'static,
    ) -> Self {
        self.routes.callback = Some(Arc::new(callback));
        self
    }

    /// Whether a gRPC call's path is its route; on by default, for servers and clients.
    ///
    /// A call is a POST with gRPC's content type. Its path must have the form
    /// `/package.Service/Method`, or `/Service/Method` with a capital first letter. Any client can
    /// make one up, so a method [earns its series](crate::manual::cardinality#grpc-methods) as an
    /// undeclared value does.
    pub fn grpc_routes(mut self, enabled: bool) -> Self {
        self.routes.ignores_grpc = !enabled;
        self
    }

    /// Leaves out requests with this `route` label, such as `/health`, `/users/{id}` or
    /// `_UNMATCHED`, and unmatched requests for exactly this path. It is no pattern. What is below a
    /// mount is `/assets/{*path}`, while `/assets` and `/assets/` are routes of their own. For all
    /// routes below a prefix, use [`exclude_if`](Self::exclude_if).
    pub fn exclude_route(mut self, route: impl Into<String>) -> Self {
        self.routes.excluded.push(route.into());
        self
    }

    /// Leaves out requests for which `predicate` is true. Each call adds a predicate.
    ///
    /// If the layer is on a nested or mounted router, the request's `uri` lacks that router's prefix.
    pub fn exclude_if(
        mut self,
        predicate: impl Fn(&Parts) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.routes.exclusions.push(Arc::new(predicate));
        self
    }
}

#[derive(Clone, Default)]
pub(super) struct RouteSettings {
    pub(super) templates: Vec<String>,
    pub(super) fallback_templates: Vec<String>,
    pub(super) callback: Option<Callback>,
    pub(super) ignores_grpc: bool,
    pub(super) excluded: Vec<String>,
    pub(super) exclusions: Vec<Predicate>,
}

impl RouteSettings {
    pub(super) fn check(
        &self,
        labels: &LabelSettings,
        features: &FeatureSettings,
        schema: &Schema,
    ) -> Result<LabelReader, BuildError> {
        let has_free_routes = self.callback.is_some() || schema.labels.trusted.has(LabelId::ROUTE);
        // A callback or a handler can give a route any text.
        if !has_free_routes {
            self.check_named_routes(labels, features)?;
        }
        let rules = rules(labels, schema)?;
        // `exclude_route` also takes the exact path of a request below a mount.
        let excluded = self.excluded.iter().filter(|route| route.contains('{'));
        let expected_routes =
            excluded.chain(routes_of_sources(labels)).chain(features.named_routes());
        let is_declared = |route: &&String| {
            self.templates.contains(route) || self.fallback_templates.contains(route)
        };
        Ok(LabelReader {
            templates: Templates::new(&self.templates)?,
            route_callback: self.callback.clone(),
            grpc_routes: !self.ignores_grpc,
            fallback_templates: Templates::new(&self.fallback_templates)?,
            excluded_routes: self.excluded.clone(),
            expected_routes: expected_routes.filter(|route| !is_declared(route)).cloned().collect(),
            exclusions: self.exclusions.clone(),
            response_rules: rules
                .iter()
                .filter(|rule| rule.source.reads_responses())
                .cloned()
                .collect(),
            reads_bodies: rules.iter().any(|rule| rule.source.reads_bodies()),
            rules,
            limits: schema.limits,
        })
    }

    /// Refuses a route in any setting that could not be a template, and so would match nothing.
    fn check_named_routes(
        &self,
        labels: &LabelSettings,
        features: &FeatureSettings,
    ) -> Result<(), BuildError> {
        if let Some(pattern) = self.excluded.iter().find(|route| route.contains("/*")) {
            let advice = "it must equal a route's template; to leave out all below a prefix, use `exclude_if`";
            check_template(pattern).map_err(|error| error.with_advice(advice))?;
        }
        for route in
            self.excluded.iter().chain(routes_of_sources(labels)).chain(features.named_routes())
        {
            if route != UNMATCHED {
                check_template(route)?;
            }
        }
        Ok(())
    }
}

fn routes_of_sources(labels: &LabelSettings) -> impl Iterator<Item = &String> {
    labels.sources.iter().flat_map(|(_, source)| source.routes.iter().flatten())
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
