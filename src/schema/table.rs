//! The table of the layer's own metric families, before any setting.

use super::{LabelId, LabelMask};
use crate::names;

/// What a family measures, which decides its type, its unit and its default buckets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Quantity {
    /// A counter.
    Count,
    /// A gauge.
    Level,
    /// A histogram, as all that follow are.
    Seconds,
    TokenGaps,
    SessionLengths,
    Bytes,
    /// Samples in a unit that the layer does not know.
    Amounts,
}

/// The labels that a family has by default, and those that `labels_for` may give it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LabelChoice {
    /// The request labels by default. It always has these as well.
    Request(LabelMask),
    /// The request labels by default. It counts before the end, so it cannot have `outcome`.
    Tokens,
    /// `route`, `signature` and `model` by default. It always has `outcome` as well.
    Outcomes,
    /// `route` by default. It can have any label that is known before the response.
    Running,
    /// `client`, `method`, `route` and, once the call has ended, its status.
    Outbound { has_ended: bool },
    /// These, and no choice.
    Fixed(LabelMask),
}

/// The setting that turns a family on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OptIn {
    /// It is on by default, and appears with its first series.
    None,
    BodySizes,
    RequestsStarted,
    Objective,
    LlmRoutes,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Row<'a> {
    pub(crate) name: &'a str,
    pub(crate) quantity: Quantity,
    pub(crate) labels: LabelChoice,
    pub(crate) opt_in: OptIn,
    pub(crate) help: &'a str,
}

const fn row(
    name: &'static str,
    quantity: Quantity,
    labels: LabelChoice,
    opt_in: OptIn,
    help: &'static str,
) -> Row<'static> {
    Row { name, quantity, labels, opt_in, help }
}

const fn fixed(labels: &[LabelId]) -> LabelChoice {
    LabelChoice::Fixed(LabelMask::of(labels))
}

pub(crate) const REQUEST: LabelChoice = LabelChoice::Request(LabelMask::NONE);
const WITH_REASON: LabelChoice = LabelChoice::Request(LabelMask::of(&[LabelId::REASON]));
const CALL: LabelChoice = LabelChoice::Outbound { has_ended: true };
const ROUTE: LabelChoice = fixed(&[LabelId::ROUTE]);
const REASON: LabelChoice = fixed(&[LabelId::REASON]);
const FOLD: LabelChoice = fixed(&[LabelId::LABEL, LabelId::REASON]);

/// Apps may have had metrics of their own under the names from this row on before the layer had
/// them, so these families give way to the app's. A new row goes at the end.
pub(super) const FIRST_GIVING_WAY: usize = position(names::SHARE_FULL);

#[rustfmt::skip]
pub(crate) const BUILT_IN: &[Row<'static>] = {
    use {LabelChoice::{Outbound, Outcomes, Running, Tokens}, OptIn::*, Quantity::*};
    &[
    row(names::REQUESTS, Count, REQUEST, None, "HTTP requests that have ended."),
    row(names::DURATION, Seconds, REQUEST, None, "Time from the request to the end of the response body."),
    row(names::FIRST_BYTE, Seconds, REQUEST, None, "Time to the first byte of a body of unknown length."),
    row(names::FIRST_TOKEN, Seconds, Tokens, None, "Time to the first token."),
    row(names::BETWEEN_TOKENS, TokenGaps, Tokens, None, "Time from one chunk of tokens to the next."),
    row(names::OUTPUT_TOKENS, Count, Tokens, None, "Tokens generated."),
    row(names::INCOMPLETE, Count, WITH_REASON, None, "HTTP requests that were cancelled, failed or panicked."),
    row(names::IN_FLIGHT, Level, Running, None, "HTTP requests whose response has not ended."),
    row(names::STREAMS_STARTED, Count, ROUTE, None, "Bodies of unknown length that have sent a first byte and gone on."),
    row(names::STREAMS_ENDED, Count, ROUTE, None, "Those of the started streams that have ended."),
    row(names::REQUEST_SIZE, Bytes, REQUEST, BodySizes, "Bytes of the request body that were read."),
    row(names::RESPONSE_SIZE, Bytes, REQUEST, BodySizes, "Bytes of the response body that were sent."),
    row(names::OVERFLOW, Count, FOLD, None, "HTTP requests that had a label folded to _OTHER."),
    row(names::OVERFLOW_SERVED, Count, FOLD, None, "Labels that traffic which the app serves lost to a limit."),
    row(names::APP_REFUSED, Count, REASON, None, "Uses of the app's own metrics that were dropped or folded."),
    row(names::LABEL_SETS, Level, fixed(&[]), None, "LabelDef sets charged to the cardinality budget."),
    row(names::LABEL_SETS_LIMIT, Level, fixed(&[]), None, "LabelDef sets that the cardinality budget allows."),
    row(names::SHARE_FULL, Level, REASON, None, "1 if this share of a metric's budget has had no room for a label set."),
    row(names::HOOK_FAILURES, Count, REASON, None, "Times that a scrape went on without one of its hooks."),
    row(names::STARTED, Count, Running, RequestsStarted, "HTTP requests that have arrived."),
    row(names::OUTCOMES, Count, Outcomes, Objective, "Ended HTTP requests, by how they met their objective."),
    row(names::STALLED, Level, ROUTE, Objective, "Open HTTP requests that have kept their client waiting for too long."),
    row(names::LONGEST_WAIT, Level, ROUTE, Objective, "The longest present wait of an open HTTP request."),
    row(names::BUDGET_RATIO, Level, fixed(&[LabelId::ROUTE, LabelId::OUTCOME]), Objective, "The share of HTTP requests that may have this outcome."),
    row(names::SESSIONS_OPEN, Level, ROUTE, None, "Sessions that are open, such as WebSockets."),
    row(names::SESSION_DURATION, SessionLengths, ROUTE, None, "How long sessions were open."),
    row(names::INPUT_TOKENS, Count, Tokens, LlmRoutes, "Tokens in prompts, cached ones included."),
    row(names::TIME_PER_TOKEN, TokenGaps, REQUEST, LlmRoutes, "A stream's mean time for each output token after the first."),
    row(names::UNREADABLE_ANSWERS, Count, fixed(&[LabelId::ROUTE, LabelId::REASON]), LlmRoutes, "Answers of a language model that could not be read for tokens."),
    row(names::CLIENT_REQUESTS, Count, CALL, None, "Outbound HTTP calls that have ended."),
    row(names::CLIENT_DURATION, Seconds, CALL, None, "Time from an outbound call to the end of its response body."),
    row(names::CLIENT_IN_FLIGHT, Level, Outbound { has_ended: false }, None, "Outbound HTTP calls whose response has not ended."),
    ]
};

/// The position of the row with this name. It panics if there is none.
pub(super) const fn position(name: &str) -> usize {
    let mut index = 0;
    while !is_same(BUILT_IN[index].name.as_bytes(), name.as_bytes()) {
        index += 1;
    }
    index
}

const fn is_same(a: &[u8], b: &[u8]) -> bool {
    match (a, b) {
        ([x, a @ ..], [y, b @ ..]) => *x == *y && is_same(a, b),
        _ => a.len() == b.len(),
    }
}
