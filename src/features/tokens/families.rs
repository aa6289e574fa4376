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

const CACHE_READ: Metric<'_> = Metric {
    name: names::CACHE_READ_TOKENS,
    help: "Tokens in prompts that a cache gave.",
    kind: Kind::Counter(Write::Samples),
    subject: Subject::Streaming,
};

const CACHE_WRITE: Metric<'_> = Metric {
    name: names::CACHE_WRITE_TOKENS,
    help: "Tokens in prompts that were written to a cache.",
    kind: Kind::Counter(Write::Samples),
    subject: Subject::Streaming,
};

const REASONING: Metric<'_> = Metric {
    name: names::REASONING_TOKENS,
    help: "Generated tokens that were reasoning.",
    kind: Kind::Counter(Write::Samples),
    subject: Subject::Streaming,
};

const ANSWERS: Metric<'_> = Metric {
    name: names::ANSWERS,
    help: "Answers of a language model, by why it stopped.",
    kind: Kind::Counter(Write::One),
    subject: Subject::Answer,
};

const UNREADABLE: Metric<'_> = Metric {
    name: names::UNREADABLE_ANSWERS,
    help: "Answers of a language model that could not be read for tokens.",
    kind: Kind::Counter(Write::One),
    subject: Subject::Fixed(&[LabelId::CLIENT, LabelId::ROUTE, LabelId::REASON]),
};

/// The families that a model's answer is counted in, on one side: served or outbound.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(not(feature = "llm"), expect(dead_code))]
pub(crate) struct AnswerFamilies {
    pub(super) first_token: FamilyId,
    pub(super) output: FamilyId,
    pub(super) input: FamilyId,
    pub(super) time_per_token: FamilyId,
    pub(super) cache_read: FamilyId,
    pub(super) cache_write: FamilyId,
    pub(super) reasoning: FamilyId,
    pub(super) answers: FamilyId,
    /// The same on both sides.
    pub(super) unreadable: FamilyId,
}

#[cfg(feature = "llm")]
impl AnswerFamilies {
    pub(super) fn mask(self) -> crate::schema::FamilyMask {
        crate::schema::FamilyMask::of(&[
            self.first_token,
            self.output,
            self.input,
            self.time_per_token,
            self.cache_read,
            self.cache_write,
            self.reasoning,
            self.answers,
            self.unreadable,
        ])
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct TokenFamilies {
    pub(super) between_tokens: FamilyId,
    pub(super) served: AnswerFamilies,
    #[cfg_attr(not(feature = "llm"), expect(dead_code))]
    pub(super) outbound: AnswerFamilies,
}

impl TokenFamilies {
    pub(super) fn declare(setup: &mut Setup, llm_routes: &[String]) -> Self {
        // Any handler may mark tokens, on any route, and any client may call a model.
        let on_demand = || if llm_routes.is_empty() { Use::OnDemand } else { Use::Always };
        let read = || Use::on_routes(llm_routes);
        let first_token = setup.declare(FIRST_TOKEN, on_demand());
        let between_tokens = setup.declare(BETWEEN_TOKENS, on_demand());
        let served = AnswerFamilies {
            first_token,
            output: setup.declare(OUTPUT, on_demand()),
            input: setup.declare(INPUT, read()),
            time_per_token: setup.declare(TIME_PER_TOKEN, read()),
            cache_read: setup.declare(CACHE_READ, read()),
            cache_write: setup.declare(CACHE_WRITE, read()),
            reasoning: setup.declare(REASONING, read()),
            answers: setup.declare(ANSWERS, read()),
            unreadable: setup.declare(UNREADABLE, on_demand()),
        };
        let mut of_calls = |name, served: Metric<'static>| {
            let is_answers = served.subject == Subject::Answer;
            let subject = if is_answers { Subject::CallAnswer } else { Subject::CallTokens };
            setup.declare(Metric { name, subject, ..served }, Use::OnDemand)
        };
        let outbound = AnswerFamilies {
            first_token: of_calls(names::CLIENT_FIRST_TOKEN, FIRST_TOKEN),
            output: of_calls(names::CLIENT_OUTPUT_TOKENS, OUTPUT),
            input: of_calls(names::CLIENT_INPUT_TOKENS, INPUT),
            time_per_token: of_calls(names::CLIENT_TIME_PER_TOKEN, TIME_PER_TOKEN),
            cache_read: of_calls(names::CLIENT_CACHE_READ_TOKENS, CACHE_READ),
            cache_write: of_calls(names::CLIENT_CACHE_WRITE_TOKENS, CACHE_WRITE),
            reasoning: of_calls(names::CLIENT_REASONING_TOKENS, REASONING),
            answers: of_calls(names::CLIENT_ANSWERS, ANSWERS),
            unreadable: served.unreadable,
        };
        Self { between_tokens, served, outbound }
    }
}
