//! A family's budget is the number of label sets that it can have. It is divided into shares, so
//! that one kind of traffic cannot crowd out another.
//!
//! `docs/cardinality.md` has the same rules as a table.

use foldhash::HashMap;

use super::{label_set::LabelSet, place::EXTRA_PLACES, value_id::ValueId};
use crate::schema::LabelId;

/// The undeclared label sets that a route can have although their share is full.
const FIRST_ON_ROUTE: usize = 2;

/// The sizes of the counters' reserves, as multiples of `max_label_sets`.
const ROUTE_RESERVE: usize = 8;
const SERVED_RESERVE: usize = 5;

/// How many label sets with a value in an extra place can come on top of a budget of this size.
pub(super) fn extra_share(budget: usize) -> usize {
    budget.div_ceil(20)
}

/// The kind of traffic that wants a label set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Traffic {
    /// A success with a known method, a real route, and declared values or none.
    Declared,
    /// Any other success.
    Undeclared,
    /// A running request with values that have had no success together.
    Running,
    /// A redirect, or a mistake of the client.
    Rejected,
    /// A failure of the server.
    Failed,
    /// Any request with a value that holds an extra place, and so may be junk.
    Unproven,
}

/// The dynamic values that a label set names. One undeclared value makes it `Undeclared`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Detail {
    Undeclared,
    Declared,
    NoValue,
}

/// Whether a label set's method, route and values have had a success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Served {
    Yes,
    /// Some of its values are `_OTHER`, and the rest of it has had a success.
    InPart,
    No,
}

/// A request for a new label set.
#[derive(Clone, Copy, Debug)]
pub(super) struct Claim {
    pub(super) traffic: Traffic,
    pub(super) detail: Detail,
    pub(super) served: Served,
    pub(super) route: ValueId,
    /// The method and every value are folded already, so the next fold would take the route.
    pub(super) has_only_route: bool,
}

impl Claim {
    /// For a label set that the app announces, whatever its status.
    pub(super) fn declared(set: &LabelSet) -> Self {
        Self {
            traffic: Traffic::Declared,
            detail: if set.dynamic_with_value().is_empty() {
                Detail::NoValue
            } else {
                Detail::Declared
            },
            served: Served::No,
            route: set[LabelId::ROUTE],
            has_only_route: false,
        }
    }

    /// What the layer's metrics call the share that this claim draws on first.
    pub(super) fn share_name(&self) -> &'static str {
        match self.traffic {
            Traffic::Declared | Traffic::Running => "own_share",
            Traffic::Undeclared => "undeclared_share",
            Traffic::Rejected | Traffic::Failed => "error_share",
            Traffic::Unproven => "extra_share",
        }
    }

    /// Whether the claim is for a success, or for an error whose labels have had one.
    pub(super) fn is_real_traffic(&self) -> bool {
        matches!(self.traffic, Traffic::Declared | Traffic::Undeclared)
            || self.served == Served::Yes
    }
}

/// A part of the room for label sets, which only some traffic can use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Share {
    /// For successes with declared values or none.
    Own,
    /// For other successes.
    Undeclared,
    Errors,
    /// For the successes of a route that would otherwise find `Undeclared` full.
    SuccessSpare,
    /// For failures of the server, when `Errors` is full.
    FailureSpare,
    /// For values in extra places. This share and those below come on top of the budget.
    Extra,
    /// For errors whose labels have had a success. All counters have it in common.
    ServedReserve,
    /// For label sets that would lose their route next. All counters have it in common.
    RouteReserve,
}

/// What a label set has cost, to be given back when it is freed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Charge {
    share: Share,
    route: ValueId,
    /// The label set is for a success, and names an undeclared value.
    is_undeclared: bool,
}

/// The room that all counters have in common, beyond their budgets.
#[derive(Debug)]
pub(super) struct Reserve {
    served: usize,
    routes: usize,
    max_label_sets: usize,
}

