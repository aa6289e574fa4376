//! The judging of one event: first its values, then each family folds until it fits.

use super::{
    Admission, Event, SeriesId, Stage, Validity, Verdict,
    budget::{Claim, Detail, Served, Traffic},
    combinations::Requester,
    label_set::{FoldStep, LabelSet},
    values::{Standing, ValueId},
};
use crate::{
    clock::Seconds,
    labels::{FoldReason, MethodLabel, check_value},
    schema::{Family, FamilyId, LabelId, LabelMask, Schema},
};

pub(super) struct Judgment<'a> {
    admission: &'a mut Admission,
    schema: &'a Schema,
    event: &'a Event<'a>,
    now: Seconds,
    /// The labels that the event would have if every family had room.
    wanted: LabelSet,
    /// The dynamic labels whose values are the first to give way.
    undeclared: LabelMask,
    /// The labels whose values take a place on the route, if they get a series.
    newcomers: LabelMask,
    /// Those of them whose values were unknown.
    inserted: LabelMask,
    /// The labels that some family has, and those that some family has kept.
    shown: LabelMask,
    kept: LabelMask,
    /// The least that any family folded.
    finest: FoldStep,
    /// Why each label was folded.
    folds: [Option<FoldReason>; LabelId::COUNT],
    /// The labels that served traffic lost to a budget, and whose share was full.
    losses: [Option<Traffic>; LabelId::COUNT],
    verdict: Verdict,
}

impl<'a> Judgment<'a> {
    pub(super) fn new(
        admission: &'a mut Admission,
        schema: &'a Schema,
        event: &'a Event<'a>,
        now: Seconds,
    ) -> Self {
        let [undeclared, newcomers, inserted, shown, kept] = [LabelMask::default(); 5];
        let (folds, losses, verdict) = Default::default();
        Self {
            wanted: admission.fixed_labels(&event.head),
            finest: FoldStep::Route,
            admission,
            schema,
            event,
            now,
            undeclared,
            newcomers,
            inserted,
            shown,
            kept,
            folds,
            losses,
            verdict,
        }
    }

    pub(super) fn verdict(mut self) -> Verdict {
        self.judge_labels();
        if self.verdict.wait {
            self.admission.withdraw(&self.wanted, self.inserted);
            return self.verdict;
        }
        for family in self.event.head.families.iter() {
            let series = self.place(&self.schema[family]);
            self.verdict.series.push(series);
        }
        self.admit_newcomers();
        self.remember_success();
        self.count_folds();
        self.verdict
    }

    fn judge_labels(&mut self) {
        let Event { head, raw, .. } = self.event;
        if head.method == MethodLabel::OTHER {
            self.refuse(LabelId::METHOD, FoldReason::Invalid);
        }
        // The route comes first, and the values after it are judged on it.
        for label in [LabelId::ROUTE].into_iter().chain(head.values.iter()) {
            let is_route = label == LabelId::ROUTE;
            match raw.value(label) {
                Ok("") if is_route => self.wanted[label] = ValueId::UNMATCHED,
                Ok("") => {}
                Ok(text) if is_route && !head.route_is_dynamic => {
                    self.wanted[label] = self.admission.values.declare(label, text);
                }
                Ok(text) => match self.judge_value(label, text) {
                    Ok(value) => self.wanted[label] = value,
                    Err(reason) => {
                        self.refuse(label, reason);
                        self.shorten(Validity::Provisional);
                    }
                },
                Err(reason) => {
                    self.refuse(label, reason);
                    self.verdict.wait |=
                        reason == FoldReason::Unreadable && head.stage == Stage::Streaming;
                }
            }
        }
        self.undeclared =
            self.admission.undeclared(&self.wanted).without(self.schema.labels.trusted);
    }

