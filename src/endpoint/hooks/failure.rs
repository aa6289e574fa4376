//! How a hook can fail, and how a warning names the hook.

use std::{fmt, panic::Location};

/// The builder's call that added a hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct HookSite {
    pub(super) setter: &'static str,
    pub(super) location: &'static Location<'static>,
}

impl fmt::Display for HookSite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the `{}` hook at {}", self.setter, self.location)
    }
}

/// Why a scrape went on without a hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum HookFailure {
    Panic,
    Timeout,
    NoThread,
}

impl HookFailure {
    /// The `reason` label of [`HOOK_FAILURES`](crate::names::HOOK_FAILURES), and the warning.
    pub(super) fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Panic => (
                "panic",
                "panicked, so what it records may be stale or missing. The panic's own message \
                 says why. A hook that calls `Handle::current()` has a runtime only with \
                 `before_scrape_async`",
            ),
            Self::Timeout => (
                "timeout",
                "had not returned when its scraper left, or when the scrape's time was up (at most \
                 5 s for hooks), so what it records may be stale or missing. Give what it waits for \
                 a timeout, or move slow work to a task",
            ),
            Self::NoThread => {
                ("no_thread", "could not be given a thread. Raise the process's limit on threads")
            }
        }
    }
}