impl Reserve {
    pub(super) fn new(max_label_sets: usize) -> Self {
        Self { served: 0, routes: 0, max_label_sets }
    }

    fn has_room(&self, share: Share, claim: &Claim) -> bool {
        match (share, claim.served) {
            (Share::RouteReserve, _) => self.routes < ROUTE_RESERVE * self.max_label_sets,
            (_, Served::Yes) => self.served < SERVED_RESERVE * self.max_label_sets,
            // A client chooses which of its values are junk, so these have many combinations.
            (_, Served::InPart) => self.served < self.max_label_sets,
            (_, Served::No) => false,
        }
    }
}

/// What one route has of the room that no route may have all of, in label sets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct OnRoute {
    undeclared: usize,
    spare: usize,
    extra: usize,
}

/// The label sets that one family has, and may have.
#[derive(Debug)]
pub(super) struct Budget {
    limit: usize,
    has_reserves: bool,
    /// By share.
    used: [usize; Share::Extra as usize],
    /// The label sets in the extra share.
    extra: usize,
    routes: HashMap<ValueId, OnRoute>,
}

impl Budget {
    pub(super) fn new(limit: usize, has_reserves: bool) -> Self {
        Self { limit, has_reserves, used: Default::default(), extra: 0, routes: HashMap::default() }
    }

    /// The label sets that count towards the limit.
    pub(super) fn used(&self) -> usize {
        self.used.iter().sum()
    }

    /// Charges the first share that takes the claim and has room.
    pub(super) fn charge(&mut self, claim: &Claim, reserve: &mut Reserve) -> Option<Charge> {
        let shares: &[Share] = match claim.traffic {
            Traffic::Declared | Traffic::Running => &[Share::Own],
            // A success's route is worth more than a scanner's errors.
            Traffic::Undeclared if claim.detail == Detail::NoValue => {
                &[Share::Undeclared, Share::SuccessSpare, Share::Errors]
            }
            Traffic::Undeclared => &[Share::Undeclared, Share::SuccessSpare],
            Traffic::Rejected => &[Share::ServedReserve, Share::Errors],
            Traffic::Failed => &[Share::ServedReserve, Share::Errors, Share::FailureSpare],
            Traffic::Unproven => &[Share::Extra],
        };
        let mut shares = shares.iter().copied().chain([Share::RouteReserve]);
        let share = shares.find(|share| self.has_room(*share, claim, reserve))?;
        let is_undeclared =
            claim.traffic == Traffic::Undeclared && claim.detail == Detail::Undeclared;
        let charge = Charge { share, route: claim.route, is_undeclared };
        self.adjust(charge, reserve, |count| *count += 1);
        Some(charge)
    }

    /// Gives back what a label set has cost.
    pub(super) fn refund(&mut self, charge: Charge, reserve: &mut Reserve) {
        self.adjust(charge, reserve, |count| *count -= 1);
    }

    fn has_room(&self, share: Share, claim: &Claim, reserve: &Reserve) -> bool {
        let on_route = self.routes.get(&claim.route).copied().unwrap_or_default();
        let is_first_on_route = claim.traffic == Traffic::Undeclared
            && claim.detail == Detail::Undeclared
            && on_route.undeclared < FIRST_ON_ROUTE;
        let limit = self.limit;
        let percent = |percent| limit * percent / 100;
        let spare = percent(5);
        let fits = |size| self.used() < limit && self.used[share as usize] < size;
        match share {
            // A running request may be a flood's, so it must leave room for successes.
            Share::Own if claim.traffic == Traffic::Running => fits(percent(40)),
            Share::Own if claim.detail == Detail::NoValue => fits(limit),
            Share::Own => fits(limit.div_ceil(2)) || self.used() < limit - 2 * spare,
            Share::Undeclared | Share::Errors => fits(percent(20)),
            Share::SuccessSpare if claim.detail == Detail::Undeclared => {
                fits(spare) && is_first_on_route
            }
            Share::SuccessSpare | Share::FailureSpare => {
                fits(spare) && (claim.detail == Detail::NoValue || on_route.spare < spare / 10)
            }
            Share::Extra => {
                let size = extra_share(limit);
                self.extra < size && on_route.extra < EXTRA_PLACES.max(size / 10)
            }
            Share::ServedReserve => self.has_reserves && reserve.has_room(share, claim),
            Share::RouteReserve => {
                self.has_reserves
                    && (claim.has_only_route || is_first_on_route)
                    && reserve.has_room(share, claim)
            }
        }
    }

