//! Which series a request gets. This is plain logic: the store keeps it behind one lock, and
//! caches its verdicts.

mod budget;
mod combinations;
mod event;
mod history;
mod label_set;
mod series;
mod values;
mod verdict;

use std::sync::Arc;

use http::StatusCode;

use self::{
    budget::{Claim, Detail, Served, Traffic},
    combinations::{Combinations, Origin},
    history::History,
    label_set::{LabelSet, Step},
    series::SeriesTable,
    values::{Standing, ValueId, Values},
    verdict::Draft,
};
pub(crate) use self::{
    event::{Event, Head, Incomplete, Outcome},
    series::SeriesId,
    verdict::{Validity, Verdict},
};
use crate::{
    clock::Seconds,
    labels::{Fold, GrpcStatus, MethodLabel, Proposal, check_value},
    schema::{Family, FamilyId, LabelId, LabelMask, Pair, Schema},
};

#[derive(Debug)]
pub(crate) struct Admission {
    schema: Arc<Schema>,
    values: Values,
    series: SeriesTable,
    history: History,
    combinations: Combinations,
    epoch: u32,
}

impl Admission {
    pub(crate) fn new(schema: Arc<Schema>) -> Self {
        Self {
            values: Values::new(),
            series: SeriesTable::new(&schema),
            history: History::new(&schema),
            combinations: Combinations::new(schema.limits),
            epoch: 0,
            schema,
        }
    }

    /// Changes whenever a label that was folded might no longer be.
    pub(crate) fn epoch(&self) -> u32 {
        self.epoch
    }

    pub(crate) fn label_sets(&self, family: FamilyId) -> usize {
        self.series.used(family)
    }

    /// A series's family, and its labels with the default ones.
    pub(crate) fn describe(&self, series: SeriesId) -> (FamilyId, Vec<Pair>) {
        let (family, set) = self.series.get(series);
        (*family, self.pairs(set, self.schema[*family].labels))
    }

    /// Finds an event's series: first its values are judged, then each family folds until it fits.
    pub(crate) fn judge(&mut self, event: &Event<'_>, now: Seconds) -> Verdict {
        let (schema, outcome) = (Arc::clone(&self.schema), event.head.outcome);
        let mut draft = self.draft(event, now);
        if draft.verdict.wait {
            self.withdraw(&draft.wanted, draft.inserted);
            return draft.verdict;
        }
        for family in event.head.families.iter() {
            let series = self.place(&schema[family], outcome, &mut draft);
            draft.verdict.series.push(series);
        }
        self.settle(outcome, &mut draft);
        self.count_folds(outcome, &mut draft);
        draft.verdict
    }

    fn draft(&mut self, event: &Event<'_>, now: Seconds) -> Draft {
        let Event { head, proposal, .. } = event;
        let mut draft = Draft::new();
        draft.wanted = self.fixed_labels(head);
        if head.method == MethodLabel::OTHER {
            draft.refuse(LabelId::METHOD, Fold::Invalid);
        }
        // The route comes first, and the values after it are judged on it.
        for label in [LabelId::ROUTE].into_iter().chain(head.values.iter()) {
            let is_route = label == LabelId::ROUTE;
            match proposal.value(label) {
                Ok("") if is_route => draft.wanted[label] = ValueId::UNMATCHED,
                Ok("") => {}
                Ok(text) if is_route && !head.route_is_dynamic => {
                    draft.wanted[label] = self.values.declare(label, text);
                }
                Ok(text) => {
                    if let Err(reason) = self.judge_value(label, text, event, now, &mut draft) {
                        draft.refuse(label, reason);
                        draft.shorten(Validity::Provisional);
                    }
                }
                Err(reason) => {
                    draft.refuse(label, reason);
                    draft.verdict.wait |=
                        reason == Fold::Unreadable && head.outcome == Outcome::Streaming;
                }
            }
        }
        draft.undeclared = self.undeclared(&draft.wanted).without(self.schema.labels.trusted);
        draft
    }

    /// The labels that need no judging.
    fn fixed_labels(&mut self, head: &Head) -> LabelSet {
        let status = head.status.as_ref().map_or("", StatusCode::as_str);
        let class = status.get(..1).and_then(|digit| digit.parse::<usize>().ok());
        let classes = ["", "1xx", "2xx", "3xx", "4xx", "5xx", "6xx", "7xx", "8xx", "9xx"];
        let mut set = LabelSet::EMPTY;
        for (label, text) in [
            (LabelId::METHOD, self.schema.methods.name(head.method)),
            (LabelId::STATUS, status),
            (LabelId::STATUS_CLASS, classes[class.unwrap_or(0)]),
            (LabelId::GRPC_STATUS, head.grpc.as_str()),
            (LabelId::REASON, head.incomplete.map_or("", Incomplete::as_str)),
        ] {
            if !text.is_empty() {
                set[label] = self.values.declare(label, text);
            }
        }
        set
    }

