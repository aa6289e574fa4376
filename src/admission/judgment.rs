//! The judging of one event: first its values, then each family folds its labels until they fit.

use std::iter;

use super::{
    Admission, Event, Purpose, SeriesId, Stage, Validity, Verdict,
    budget::{Claim, Named, Traffic},
    combinations::Requester,
    label_set::{FoldStep, LabelSet, ValueId},
    values::{Lookup, Place},
};
use crate::{
    schema::{Family, FamilyId, LabelId, LabelMask, MethodLabel, Outcome, Schema, Subject},
    source::{FoldReason, RouteKind, check_value},
    util::clock::Seconds,
};

/// The work on one event's [`Verdict`].
pub(super) struct Judgment<'a> {
    admission: &'a mut Admission,
    schema: &'a Schema,
    event: &'a Event<'a>,
    now: Seconds,
    /// The labels that the event would have if every family had room.
    wanted: LabelSet,
    /// The labels whose values are neither declared nor trusted, and so are folded first.
    undeclared: LabelMask,
    /// The labels whose values are new on this route, and take a place there if they get a series.
    newcomers: LabelMask,
    /// The newcomers whose values were unknown on every route, and have been inserted on trial.
    inserted: LabelMask,
    /// The labels that any of the event's families has.
    shown: LabelMask,
    /// The labels that kept their values in at least one family.
    kept: LabelMask,
    /// The step of the family that folded least.
    least_step: FoldStep,
    /// Why each label was folded.
    folds: [Option<FoldReason>; LabelId::COUNT],
    /// For each label that real traffic lost to a budget, the [reason](Claim::reason).
    lost_to_budget: [Option<&'static str>; LabelId::COUNT],
    verdict: Verdict,
}

impl<'a> Judgment<'a> {
    pub(super) fn new(
        admission: &'a mut Admission,
        schema: &'a Schema,
        event: &'a Event<'a>,
        now: Seconds,
    ) -> Self {
        Self {
            wanted: admission.fixed_labels(&event.fixed),
            admission,
            schema,
            event,
            now,
            undeclared: LabelMask::NONE,
            newcomers: LabelMask::NONE,
            inserted: LabelMask::NONE,
            shown: LabelMask::NONE,
            kept: LabelMask::NONE,
            least_step: FoldStep::Route,
            folds: Default::default(),
            lost_to_budget: Default::default(),
            verdict: Verdict { losses_counted: event.losses_counted, ..Verdict::default() },
        }
    }

    pub(super) fn verdict(mut self) -> Verdict {
        self.judge_labels();
        if self.verdict.is_deferred {
            self.admission.withdraw(&self.wanted, self.inserted);
            return self.verdict;
        }
        for family in self.event.families.iter() {
            self.choose_series(&self.schema[family]);
        }
        self.admit_newcomers();
        if self.event.stage == Stage::Succeeded && !self.is_outbound() {
            self.remember_success();
        }
        self.count_folds();
        self.verdict.folded = self.wanted.folded();
        self.verdict
    }

    /// Sets each label of `wanted` to the event's value, or to `_OTHER`.
    fn judge_labels(&mut self) {
        let Event { fixed, raw, values, stage, .. } = *self.event;
        if fixed.method == MethodLabel::OTHER {
            self.fold(LabelId::METHOD, FoldReason::Invalid);
        }
        // The client and the route come first, since they say where a value competes for a place.
        let client = values.within(LabelId::CLIENT.into());
        for label in client.iter().chain([LabelId::ROUTE]).chain(values.without(client).iter()) {
            match raw.value(label) {
                Ok("") if label == LabelId::ROUTE => self.wanted[label] = ValueId::UNMATCHED,
                Ok("") => {}
                Ok(text) if !raw.needs_admission(label) => {
                    self.wanted[label] = self.admission.values.declare_permanent(label, text);
                }
                Ok(text) => match self.judge_value(label, text) {
                    Ok(value) => self.wanted[label] = value,
                    Err(reason) => {
                        self.fold(label, reason);
                        self.shorten(Validity::Provisional);
                    }
                },
                Err(reason) => {
                    self.fold(label, reason);
                    // The rest of the request body may still hold the value.
                    self.verdict.is_deferred |=
                        reason == FoldReason::Unreadable && stage == Stage::Streaming;
                }
            }
        }
        self.undeclared =
            self.admission.undeclared(&self.wanted).without(self.schema.labels.trusted);
    }

