//! Which series an event gets. This is plain logic: the store keeps it behind one lock, and
//! caches its verdicts.
//!
//! There are two limits. An undeclared value needs a [`Place`] on its route, which a request
//! earns by the way that it ends. A new label set then needs room in a pool of its family's
//! [budget]. What has neither is folded to `_OTHER`.

mod budget;
mod combinations;
mod event;
mod filter;
mod history;
mod judgment;
mod label_set;
mod series;
mod values;

use std::{collections::BTreeMap, sync::Arc};

use self::{
    budget::{Claim, Named, Traffic},
    combinations::{Combinations, Requester},
    history::History,
    judgment::Judgment,
    label_set::{LabelSet, ValueId},
    series::SeriesTable,
    values::{Lookup, Values},
};
pub(crate) use self::{
    event::{Event, FixedLabels, Purpose, Stage, Validity, Verdict},
    filter::ValueFilter,
    series::SeriesId,
    values::Place,
};
use crate::{
    schema::{CALL_FAILED, FamilyId, LabelId, LabelMask, Outcome, Pair, Reason, Schema},
    source::{RawLabels, check_value},
    util::clock::Seconds,
    wire::FinishReason,
};

/// One meter's values and series, and the limits on them.
#[derive(Debug)]
pub(crate) struct Admission {
    schema: Arc<Schema>,
    values: Values,
    series: SeriesTable,
    history: History,
    combinations: Combinations,
    /// Each [reason](Claim::reason) for which a claim was refused, and whether nothing was freed since.
    full_shares: BTreeMap<&'static str, bool>,
    epoch: u32,
}

impl Admission {
    pub(crate) fn new(schema: Arc<Schema>) -> Self {
        Self {
            values: Values::new(),
            series: SeriesTable::new(&schema),
            history: History::new(&schema),
            combinations: Combinations::new(&schema),
            full_shares: BTreeMap::new(),
            epoch: 0,
            schema,
        }
    }

    /// A number that changes whenever a label that was folded might no longer be.
    pub(crate) fn epoch(&self) -> u32 {
        self.epoch
    }

    /// Tells which values admission has never seen, and can be read without its lock.
    pub(crate) fn filter(&self) -> &Arc<ValueFilter> {
        self.values.filter()
    }

    /// The label sets that count towards a family's budget.
    pub(crate) fn label_sets(&self, family: FamilyId) -> usize {
        self.series.used(family)
    }

    /// Each kind of traffic that has ever found no room, and whether that may still be so.
    pub(crate) fn full_shares(&self) -> Vec<(&'static str, bool)> {
        self.full_shares.clone().into_iter().collect()
    }

    /// A series's family, and its labels with the default ones. A label with no value is left out.
    pub(crate) fn describe(&self, series: SeriesId) -> (FamilyId, Vec<Pair>) {
        let (id, set) = self.series.get(series);
        let family = &self.schema[*id];
        let mut pairs = self.pairs(set, family.labels, family.own_label.as_ref());
        pairs.retain(|(_, value)| !value.is_empty());
        (*id, pairs)
    }

    pub(crate) fn route_of(&self, series: SeriesId) -> Arc<str> {
        Arc::clone(self.values.text(self.series.get(series).1[LabelId::ROUTE]))
    }

    /// Decides which series an event counts in, and makes those that are new.
    pub(crate) fn judge(&mut self, event: &Event<'_>, now: Seconds) -> Verdict {
        if event.purpose == Purpose::AppLabels {
            return self.app_labels(event.raw, Some(event.started), now);
        }
        let schema = Arc::clone(&self.schema);
        Judgment::new(self, &schema, event, now).verdict()
    }

    /// The label set that has these labels, and no route or dynamic value yet.
    fn fixed_labels(&mut self, fixed: &FixedLabels) -> LabelSet {
        let status = fixed.status.as_ref().map_or(CALL_FAILED, |status| status.as_str());
        let class = fixed.status.map_or(CALL_FAILED.into(), |_| format!("{}xx", &status[..1]));
        // A running request has neither, and an outbound call that failed has a reason.
        let has_status = fixed.status.is_some() || fixed.reason.is_some();
        let mut set = LabelSet::EMPTY;
        for (label, text) in [
            (LabelId::METHOD, self.schema.methods.name(fixed.method)),
            (LabelId::STATUS, if has_status { status } else { "" }),
            (LabelId::STATUS_CLASS, if has_status { &class } else { "" }),
            (LabelId::GRPC_STATUS, fixed.grpc_status.number()),
            (LabelId::GRPC_CODE, fixed.grpc_code.name()),
            (LabelId::OUTCOME, fixed.outcome.map_or("", Outcome::as_str)),
            (LabelId::FINISH_REASON, fixed.finish_reason.map_or("", FinishReason::as_str)),
            (LabelId::REASON, fixed.reason.map_or("", Reason::as_str)),
        ] {
            if !text.is_empty() {
                set[label] = self.values.declare(label, text);
            }
        }
        set
    }

