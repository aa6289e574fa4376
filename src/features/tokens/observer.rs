//! The observer of a served request that has tokens.

#[cfg(feature = "llm")]
use super::answer::Answer;
use super::{TokenTotals, families::TokenFamilies};
use crate::{
    request::{End, Facts, Head, Interest, Observer, Record, Signal},
    store::Samples,
    util::clock::{self, Seconds},
    wire::Usage,
};
#[cfg(feature = "llm")]
use crate::{
    request::{Feature, Observers},
    schema::MethodLabel,
    wire::Piece,
};

/// Has the answers to the POSTs on these routes read.
#[cfg(feature = "llm")]
pub(super) struct LlmRoutes {
    pub(super) routes: Vec<String>,
    pub(super) families: TokenFamilies,
}

#[cfg(feature = "llm")]
impl Feature for LlmRoutes {
    fn on_route(&self, record: &mut Record<'_>, observers: &mut Observers) {
        if record.method() == MethodLabel::POST
            && record.labels().is_on(&self.routes)
            && record.is_open()
        {
            let tokens = observers.find_or_add(|| Tokens::new(self.families));
            tokens.answer.get_or_insert_with(|| Box::new(Answer::new(self.families.served)));
        }
    }
}

/// A request gets this with its first marked token, or on one of `llm_routes`.
pub(in crate::features) struct Tokens {
    live: LiveSamples,
    /// The tokens that the handler has marked.
    marked: u64,
    /// The output tokens that have been given to the counter.
    counted: u64,
    /// `Some` from the start of a request on one of `llm_routes` to its end. Marked tokens are not
    /// counted in that time, because the answer's usage overrides them.
    #[cfg(feature = "llm")]
    answer: Option<Box<Answer>>,
    totals: TokenTotals,
}

impl Tokens {
    pub(super) fn new(families: TokenFamilies) -> Self {
        Self {
            live: LiveSamples::new(families),
            marked: 0,
            counted: 0,
            #[cfg(feature = "llm")]
            answer: None,
            totals: TokenTotals::default(),
        }
    }

    pub(super) fn mark_first(&mut self, record: &mut Record<'_>) {
        if self.live.time_first(record, clock::now()) {
            record.signal(Signal::FirstToken);
            record.count_if_settled(&mut self.live.samples);
        }
    }

    pub(super) fn mark(&mut self, record: &mut Record<'_>, count: u64) {
        self.marked = self.marked.saturating_add(count);
        self.live.time_chunk(record, SeenBy::Handler, clock::now());
        record.signal(Signal::Token);
        #[cfg(feature = "llm")]
        if self.answer.is_some() {
            return record.count_if_settled(&mut self.live.samples);
        }
        self.count_output(record, self.marked);
        record.count_if_settled(&mut self.live.samples);
    }

    /// Raises the request's count of output tokens to `total`.
    fn count_output(&mut self, record: &Record<'_>, total: u64) {
        self.live.add_output(record, total.saturating_sub(self.counted));
        self.counted = self.counted.max(total);
    }

    /// What the request's tokens came to, once it has ended.
    pub(in crate::features) fn take_totals(&mut self) -> TokenTotals {
        std::mem::take(&mut self.totals)
    }
}

impl Observer for Tokens {
    #[cfg_attr(not(feature = "llm"), expect(unused_variables))]
    fn on_head(&mut self, record: &mut Record<'_>, head: &Head<'_>) -> Interest {
        record.count_if_settled(&mut self.live.samples);
        #[cfg(feature = "llm")]
        if let Some(answer) = &mut self.answer {
            return answer.begin(record, head);
        }
        Interest::Nothing
    }

    #[cfg(feature = "llm")]
    fn on_frame(&mut self, record: &mut Record<'_>, data: &Piece<'_>) {
        if let Some(answer) = &mut self.answer {
            answer.read(record, data, |record, now| {
                self.live.time_chunk(record, SeenBy::Reader, now)
            });
            record.count_if_settled(&mut self.live.samples);
        }
    }

    #[cfg_attr(not(feature = "llm"), expect(unused_variables))]
    fn on_stop(&mut self, record: &mut Record<'_>, facts: &mut Facts, _: Seconds) {
        self.totals.usage =
            (self.marked > 0).then(|| Usage { output: self.marked, ..Usage::default() });
        #[cfg(feature = "llm")]
        if let Some(mut answer) = self.answer.take() {
            answer.stop(record, facts, |record, now| {
                self.live.time_chunk(record, SeenBy::Reader, now)
            });
            self.totals = answer.count(record, self.marked);
            answer.count_all_but_output(record);
        }
        if let Some(usage) = &mut self.totals.usage {
            // Tokens that were counted before the request came to one of `llm_routes` stay counted.
            usage.output = usage.output.max(self.counted);
            let output = usage.output;
            self.count_output(record, output);
        }
        // Only what is marked from now on can add to that.
        self.marked = self.marked.min(self.counted);
    }

    fn on_end(&mut self, record: &mut Record<'_>, _: &End) {
        record.add_samples(&mut self.live.samples);
    }
}

/// Who has seen a chunk of tokens. Both may see the same ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum SeenBy {
    /// Through `mark_tokens`.
    Handler,
    /// As an event of a streamed answer.
    #[cfg(feature = "llm")]
    Reader,
}

/// The samples that a request's tokens give while it is open.
#[derive(Debug)]
struct LiveSamples {
    families: TokenFamilies,
    has_first: bool,
    /// Whoever saw tokens first, who alone is timed, and when it last saw some.
    last: Option<(SeenBy, Seconds)>,
    /// They wait here for the request's labels to be settled.
    samples: Samples,
}

impl LiveSamples {
    fn new(families: TokenFamilies) -> Self {
        Self { families, has_first: false, last: None, samples: Samples::default() }
    }

    /// Notes that the first token has come, and returns whether that is news.
    fn time_first(&mut self, record: &Record<'_>, now: Seconds) -> bool {
        let is_news = !std::mem::replace(&mut self.has_first, true);
        if is_news {
            let histogram = &record.schema()[self.families.served.first_token];
            self.samples.add(histogram, clock::between(record.started(), now));
        }
        is_news
    }

    /// Notes that a chunk of tokens has come.
    fn time_chunk(&mut self, record: &Record<'_>, seen_by: SeenBy, now: Seconds) {
        match self.last {
            None => _ = self.time_first(record, now),
            Some((timed, last)) if timed == seen_by => {
                let histogram = &record.schema()[self.families.between_tokens];
                self.samples.add(histogram, clock::between(last, now));
            }
            Some(_) => return,
        }
        self.last = Some((seen_by, now));
    }

    fn add_output(&mut self, record: &Record<'_>, count: u64) {
        if count > 0 {
            self.samples.add(&record.schema()[self.families.served.output], count as f64);
        }
    }
}