    /// The id of a value that a client could have chosen, if it has a place or earns one now.
    fn judge_value(&mut self, label: LabelId, text: &str) -> Result<ValueId, FoldReason> {
        let lookup = self.admission.values.note_use(label, text, self.event.started, self.now);
        self.shorten(lookup.validity());
        let known = match lookup {
            Lookup::Unknown => None,
            Lookup::Live(id) | Lookup::RetiredLater(id) => Some(id),
            Lookup::Retired => return Err(FoldReason::Retired),
        };
        if let Some(id) = known {
            match self.admission.values.place(id, self.wanted.scope_of(label)) {
                Some(Place::Main) => return Ok(id),
                Some(Place::Extra) => {
                    self.promote(label, id);
                    return Ok(id);
                }
                None if self.admission.values.is_declared(id) => return Ok(id),
                None => {}
            }
        }
        check_value(text, self.schema.value_rules())?;
        match (self.check_free_place(label), known) {
            (Err(FoldReason::Unproven), Some(id)) if self.is_proven_elsewhere(label, id) => {
                self.shorten(Validity::Provisional);
                return Ok(id);
            }
            (checked, _) => checked?,
        }
        self.newcomers.add(label);
        Ok(known.unwrap_or_else(|| {
            self.inserted.add(label);
            self.admission.values.insert(label, text)
        }))
    }

    /// Whether an error may show a value that has no place on its route, as when a customer who
    /// succeeds elsewhere is forbidden here. It takes no place. Once the route's main places are all
    /// taken, the value's successes would be `_OTHER`, and its errors alone would mislead.
    fn is_proven_elsewhere(&self, label: LabelId, id: ValueId) -> bool {
        matches!(self.event.stage, Stage::Rejected | Stage::Redirected | Stage::Failed)
            && self.has_room(label, Place::Main)
            && self.admission.values.has_main_place_beside(id, self.wanted.scope_of(label))
    }

    /// Moves a value from its extra place to a main one, if the event earns that.
    fn promote(&mut self, label: LabelId, id: ValueId) {
        if self.earned_place(label) != Some(Place::Main) {
            return;
        }
        if self.has_room(label, Place::Main) {
            self.give_place(label, id, Place::Main);
        } else {
            // It keeps its name where it is, and tries again when a main place may be free.
            self.shorten(Validity::Provisional);
        }
    }

    /// Checks that a value with no place can take one. The error is the reason to fold it.
    fn check_free_place(&mut self, label: LabelId) -> Result<(), FoldReason> {
        if self.schema.labels.strict.has(label) {
            return Err(FoldReason::Undeclared);
        }
        match self.earned_place(label) {
            Some(place) if self.has_room(label, place) => Ok(()),
            Some(Place::Main) => Err(FoldReason::ValueLimit),
            Some(Place::Extra) | None => {
                self.verdict.is_deferred |=
                    self.event.stage == Stage::Streaming && self.has_room(label, Place::Main);
                Err(FoldReason::Unproven)
            }
        }
    }

    /// The kind of place that the event earns for its undeclared value of `label`.
    fn earned_place(&self, label: LabelId) -> Option<Place> {
        if self.schema.labels.trusted.has(label) {
            return Some(Place::Main);
        } else if label == LabelId::ROUTE && self.event.raw.route_kind() == RouteKind::Claimed {
            return self.event.claimed_route_earns;
        }
        match self.event.stage {
            Stage::Succeeded => Some(Place::Main),
            Stage::Redirected | Stage::Failed => Some(Place::Extra),
            Stage::Running | Stage::Streaming | Stage::Rejected => None,
        }
    }

    fn is_outbound(&self) -> bool {
        self.event.values.has(LabelId::CLIENT)
    }

    fn has_room(&self, label: LabelId, place: Place) -> bool {
        let taken = self.admission.values.places_taken(label, self.wanted.scope_of(label), place);
        taken < place.limit(label, self.schema)
    }

