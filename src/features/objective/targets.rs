//! The checked objectives, by route.

use foldhash::HashMap;

use crate::{error::BuildError, source::RawLabels, util::clock::Seconds};

/// The figures of one [`Objective`](crate::Objective).
#[derive(Clone, Copy, Debug)]
pub(super) struct Targets {
    /// The shares of requests that may be `failed` and `slow`, in that order.
    pub(super) allowed_ratios: [f64; 2],
    pub(super) within: Seconds,
    pub(super) stalled_after: Seconds,
    /// The route is one of `token_routes`.
    pub(super) awaits_tokens: bool,
}

#[derive(Debug, Default)]
pub(super) struct TargetsByRoute {
    by_route: HashMap<Box<[u8]>, Targets>,
    /// The routes that an objective's `on_routes` names.
    pub(super) named_routes: Vec<String>,
    /// The objective of every route that no other names.
    pub(super) default: Option<Targets>,
}

impl TargetsByRoute {
    #[inline]
    pub(super) fn of(&self, request: &RawLabels) -> Option<&Targets> {
        if self.by_route.is_empty() {
            self.default.as_ref()
        } else {
            self.of_route(request.route_label_bytes())
        }
    }

    #[inline(never)]
    pub(super) fn of_route(&self, route: &[u8]) -> Option<&Targets> {
        self.by_route.get(route).or(self.default.as_ref())
    }

    pub(super) fn insert(&mut self, route: &str, targets: Targets) {
        self.by_route.insert(route.as_bytes().into(), targets);
        self.named_routes.push(route.into());
    }

    /// Declares one of `token_routes`, after all objectives.
    pub(super) fn await_tokens_on(&mut self, route: &str) -> Result<(), BuildError> {
        let Some(&targets) = self.of_route(route.as_bytes()) else {
            let cause =
                "no `objective` covers it, and only an objective times the wait for a token";
            return Err(BuildError::invalid("route of `token_routes`", route, cause));
        };
        self.by_route.insert(route.as_bytes().into(), Targets { awaits_tokens: true, ..targets });
        Ok(())
    }

    /// The soonest that any request can count as stalled.
    pub(super) fn soonest_stall(&self) -> Option<Seconds> {
        let all = self.by_route.values().chain(&self.default);
        all.map(|targets| targets.stalled_after).reduce(f64::min)
    }
}
