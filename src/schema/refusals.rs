//! Counts and reports what the app recorded and the scrape does not show as it was given.

use std::{
    fmt::Display,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use crossbeam_utils::CachePadded;

use crate::util::Warnings;

/// The `reason` label of [`APP_REFUSED`](crate::names::APP_REFUSED).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Refusal {
    /// Another metric has the name.
    Name,
    /// A label name is reserved, or cannot be told from another.
    Label,
    /// The metric is past `max_app_series`.
    SeriesLimit,
    /// A sample or an increment would have made the total useless.
    Sample,
    /// Merged text is malformed or too long.
    Text,
}

impl Refusal {
    const ALL: [Self; 5] = [Self::Name, Self::Label, Self::SeriesLimit, Self::Sample, Self::Text];

    fn as_str(self) -> &'static str {
        match self {
            Self::Name => "name",
            Self::Label => "label",
            Self::SeriesLimit => "series_limit",
            Self::Sample => "sample",
            Self::Text => "text",
        }
    }
}

/// The refusals that the store has yet to add to its totals, by reason. An app may be refused on
/// every use of a metric, so they wait here and take no lock, as a request's counts wait in a shard.
///
/// Report one with [`Schema::refuse`](crate::schema::Schema::refuse).
#[derive(Debug, Default)]
pub(crate) struct Refusals(CachePadded<[AtomicU64; Refusal::ALL.len()]>);

impl Refusals {
    /// Counts a refusal, and logs `message` if it is the first for this reason and `subject`.
    pub(crate) fn report(
        &self,
        warnings: &Warnings,
        refusal: Refusal,
        subject: &str,
        message: impl Display,
    ) {
        self.0[refusal as usize].fetch_add(1, Relaxed);
        warnings.once_about_metric((refusal, subject), message);
    }

    /// Each reason that has come up since the last call, and how often.
    pub(crate) fn take(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let counts = Refusal::ALL.map(|refusal| (refusal.as_str(), &self.0[refusal as usize]));
        let pending = counts.into_iter().filter(|(_, count)| count.load(Relaxed) > 0);
        pending.map(|(reason, count)| (reason, count.swap(0, Relaxed)))
    }
}