    /// Applies `change` to every count that the charge is in.
    fn adjust(&mut self, charge: Charge, reserve: &mut Reserve, change: fn(&mut usize)) {
        change(match charge.share {
            Share::Extra => &mut self.extra,
            Share::ServedReserve => &mut reserve.served,
            Share::RouteReserve => &mut reserve.routes,
            share => &mut self.used[share as usize],
        });
        let on_route = self.routes.entry(charge.route).or_default();
        if charge.is_undeclared {
            change(&mut on_route.undeclared);
        }
        if matches!(charge.share, Share::SuccessSpare | Share::FailureSpare) {
            change(&mut on_route.spare);
        }
        if charge.share == Share::Extra {
            change(&mut on_route.extra);
        }
        if *on_route == OnRoute::default() {
            self.routes.remove(&charge.route);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::iter;

    use super::*;

    fn claim(traffic: Traffic, detail: Detail) -> Claim {
        Claim {
            traffic,
            detail,
            served: Served::No,
            route: ValueId::UNMATCHED,
            has_only_route: false,
        }
    }

    fn fill(budget: &mut Budget, reserve: &mut Reserve, claim: Claim) -> Vec<Charge> {
        iter::from_fn(|| budget.charge(&claim, reserve)).collect()
    }

    #[test]
    fn at_any_limit_own_traffic_has_half_and_the_total_holds() {
        for limit in 1..500 {
            let (mut budget, reserve) = (Budget::new(limit, false), &mut Reserve::new(limit));
            for traffic in [Traffic::Rejected, Traffic::Failed, Traffic::Undeclared] {
                for detail in [Detail::Undeclared, Detail::NoValue] {
                    fill(&mut budget, reserve, claim(traffic, detail));
                }
            }
            let own = fill(&mut budget, reserve, claim(Traffic::Declared, Detail::Declared));
            assert!(own.len() >= limit.div_ceil(2), "{limit}");
            fill(&mut budget, reserve, claim(Traffic::Declared, Detail::NoValue));
            assert_eq!(budget.used(), limit);
        }
    }

    #[test]
    fn the_shares_have_their_documented_sizes_and_a_refund_restores_them() {
        let (mut budget, reserve) = (Budget::new(5_000, true), &mut Reserve::new(1_000));
        let rejected = claim(Traffic::Rejected, Detail::NoValue);
        let claims = [
            (claim(Traffic::Unproven, Detail::Undeclared), 25),
            (rejected, 1_000),
            (claim(Traffic::Failed, Detail::Declared), 25),
            (claim(Traffic::Failed, Detail::NoValue), 225),
            (claim(Traffic::Undeclared, Detail::Undeclared), 1_000),
            (Claim { route: ValueId::OTHER, ..claim(Traffic::Undeclared, Detail::Undeclared) }, 2),
            (claim(Traffic::Undeclared, Detail::NoValue), 248),
            (Claim { served: Served::InPart, ..rejected }, 1_000),
            (Claim { served: Served::Yes, ..rejected }, 4_000),
            (Claim { has_only_route: true, ..rejected }, 8_000),
        ];
        for _ in 0..2 {
            let charges = claims.map(|(claim, _)| fill(&mut budget, reserve, claim));
            assert_eq!(charges.each_ref().map(Vec::len), claims.map(|(_, size)| size));
            for charge in charges.into_iter().flatten() {
                budget.refund(charge, reserve);
            }
            assert!(budget.routes.is_empty());
        }
    }
}
