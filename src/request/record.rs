//! Reading a request's labels, and writing its events to the store.

use std::{mem, sync::Arc};

use http::StatusCode;
use metrics::Label;

use super::{
    Ending, Report,
    state::{Awaited, FinalLabels, FirstToken, Phase, Signal, State},
};
use crate::{
    admission::{Event, FixedLabels, Purpose, SeriesId, Stage},
    schema::{FamilyId, FamilyMask, LabelMask, MethodLabel, Reason, Schema, histogram::TraceId},
    source::RawLabels,
    store::{ForeignWrites, NO_SAMPLES, Receipt, Samples, Store},
    util::{
        are_same_bytes,
        clock::{self, Seconds},
    },
};

/// One request, and the store that it is counted in.
///
/// Whoever has a record may hold the request's lock, and so must call none of the app's code.
pub(crate) struct Record<'a> {
    pub(super) state: &'a mut State,
    store: &'a Store,
    shard: usize,
    deferred: &'a mut Deferred,
}

/// # What is known
impl<'a> Record<'a> {
    #[inline]
    pub(crate) fn new(
        state: &'a mut State,
        store: &'a Store,
        shard: usize,
        deferred: &'a mut Deferred,
    ) -> Self {
        Self { state, store, shard, deferred }
    }

    pub(crate) fn schema(&self) -> &'a Schema {
        &self.store.schema
    }

    /// The index of the calling thread's shard.
    pub(crate) fn shard(&self) -> usize {
        self.shard
    }

    /// The clock's reading at the request's start.
    pub(crate) fn started(&self) -> Seconds {
        self.state.started
    }

    /// Leaves `time` out of the request's times, as if it had started that much later.
    #[cfg_attr(not(feature = "templates"), expect(dead_code))]
    pub(crate) fn leave_out_time(&mut self, time: Seconds) {
        self.state.started += time;
    }

    #[cfg_attr(not(feature = "llm"), expect(dead_code))]
    pub(crate) fn method(&self) -> MethodLabel {
        self.state.method
    }

    /// The route and the values, as the request has them.
    pub(crate) fn labels(&self) -> &RawLabels {
        &self.state.raw
    }

    pub(crate) fn labels_mut(&mut self) -> &mut RawLabels {
        &mut self.state.raw
    }

    /// Whether the request is measured, and has not ended.
    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        matches!(self.state.phase, Phase::Waiting | Phase::Responding(_))
    }

    pub(crate) fn is_excluded(&self) -> bool {
        matches!(self.state.phase, Phase::RouteExcluded | Phase::RequestExcluded)
    }

    /// Whether the request has been counted as a success already.
    pub(crate) fn is_too_late_to_fail(&self) -> bool {
        self.state
            .final_labels
            .as_ref()
            .is_some_and(|last| last.stage == Stage::Succeeded && last.fixed.reason.is_none())
    }
}