    /// Takes back the values of `set` that were `inserted` on trial.
    fn withdraw(&mut self, set: &LabelSet, inserted: LabelMask) {
        for label in inserted.iter() {
            self.values.remove(set[label]);
        }
    }

    /// A series outside every budget, for the layer's own bookkeeping. Values that admission does
    /// not know are declared.
    pub(crate) fn grant(&mut self, family: FamilyId, labels: &[(LabelId, &str)]) -> SeriesId {
        let mut set = LabelSet::EMPTY;
        for &(label, text) in labels {
            set[label] = self.values.find_or_declare(label, text);
        }
        self.series.grant(family, set)
    }

    /// Declares the route and values in `texts`, and returns a series with them for each of `rows`.
    /// If a budget has no room, nothing changes, and the error is the position of that row.
    pub(crate) fn declare_series(
        &mut self,
        texts: &[(LabelId, &str)],
        rows: &[(FamilyId, FixedLabels)],
    ) -> Result<Vec<SeriesId>, usize> {
        let (mut named, mut inserted) = (LabelSet::EMPTY, LabelMask::NONE);
        for &(label, text) in texts {
            named[label] = self.values.find(label, text).unwrap_or_else(|| {
                inserted.add(label);
                self.values.insert(label, text)
            });
        }
        let (mut all, mut new) = (Vec::new(), Vec::new());
        for (position, (family, fixed)) in rows.iter().enumerate() {
            let mut set = self.fixed_labels(fixed);
            for &(label, _) in texts {
                set[label] = named[label];
            }
            let set = set.only(self.schema[*family].labels);
            // The app has announced the label set, so it is the app's own whatever its status.
            let claim = Claim {
                traffic: Traffic::Own,
                named: Named::of(&set, LabelMask::NONE),
                is_known: false,
                route: set[LabelId::ROUTE],
                has_only_route: false,
            };
            if let Some(series) = self.series.find(*family, set) {
                all.push(series);
            } else if let Some(series) = self.series.claim(*family, set, &claim) {
                all.push(series);
                new.push(series);
            } else {
                for series in new {
                    self.series.remove(series);
                }
                self.withdraw(&named, inserted);
                return Err(position);
            }
        }
        for &(label, text) in texts {
            self.allow(label, text);
        }
        Ok(all)
    }

    /// Whether the value is declared, or has a name for another reason.
    pub(crate) fn knows(&self, label: LabelId, text: &str) -> bool {
        self.values.find(label, text).is_some()
    }

    /// Declares a value, which frees the places that it held.
    pub(crate) fn allow(&mut self, label: LabelId, text: &str) {
        self.values.declare(label, text);
        self.next_epoch();
    }

    /// Retires a value. Returns false for a route template, which cannot be retired. No verdict
    /// from before this call may be used after it.
    pub(crate) fn retire(&mut self, label: LabelId, text: &str, now: Seconds) -> bool {
        self.values.retire(label, text, now)
    }

    /// Expires the undeclared values that no event has carried for `idle`. Only an event that is
    /// judged counts, so no verdict from before this call may be used after it.
    pub(crate) fn expire(&mut self, idle: Seconds, now: Seconds) {
        self.values.expire(idle, now);
    }

    /// Frees the values that are due, but not while a series of theirs `is_held`. Returns the
    /// series that went with them, or `None` if no value was due.
    pub(crate) fn free(
        &mut self,
        now: Seconds,
        is_held: impl Fn(SeriesId) -> bool,
    ) -> Option<Vec<SeriesId>> {
        let mut due = self.values.due(self.schema.limits.keep_retired, now);
        for series in self.series.with_any_of(&due).into_iter().filter(|series| is_held(*series)) {
            let (_, set) = self.series.get(series);
            for label in LabelMask::FOLDABLE.iter() {
                due.remove(&set[label]);
            }
        }
        if due.is_empty() {
            return None;
        }
        self.history.forget(&due);
        self.combinations.forget(&due);
        self.values.free(&due, &self.combinations.values(), now);
        for is_full in self.full_shares.values_mut() {
            *is_full = false;
        }
        self.next_epoch();
        let freed = self.series.with_any_of(&due);
        for series in &freed {
            self.series.remove(*series);
        }
        Some(freed)
    }

