//! What is read from a request's head: its route, its labels and whether it is measured.

use std::sync::Arc;

use http::request::Parts;

use super::{
    Rank, RawLabels,
    route::{Templates, original_uri, own_part},
    source::{Callback, Source},
};
use crate::schema::{LabelId, Limits};

pub(crate) type Predicate = Arc<dyn Fn(&Parts) -> bool + Send + Sync>;

/// A label's source.
#[derive(Clone)]
pub(crate) struct Rule {
    pub(crate) label: LabelId,
    pub(crate) rank: Rank,
    pub(crate) source: Source,
}

/// Who named a request's route, in their order of precedence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum RouteOrigin {
    Template,
    Callback,
    Axum,
    FallbackTemplate,
    Nobody,
}

/// How a request came by its route.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Routing {
    origin: RouteOrigin,
    is_sub_request: bool,
}

impl Routing {
    /// Whether the route is the whole of axum's template.
    pub(crate) fn is_axums(self) -> bool {
        self.origin == RouteOrigin::Axum && !self.is_sub_request
    }
}

pub(crate) struct LabelReader {
    pub(crate) templates: Option<Templates>,
    pub(crate) route_callback: Option<Callback>,
    pub(crate) fallback_templates: Option<Templates>,
    pub(crate) excluded_routes: Vec<String>,
    pub(crate) exclusions: Vec<Predicate>,
    /// In the order of their ranks.
    pub(crate) rules: Vec<Rule>,
    /// Those of them that read the response.
    pub(crate) response_rules: Vec<Rule>,
    pub(crate) limits: Limits,
}

impl LabelReader {
    /// Proposes the labels, and returns whether the request is measured. An excluded request has
    /// its labels too, for the app's own metrics.
    #[inline]
    pub(crate) fn read_labels(
        &self,
        parts: &mut Parts,
        routing: Routing,
        raw: &mut RawLabels,
    ) -> bool {
        let is_excluded = !self.excluded_routes.is_empty() && self.is_listed(parts, routing, raw)
            || self.exclusions.iter().any(|excludes| excludes(parts));
        if !self.rules.is_empty() {
            self.apply_rules(parts, routing, raw);
        }
        !is_excluded
    }

    fn is_listed(&self, parts: &Parts, routing: Routing, raw: &RawLabels) -> bool {
        let is_path = |route: &String| route == path(parts, routing.is_sub_request);
        raw.is_on(&self.excluded_routes)
            || matches!(routing.origin, RouteOrigin::FallbackTemplate | RouteOrigin::Nobody)
                && self.excluded_routes.iter().any(is_path)
    }

    /// Proposes the route. `matched` is axum's template, of which a sub-request has `inherited` some.
    #[inline]
    pub(crate) fn read_route(
        &self,
        parts: &Parts,
        matched: &str,
        inherited: Option<usize>,
        raw: &mut RawLabels,
    ) -> Routing {
        let (matched, is_sub_request) = (own_part(matched, inherited), inherited.is_some());
        let declared = |templates| {
            Option::as_ref(templates)
                .and_then(|templates| Templates::find(templates, path(parts, is_sub_request)))
        };
        let (origin, text) = if let Some(template) = declared(&self.templates) {
            (RouteOrigin::Template, template)
        } else if let Some(callback) = &self.route_callback
            && let Some(text) = callback(parts).filter(|text| !text.is_empty() && text != matched)
        {
            raw.set_route(&text, self.limits.value_bytes);
            raw.route_is_dynamic = true;
            return Routing { origin: RouteOrigin::Callback, is_sub_request };
        } else if !matched.is_empty() {
            (RouteOrigin::Axum, matched)
        } else if let Some(template) = declared(&self.fallback_templates) {
            (RouteOrigin::FallbackTemplate, template)
        } else {
            return Routing { origin: RouteOrigin::Nobody, is_sub_request };
        };
        raw.set_route(text, usize::MAX);
        Routing { origin, is_sub_request }
    }

    #[inline(never)]
    fn apply_rules(&self, parts: &mut Parts, routing: Routing, raw: &mut RawLabels) {
        for rule in &self.rules {
            if rule.source.applies_to(raw) && raw.is_open(rule.label, rule.rank) {
                self.apply(rule, parts, routing, raw);
            }
        }
    }

    #[cfg_attr(not(feature = "templates"), allow(unused_variables))]
    fn apply(&self, rule: &Rule, parts: &mut Parts, routing: Routing, raw: &mut RawLabels) {
        let Rule { label, rank, source } = rule;
        let offer = |raw: &mut RawLabels, value: &[u8]| {
            raw.offer(*label, *rank, value, self.limits.value_bytes);
        };
        if let Some(default) = &source.default {
            offer(raw, default.as_bytes());
        }
        match &source.kind {
            #[cfg(feature = "json")]
            super::source::SourceKind::Json { field, scalars } => {
                let scanner =
                    || super::json::Scanner::new(self.limits.json_bytes, self.limits.value_bytes);
                raw.await_field(*label, *rank, (field, *scalars), scanner);
            }
            #[cfg(feature = "templates")]
            super::source::SourceKind::PathParam(name) => {
                self.read_param(name, parts, routing, raw, offer)
            }
            _ => {
                if let Some(value) = source.read_request(parts) {
                    offer(raw, &value);
                }
            }
        }
    }

    #[cfg(feature = "templates")]
    fn read_param(
        &self,
        name: &str,
        parts: &mut Parts,
        Routing { origin, is_sub_request }: Routing,
        raw: &mut RawLabels,
        offer: impl Fn(&mut RawLabels, &[u8]),
    ) {
        // axum adds a sub-request's parameters to those of its parent.
        if is_sub_request
            && origin != RouteOrigin::Callback
            && !super::route::has_param(raw.route_label(), name)
        {
            return;
        }
        let of_callback;
        let templates = match origin {
            RouteOrigin::Template => &self.templates,
            RouteOrigin::FallbackTemplate => &self.fallback_templates,
            RouteOrigin::Callback if raw.route_label().contains('{') => {
                of_callback = Templates::new(&[raw.route_label()]).unwrap_or_default();
                &of_callback
            }
            RouteOrigin::Callback | RouteOrigin::Axum | RouteOrigin::Nobody => &None,
        };
        if let Some(templates) = templates {
            offer(raw, &templates.param(name, path(parts, is_sub_request)).unwrap_or_default());
        } else {
            #[cfg(feature = "axum")]
            offer(raw, super::params::Params::of(parts).get(name).unwrap_or_default());
        }
    }
}

/// The whole path. A sub-request has its parent's original URI, so its own has to do.
fn path(parts: &Parts, is_sub_request: bool) -> &str {
    original_uri(parts).filter(|_| !is_sub_request).unwrap_or(&parts.uri).path()
}
