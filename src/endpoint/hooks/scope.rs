use std::{
    cell::RefCell,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use super::failure::HookFailure;
use crate::recorder::AppRecorder;

thread_local! {
    /// The ids of the scopes that this thread is in.
    static ENTERED: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) };
}

/// Runs the code of one endpoint's hooks, with that endpoint as the thread's recorder.
#[derive(Clone)]
pub(super) struct HookScope(Arc<AppRecorder>);

impl HookScope {
    pub(super) fn new(recorder: Arc<AppRecorder>) -> Self {
        Self(recorder)
    }

    /// Runs `code` so that its `metrics` macros reach the endpoint, and catches its panic.
    pub(super) fn enter<T>(&self, code: impl FnOnce() -> T) -> Result<T, HookFailure> {
        #[cfg(feature = "metrics-024")]
        let code = || crate::recorder::bridge::with_local_recorder(&self.0, code);
        ENTERED.with_borrow_mut(|entered| entered.push(self.id()));
        let result = catch_unwind(AssertUnwindSafe(|| metrics::with_local_recorder(&self.0, code)));
        ENTERED.with_borrow_mut(Vec::pop);
        result.map_err(|_| HookFailure::Panic)
    }

    /// Whether the caller is one of this endpoint's hooks. A scrape that it makes must not run the
    /// hooks again, or it would never end.
    pub(super) fn is_entered(&self) -> bool {
        // The list is gone if the caller is the destructor of another thread-local.
        ENTERED.try_with(|entered| entered.borrow().contains(&self.id())).unwrap_or(true)
    }

    fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}
