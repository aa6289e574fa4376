//! A request's tokens: how many there were, and when they came.

use super::{families::TokenFamilies, usage::Usage};
use crate::{
    clock::{self, Seconds},
    request::{Record, Signal},
    store::Samples,
};

/// Who has counted output tokens. Each counts the same ones, so the highest count stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "llm"), expect(dead_code))]
pub(super) enum TokenSource {
    /// The handler, through `mark_tokens`.
    Handler,
    /// The events of a streamed answer, at one token each.
    Events,
    /// The `usage` in an answer, which says nothing of when the tokens came.
    Usage,
}

#[derive(Debug)]
pub(super) struct TokenCount {
    pub(super) families: TokenFamilies,
    input: u64,
    /// Indexed by [`TokenSource`].
    outputs: [u64; 3],
    first: Option<Seconds>,
    last: Option<Seconds>,
    /// The source whose tokens are timed: the first that gave any.
    timed: Option<TokenSource>,
    /// The samples that wait for the request's labels to be settled.
    pub(super) samples: Samples,
}

impl TokenCount {
    pub(super) fn new(families: TokenFamilies) -> Self {
        Self {
            families,
            input: 0,
            outputs: [0; 3],
            first: None,
            last: None,
            timed: None,
            samples: Samples::default(),
        }
    }

    /// Notes that the first token has come, unless one has before.
    pub(super) fn mark_first(&mut self, record: &mut Record<'_>) {
        if self.first.is_none() {
            self.sample_first(record, clock::now());
            record.signal(Signal::FirstToken);
            record.count_if_settled(&mut self.samples);
        }
    }

    fn sample_first(&mut self, record: &Record<'_>, now: Seconds) {
        if self.first.is_none() {
            self.first = Some(now);
            let histogram = &record.schema()[self.families.first_token];
            self.samples.add(histogram, clock::between(record.started(), now));
        }
    }

    /// Adds `count` tokens that have just come.
    pub(super) fn add_output(&mut self, record: &mut Record<'_>, source: TokenSource, count: u64) {
        let (schema, before) = (record.schema(), self.output());
        let of_source = &mut self.outputs[source as usize];
        *of_source = of_source.saturating_add(count);
        if let more @ 1.. = self.output() - before {
            self.samples.add(&schema[self.families.output], more as f64);
        }
        if source != TokenSource::Usage {
            record.signal(Signal::Token);
            if *self.timed.get_or_insert(source) == source {
                let now = clock::now();
                self.sample_first(record, now);
                if let Some(last) = self.last.replace(now) {
                    self.samples
                        .add(&schema[self.families.between_tokens], clock::between(last, now));
                }
            }
        }
        record.count_if_settled(&mut self.samples);
    }

    #[cfg(feature = "llm")]
    pub(super) fn add_input(&mut self, record: &mut Record<'_>, count: u64) {
        self.input = self.input.saturating_add(count);
        self.samples.add(&record.schema()[self.families.input], count as f64);
        record.count_if_settled(&mut self.samples);
    }

    /// The mean time of each token after the first, if they came at more than one time.
    #[cfg(feature = "llm")]
    pub(super) fn time_per_token(&self) -> Option<Seconds> {
        let span = self.last? - self.first?;
        (span > 0.0 && self.output() > 1).then(|| span / (self.output() - 1) as f64)
    }

    fn output(&self) -> u64 {
        self.outputs.into_iter().fold(0, u64::max)
    }

    pub(super) fn usage(&self) -> Option<Usage> {
        let usage = Usage { input: self.input, output: self.output(), ..Usage::default() };
        (usage != Usage::default()).then_some(usage)
    }
}