    fn give_place(&mut self, label: LabelId, id: ValueId, place: Place) {
        self.admission.values.give_place(id, self.wanted.scope_of(label), place);
        self.admission.next_epoch();
    }

    /// Finds the least folded series of `family` that exists or has room. Also returns the step
    /// that led to it, and the first claim for which there was no room.
    fn fit(&mut self, family: &Family) -> (SeriesId, FoldStep, Option<Claim>) {
        let last_resort = self.folded(FoldStep::Route, family);
        let mut unmet = None;
        let mut previous = None;
        for step in FoldStep::BUDGETED {
            let set = self.folded(step, family);
            if set == last_resort {
                return self.fit_outside_budget(family, step, unmet);
            }
            if previous.replace(set) == Some(set) {
                continue;
            }
            if let Some(series) = self.admission.series.find(family.id, set) {
                return (series, step, unmet);
            }
            let claim = self.claim(&set, set == self.folded(FoldStep::Method, family));
            if let Some(series) = self.admission.series.claim(family.id, set, &claim) {
                return (series, step, unmet);
            }
            unmet.get_or_insert(claim);
        }
        self.fit_outside_budget(family, FoldStep::Route, unmet)
    }

    /// [`fit`](Self::fit) for an event that `step` has left without its route.
    fn fit_outside_budget(
        &mut self,
        family: &Family,
        step: FoldStep,
        unmet: Option<Claim>,
    ) -> (SeriesId, FoldStep, Option<Claim>) {
        let set = self.folded(step, family);
        if let Some(series) = self.admission.series.grant_last_resort(family, set) {
            return (series, step, unmet);
        }
        self.shown.add(LabelId::STATUS);
        self.folds[LabelId::STATUS.index()] = Some(FoldReason::Budget);
        let set = self.folded(FoldStep::Status, family);
        (self.admission.series.grant(family.id, set), FoldStep::Status, unmet)
    }

    /// The event's labels in `family`, after `step`.
    fn folded(&self, step: FoldStep, family: &Family) -> LabelSet {
        self.wanted.fold(step, family.labels, self.undeclared)
    }

    /// Adds the family's series to the verdict, and notes the labels that it had no room for.
    fn choose_series(&mut self, family: &Family) {
        let (series, step, unmet_claim) = self.fit(family);
        let set = self.folded(step, family);
        self.verdict.series.push(series);
        if family.subject == Subject::Outcomes
            && self.event.fixed.outcome != Some(Outcome::Rejected)
        {
            self.start_bad_outcomes(
                family,
                set,
                set == self.folded(step.max(FoldStep::Route), family),
            );
        }

        let named = self.wanted.select(ValueId::is_named).within(family.labels);
        let lost = named.within(set.folded());
        self.shown = self.shown | family.labels;
        self.kept = self.kept | named.without(lost);
        self.least_step = self.least_step.min(step);
        let Some(unmet) = unmet_claim else { return };
        self.admission.full_shares.insert(unmet.reason(), true);
        for label in lost.iter() {
            self.shorten(Validity::Provisional);
            self.folds[label.index()] = Some(FoldReason::Budget);
            let reason = &mut self.lost_to_budget[label.index()];
            *reason = reason.or(unmet.is_real_traffic().then(|| unmet.reason()));
        }
    }

    /// Starts `failed` and `slow` at zero beside `set`, so that a rate sees their first increment.
    fn start_bad_outcomes(&mut self, family: &Family, mut set: LabelSet, is_last_resort: bool) {
        let claim = self.claim(&set, false);
        let Admission { values, series, .. } = &mut *self.admission;
        for outcome in Outcome::BUDGETED {
            set[LabelId::OUTCOME] = values.declare(LabelId::OUTCOME, outcome.as_str());
            if is_last_resort {
                self.verdict.zeros.extend(series.grant_last_resort(family, set));
            } else if series.find(family.id, set).is_none() {
                self.verdict.zeros.extend(series.claim(family.id, set, &claim));
            }
        }
    }

