//! Requests that already have a handle. Either they have passed the layer further out, or a
//! handler has made them from a copy of its own request's parts.

use http::{Uri, request::Parts};

use crate::source::route::{fits, matched, nested, original_uri, own_part};

/// What a request is to the layer that it has reached.
pub(crate) enum Arrival {
    /// The meter measures it already. A router has since `matched` this route, or none.
    Again { matched: String },
    /// It has to be measured. axum appends to a template that a request already has, so for a
    /// sub-request, `inherited` is how many bytes of the template are its parent's.
    New { inherited: Option<usize> },
}

/// What a request looked like when it last passed the layer.
#[derive(Debug, Default)]
pub(super) struct Lineage {
    /// axum's template, or the empty string.
    matched: String,
    /// The template is the request's route, and has not been copied here, as few requests need it.
    is_in_route: bool,
    /// How many bytes of that are the template of the request's parent, if it has one.
    inherited: Option<usize>,
    /// Only a sub-request keeps this, since axum's original URI is its parent's.
    uri: Option<Box<Uri>>,
    has_sub_requests: bool,
    /// The request itself went through a second router, so a copy of it may have either template.
    was_forwarded: bool,
}

impl Lineage {
    /// `matched` is axum's template, or `None` if the request has that as its route.
    #[inline]
    pub(super) fn restart(
        &mut self,
        parts: &Parts,
        matched: Option<&str>,
        inherited: Option<usize>,
    ) {
        self.is_in_route = matched.is_none();
        if let Some(matched) = matched {
            matched.clone_into(&mut self.matched);
        }
        self.inherited = inherited;
        self.uri = inherited.map(|_| Box::new(parts.uri.clone()));
        self.has_sub_requests = false;
        self.was_forwarded = false;
    }

    /// Call this with the request's `route` before that changes, and before an arrival.
    pub(super) fn keep_template(&mut self, route: &str) {
        if std::mem::take(&mut self.is_in_route) {
            route.clone_into(&mut self.matched);
        }
    }

    /// Tells what `parts` are, which hold this request's handle or, if `is_copy`, a clone of it.
    #[cold]
    pub(super) fn arrival(&mut self, parts: &Parts, is_copy: bool, is_same_meter: bool) -> Arrival {
        // The last of a batch may have the parent's own parts, and not a copy.
        if (is_copy || self.has_sub_requests)
            && (self.was_routed_again(parts) || self.has_another_uri(parts))
        {
            self.has_sub_requests = true;
            return Arrival::New { inherited: Some(self.parents_part_of_template(parts)) };
        } else if !is_same_meter {
            return Arrival::New { inherited: self.inherited };
        }
        self.was_forwarded |= self.was_routed_again(parts);
        matched(parts).clone_into(&mut self.matched);
        Arrival::Again { matched: own_part(&self.matched, self.inherited).into() }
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

    /// Whether the URI differs from this request's by more than the prefixes that nested routers
    /// take off. Without axum's original URI that cannot be told, and the answer is yes: copied
    /// parts are more often a sub-request than the same request at a second layer.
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
    fn parents_part_of_template(&self, parts: &Parts) -> usize {
        let template = matched(parts);
        if self.has_route() && !self.was_forwarded && template.starts_with(&self.matched) {
            return self.matched.len();
        }
        // It was routed out of the layer's sight, so the sub-request's path has to tell.
        let mut starts = template.match_indices('/').map(|(start, _)| start);
        starts.find(|&start| fits(&template[start..], parts.uri.path())).unwrap_or(template.len())
    }
}