    /// Bounded labels for the app's own metrics, in a request that `started` then or outside any.
    pub(crate) fn app_labels(
        &mut self,
        raw: &RawLabels,
        started: Option<Seconds>,
        now: Seconds,
    ) -> Verdict {
        let schema = Arc::clone(&self.schema);
        let (chosen, labels) = (schema.app_labels, &schema.labels);
        let (mut set, mut inserted) = (LabelSet::EMPTY, LabelMask::NONE);
        let mut validity = Validity::Lasting;
        for label in chosen.iter().filter(|label| raw.value(*label) != Ok("")) {
            set[label] = ValueId::OTHER;
            let Ok(text) = raw.value(label) else { continue };
            let lookup = self.values.note_use(label, text, started.unwrap_or(f64::INFINITY), now);
            validity = validity.max(lookup.validity());
            // Outside a request, the app's word stands in for a success. It may also name a retired
            // value for as long as that is kept, but does not keep it longer.
            let is_trusted = started.is_none() || labels.trusted.has(label);
            match lookup {
                Lookup::Live(id) | Lookup::RetiredLater(id) => set[label] = id,
                Lookup::Retired if started.is_none() => {
                    set[label] = self.values.find(label, text).unwrap_or(ValueId::OTHER)
                }
                Lookup::Unknown
                    if is_trusted
                        && !labels.strict.has(label)
                        && check_value(text, schema.value_rules()).is_ok() =>
                {
                    set[label] = self.values.insert(label, text);
                    inserted.add(label);
                }
                Lookup::Unknown | Lookup::Retired => {}
            }
        }
        let requester = if started.is_some() { Requester::Request } else { Requester::App };
        let set = self.combine(set, inserted, requester);
        if !set.folded().is_empty() {
            validity = validity.max(Validity::Provisional);
        }
        Verdict { app_labels: Some(self.pairs(&set, chosen, None)), validity, ..Verdict::default() }
    }

    /// Makes room among the app's combinations for `set`, or for as much of it as fits. The values
    /// that were `inserted` on trial are taken back if they are folded.
    ///
    /// Say a request has `tenant="acme"`, which is declared, `model="m7"`, which has had a success,
    /// and `signature="x"`, which has only failed. The result is the first of these that has room:
    ///
    /// | `tenant` | `model` | `signature` | Takes room from |
    /// |---|---|---|---|
    /// | `acme` | `m7` | `x` | [`Requester::Unproven`] |
    /// | `acme` | `m7` | `_OTHER` | [`Requester::Request`] |
    /// | `acme` | `_OTHER` | `_OTHER` | Nobody, since the declared values bound it |
    fn combine(
        &mut self,
        mut set: LabelSet,
        inserted: LabelMask,
        requester: Requester,
    ) -> LabelSet {
        let unproven = set.select(|value| self.values.has_only_extra_places(value));
        if requester == Requester::Request && !unproven.is_empty() {
            if self.combinations.admit(set, Requester::Unproven) {
                return set;
            }
            set = set.with(unproven, ValueId::OTHER);
        }
        let undeclared = self.undeclared(&set);
        if undeclared.is_empty() || self.combinations.admit(set, requester) {
            return set;
        }
        self.withdraw(&set, inserted);
        set.with(undeclared, ValueId::OTHER)
    }

    /// The dynamic labels of `set` whose values are not declared.
    fn undeclared(&self, set: &LabelSet) -> LabelMask {
        set.select(|value| !self.values.is_declared(value)).within(LabelMask::DYNAMIC)
    }

    /// The names and values of the `chosen` labels, then a family's `own` label and the default ones.
    fn pairs(&self, set: &LabelSet, chosen: LabelMask, own: Option<&Pair>) -> Vec<Pair> {
        let labels = &self.schema.labels;
        let pair = |label| (labels[label].exposed.clone(), self.values.text(set[label]).clone());
        chosen.iter().map(pair).chain(own.into_iter().chain(&labels.defaults).cloned()).collect()
    }

    fn next_epoch(&mut self) {
        self.epoch = self.epoch.wrapping_add(1);
    }
}
