//! A family's budget is the number of label sets that it can have. It is divided into pools, so
//! that one kind of traffic cannot take the room that another needs.
//!
//! `docs/architecture.md` has the pools as a table, and says which guarantee each one keeps.

use foldhash::HashMap;

use super::label_set::{LabelSet, ValueId};
use crate::schema::{Family, LabelMask, MetricType};

/// How many label sets with undeclared values a route can get although `Undeclared` is full.
const FIRST_ON_ROUTE: usize = 2;

/// A part of a family's room, which only some traffic can use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Pool {
    /// For successes with declared values or none. Its cap also limits it and the next two together.
    Own,
    /// For other successes.
    Undeclared,
    /// For what did not succeed.
    Errors,
    /// For a success that would otherwise lose a declared value, its method or its route.
    Spare,
    /// For errors whose labels have had a success. This and the next two are on top of the budget.
    Known,
    /// For failures of the server.
    Failures,
    /// For label sets that would lose their route next.
    Floor,
}

/// A number for each [`Pool`].
type ByPool = [usize; Pool::Floor as usize + 1];

/// The caps, in percent of a family's budget.
const HISTOGRAM_CAPS: ByPool = [90, 20, 20, 10, 5, 5, 14];
const COUNTER_CAPS: ByPool = [90, 20, 20, 10, 100, 5, 210];
const GAUGE_CAPS: ByPool = [90, 20, 40, 10, 0, 0, 20];

/// The kind of traffic that wants a label set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Traffic {
    /// A success with a known method, a real route, and declared values or none.
    Own,
    OtherSuccess,
    /// A failure of the server.
    Failure,
    /// A redirect, a mistake of the client, or a running request that may turn out to be one.
    OtherError,
}

/// The dynamic values that a label set names. One undeclared value makes it `Undeclared`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Named {
    Undeclared,
    Declared,
    Nothing,
}

impl Named {
    /// What `set` names, given the labels whose values are `undeclared`.
    pub(super) fn of(set: &LabelSet, undeclared: LabelMask) -> Self {
        match set.dynamic_with_value() {
            named if named.is_empty() => Self::Nothing,
            named if named.within(undeclared).is_empty() => Self::Declared,
            _ => Self::Undeclared,
        }
    }
}

/// A request for a new label set.
#[derive(Clone, Copy, Debug)]
pub(super) struct Claim {
    pub(super) traffic: Traffic,
    pub(super) named: Named,
    /// Its method, route and values have had a success together.
    pub(super) is_known: bool,
    pub(super) route: ValueId,
    /// The method and every value are folded already, so the next fold would take the route.
    pub(super) has_only_route: bool,
}

impl Claim {
    /// The `reason` that the layer's own metrics give if there is no room for it.
    pub(super) fn reason(&self) -> &'static str {
        match self.traffic {
            Traffic::Own => "own_share",
            Traffic::OtherSuccess => "undeclared_share",
            Traffic::Failure | Traffic::OtherError => "error_share",
        }
    }

    /// Whether the claim is for a success, or for an error whose labels have had one.
    pub(super) fn is_real_traffic(&self) -> bool {
        matches!(self.traffic, Traffic::Own | Traffic::OtherSuccess) || self.is_known
    }

    /// The route, if this is a success that names an undeclared value.
    fn undeclared_on(&self) -> Option<ValueId> {
        (self.traffic == Traffic::OtherSuccess && self.named == Named::Undeclared)
            .then_some(self.route)
    }
}

/// What a label set has cost, to be given back when it is freed.
#[derive(Clone, Copy, Debug)]
pub(super) struct Charge {
    pool: Pool,
    undeclared_on: Option<ValueId>,
}

/// The label sets that one family has, and may have.
#[derive(Debug)]
pub(super) struct Budget {
    caps: ByPool,
    used: ByPool,
    /// Label sets are dear here, so the pools on top of the budget are small.
    is_tight: bool,
    /// By route, the label sets of successes that name an undeclared value.
    undeclared: HashMap<ValueId, usize>,
}

impl Budget {
    pub(super) fn new(family: &Family) -> Self {
        let percents = match family.kind {
            MetricType::Gauge => GAUGE_CAPS,
            MetricType::Counter if family.max_unbudgeted.is_none() => COUNTER_CAPS,
            MetricType::Counter | MetricType::Histogram(_) => HISTOGRAM_CAPS,
        };
        // A large budget times a percentage would not fit in 32 bits.
        let mut caps =
            percents.map(|percent| (family.limit as u64 * percent as u64 / 100) as usize);
        // `Own` gets what rounding has left over.
        caps[Pool::Own as usize] = family.limit - caps[Pool::Spare as usize];
        let is_tight = percents == HISTOGRAM_CAPS;
        Self { caps, used: ByPool::default(), is_tight, undeclared: HashMap::default() }
    }

    /// The label sets that count towards the budget.
    pub(super) fn used(&self) -> usize {
        self.used[..=Pool::Spare as usize].iter().sum()
    }

    /// Charges the first pool that is open to the claim and has room.
    pub(super) fn charge(&mut self, claim: &Claim) -> Option<Charge> {
        let pool = self.choose_pool(claim)?;
        self.used[pool as usize] += 1;
        let undeclared_on = claim.undeclared_on();
        if let Some(route) = undeclared_on {
            *self.undeclared.entry(route).or_default() += 1;
        }
        Some(Charge { pool, undeclared_on })
    }