    fn judge_value(
        &mut self,
        label: LabelId,
        text: &str,
        event: &Event<'_>,
        now: Seconds,
        draft: &mut Draft,
    ) -> Result<(), Fold> {
        let Schema { labels, limits, .. } = &*self.schema;
        let outcome = event.head.outcome;
        // A route is judged before the draft has one, so all routes compete for the same places.
        let route = draft.wanted[LabelId::ROUTE];
        let known = match self.values.carry(label, text, event.started, now) {
            Standing::Unknown => None,
            Standing::Live(id) => Some(id),
            Standing::Leaving(id) => {
                draft.shorten(Validity::Once);
                Some(id)
            }
            Standing::Retired => {
                draft.shorten(Validity::Once);
                return Err(Fold::Retired);
            }
        };
        if let Some(id) = known.filter(|id| self.values.has_place(*id, route)) {
            draft.wanted[label] = id;
            return Ok(());
        }
        check_value(text, limits.value_bytes)?;
        let has_room = self.values.places_taken(label, route) < limits.values;
        if labels.strict.has(label) {
            return Err(Fold::Undeclared);
        } else if !outcome.admits() && !labels.trusted.has(label) {
            draft.verdict.wait |= has_room && outcome == Outcome::Streaming;
            return Err(Fold::Unproven);
        } else if !has_room {
            return Err(Fold::ValueLimit);
        }
        draft.newcomers.add(label);
        draft.wanted[label] = known.unwrap_or_else(|| {
            draft.inserted.add(label);
            self.values.insert(label, text)
        });
        Ok(())
    }

    /// The family's series with the most labels that exists or has room.
    fn place(&mut self, family: &Family, outcome: Outcome, draft: &mut Draft) -> SeriesId {
        let (wanted, undeclared) = (draft.wanted, draft.undeclared);
        let fold = |step| wanted.fold(step, family.labels, undeclared);
        let (last_resort, mut tried, mut refused) = (fold(Step::Route), None, None);
        let placed = Step::BUDGETED.into_iter().find_map(|step| {
            let set = fold(step);
            if set == last_resort {
                return Some((step, self.series.grant(family.id, set)));
            } else if tried.replace(set) == Some(set) {
                return None;
            }
            let series = self.series.find(family.id, set).or_else(|| {
                let claim = self.claim(&set, outcome, undeclared, set == fold(Step::Method));
                refused.get_or_insert(claim);
                self.series.claim(family.id, set, &claim)
            });
            Some((step, series?))
        });
        let (step, series) =
            placed.unwrap_or_else(|| (Step::Route, self.series.grant(family.id, last_resort)));

        let spelled = wanted.select(ValueId::is_spelled).within(family.labels);
        let lost = spelled.within(fold(step).folded());
        draft.shown = draft.shown | family.labels;
        draft.kept = draft.kept | spelled.without(lost);
        draft.finest = draft.finest.min(step);
        let is_served = |claim: &Claim| match claim.traffic {
            Traffic::Own | Traffic::Undeclared => true,
            Traffic::Rejected | Traffic::Failed => claim.served == Served::Yes,
        };
        for label in lost.iter() {
            draft.shorten(Validity::Provisional);
            draft.folds[label.index()] = Some(Fold::Budget);
            let loss = &mut draft.losses[label.index()];
            *loss = loss.or(refused.filter(is_served).map(|claim| claim.traffic));
        }
        series
    }

    fn claim(
        &self,
        set: &LabelSet,
        outcome: Outcome,
        undeclared: LabelMask,
        is_bare: bool,
    ) -> Claim {
        let detail = match set.spelled() {
            spelled if spelled.is_empty() => Detail::NoValue,
            spelled if spelled.within(undeclared).is_empty() => Detail::Declared,
            _ => Detail::Undeclared,
        };
        let served = self.history.served(set);
        let success =
            if is_own(&self.values, set, undeclared) { Traffic::Own } else { Traffic::Undeclared };
        let traffic = match outcome {
            Outcome::Served | Outcome::Streaming => success,
            // By route and method alone, a gauge has room for all. With values, a running request
            // is taken for a success only if its like has been one.
            Outcome::Running if set.only(LabelMask::DYNAMIC) == LabelSet::EMPTY => Traffic::Own,
            Outcome::Running if served == Served::Yes => success,
            Outcome::Running | Outcome::Redirected | Outcome::Rejected => Traffic::Rejected,
            Outcome::Failed => Traffic::Failed,
        };
        Claim { traffic, detail, served, route: set[LabelId::ROUTE], is_bare }
    }

