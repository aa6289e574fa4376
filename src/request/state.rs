//! What every request holds: its start, its labels and how far it has come.

use std::sync::Arc;

use http::StatusCode;
use metrics::Label;

use super::Report;
use crate::{
    admission::{Event, FixedLabels, Purpose, SeriesId, Stage},
    schema::{FamilyMask, LabelMask, MethodLabel, histogram::TraceId},
    source::RawLabels,
    store::Samples,
    util::clock::Seconds,
};

/// The data behind a [`Record`](super::Record). A feature's state is in its observer, never here.
#[derive(Debug, Default)]
pub(crate) struct State {
    pub(super) phase: Phase,
    pub(super) started: Seconds,
    pub(super) method: MethodLabel,
    pub(super) raw: RawLabels,
    pub(super) report: Report,
    pub(super) first_token: FirstToken,
    /// The series that the request holds in its in-flight gauge.
    pub(super) in_flight: Option<SeriesId>,
    /// While the features hear of a new route: none of them has counted the request in flight there.
    pub(super) is_in_flight_due: bool,
    /// The series of ended streams, which it holds once its body has begun as a stream.
    pub(super) stream: Option<SeriesId>,
    /// Set at the end, if a handle is still out.
    pub(super) final_labels: Option<Box<FinalLabels>>,
    /// The labels whose loss to a limit has been counted for this request already.
    pub(super) losses_counted: LabelMask,
    /// What waits for the request's end, and its labels then.
    pub(super) samples: Samples,
    /// What makes its samples exemplars.
    pub(super) trace_id: Option<Box<TraceId>>,
    /// What the app was last given as the labels for its own metrics, and the values of that time.
    pub(super) app_labels: Option<Arc<[Label]>>,
    pub(super) app_label_values: Vec<u8>,
    /// What an observer has sent, and the others have yet to hear.
    pub(super) signals: Vec<Signal>,
}

impl State {
    /// Makes the state that of a new request, but keeps its buffers.
    #[inline]
    pub(crate) fn restart(&mut self, method: MethodLabel, now: Seconds) {
        self.phase = Phase::Waiting;
        self.started = now;
        self.method = method;
        self.raw.clear();
        self.losses_counted = LabelMask::NONE;
        self.app_labels = None;
    }

    /// Forgets what only a request with the general ending can have had, before the state is reused.
    #[inline]
    pub(super) fn clear(&mut self) {
        self.report = Report::Nothing;
        self.first_token = FirstToken::NotDue;
        self.samples.clear();
        self.trace_id = None;
        self.final_labels = None;
    }

    /// The fixed labels that are known before the response.
    pub(super) fn running_labels(&self) -> FixedLabels {
        FixedLabels { method: self.method, ..FixedLabels::default() }
    }

    /// An event of the running request in `families`, with the values of the labels that are `shown`.
    #[inline]
    pub(super) fn event(&self, families: FamilyMask, shown: LabelMask) -> Event<'_> {
        let raw = self.final_labels.as_ref().map_or(&self.raw, |last| &last.raw);
        Event {
            purpose: Purpose::Update,
            stage: Stage::Running,
            claimed_route_earns: None,
            families,
            fixed: self.running_labels(),
            raw,
            values: raw.given().within(shown),
            losses_counted: self.losses_counted,
            releases: [None; 2],
            started: self.started,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Phase {
    /// It has not been told of a response.
    #[default]
    Waiting,
    Responding(StatusCode),
    /// It has been decided how it went, and it is about to be counted.
    Concluded,
    /// It has been counted.
    Ended,
    /// `exclude_route` leaves it out, though a mounted router may yet give it another route.
    RouteExcluded,
    /// It is left out for good.
    RequestExcluded,
}

/// Whether a model's answer has begun. A later variant overrides an earlier one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum FirstToken {
    /// The response is not known to be a model's answer.
    #[default]
    NotDue,
    Due,
    Seen,
}

/// The labels that a request ended with, for what its handles record later.
#[derive(Debug)]
pub(super) struct FinalLabels {
    pub(super) raw: RawLabels,
    pub(super) fixed: FixedLabels,
    pub(super) stage: Stage,
}

/// What one observer, or the handler, tells all observers about the answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Signal {
    /// The next token has been made, and the one after it will be signalled too.
    Token,
    /// The first token has been made, and later ones may not be signalled.
    FirstToken,
    /// The server is at work on something other than tokens, so it is not silent.
    #[cfg_attr(not(feature = "llm"), expect(dead_code))]
    Progress,
    /// The body has turned out to be one in which the client waits for this.
    #[cfg_attr(not(feature = "llm"), allow(dead_code))]
    Awaits(Awaited),
    /// The answer is whole, though its body may not have ended.
    Complete,
}

/// What a client waits for once it has the response's head.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Awaited {
    Tokens,
    #[cfg_attr(not(feature = "llm"), allow(dead_code))]
    Bytes,
    /// Silence is no fault, as in a stream of events.
    Nothing,
}