    fn judge_value(&mut self, label: LabelId, text: &str) -> Result<ValueId, FoldReason> {
        let (Schema { labels, limits, .. }, stage) = (self.schema, self.event.head.stage);
        let standing = self.admission.values.carry(label, text, self.event.started, self.now);
        if matches!(standing, Standing::Leaving(_) | Standing::Retired) {
            self.shorten(Validity::Once);
        }
        let known = match standing {
            Standing::Unknown => None,
            Standing::Live(id) | Standing::Leaving(id) => Some(id),
            Standing::Retired => return Err(FoldReason::Retired),
        };
        // A route is judged before the event has one, so all routes compete for the same places.
        let (values, route) = (&mut self.admission.values, self.wanted[LabelId::ROUTE]);
        if let Some(id) = known.filter(|id| values.has_place(*id, route)) {
            return Ok(id);
        }
        check_value(text, limits.value_bytes)?;
        let has_room = values.places_taken(label, route) < limits.values;
        if labels.strict.has(label) {
            Err(FoldReason::Undeclared)
        } else if !stage.admits() && !labels.trusted.has(label) {
            self.verdict.wait |= has_room && stage == Stage::Streaming;
            Err(FoldReason::Unproven)
        } else if !has_room {
            Err(FoldReason::ValueLimit)
        } else {
            self.newcomers.add(label);
            Ok(known.unwrap_or_else(|| {
                self.inserted.add(label);
                values.insert(label, text)
            }))
        }
    }

    /// The family's series with the most labels that exists or has room.
    fn place(&mut self, family: &Family) -> SeriesId {
        let (wanted, undeclared) = (self.wanted, self.undeclared);
        let fold = |step| wanted.fold(step, family.labels, undeclared);
        let (last_resort, mut tried, mut refused) = (fold(FoldStep::Route), None, None);
        let placed = FoldStep::BUDGETED.into_iter().find_map(|step| {
            let set = fold(step);
            if set == last_resort {
                return Some((step, self.admission.series.grant(family.id, set)));
            } else if tried.replace(set) == Some(set) {
                return None;
            }
            let series = self.admission.series.find(family.id, set).or_else(|| {
                let claim = self.claim(&set, set == fold(FoldStep::Method));
                refused.get_or_insert(claim);
                self.admission.series.claim(family.id, set, &claim)
            });
            Some((step, series?))
        });
        let (step, series) = placed.unwrap_or_else(|| {
            (FoldStep::Route, self.admission.series.grant(family.id, last_resort))
        });

        let named = wanted.select(ValueId::is_named).within(family.labels);
        let lost = named.within(fold(step).folded());
        self.shown = self.shown | family.labels;
        self.kept = self.kept | named.without(lost);
        self.finest = self.finest.min(step);
        for label in lost.iter() {
            self.shorten(Validity::Provisional);
            self.folds[label.index()] = Some(FoldReason::Budget);
            let loss = &mut self.losses[label.index()];
            *loss = loss.or(refused.filter(Claim::is_served).map(|claim| claim.traffic));
        }
        series
    }

    fn claim(&self, set: &LabelSet, is_bare: bool) -> Claim {
        let detail = match set.named() {
            named if named.is_empty() => Detail::NoValue,
            named if named.within(self.undeclared).is_empty() => Detail::Declared,
            _ => Detail::Undeclared,
        };
        let served = self.admission.history.served(set);
        let success =
            if self.is_declared_traffic(set) { Traffic::Declared } else { Traffic::Undeclared };
        let traffic = match self.event.head.stage {
            Stage::Served | Stage::Streaming => success,
            // By route and method alone, a gauge has room for all. With values, a running request
            // is taken for a success only if its like has been one.
            Stage::Running if detail == Detail::NoValue => Traffic::Declared,
            Stage::Running if served == Served::Yes => success,
            Stage::Running => Traffic::Unproven,
            Stage::Redirected | Stage::Rejected => Traffic::Rejected,
            Stage::Failed => Traffic::Failed,
        };
        Claim { traffic, detail, served, route: set[LabelId::ROUTE], is_bare }
    }

