//! A request's output tokens: how many there were, and when they came.

use crate::{
    clock::{self, Seconds},
    schema::{FamilyId, Schema},
    store::Samples,
};

/// Who has counted output tokens. Each counts the same ones, so the highest count stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(not(feature = "llm"), expect(dead_code))]
pub(crate) enum TokenSource {
    /// The handler, through `mark_tokens`.
    Handler,
    /// The events of a streamed answer, at one token each.
    Events,
    /// The `usage` in an answer, which says nothing of when the tokens came.
    Usage,
}

#[derive(Debug, Default)]
pub(super) struct Tokens {
    /// Indexed by [`TokenSource`].
    counts: [u64; 3],
    /// Any tokens have been counted, of the input or the output.
    has_counts: bool,
    first: Option<Seconds>,
    last: Option<Seconds>,
    is_first_sampled: bool,
    /// The source whose tokens are timed: the first that gave any.
    timed: Option<TokenSource>,
    /// The samples that have not reached the store yet.
    pub(super) samples: Samples,
}

impl Tokens {
    /// Makes it as new, but keeps the buffers.
    #[inline]
    pub(super) fn clear(&mut self) {
        (self.counts, self.first, self.last, self.is_first_sampled) = ([0; 3], None, None, false);
        (self.timed, self.has_counts) = (None, false);
        self.samples.clear();
    }

    #[inline]
    pub(super) fn are_any(&self) -> bool {
        self.first.is_some() || self.has_counts
    }

    /// Notes the time of the first token, and returns whether this was it.
    pub(super) fn mark_first(&mut self, now: Seconds) -> bool {
        let is_first = self.first.is_none();
        self.first.get_or_insert(now);
        is_first
    }

    /// Samples the time to the first token, if there has been one and it has no sample yet.
    pub(super) fn sample_first(&mut self, started: Seconds) {
        if let Some(first) = self.first.filter(|_| !self.is_first_sampled) {
            self.samples.set(FamilyId::FIRST_TOKEN, clock::between(started, first));
            self.is_first_sampled = true;
        }
    }

    /// Adds `count` tokens that came `now`, in a request that `started` then.
    pub(super) fn add(
        &mut self,
        schema: &Schema,
        (source, count): (TokenSource, u64),
        started: Seconds,
        now: Seconds,
    ) {
        let before = self.total();
        self.has_counts = true;
        self.counts[source as usize] = self.counts[source as usize].saturating_add(count);
        if let more @ 1.. = self.total() - before {
            self.samples.add(&schema[FamilyId::OUTPUT_TOKENS], more as f64);
        }
        if source != TokenSource::Usage && *self.timed.get_or_insert(source) == source {
            self.mark_first(now);
            self.sample_first(started);
            if let Some(last) = self.last.replace(now) {
                self.samples.add(&schema[FamilyId::BETWEEN_TOKENS], clock::between(last, now));
            }
        }
    }

    #[cfg(feature = "llm")]
    pub(super) fn add_input(&mut self, schema: &Schema, count: u64) {
        self.has_counts = true;
        self.samples.add(&schema[FamilyId::INPUT_TOKENS], count as f64);
    }

    /// The mean time of each token after the first, if they came at more than one time.
    pub(super) fn time_per_token(&self) -> Option<Seconds> {
        let span = self.last? - self.first?;
        (span > 0.0 && self.total() > 1).then(|| span / (self.total() - 1) as f64)
    }

    fn total(&self) -> u64 {
        self.counts.into_iter().fold(0, u64::max)
    }
}