    /// What the event can say for a new series with these labels.
    fn claim(&self, set: &LabelSet, has_only_route: bool) -> Claim {
        let named = Named::of(set, self.undeclared);
        let is_known = !self.is_outbound() && self.admission.history.has(set);
        let success = if self.is_declared(set) { Traffic::Own } else { Traffic::OtherSuccess };
        let traffic = match self.event.stage {
            Stage::Succeeded | Stage::Streaming => success,
            // By route and method alone, a gauge has room for all. With values, a running request
            // is taken for a success only if one with the same labels has been a success.
            Stage::Running if named == Named::Nothing => Traffic::Own,
            Stage::Running if is_known => success,
            Stage::Running | Stage::Redirected | Stage::Rejected => Traffic::OtherError,
            Stage::Failed => Traffic::Failure,
        };
        Claim { traffic, named, is_known, route: set[LabelId::ROUTE], has_only_route }
    }

    /// Whether `set` has a real route, and nothing in it is folded or undeclared.
    fn is_declared(&self, set: &LabelSet) -> bool {
        let route = set[LabelId::ROUTE];
        route != ValueId::UNMATCHED
            && (self.admission.values.is_declared(route)
                || self.schema.labels.trusted.has(LabelId::ROUTE))
            && set.folded().is_empty()
            && set.dynamic_with_value().within(self.undeclared).is_empty()
    }

    /// Gives the newcomers their places, unless every family that shows them has folded them: a
    /// place that no series uses would be wasted.
    ///
    /// Say that the first call of the gRPC method `/shop.Cart/Add` comes from the new tenant `acme`.
    /// The route and the tenant are both newcomers:
    ///
    /// | The series have | Places go to |
    /// |---|---|
    /// | The route and the tenant, in any family | Both |
    /// | The route, but no family had room for the tenant | The route |
    /// | The tenant, but only in a family with no `route` | Both, as the tenant's place is on the route |
    /// | Neither | Neither, and both values are forgotten |
    fn admit_newcomers(&mut self) {
        let mut lost = self.newcomers.within(self.shown).without(self.kept);
        // A lost route takes along the values that no family shows.
        if lost.has(LabelId::ROUTE) {
            lost = lost | self.newcomers.without(self.kept);
        }
        // A family without the route may have kept a value, which then needs its route's place.
        if !self.newcomers.without(lost).is_empty() {
            lost = lost.without(LabelId::ROUTE.into());
        }
        for label in self.newcomers.without(lost).iter() {
            if let Some(place) = self.earned_place(label) {
                self.give_place(label, self.wanted[label], place);
            }
        }
        self.admission.withdraw(&self.wanted, self.inserted.within(lost));
        self.wanted = self.wanted.with(lost, ValueId::OTHER);
    }

    /// Notes a success's labels, so that the app's metrics and later errors may have them too.
    fn remember_success(&mut self) {
        if self.least_step == FoldStep::Nothing && !self.undeclared.is_empty() {
            let combination = self.wanted.only(self.schema.app_labels);
            self.admission.combinations.admit(combination, Requester::Success);
        }
        let after = |step| self.wanted.fold(step, LabelMask::FOLDABLE, self.undeclared);
        let shown = after(self.least_step);
        // With this one noted, an error that brings a new value still keeps the declared ones.
        let declared = after(self.least_step.max(FoldStep::UndeclaredValues));
        let has_declared = !declared.dynamic_with_value().is_empty();
        for set in iter::once(shown).chain(has_declared.then_some(declared)) {
            for key in self.admission.history.keys(&set) {
                if self.admission.history.add(key, self.is_declared(&key)) {
                    self.admission.next_epoch();
                }
            }
        }
    }

    /// Adds the two overflow counters to the verdict. Each counts a request once for each label.
    fn count_folds(&mut self) {
        let Event { purpose, stage, losses_counted, .. } = *self.event;
        for label in self.shown.iter() {
            let Some(fold) = self.folds[label.index()] else { continue };
            if purpose == Purpose::End {
                self.count(FamilyId::OVERFLOW, label, fold.as_str());
            }
            let met_value_limit = fold == FoldReason::ValueLimit && stage == Stage::Succeeded;
            let limit =
                self.lost_to_budget[label.index()].or(met_value_limit.then(|| fold.as_str()));
            if let Some(limit) = limit.filter(|_| !losses_counted.has(label)) {
                self.verdict.losses_counted.add(label);
                self.count(FamilyId::OVERFLOW_SERVED, label, limit);
            }
        }
    }