    /// Whether a 2xx with these labels is the app's own traffic.
    fn is_declared_traffic(&self, set: &LabelSet) -> bool {
        let route = set[LabelId::ROUTE];
        route != ValueId::UNMATCHED
            && self.admission.values.is_declared(route)
            && set.folded().is_empty()
            && set.named().within(self.undeclared).is_empty()
    }

    /// Gives the newcomers their places, unless every family that shows them has folded them.
    fn admit_newcomers(&mut self) {
        let mut lost = self.newcomers.within(self.shown).without(self.kept);
        if lost.has(LabelId::ROUTE) {
            lost = lost | self.newcomers.without(self.kept);
        }
        // A family without the route may have kept a value, which then needs its route's place.
        if !self.newcomers.without(lost).is_empty() {
            lost = lost.without(LabelMask::of(&[LabelId::ROUTE]));
        }
        for label in self.newcomers.without(lost).iter() {
            let route =
                if label == LabelId::ROUTE { ValueId::NONE } else { self.wanted[LabelId::ROUTE] };
            self.admission.values.admit(self.wanted[label], route);
            self.admission.change();
        }
        self.admission.withdraw(&self.wanted, self.inserted.within(lost));
        self.wanted = self.wanted.with(lost, ValueId::OTHER);
    }

    fn remember_success(&mut self) {
        let stage = self.event.head.stage;
        if stage.admits() && self.finest == FoldStep::Nothing && !self.undeclared.is_empty() {
            let combination = self.wanted.only(self.schema.labels_for_app());
            self.admission.combinations.admit(combination, Requester::Success);
        }
        let steps = [FoldStep::Nothing, FoldStep::UndeclaredValues, FoldStep::DeclaredValues];
        for step in steps.into_iter().filter(|step| stage == Stage::Served && *step >= self.finest)
        {
            let set = self.wanted.fold(step, LabelMask::FOLDABLE, self.undeclared);
            for key in self.admission.history.keys(&set) {
                if self.admission.history.add(key, self.is_declared_traffic(&key)) {
                    self.admission.change();
                }
            }
        }
    }

    fn count_folds(&mut self) {
        let (Admission { values, series, .. }, stage) =
            (&mut *self.admission, self.event.head.stage);
        for label in self.shown.iter() {
            let Some(fold) = self.folds[label.index()] else { continue };
            let limit = match self.losses[label.index()] {
                Some(Traffic::Declared | Traffic::Unproven) => Some("own_share"),
                Some(Traffic::Undeclared) => Some("undeclared_share"),
                Some(Traffic::Rejected | Traffic::Failed) => Some("error_share"),
                None => (fold == FoldReason::ValueLimit && stage == Stage::Served)
                    .then(|| fold.as_str()),
            };
            // A request's folds count once, at its end. A limit counts wherever it bites.
            let fold = stage.has_ended().then(|| fold.as_str());
            for (family, reason) in [(FamilyId::OVERFLOW, fold), (FamilyId::OVERFLOW_SERVED, limit)]
            {
                if let Some(reason) = reason.filter(|_| self.schema[family].enabled) {
                    let mut set = LabelSet::EMPTY;
                    let name = &self.schema.labels[label].exposed;
                    set[LabelId::LABEL] = values.declare(LabelId::LABEL, name);
                    set[LabelId::REASON] = values.declare(LabelId::REASON, reason);
                    self.verdict.overflow.push(series.grant(family, set));
                }
            }
        }
    }

    /// Folds a label in every family.
    fn refuse(&mut self, label: LabelId, reason: FoldReason) {
        self.wanted[label] = ValueId::OTHER;
        self.folds[label.index()] = Some(reason);
    }

    fn shorten(&mut self, validity: Validity) {
        self.verdict.validity = self.verdict.validity.max(validity);
    }
}
