//! An objective as the app states it, and as it is looked up by route.

use std::{collections::BTreeSet, time::Duration};

use foldhash::HashMap;

use crate::{
    error::BuildError,
    schema::{UNMATCHED, syntax::ValueRules},
    source::{RawLabels, check_declared},
    util::clock::Seconds,
};

/// What a route promises: how many of its requests do not fail, and how long they wait. Pass it to
/// [`MetricsBuilder::objective`](crate::MetricsBuilder::objective).
///
/// The layer gives each request on such a route one [`outcome`](crate::manual::metrics#objectives),
/// and exposes the objective beside the counts, so the shipped [alerts](crate::manual::monitoring)
/// need no editing.
///
/// A request's *wait* is the longest stretch for which the server kept its client waiting: for the
/// response's head, for the next byte of a body of known length or, on a route that gives tokens,
/// for the next token. A slow upload, a slow reader and an idle stream of events do not count. To see
/// the upload, a request body other than axum's needs a
/// [`RequestBodyLayer`](crate::RequestBodyLayer).
///
/// ```
/// use std::time::Duration;
/// use tower_meter::{Metrics, Objective};
///
/// let generate = Objective::new()
///     .success(0.99)
///     .within(Duration::from_secs(20), 0.95)
///     .on_routes(["/generate"]);
/// let metrics = Metrics::builder().objective(Objective::new()).objective(generate).build()?;
/// # Ok::<(), tower_meter::BuildError>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Objective {
    success: f64,
    within: (Duration, f64),
    stalled_after: Option<Duration>,
    routes: Option<Vec<String>>,
}

impl Default for Objective {
    fn default() -> Self {
        Self::new()
    }
}

impl Objective {
    /// On every route, 99.9% of requests do not fail, and 99% wait at most 2.5 seconds.
    pub fn new() -> Self {
        let within = (Duration::from_millis(2_500), 0.99);
        Self { success: 0.999, within, stalled_after: None, routes: None }
    }

    /// The share of requests that must not fail, from 0 to 1; 0.999 by default.
    pub fn success(mut self, share: f64) -> Self {
        self.success = share;
        self
    }

    /// The longest wait that is not `slow`, and the share of requests that must keep to it; 2.5
    /// seconds and 0.99 by default.
    pub fn within(mut self, time: Duration, share: f64) -> Self {
        self.within = (time, share);
        self
    }

    /// The wait past which an open request counts as stalled. By default it is 30 seconds or four
    /// times that of [`within`](Self::within), whichever is more.
    pub fn stalled_after(mut self, time: Duration) -> Self {
        self.stalled_after = Some(time);
        self
    }

    /// Limits the objective to requests with one of these `route` labels, where it wins over one
    /// that names no route. Each call adds routes.
    pub fn on_routes(mut self, routes: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.routes.get_or_insert_default().extend(routes.into_iter().map(Into::into));
        self
    }

    /// The routes that [`on_routes`](Self::on_routes) names.
    pub(in crate::features) fn routes(&self) -> &[String] {
        self.routes.as_deref().unwrap_or_default()
    }

    /// Checks the objective, and adds it to the others.
    pub(super) fn add_to(&self, all: &mut TargetsByRoute) -> Result<(), BuildError> {
        let (time, share) = self.within;
        let within = seconds("time of `within`", time)?;
        let targets = Targets {
            allowed_ratios: [
                allowed_ratio("share of `success`", self.success)?,
                allowed_ratio("share of `within`", share)?,
            ],
            within,
            stalled_after: match self.stalled_after {
                Some(time) => seconds("time of `stalled_after`", time)?,
                None => (4.0 * within).max(30.0),
            },
            awaits_tokens: false,
        };
        let refuse = |routes: &str, cause| Err(BuildError::invalid("objective for", routes, cause));
        match &self.routes {
            None if all.default.replace(targets).is_some() => {
                refuse("every route", "there are two; give one of them `on_routes`")
            }
            Some(routes) if routes.is_empty() => refuse("", "`on_routes` was given no route"),
            routes => {
                for route in BTreeSet::from_iter(routes.iter().flatten()) {
                    if all.named_routes.contains(route) {
                        return refuse(route, "two objectives name this route");
                    } else if route.is_empty() {
                        return refuse(route, "a route cannot be empty");
                    } else if route != UNMATCHED {
                        check_declared("route", route, ValueRules::LOOSEST)?;
                    }
                    all.insert(route, targets);
                }
                Ok(())
            }
        }
    }
}

/// What is left of `share`, rounded so that 0.999 leaves exactly 0.001.
fn allowed_ratio(setting: &'static str, share: f64) -> Result<f64, BuildError> {
    if (0.0..=1.0).contains(&share) {
        Ok(((1.0 - share) * 1e12).round() / 1e12)
    } else {
        Err(BuildError::invalid(setting, share, "a share is from 0 to 1, such as 0.99 for 99%"))
    }
}

fn seconds(setting: &'static str, time: Duration) -> Result<f64, BuildError> {
    if time.is_zero() {
        return Err(BuildError::invalid(setting, "0s", "it must be longer than that"));
    }
    Ok(time.as_secs_f64())
}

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