    /// Gives the newcomers that got a series their places, and remembers a success.
    fn settle(&mut self, outcome: Outcome, draft: &mut Draft) {
        let mut lost = draft.newcomers.within(draft.shown).without(draft.kept);
        if lost.has(LabelId::ROUTE) {
            lost = lost | draft.newcomers.without(draft.kept);
        }
        // A family without the route may have kept a value, which then needs its route's place.
        if !draft.newcomers.without(lost).is_empty() {
            lost = lost.without(LabelMask::of(&[LabelId::ROUTE]));
        }
        for label in draft.newcomers.without(lost).iter() {
            let route =
                if label == LabelId::ROUTE { ValueId::NONE } else { draft.wanted[LabelId::ROUTE] };
            self.values.admit(draft.wanted[label], route);
            self.change();
        }
        self.withdraw(&draft.wanted, draft.inserted.within(lost));
        let wanted = draft.wanted.with(lost, ValueId::OTHER);

        if outcome.admits() && draft.finest == Step::Nothing && !draft.undeclared.is_empty() {
            self.combinations.admit(wanted.only(self.schema.labels_for_app()), Origin::Success);
        }
        if outcome == Outcome::Served {
            let (values, labels) = (&self.values, LabelMask::FOLDABLE);
            let steps = [Step::Nothing, Step::UndeclaredValues, Step::DeclaredValues];
            let mut is_news = false;
            for step in steps.into_iter().filter(|step| *step >= draft.finest) {
                let set = wanted.fold(step, labels, draft.undeclared);
                is_news |= self.history.add(&set, |set| is_own(values, set, draft.undeclared));
            }
            if is_news {
                self.change();
            }
        }
    }

    fn withdraw(&mut self, set: &LabelSet, inserted: LabelMask) {
        inserted.iter().for_each(|label| self.values.remove(set[label]));
    }

    fn count_folds(&mut self, outcome: Outcome, draft: &mut Draft) {
        for label in draft.shown.iter() {
            let Some(fold) = draft.folds[label.index()] else { continue };
            let limit = match draft.losses[label.index()] {
                Some(Traffic::Own) => Some("own_share"),
                Some(Traffic::Undeclared) => Some("undeclared_share"),
                Some(Traffic::Rejected | Traffic::Failed) => Some("error_share"),
                None => {
                    (fold == Fold::ValueLimit && outcome == Outcome::Served).then(|| fold.as_str())
                }
            };
            // A request's folds count once, at its end. A limit counts wherever it bites.
            let fold = outcome.has_ended().then(|| fold.as_str());
            for (family, reason) in [(FamilyId::OVERFLOW, fold), (FamilyId::OVERFLOW_SERVED, limit)]
            {
                if let Some(reason) = reason.filter(|_| self.schema[family].enabled) {
                    let mut set = LabelSet::EMPTY;
                    let name = &self.schema.labels[label].exposed;
                    set[LabelId::LABEL] = self.values.declare(LabelId::LABEL, name);
                    set[LabelId::REASON] = self.values.declare(LabelId::REASON, reason);
                    draft.verdict.overflow.push(self.series.grant(family, set));
                }
            }
        }
    }

    /// The one series of a family that has no labels.
    pub(crate) fn single(&mut self, family: FamilyId) -> SeriesId {
        self.series.grant(family, LabelSet::EMPTY)
    }

    /// Declares a route and values, and returns their count, duration and incomplete series.
    /// `None` if the budget has no room.
    pub(crate) fn declare_series(
        &mut self,
        (method, status, grpc): (MethodLabel, StatusCode, GrpcStatus),
        texts: &[(LabelId, &str)],
    ) -> Option<Vec<SeriesId>> {
        let schema = Arc::clone(&self.schema);
        let incomplete = Incomplete::ALL.map(|reason| (FamilyId::INCOMPLETE, Some(reason)));
        // The histogram has the least room, so it is asked first.
        let rows =
            [(FamilyId::DURATION, None), (FamilyId::REQUESTS, None)].into_iter().chain(incomplete);
        self.change();
        rows.filter(|(family, _)| schema[*family].enabled)
            .map(|(family, incomplete)| {
                let head = Head { status: Some(status), grpc, incomplete, ..Head::running(method) };
                let mut set = self.fixed_labels(&head);
                for &(label, text) in texts {
                    set[label] = if text.is_empty() {
                        ValueId::NONE
                    } else {
                        self.values.declare(label, text)
                    };
                }
                let set = set.only(schema[family].labels);
                let claim = self.claim(&set, Outcome::Served, LabelMask::default(), false);
                let claim = Claim { traffic: Traffic::Own, ..claim };
                self.series.find(family, set).or_else(|| self.series.claim(family, set, &claim))
            })
            .collect()
    }