/// # What an observer or a handler says
impl Record<'_> {
    /// Gives `family` a sample, or adds to it if it is a counter. That shows at the request's end,
    /// under the labels that it ends with, or at once if it has ended.
    pub(crate) fn add_sample(&mut self, family: FamilyId, value: f64) {
        self.state.samples.add(&self.store.schema[family], value);
        if self.state.final_labels.is_some() {
            let mut samples = std::mem::take(&mut self.state.samples);
            self.count_if_settled(&mut samples);
        }
    }

    /// [`add_sample`](Self::add_sample) for a family that has none yet, before the request's end.
    #[inline]
    pub(super) fn add_first_sample(&mut self, family: FamilyId, value: f64) {
        self.state.samples.push(family, value);
    }

    /// Moves `samples` to those that show at the request's end.
    pub(crate) fn add_samples(&mut self, samples: &mut Samples) {
        self.state.samples.take_from(samples);
    }

    /// Has the request's end add 1 to `family`.
    #[inline]
    pub(crate) fn count_at_end(&mut self, family: FamilyId) {
        self.state.samples.include(family);
    }

    /// Counts `samples` now and clears them, if the request's labels are settled: it has ended, or
    /// is sending a 2xx whose values have their series.
    pub(crate) fn count_if_settled(&mut self, samples: &mut Samples) {
        let families = samples.families();
        let (stage, fixed) = match (self.state.phase, &self.state.final_labels) {
            _ if families.is_empty() => return,
            (Phase::Concluded, _) => return self.add_samples(samples),
            (_, Some(last)) => (last.stage, last.fixed),
            (Phase::Responding(status), _)
                if status.is_success() && self.state.report <= Report::Complete =>
            {
                (
                    Stage::Streaming,
                    FixedLabels { status: Some(status), ..self.state.running_labels() },
                )
            }
            _ => return,
        };
        if !self.write(families, samples, |event| Event { stage, fixed, ..event }).is_deferred {
            samples.clear();
        }
    }

    /// Writes to families that take no samples, and whose labels are known before the response.
    /// Returns the series that the request now holds, if one of the families is written so.
    #[inline]
    pub(crate) fn count(&mut self, families: FamilyMask) -> Option<SeriesId> {
        let Self { state, store, shard, deferred } = self;
        let families = families.within(store.schema.enabled);
        let event = state.event(families, store.schema.labels_of(families));
        let receipt = store.add_event(*shard, &event, &NO_SAMPLES, None, &mut deferred.writes);
        self.state.losses_counted = receipt.losses_counted;
        receipt.held
    }

    /// An open served request's series in a gauge that upkeep sets. It has one even if the gauge is
    /// disabled. The same lookup counts the request in flight on its present route.
    #[inline]
    pub(crate) fn series_in(&mut self, gauge: FamilyId) -> Option<SeriesId> {
        self.state.is_in_flight_due = false;
        self.move_in_flight(FamilyId::IN_FLIGHT, gauge.into()).gauge
    }

    /// Adds 1 to a family that has the label `reason`.
    #[cfg_attr(not(feature = "llm"), expect(dead_code))]
    pub(crate) fn count_reason(&mut self, family: FamilyId, reason: Reason) {
        let fixed = FixedLabels { reason: Some(reason), ..self.state.running_labels() };
        self.write(family.into(), &NO_SAMPLES, |event| Event { fixed, ..event });
    }

    /// Lets go of a series that the request holds, and counts `samples` in the same step.
    pub(crate) fn release(&mut self, held: Option<SeriesId>, samples: &Samples) {
        self.write(samples.families(), samples, |event| Event { releases: [held, None], ..event });
    }

    /// Notes something that the status cannot show. The gravest report stands.
    pub(crate) fn report(&mut self, report: Report) {
        self.state.report = self.state.report.max(report);
        if report == Report::Complete {
            self.signal(Signal::Complete);
        }
    }

    /// Tells every observer, as soon as the caller has returned. A signal that is on its way already
    /// is not sent again, since one frame may hold any number of tokens.
    pub(crate) fn signal(&mut self, signal: Signal) {
        self.state.first_token = self.state.first_token.max(match signal {
            Signal::Awaits(Awaited::Tokens) => FirstToken::Due,
            Signal::Token | Signal::FirstToken => FirstToken::Seen,
            _ => FirstToken::NotDue,
        });
        if !self.state.signals.contains(&signal) {
            self.state.signals.push(signal);
        }
    }

    pub(crate) fn set_trace_id(&mut self, id: TraceId) {
        self.state.trace_id = Some(Box::new(id));
    }

    /// Logs a mistake in the app's setup, once for the meter, when the lock has been released.
    pub(crate) fn warn(&mut self, warning: &'static str) {
        self.deferred.warnings.push(warning);
    }

    /// The request's values as the app's own metrics may have them.
    ///
    /// They stay the same for as long as the request's values do, whatever other requests admit. A
    /// gauge that the app raises and later lowers is then one series.
    pub(crate) fn app_labels(&mut self) -> Arc<[Label]> {
        let State { raw, app_labels, app_label_values, .. } = &mut *self.state;
        let earlier = app_label_values.len();
        raw.write_values(app_label_values);
        let is_same = are_same_bytes(&app_label_values[..earlier], &app_label_values[earlier..]);
        app_label_values.drain(..earlier);
        if let Some(labels) = app_labels.as_ref().filter(|_| is_same) {
            return Arc::clone(labels);
        }

        let event = self.state.event(FamilyMask::NONE, LabelMask::NONE);
        // A handle that outlives its request may still set labels for the app's metrics.
        let raw = &self.state.raw;
        let event = Event { purpose: Purpose::AppLabels, raw, values: raw.given(), ..event };
        let labels = self.store.app_labels(self.shard, &event, &mut self.deferred.writes);
        Arc::clone(self.state.app_labels.insert(labels))
    }
}

