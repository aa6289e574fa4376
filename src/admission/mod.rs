//! Which series a request gets. This is plain logic: the store keeps it behind one lock, and
//! caches its verdicts.

mod budget;
mod combinations;
mod event;
mod history;
mod judgment;
mod label_set;
mod series;
mod values;
mod verdict;

use std::sync::Arc;

use http::StatusCode;

use self::{
    budget::Claim,
    combinations::{Combinations, Requester},
    history::History,
    judgment::Judgment,
    label_set::LabelSet,
    series::SeriesTable,
    values::{Standing, ValueId, Values},
};
pub(crate) use self::{
    event::{Event, Head, Incomplete, Stage},
    series::SeriesId,
    verdict::{Validity, Verdict},
};
use crate::{
    clock::Seconds,
    labels::{GrpcStatus, MethodLabel, RawLabels, check_value},
    schema::{FamilyId, LabelId, LabelMask, Pair, Schema},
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

    pub(crate) fn judge(&mut self, event: &Event<'_>, now: Seconds) -> Verdict {
        let schema = Arc::clone(&self.schema);
        Judgment::new(self, &schema, event, now).verdict()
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

    fn withdraw(&mut self, set: &LabelSet, inserted: LabelMask) {
        inserted.iter().for_each(|label| self.values.remove(set[label]));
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
                let claim = Claim::declared(&set);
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
        raw: &RawLabels,
        started: Option<Seconds>,
        now: Seconds,
    ) -> Vec<Pair> {
        let schema = Arc::clone(&self.schema);
        let (chosen, labels) = (schema.labels_for_app(), &schema.labels);
        let (mut set, mut inserted) = (LabelSet::EMPTY, LabelMask::default());
        for label in chosen.iter().filter(|label| raw.value(*label) != Ok("")) {
            set[label] = ValueId::OTHER;
            let Ok(text) = raw.value(label) else { continue };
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
        let requester = if started.is_some() { Requester::Request } else { Requester::App };
        if !undeclared.is_empty() && !self.combinations.admit(set, requester) {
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