    /// Gives back what a label set has cost.
    pub(super) fn refund(&mut self, Charge { pool, undeclared_on }: Charge) {
        self.used[pool as usize] -= 1;
        if let Some(route) = undeclared_on
            && let Some(count @ 2..) = self.undeclared.remove(&route)
        {
            self.undeclared.insert(route, count - 1);
        }
    }

    fn choose_pool(&self, claim: &Claim) -> Option<Pool> {
        let Claim { traffic, named, is_known, has_only_route, .. } = *claim;
        let is_first_on_route = claim
            .undeclared_on()
            .is_some_and(|route| self.undeclared.get(&route).is_none_or(|n| *n < FIRST_ON_ROUTE));
        // Each pool, in the order of trying, and whether it is open to this claim.
        let pools: &[(Pool, bool)] = match traffic {
            Traffic::Own => &[(Pool::Own, true), (Pool::Spare, named == Named::Nothing)],
            Traffic::OtherSuccess => &[
                (Pool::Undeclared, true),
                (Pool::Spare, named != Named::Undeclared || is_first_on_route),
                // A success's route is worth more than a scanner's errors.
                (Pool::Errors, named == Named::Nothing),
            ],
            Traffic::Failure | Traffic::OtherError => &[
                // Where `Known` is small, it is saved for when a flood has filled `Errors`.
                (Pool::Known, is_known && !self.is_tight),
                (Pool::Errors, true),
                (Pool::Known, is_known),
                (Pool::Failures, traffic == Traffic::Failure),
            ],
        };
        let has_floor = match self.is_tight {
            true => has_only_route && traffic == Traffic::Failure,
            false => has_only_route || is_first_on_route,
        };
        let open = pools.iter().filter(|(_, is_open)| *is_open).map(|(pool, _)| *pool);
        open.chain(has_floor.then_some(Pool::Floor)).find(|pool| self.has_room(*pool))
    }

    fn has_room(&self, pool: Pool) -> bool {
        let sharing = &self.used[..=Pool::Errors as usize];
        let is_crowded_out = (pool as usize) < sharing.len()
            && sharing.iter().sum::<usize>() >= self.caps[Pool::Own as usize];
        self.used[pool as usize] < self.caps[pool as usize] && !is_crowded_out
    }
}

#[cfg(test)]
mod tests {
    use std::iter;

    use super::*;
    use crate::{Metrics, schema::FamilyId};

    fn budget(family: FamilyId, limit: usize) -> Budget {
        Budget::new(&Family { limit, ..Metrics::builder().schema()[family].clone() })
    }

    fn claim(traffic: Traffic, named: Named) -> Claim {
        Claim { traffic, named, is_known: false, route: ValueId::UNMATCHED, has_only_route: false }
    }

    fn fill(budget: &mut Budget, claim: Claim) -> Vec<Charge> {
        iter::from_fn(|| budget.charge(&claim)).collect()
    }

    #[test]
    fn at_any_limit_own_traffic_has_half_and_the_total_holds() {
        let family = &mut Metrics::builder().schema()[FamilyId::DURATION].clone();
        for limit in 1..500 {
            family.limit = limit;
            let budget = &mut Budget::new(family);
            for traffic in [Traffic::OtherError, Traffic::Failure, Traffic::OtherSuccess] {
                for named in [Named::Undeclared, Named::Nothing] {
                    fill(budget, claim(traffic, named));
                }
            }
            let own = fill(budget, claim(Traffic::Own, Named::Declared));
            assert!(own.len() >= limit.div_ceil(2), "{limit}");
            assert_eq!(budget.used(), limit);
        }
    }

    #[test]
    fn the_pools_have_their_documented_sizes_and_a_refund_restores_them() {
        let rejected = claim(Traffic::OtherError, Named::Nothing);
        let failure = claim(Traffic::Failure, Named::Nothing);
        let undeclared = claim(Traffic::OtherSuccess, Named::Undeclared);
        // What each claim in turn gets of a histogram's budget of 1,000, and of a counter's.
        let claims = [
            (rejected, [200, 200]),
            (Claim { is_known: true, ..rejected }, [50, 1_000]),
            (failure, [50, 50]),
            (undeclared, [200, 200]),
            (Claim { route: ValueId::OTHER, ..undeclared }, [2, 2]),
            (claim(Traffic::OtherSuccess, Named::Declared), [98, 98]),
            (Claim { route: ValueId::NONE, ..undeclared }, [0, 2]),
            (Claim { has_only_route: true, ..rejected }, [0, 2_098]),
            (Claim { has_only_route: true, ..failure }, [140, 0]),
            (claim(Traffic::Own, Named::Declared), [500, 500]),
        ];
        for (column, family) in [FamilyId::DURATION, FamilyId::REQUESTS].into_iter().enumerate() {
            let budget = &mut budget(family, 1_000);
            for _ in 0..2 {
                let charges = claims.map(|(claim, _)| fill(budget, claim));
                assert_eq!(charges.each_ref().map(Vec::len), claims.map(|(_, size)| size[column]));
                for charge in charges.into_iter().flatten() {
                    budget.refund(charge);
                }
                assert!(budget.undeclared.is_empty());
            }
        }
    }
}