/// # The steps of a request
impl Record<'_> {
    /// Counts the request in `gauge` under the labels that it has now, in place of its earlier ones.
    #[inline]
    pub(crate) fn count_in_flight(&mut self, gauge: FamilyId) {
        if self.is_open() {
            self.move_in_flight(gauge, FamilyMask::NONE);
        } else if let Some(series) = self.state.in_flight.take() {
            self.release(Some(series), &NO_SAMPLES);
        }
    }

    /// Makes the event of [`count_in_flight`](Self::count_in_flight), with `more` families.
    #[inline(always)]
    fn move_in_flight(&mut self, gauge: FamilyId, more: FamilyMask) -> Receipt {
        let Self { state, store, shard, deferred } = self;
        let families = FamilyMask::from(gauge).within(store.schema.enabled) | more;
        let event = Event {
            releases: [state.in_flight, None],
            ..state.event(families, store.schema[gauge].labels)
        };
        let receipt = store.add_event(*shard, &event, &NO_SAMPLES, None, &mut deferred.writes);
        self.state.losses_counted = receipt.losses_counted;
        self.state.in_flight = receipt.held;
        receipt
    }

    #[inline]
    pub(crate) fn respond(&mut self, status: StatusCode) {
        self.state.phase = Phase::Responding(status);
    }

    /// What the handler and the observers have reported.
    pub(crate) fn reported(&self) -> Report {
        self.state.report
    }

    /// Counts the request's end with all its samples. If it `has_handles`, they may record more
    /// later. Returns whether this thread has seen no ending like it lately.
    #[inline(always)]
    pub(crate) fn count_end(&mut self, ending: &Ending, has_handles: bool) -> bool {
        let Ending { stage, method_earns, labels: fixed, .. } = *ending;
        let releases = [self.state.in_flight.take(), self.state.stream.take()];
        let families = self.state.samples.families().within(self.store.schema.enabled);
        let event = Event {
            purpose: Purpose::End,
            stage,
            claimed_route_earns: method_earns,
            fixed,
            releases,
            // Every value is judged, since a success also admits it for the app's own metrics.
            values: self.state.raw.given(),
            ..self.state.event(families, LabelMask::NONE)
        };
        let (samples, writes) = (&self.state.samples, &mut self.deferred.writes);
        let trace = self.state.trace_id.as_deref().map(|id| (id, clock::now()));
        let receipt = self.store.add_event(self.shard, &event, samples, trace, writes);
        if has_handles {
            self.state.losses_counted = receipt.losses_counted;
            self.state.samples.clear();
            let raw = self.state.raw.frozen(receipt.folded);
            self.state.final_labels = Some(Box::new(FinalLabels { raw, fixed, stage }));
        }
        self.state.phase = Phase::Ended;
        receipt.was_miss
    }

    /// Sends the store an event in those of `families` that are enabled. It is that of a running
    /// request, unless `adjust` changes it.
    fn write(
        &mut self,
        families: FamilyMask,
        samples: &Samples,
        adjust: impl FnOnce(Event<'_>) -> Event<'_>,
    ) -> Receipt {
        let schema = &self.store.schema;
        let families = families.within(schema.enabled);
        let event = adjust(self.state.event(families, schema.labels_of(families)));
        let trace = self.state.trace_id.as_deref().map(|id| (id, clock::now()));
        let receipt =
            self.store.add_event(self.shard, &event, samples, trace, &mut self.deferred.writes);
        self.state.losses_counted = receipt.losses_counted;
        receipt
    }
}

/// The calls to the app's recorder and logger that have to wait until the request's lock is
/// released. It lives on the stack of whoever takes the lock.
#[derive(Debug, Default)]
pub(crate) struct Deferred {
    pub(super) writes: ForeignWrites,
    pub(super) warnings: Vec<&'static str>,
}

impl Deferred {
    /// Calls the app's recorder and logger. The caller must hold no lock.
    #[inline]
    pub(crate) fn run(self, store: &Store) {
        if self.writes.is_empty() && self.warnings.is_empty() {
            // The lists own no memory, and dropping them would add 2% to the cost of a request.
            #[expect(clippy::mem_forget)]
            mem::forget(self);
        } else {
            self.call_app(store);
        }
    }

    fn call_app(mut self, store: &Store) {
        store.flush(&mut self.writes);
        for warning in self.warnings {
            store.schema.warnings.once(warning, warning);
        }
    }
}
