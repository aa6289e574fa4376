//! The gauges of each route that has an objective.

use super::{open::OpenRequests, targets::TargetsByRoute};
use crate::{
    admission::SeriesId,
    schema::{FamilyId, LabelId, OTHER, Outcome},
    store::{Gauges, Ledger},
    util::clock::{self, Seconds},
};

/// A route's series in the gauge of stalled requests stands for the route, whose name may be folded
/// or retired. So that series is kept even if the gauge is disabled.
#[derive(Debug)]
pub(super) struct ObjectiveGauges {
    pub(super) stalled: FamilyId,
    pub(super) longest_wait: FamilyId,
    pub(super) budget_ratio: FamilyId,
    pub(super) targets: TargetsByRoute,
    pub(super) open: OpenRequests,
}

impl Gauges for ObjectiveGauges {
    fn start(&self, ledger: &mut Ledger) {
        let folded = ledger.admission.grant(self.stalled, &[(LabelId::ROUTE, OTHER)]);
        self.open.token_routes.folded.get_or_init(|| folded);
        for route in &self.targets.named_routes {
            ledger.admission.allow(LabelId::ROUTE, route);
            let series = ledger.admission.grant(self.stalled, &[(LabelId::ROUTE, route)]);
            ledger.expose(series);
        }
    }

    fn set(&self, ledger: &mut Ledger, now: Seconds) {
        let survey = self.open.survey(now);
        for series in ledger.series_of(self.stalled) {
            let name = ledger.admission.route_of(series);
            let (route, waits) =
                ((LabelId::ROUTE, &*name), survey.get(&series).copied().unwrap_or_default());
            ledger.set_gauge(self.stalled, &[route], waits.stalled.into());
            ledger.set_gauge(self.longest_wait, &[route], waits.longest);
            let Some(targets) = self.targets.of_route(name.as_bytes()) else { continue };
            for (outcome, ratio) in Outcome::BUDGETED.into_iter().zip(targets.allowed_ratios) {
                ledger.set_gauge(
                    self.budget_ratio,
                    &[route, (LabelId::OUTCOME, outcome.as_str())],
                    ratio,
                );
            }
        }
    }

    fn resolution(&self) -> Option<Seconds> {
        self.targets.soonest_stall()
    }

    fn in_use(&self) -> Vec<SeriesId> {
        self.open.survey(clock::now()).into_keys().collect()
    }

    fn forget(&self, freed: &[SeriesId]) {
        self.open.token_routes.forget(freed);
    }
}
