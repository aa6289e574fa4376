//! The metrics of tokens.

use metrics::Unit;

use crate::{
    names,
    request::Setup,
    schema::{FamilyId, Kind, LabelId, Metric, Subject, Use, Write},
};

/// Finest from 10 to 50 ms, where most models' tokens fall.
const GAPS: Kind<'_> = Kind::Histogram(
    Some(Unit::Seconds),
    &[
        0.001, 0.0025, 0.005, 0.0075, 0.01, 0.015, 0.02, 0.025, 0.03, 0.04, 0.05, 0.075, 0.1, 0.15,
        0.25, 0.5, 1.0, 2.5, 10.0,
    ],
);

const FIRST_TOKEN: Metric<'_> = Metric {
    name: names::FIRST_TOKEN,
    help: "Time to the first token.",
    kind: Kind::Durations,
    subject: Subject::Streaming,
};

const BETWEEN_TOKENS: Metric<'_> = Metric {
    name: names::BETWEEN_TOKENS,
    help: "Time from one chunk of tokens to the next.",
    kind: GAPS,
    subject: Subject::Streaming,
};

const OUTPUT: Metric<'_> = Metric {
    name: names::OUTPUT_TOKENS,
    help: "Tokens generated.",
    kind: Kind::Counter(Write::Samples),
    subject: Subject::Streaming,
};

const INPUT: Metric<'_> = Metric {
    name: names::INPUT_TOKENS,
    help: "Tokens in prompts, cached ones included.",
    kind: Kind::Counter(Write::Samples),
    subject: Subject::Streaming,
};

const TIME_PER_TOKEN: Metric<'_> = Metric {
    name: names::TIME_PER_TOKEN,
    help: "A stream's mean time for each output token after the first.",
    kind: GAPS,
    subject: Subject::Stream,
};

const UNREADABLE: Metric<'_> = Metric {
    name: names::UNREADABLE_ANSWERS,
    help: "Answers of a language model that could not be read for tokens.",
    kind: Kind::Counter(Write::One),
    subject: Subject::Fixed(&[LabelId::ROUTE, LabelId::REASON]),
};

#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "llm"), expect(dead_code))]
pub(super) struct TokenFamilies {
    pub(super) first_token: FamilyId,
    pub(super) between_tokens: FamilyId,
    pub(super) output: FamilyId,
    pub(super) input: FamilyId,
    pub(super) time_per_token: FamilyId,
    pub(super) unreadable: FamilyId,
}

impl TokenFamilies {
    pub(super) fn declare(setup: &mut Setup, llm_routes: &[String]) -> Self {
        // Any handler may mark tokens, on any route.
        let marked = || if llm_routes.is_empty() { Use::OnDemand } else { Use::Always };
        let read = || Use::on_routes(llm_routes);
        Self {
            first_token: setup.declare(FIRST_TOKEN, marked()),
            between_tokens: setup.declare(BETWEEN_TOKENS, marked()),
            output: setup.declare(OUTPUT, marked()),
            input: setup.declare(INPUT, read()),
            time_per_token: setup.declare(TIME_PER_TOKEN, read()),
            unreadable: setup.declare(UNREADABLE, read()),
        }
    }
}