    /// Has the event add 1 to an overflow counter.
    fn count(&mut self, counter: FamilyId, label: LabelId, reason: &str) {
        if self.schema.enabled.has(counter) {
            let name = &*self.schema.labels[label].exposed;
            let labels = [(LabelId::LABEL, name), (LabelId::REASON, reason)];
            self.verdict.series.push(self.admission.grant(counter, &labels));
        }
    }

    /// Folds a label in every family.
    fn fold(&mut self, label: LabelId, reason: FoldReason) {
        self.wanted[label] = ValueId::OTHER;
        self.folds[label.index()] = Some(reason);
    }

    /// Limits how long the verdict may be cached.
    fn shorten(&mut self, validity: Validity) {
        self.verdict.validity = self.verdict.validity.max(validity);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Metrics, MetricsBuilder, source::RawLabels};

    fn admission(builder: MetricsBuilder) -> Admission {
        Admission::new(builder.schema())
    }

    /// The values of each series of the verdict, joined by spaces.
    fn judge(admission: &mut Admission, event: Event<'_>) -> (Vec<String>, Verdict) {
        let verdict = admission.judge(&event, 0.0);
        let values = |series: &_| {
            let (_, pairs) = admission.describe(*series);
            Vec::from_iter(pairs.iter().map(|(_, value)| &**value)).join(" ")
        };
        (verdict.series.iter().map(values).collect(), verdict)
    }

    #[test]
    fn a_value_is_folded_until_a_success_has_carried_it() {
        let admission = &mut admission(Metrics::builder());
        let [here, there] = ["/a", "/b"].map(|route| RawLabels::with_signature(route, "s"));
        let (series, verdict) = judge(admission, Event::ending(&here, 404));
        assert_eq!(series, ["GET /a 404 _OTHER", "GET /a 404 _OTHER", "signature unproven"]);
        assert_eq!(verdict.validity, Validity::Provisional);
        assert_eq!(verdict.folded, LabelId::SIGNATURE.into());

        assert_eq!(judge(admission, Event::ending(&here, 200)).1.validity, Validity::Lasting);
        assert_eq!(judge(admission, Event::ending(&here, 404)).0, ["GET /a 404 s"; 2]);
        assert_eq!(judge(admission, Event::ending(&there, 404)).0, ["GET /b 404 s"; 2]);
    }

    #[test]
    fn a_stream_waits_only_for_a_value_that_could_still_earn_a_place() {
        let admission = &mut admission(Metrics::builder().max_undeclared_values(1));
        let [first, second] = ["s", "t"].map(|value| RawLabels::with_signature("/a", value));
        let streaming = |raw| Event { stage: Stage::Streaming, ..Event::ending(raw, 200) };
        assert!(judge(admission, streaming(&second)).1.is_deferred);
        judge(admission, Event::ending(&first, 200));
        assert!(!judge(admission, streaming(&second)).1.is_deferred);
    }

    #[test]
    fn a_family_folds_alone_and_a_loss_is_counted_once() {
        // The histogram has room for one undeclared label set, and the counter for more.
        let admission = &mut admission(Metrics::builder().max_label_sets(5));
        let [first, second] = ["s", "t"].map(|value| RawLabels::with_signature("/a", value));
        judge(admission, Event::ending(&first, 200));
        let event = Event::ending(&second, 200);
        let (series, Verdict { losses_counted, .. }) = judge(admission, event);
        assert_eq!(series[..2], ["GET /a 200 t", "GET /a 200 _OTHER"]);
        assert_eq!(series[2..], ["signature budget", "signature undeclared_share"]);
        assert_eq!(judge(admission, Event { losses_counted, ..event }).0, series[..3]);
        assert_eq!(admission.full_shares(), [("undeclared_share", true)]);
    }
}
