//! The observer of a request that has tokens.

#[cfg(feature = "llm")]
use super::answer::Answer;
use super::{count::TokenCount, families::TokenFamilies, usage::Usage};
use crate::request::{End, Head, Interest, Observer, Record};
#[cfg(feature = "llm")]
use crate::{
    clock::Seconds,
    piece::Piece,
    request::{Feature, Observers},
    response::{Facts, Stop},
};

/// Has the answers on these routes read.
#[cfg(feature = "llm")]
pub(super) struct LlmRoutes {
    pub(super) routes: Vec<String>,
    pub(super) families: TokenFamilies,
}

#[cfg(feature = "llm")]
impl Feature for LlmRoutes {
    fn on_route(&self, record: &mut Record<'_>, observers: &mut Observers) {
        if record.is_open() && record.labels().is_on(&self.routes) {
            observers.find_or_add(|| Tokens::new(self.families)).answer.get_or_insert_default();
        }
    }
}

/// A request gets this with its first marked token, or on one of `llm_routes`.
pub(in crate::features) struct Tokens {
    pub(super) count: TokenCount,
    #[cfg(feature = "llm")]
    answer: Option<Box<Answer>>,
}

impl Tokens {
    pub(super) fn new(families: TokenFamilies) -> Self {
        Self {
            count: TokenCount::new(families),
            #[cfg(feature = "llm")]
            answer: None,
        }
    }

    pub(in crate::features) fn usage(&self) -> Option<Usage> {
        self.count.usage()
    }
}

impl Observer for Tokens {
    #[cfg_attr(not(feature = "llm"), expect(unused_variables))]
    fn on_head(&mut self, record: &mut Record<'_>, head: &Head<'_>) -> Interest {
        record.count_if_settled(&mut self.count.samples);
        #[cfg(feature = "llm")]
        if let Some(answer) = &mut self.answer {
            return answer.begin(record, head);
        }
        Interest::Nothing
    }

    #[cfg(feature = "llm")]
    fn on_frame(&mut self, record: &mut Record<'_>, data: &Piece<'_>) {
        if let Some(answer) = &mut self.answer {
            answer.read(record, &mut self.count, data);
        }
    }

    #[cfg(feature = "llm")]
    fn on_stop(&mut self, record: &mut Record<'_>, facts: &mut Facts, _: Seconds) {
        let Some(answer) = &mut self.answer else { return };
        if facts.stop == Stop::Whole {
            answer.finish(record, &mut self.count);
        }
        if let Some(time) = self.count.time_per_token() {
            record.add_sample(self.count.families.time_per_token, time);
        }
    }

    fn on_end(&mut self, record: &mut Record<'_>, _: &End) {
        record.add_samples(&mut self.count.samples);
    }
}
