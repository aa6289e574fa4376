//! A hook that is a plain function. It runs once at a time, and under no lock.

use std::{
    mem,
    sync::{Arc, Condvar, Mutex, PoisonError},
    time::Instant,
};

use super::{
    failure::{HookFailure, HookSite},
    scope::HookScope,
};
use crate::lock::lock;

/// Returns the text to merge, if it is a hook of `merge_text`.
type BlockingFn = Box<dyn FnMut() -> Option<String> + Send>;

enum Availability {
    Idle(BlockingFn),
    /// A scrape has the function, and waits for it until this deadline.
    Lent(Instant),
}

pub(super) struct BlockingHook {
    pub(super) site: HookSite,
    availability: Mutex<Availability>,
    returned: Condvar,
}

impl BlockingHook {
    pub(super) fn new(site: HookSite, function: BlockingFn) -> Arc<Self> {
        let availability = Mutex::new(Availability::Idle(function));
        Arc::new(Self { site, availability, returned: Condvar::new() })
    }

    /// Takes the function out for one call. If another scrape has it, this waits no longer than
    /// that scrape does, so a hook that never returns delays only the first.
    pub(super) fn lend(self: &Arc<Self>, deadline: Instant) -> Result<Loan, HookFailure> {
        let mut availability = lock(&self.availability);
        loop {
            let due = match mem::replace(&mut *availability, Availability::Lent(deadline)) {
                Availability::Idle(function) => {
                    return Ok(Loan { hook: Arc::clone(self), function: Some(function) });
                }
                Availability::Lent(due) => due,
            };
            *availability = Availability::Lent(due);
            let time_left = due.min(deadline).checked_duration_since(Instant::now());
            let woken =
                self.returned.wait_timeout(availability, time_left.ok_or(HookFailure::Timeout)?);
            availability = woken.unwrap_or_else(PoisonError::into_inner).0;
        }
    }
}

/// A hook's function, which goes back to the hook when this is dropped.
pub(super) struct Loan {
    hook: Arc<BlockingHook>,
    function: Option<BlockingFn>,
}

impl Loan {
    pub(super) fn call(mut self, scope: &HookScope) -> Result<Option<String>, HookFailure> {
        scope.enter(|| self.function.as_mut().and_then(|function| function()))
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if let Some(function) = self.function.take() {
            *lock(&self.hook.availability) = Availability::Idle(function);
            self.hook.returned.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{panic::Location, thread, time::Duration};

    use super::*;

    fn hook() -> Arc<BlockingHook> {
        BlockingHook::new(HookSite { setter: "", location: Location::caller() }, Box::new(|| None))
    }

    fn in_a_day() -> Instant {
        Instant::now() + Duration::from_secs(86_400)
    }

    #[test]
    fn nobody_waits_for_an_overdue_hook_and_it_runs_again_once_it_returns() {
        let hook = hook();
        let overdue = hook.lend(Instant::now()).unwrap();
        assert_eq!(hook.lend(in_a_day()).err(), Some(HookFailure::Timeout));
        drop(overdue);
        assert!(hook.lend(Instant::now()).is_ok());
    }

    #[test]
    fn a_second_scrape_waits_for_its_turn_until_its_own_deadline() {
        let hook = hook();
        let first = hook.lend(in_a_day()).unwrap();
        assert_eq!(hook.lend(Instant::now()).err(), Some(HookFailure::Timeout));
        let second = thread::spawn(move || hook.lend(in_a_day()).is_ok());
        drop(first);
        assert!(second.join().unwrap());
    }
}
