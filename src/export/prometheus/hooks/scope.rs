//! What surrounds the code of a hook: the recorder that it reaches, and the report of its failure.

use std::{
    cell::RefCell,
    fmt,
    panic::{AssertUnwindSafe, Location, catch_unwind},
    sync::Arc,
};

use crate::{export::prometheus::recorder::AppRecorder, meter::Meter};

thread_local! {
    /// The ids of the scopes that this thread is in.
    static ENTERED: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

/// Runs the code of one endpoint's hooks, with that endpoint as the thread's recorder.
#[derive(Clone)]
pub(super) struct HookScope {
    pub(super) recorder: Arc<AppRecorder>,
    pub(super) meter: Meter,
}

impl HookScope {
    /// Runs `code` so that its `metrics` macros reach the endpoint, and catches its panic.
    pub(super) fn enter<T>(&self, code: impl FnOnce() -> T) -> Result<T, HookFailure> {
        #[cfg(feature = "metrics-024")]
        let code = || {
            crate::export::prometheus::recorder::bridge::with_local_recorder(&self.recorder, code)
        };
        let code = || metrics::with_local_recorder(&self.recorder, code);
        ENTERED.with_borrow_mut(|entered| entered.push(self.id()));
        let result = catch_unwind(AssertUnwindSafe(code));
        ENTERED.with_borrow_mut(Vec::pop);
        result.map_err(|_| HookFailure::Panic)
    }

    /// Whether the caller is one of this endpoint's hooks. A scrape that it makes must not run the
    /// hooks again, or it would never end.
    pub(super) fn is_entered(&self) -> bool {
        // The list is gone if the caller is the destructor of another thread-local.
        ENTERED.try_with(|entered| entered.borrow().contains(&self.id())).unwrap_or(true)
    }

    /// Tells this endpoint from any other.
    pub(super) fn id(&self) -> usize {
        Arc::as_ptr(&self.recorder).addr()
    }

    /// Counts a failure, and logs the first of its kind for each hook.
    pub(super) fn report(&self, site: HookSite, failure: HookFailure) {
        let (reason, advice) = failure.describe();
        let store = &self.meter.shared().store;
        store.count_hook_failure(reason);
        store.schema.warnings.once((site, failure), format_args!("{site} {advice}"));
    }
}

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
    fn describe(self) -> (&'static str, &'static str) {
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
