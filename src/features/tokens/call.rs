//! The outbound calls of a client that calls a model.

use super::{
    answer::Answer,
    families::{AnswerFamilies, TokenFamilies},
};
use crate::{
    request::{Facts, Head, Interest, Observer, Observers, Record},
    schema::{FamilyId, Schema, clashes},
    source::{Rank, json::Scanner},
    util::clock::{self, Seconds},
    wire::Piece,
};

/// Where a call's `model` may come from. The first that has a value gives it.
#[derive(Clone, Copy)]
enum ModelSource {
    Path,
    Request,
    Answer,
}

/// Has the answers to a client's calls read.
#[derive(Clone, Copy)]
pub(crate) struct ModelCalls(AnswerFamilies);

impl ModelCalls {
    /// `None`, with a warning, if the app has taken a name that the calls' metrics need.
    pub(crate) fn new(schema: &Schema) -> Option<Self> {
        let families = schema.ids::<TokenFamilies>().outbound;
        if let Err(error) = clashes::check(schema, families.mask()) {
            let warning = format!("`llm()` has no effect: {error}");
            schema.warnings.once(&warning, &warning);
            return None;
        }
        if schema.labels.model.is_none() {
            let warning = "the calls of an `llm()` client do not get their `model`, because a \
                           default or renamed label has that name, or there are over 14 dynamic labels";
            schema.warnings.once(warning, warning);
        }
        Some(Self(families))
    }

    /// A call has started. Its template may have given a model, and its body may be in memory.
    pub(crate) fn start(
        self,
        record: &mut Record<'_>,
        observers: &mut Observers,
        model_in_path: Option<&[u8]>,
        body: Option<&[u8]>,
    ) {
        if let Some(model) = model_in_path {
            offer_model(record, ModelSource::Path, model);
        } else if let Some(body) = body {
            let limits = record.schema().limits;
            let mut scanner = Scanner::new(limits.json_bytes, limits.kept_bytes());
            let field = scanner.want("model".into(), false);
            scanner.feed(&Piece::of(&body));
            if let Some(Ok(model)) = scanner.value(field) {
                offer_model(record, ModelSource::Request, model.as_bytes());
            }
        }
        observers.add(ModelCall {
            families: self.0,
            answer: Answer::new(self.0),
            first_token: None,
            counting: Counting::WithEstimates,
        });
    }
}

fn offer_model(record: &mut Record<'_>, source: ModelSource, model: &[u8]) {
    let schema = record.schema();
    if let Some(label) = schema.labels.model {
        let rank = Rank::of_source(source as usize);
        record.labels_mut().offer(label, rank, model, schema.limits.kept_bytes());
    }
}

/// The observer of one call. All its samples wait for the end, since the answer may name the model.
struct ModelCall {
    families: AnswerFamilies,
    answer: Answer,
    first_token: Option<Seconds>,
    counting: Counting,
}

/// How a call's tokens are counted.
#[derive(Clone, Copy)]
#[cfg_attr(not(feature = "opentelemetry"), expect(dead_code))]
pub(crate) enum Counting {
    /// Output that the answer does not report is estimated from its events.
    WithEstimates,
    /// Only what the answer reports counts.
    AsReported,
    /// The reported input, or else 0, is a sample of this histogram. No counter has the call.
    InputInto(FamilyId),
}

/// Changes how the tokens of a call that has just started are counted.
#[cfg(feature = "opentelemetry")]
pub(crate) fn set_counting(observers: &mut Observers, counting: Counting) {
    if let Some(call) = observers.find::<ModelCall>() {
        call.counting = counting;
    }
}

impl ModelCall {
    fn count_tokens(&self, record: &mut Record<'_>, estimated_output: u64) {
        let reported = self.answer.reported();
        let output = match self.counting {
            Counting::WithEstimates => estimated_output,
            Counting::AsReported => reported.output,
            Counting::InputInto(family) => return record.add_sample(family, reported.input as f64),
        };
        self.answer.count_all_but_output(record);
        if output > 0 {
            record.add_sample(self.families.output, output as f64);
        }
    }
}

impl Observer for ModelCall {
    fn on_head(&mut self, record: &mut Record<'_>, head: &Head<'_>) -> Interest {
        self.answer.begin(record, head)
    }

    fn on_frame(&mut self, record: &mut Record<'_>, data: &Piece<'_>) {
        self.answer.read(record, data, |_, now| _ = self.first_token.get_or_insert(now));
    }

    fn on_stop(&mut self, record: &mut Record<'_>, facts: &mut Facts, _: Seconds) {
        self.answer.stop(record, facts, |_, now| _ = self.first_token.get_or_insert(now));
        let totals = self.answer.count(record, 0);
        self.count_tokens(record, totals.usage.unwrap_or_default().output);
        match self.first_token {
            Some(first) => record
                .add_sample(self.families.first_token, clock::between(record.started(), first)),
            // A caller that drops the call now has had no answer.
            None => {
                facts.waited.lacks_first_token =
                    facts.status.is_some_and(|status| status.is_success())
            }
        }
        if let Some(model) = totals.model {
            offer_model(record, ModelSource::Answer, model.as_bytes());
        }
    }
}
