//! Requests that already have a handle. Either they have passed the layer further out, or a
//! handler has made them from a copy of its own request's parts.

use std::sync::Arc;

use http::{Uri, request::Parts};

use super::{Record, RequestMetrics, SharedRecord};
use crate::{
    labels::route::{fits, matched, nested, original_uri, own_part},
    meter_ref::MeterRef,
};

/// What a request is to the layer that it has reached.
pub(crate) enum Arrival {
    /// The meter measures it already.
    Again,
    /// The meter measures it already, but without a route. A mounted router has now matched this one.
    Mounted(Arc<SharedRecord>, String),
    /// It has to be measured. axum appends to a template that a request already has, so for a
    /// sub-request, `inherited` is how many bytes of the template are its parent's.
    New { inherited: Option<usize> },
}

impl Arrival {
    #[inline]
    pub(crate) fn of(parts: &Parts, meter: &MeterRef) -> Self {
        match parts.extensions.get() {
            Some(RequestMetrics { record: Some(outer), is_copy }) => {
                outer.update(|record, _| Self::within(outer, record, *is_copy, parts, meter))
            }
            _ => Self::New { inherited: None },
        }
    }

    #[cold]
    fn within(
        outer: &Arc<SharedRecord>,
        record: &mut Record,
        is_copy: bool,
        parts: &Parts,
        meter: &MeterRef,
    ) -> Self {
        let (is_unrouted, lineage) = (record.is_unrouted(), record.lineage());
        // The last of a batch may have the parent's own parts, and not a copy.
        if (is_copy || lineage.has_sub_requests)
            && (lineage.was_routed_again(parts) || lineage.has_another_uri(parts))
        {
            lineage.has_sub_requests = true;
            Self::New { inherited: Some(lineage.share_of_template(parts)) }
        } else if outer.meter().is_of_same_meter(meter) {
            lineage.was_forwarded |= lineage.was_routed_again(parts);
            matched(parts).clone_into(&mut lineage.matched);
            match own_part(&lineage.matched, lineage.inherited) {
                route if is_unrouted && !route.is_empty() => {
                    Self::Mounted(Arc::clone(outer), route.into())
                }
                _ => Self::Again,
            }
        } else {
            Self::New { inherited: lineage.inherited }
        }
    }
}

/// What a request looked like when it last passed the layer.
#[derive(Debug, Default)]
pub(super) struct Lineage {
    /// axum's template, or the empty string.
    matched: String,
    /// `matched` is stale, and has to be copied from the request's route first. Few requests need it.
    is_pending: bool,
    inherited: Option<usize>,
    /// Only a sub-request keeps this, since axum's original URI is its parent's.
    uri: Option<Box<Uri>>,
    has_sub_requests: bool,
    /// The request itself went through a second router, so a copy of it may have either template.
    was_forwarded: bool,
}

impl Lineage {
    /// `matched` is axum's template, or `None` if that is the request's route.
    #[inline]
    pub(super) fn begin(&mut self, parts: &Parts, matched: Option<&str>, inherited: Option<usize>) {
        self.is_pending = matched.is_none();
        if let Some(matched) = matched {
            self.matched.clear();
            self.matched.push_str(matched);
        }
        self.uri = inherited.map(|_| Box::new(parts.uri.clone()));
        (self.inherited, self.has_sub_requests, self.was_forwarded) = (inherited, false, false);
    }

    /// Copies the template from the request's `route`, if `begin` left that for later.
    pub(super) fn save_template(&mut self, route: &str) {
        if std::mem::take(&mut self.is_pending) {
            route.clone_into(&mut self.matched);
        }
    }

    fn has_route(&self) -> bool {
        !own_part(&self.matched, self.inherited).is_empty()
    }

    /// Whether the request had reached its route, and has now reached another.
    fn was_routed_again(&self, parts: &Parts) -> bool {
        // The root of a mounted service is a route to the outer router as well.
        let is_mount = parts.uri.path() == "/"
            && !nested(parts).is_empty()
            && nested(parts) == self.matched.trim_end_matches('/');
        self.has_route() && matched(parts) != self.matched && !is_mount
    }

    /// Whether more has happened to the URI than nested routers do. Where no router has kept it,
    /// that is assumed: a batch is likelier than a copy between two of one meter's layers.
    fn has_another_uri(&self, parts: &Parts) -> bool {
        let Some(original) = original_uri(parts) else { return true };
        let (before, now) = (self.uri.as_deref().unwrap_or(original), &parts.uri);
        let is_nesting =
            |prefix: &str| prefix.matches('/').count() <= nested(parts).matches('/').count();
        let prefix = before.path().strip_suffix(now.path());
        let prefix = prefix.or((now.path() == "/").then_some(before.path()));
        before.query() != now.query() || !prefix.is_some_and(is_nesting)
    }

    /// How much of a sub-request's template is this request's.
    fn share_of_template(&self, parts: &Parts) -> usize {
        let template = matched(parts);
        if self.has_route() && !self.was_forwarded && template.starts_with(&self.matched) {
            return self.matched.len();
        }
        // It was routed out of the layer's sight, so the sub-request's path has to tell.
        let mut starts = template.match_indices('/').map(|(start, _)| start);
        starts.find(|&start| fits(&template[start..], parts.uri.path())).unwrap_or(template.len())
    }
}