    pub(crate) fn knows(&self, label: LabelId, text: &str) -> bool {
        self.values.find(label, text).is_some()
    }

    pub(crate) fn allow(&mut self, label: LabelId, text: &str) {
        self.values.declare(label, text);
        self.change();
    }

    /// No verdict from before this call may be used after it.
    pub(crate) fn retire(&mut self, label: LabelId, text: &str, now: Seconds) {
        self.values.retire(label, text, now);
    }

    /// Only values that were judged since the last call count as carried, so no verdict from
    /// before this call may be used after it.
    pub(crate) fn expire(&mut self, idle: Seconds, now: Seconds) {
        self.values.expire(idle, now);
    }

    /// Frees the values that are due, but not while a series of theirs `is_busy`. Returns the
    /// series that went with them.
    pub(crate) fn free(
        &mut self,
        now: Seconds,
        is_busy: impl Fn(SeriesId) -> bool,
    ) -> Vec<SeriesId> {
        let mut doomed = self.values.due(self.schema.limits.keep_retired, now);
        for series in self.series.holding(&doomed).into_iter().filter(|series| is_busy(*series)) {
            let (_, set) = self.series.get(series);
            LabelMask::FOLDABLE.iter().for_each(|label| _ = doomed.remove(&set[label]));
        }
        if doomed.is_empty() {
            return Vec::new();
        }
        self.history.forget(&doomed);
        self.combinations.forget(&doomed);
        self.values.free(&doomed, &self.combinations.values(), now);
        self.change();
        let freed = self.series.holding(&doomed);
        freed.iter().for_each(|series| self.series.remove(*series));
        freed
    }

    /// Bounded labels for the app's own metrics, in a request that `started` then or outside any.
    pub(crate) fn labels(
        &mut self,
        proposal: &Proposal,
        started: Option<Seconds>,
        now: Seconds,
    ) -> Vec<Pair> {
        let schema = Arc::clone(&self.schema);
        let (chosen, labels) = (schema.labels_for_app(), &schema.labels);
        let (mut set, mut inserted) = (LabelSet::EMPTY, LabelMask::default());
        for label in chosen.iter().filter(|label| proposal.value(*label) != Ok("")) {
            set[label] = ValueId::OTHER;
            let Ok(text) = proposal.value(label) else { continue };
            // Outside a request, the app's word stands in for a success. It may also name a retired
            // value for as long as that is kept, but does not keep it longer.
            let is_vouched = started.is_none() || labels.trusted.has(label);
            match (self.values.carry(label, text, started.unwrap_or(f64::INFINITY), now), started) {
                (Standing::Live(id) | Standing::Leaving(id), _) => set[label] = id,
                (Standing::Retired, None) => {
                    set[label] = self.values.find(label, text).unwrap_or(ValueId::OTHER)
                }
                (Standing::Unknown, _)
                    if is_vouched
                        && !labels.strict.has(label)
                        && check_value(text, schema.limits.value_bytes).is_ok() =>
                {
                    set[label] = self.values.insert(label, text);
                    inserted.add(label);
                }
                (Standing::Unknown | Standing::Retired, _) => {}
            }
        }
        let undeclared = self.undeclared(&set);
        let origin = if started.is_some() { Origin::Request } else { Origin::App };
        if !undeclared.is_empty() && !self.combinations.admit(set, origin) {
            self.withdraw(&set, inserted);
            set = set.with(undeclared, ValueId::OTHER);
        }
        self.pairs(&set, chosen)
    }

    fn undeclared(&self, set: &LabelSet) -> LabelMask {
        set.select(|value| !self.values.is_declared(value)).within(LabelMask::DYNAMIC)
    }

    fn pairs(&self, set: &LabelSet, chosen: LabelMask) -> Vec<Pair> {
        let labels = &self.schema.labels;
        let pair = |label| (labels[label].exposed.clone(), self.values.text(set[label]).clone());
        chosen.iter().map(pair).chain(labels.defaults.iter().cloned()).collect()
    }

    fn change(&mut self) {
        self.epoch = self.epoch.wrapping_add(1);
    }
}

/// Whether a 2xx with these labels is the app's own traffic.
fn is_own(values: &Values, set: &LabelSet, undeclared: LabelMask) -> bool {
    let route = set[LabelId::ROUTE];
    route != ValueId::UNMATCHED
        && values.is_declared(route)
        && set.folded().is_empty()
        && set.spelled().within(undeclared).is_empty()
}
