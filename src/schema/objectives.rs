//! The checked objectives, by route.

use foldhash::HashMap;

use crate::clock::Seconds;

/// The figures of one [`Objective`](crate::Objective).
#[derive(Clone, Copy, Debug)]
pub(crate) struct Targets {
    /// The shares of requests that may be `failed` and `slow`, in that order.
    pub(crate) allowed_ratios: [f64; 2],
    pub(crate) within: Seconds,
    pub(crate) stalled_after: Seconds,
}

#[derive(Debug, Default)]
pub(crate) struct Objectives {
    pub(crate) by_route: HashMap<Box<[u8]>, Targets>,
    /// The objective of every route that no other names.
    pub(crate) default: Option<Targets>,
}

impl Objectives {
    #[inline]
    pub(crate) fn any(&self) -> bool {
        self.default.is_some() || !self.by_route.is_empty()
    }

    #[inline]
    pub(crate) fn of(&self, route: &[u8]) -> Option<&Targets> {
        self.by_route.get(route).or(self.default.as_ref())
    }

    pub(crate) fn named_routes(&self) -> impl Iterator<Item = &str> {
        self.by_route.keys().filter_map(|route| str::from_utf8(route).ok())
    }

    /// The soonest that any request can count as stalled.
    pub(crate) fn soonest_stall(&self) -> Option<Seconds> {
        let all = self.by_route.values().chain(&self.default);
        all.map(|targets| targets.stalled_after).reduce(f64::min)
    }
}
