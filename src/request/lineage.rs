//! Requests that already have a handle. Either they have passed the layer further out, or a
//! handler has made them from a copy of its own request's parts.

use http::request::Parts;

use super::RequestMetrics;
use crate::{
    labels::route::{matched, original_uri},
    lease::Lease,
};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Arrival {
    /// The meter measures it already.
    Again,
    /// For a sub-request, `inherited` is how much of axum's template is its parent's: axum appends
    /// to the one that it finds.
    New { inherited: Option<usize> },
}

impl Arrival {
    pub(crate) fn of(parts: &Parts, lease: &Lease) -> Self {
        let Some(RequestMetrics { state: Some(outer), is_copy }) = parts.extensions.get() else {
            return Self::New { inherited: None };
        };
        let lineage = &mut outer.notes().lineage;
        let template = matched(parts);
        // The last of a batch may have the parent's own parts, and not a copy.
        if (*is_copy || lineage.has_sub_requests) && lineage.has_changed(parts, template) {
            lineage.has_sub_requests = true;
            let is_appended = template.starts_with(&lineage.matched);
            Self::New { inherited: Some(if is_appended { lineage.matched.len() } else { 0 }) }
        } else if outer.lease.as_ref().is_some_and(|outer| outer.is_of_same_meter(lease)) {
            template.clone_into(&mut lineage.matched);
            Self::Again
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
    inherited: Option<usize>,
    has_sub_requests: bool,
}

impl Lineage {
    pub(super) fn begin(&mut self, parts: &Parts, inherited: Option<usize>) {
        matched(parts).clone_into(&mut self.matched);
        (self.inherited, self.has_sub_requests) = (inherited, false);
    }

    /// The request's own part of axum's template, and whether it is a sub-request.
    pub(super) fn route(&self) -> (&str, bool) {
        let own = self.matched.get(self.inherited.unwrap_or(0)..).unwrap_or_default();
        (own, self.inherited.is_some())
    }

    /// Whether more has happened to the request than middleware and nested routers do.
    fn has_changed(&self, parts: &Parts, template: &str) -> bool {
        let was_routed_again = !self.matched.is_empty() && template != self.matched;
        let path = parts.uri.path();
        was_routed_again
            || original_uri(parts).is_none_or(|original| {
                original.query() != parts.uri.query()
                    || path != "/" && !original.path().ends_with(path)
            })
    }
}
