//! Counts and reports what the app recorded and the scrape does not show as it was given.

use std::{fmt::Display, hash::BuildHasher, sync::Mutex};

use foldhash::{HashSet, fast::FixedState};

use crate::{lock::lock, reason_counts::ReasonCounts, warnings::Warnings};

/// The most warnings about refusals. It leaves some of a meter's warnings for other mistakes, even
/// in an app that makes up metric names as it runs.
const MAX_WARNINGS: usize = 24;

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

/// One meter's refusals. Report one with [`Schema::refuse`](crate::schema::Schema::refuse).
#[derive(Debug, Default)]
pub(crate) struct Refusals {
    pub(crate) counts: ReasonCounts,
    /// The hashes of the reasons and subjects that have had their warning.
    told: Mutex<HashSet<u64>>,
}

impl Refusals {
    /// Counts a refusal, and logs `message` if it is the first for this reason and `subject`.
    pub(crate) fn report(
        &self,
        warnings: &Warnings,
        refusal: Refusal,
        subject: &str,
        message: impl Display,
    ) {
        self.counts.add(refusal.as_str());
        let mistake = FixedState::default().hash_one((refusal, subject));
        let mut told = lock(&self.told);
        let is_new = told.len() < MAX_WARNINGS && told.insert(mistake);
        drop(told);
        if is_new {
            warnings.once(mistake, message);
        }
    }
}
