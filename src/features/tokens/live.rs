//! The samples that a served request's tokens give while it is open.

use super::families::TokenFamilies;
use crate::{
    clock::{self, Seconds},
    request::Record,
    store::Samples,
};

/// Who has seen a chunk of tokens. Both may see the same ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Witness {
    /// Through `mark_tokens`.
    Handler,
    /// As an event of a streamed answer.
    #[cfg(feature = "llm")]
    Reader,
}

#[derive(Debug)]
pub(super) struct LiveSamples {
    families: TokenFamilies,
    has_first: bool,
    /// The first witness, who alone is timed, and when it last saw tokens.
    last: Option<(Witness, Seconds)>,
    /// They wait here for the request's labels to be settled.
    pub(super) samples: Samples,
}

impl LiveSamples {
    pub(super) fn new(families: TokenFamilies) -> Self {
        Self { families, has_first: false, last: None, samples: Samples::default() }
    }

    /// Notes that the first token has come, and returns whether that is news.
    pub(super) fn time_first(&mut self, record: &Record<'_>, now: Seconds) -> bool {
        let is_news = !std::mem::replace(&mut self.has_first, true);
        if is_news {
            let histogram = &record.schema()[self.families.served.first_token];
            self.samples.add(histogram, clock::between(record.started(), now));
        }
        is_news
    }

    /// Notes that `witness` has seen a chunk of tokens.
    pub(super) fn time_chunk(&mut self, record: &Record<'_>, witness: Witness, now: Seconds) {
        match self.last {
            None => _ = self.time_first(record, now),
            Some((timed, last)) if timed == witness => {
                let histogram = &record.schema()[self.families.between_tokens];
                self.samples.add(histogram, clock::between(last, now));
            }
            Some(_) => return,
        }
        self.last = Some((witness, now));
    }

    pub(super) fn add_output(&mut self, record: &Record<'_>, count: u64) {
        if count > 0 {
            self.samples.add(&record.schema()[self.families.served.output], count as f64);
        }
    }
}
