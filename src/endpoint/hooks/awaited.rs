//! A hook that is awaited in the scraper's task, on any runtime.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::{Mutex, PoisonError},
    task::Poll,
    time::{Duration, Instant},
};

use futures_timer::Delay;

use super::{GRACE, HookFailure, HookSite, scope::HookScope};
use crate::lock::lock;

/// A late future is dropped, so only another try shows whether the hook still hangs. For this long
/// those tries get [`GRACE`], and then one gets the full time again.
const PROBATION: Duration = Duration::from_secs(60);

type AsyncFn = Box<dyn Fn() -> Pin<Box<dyn Future<Output = ()> + Send>> + Send + Sync>;

pub(super) struct AsyncHook {
    pub(super) site: HookSite,
    function: AsyncFn,
    /// When the hook's probation ends, if it has not been on time since that began.
    probation: Mutex<Option<Instant>>,
}

impl AsyncHook {
    pub(super) fn new(site: HookSite, function: AsyncFn) -> Self {
        Self { site, function, probation: Mutex::default() }
    }

    pub(super) async fn run(
        &self,
        scope: &HookScope,
        deadline: Instant,
        report: impl Fn(HookFailure),
    ) {
        let mut run = HookRun { hook: self, start: Instant::now(), result: None, report };
        run.result = Some(self.call(scope, self.time_allowed(run.start, deadline)).await);
    }

    async fn call(&self, scope: &HookScope, time_allowed: Duration) -> Result<(), HookFailure> {
        let mut timer = pin!(Delay::new(time_allowed));
        // The mutex is never locked. It keeps the future of a scrape `Sync`.
        let mut future = Mutex::new(scope.enter(&self.function)?);
        let result = poll_fn(|context| {
            let future = future.get_mut().unwrap_or_else(PoisonError::into_inner);
            match scope.enter(|| future.as_mut().poll(context))? {
                Poll::Ready(()) => Poll::Ready(Ok(())),
                Poll::Pending => timer.as_mut().poll(context).map(|()| Err(HookFailure::Timeout)),
            }
        })
        .await;
        // The future's destructors are the app's code too.
        result.and(scope.enter(|| drop(future)))
    }

    fn time_allowed(&self, start: Instant, deadline: Instant) -> Duration {
        let is_on_probation = lock(&self.probation).is_some_and(|end| start < end);
        if is_on_probation { GRACE } else { deadline.saturating_duration_since(start) }
    }

    /// Notes how the run that began at `start` went.
    fn note(&self, start: Instant, was_late: bool) {
        let mut probation = lock(&self.probation);
        let end = probation.filter(|end| start < *end).unwrap_or(start + PROBATION);
        *probation = was_late.then_some(end);
    }
}

/// One run of a hook. It reports when it is dropped, since a scraper may give up before it ends.
struct HookRun<'h, R: Fn(HookFailure)> {
    hook: &'h AsyncHook,
    start: Instant,
    result: Option<Result<(), HookFailure>>,
    report: R,
}

impl<R: Fn(HookFailure)> Drop for HookRun<'_, R> {
    fn drop(&mut self) {
        let given_up = (self.start.elapsed() > GRACE).then_some(Err(HookFailure::Timeout));
        if let Some(result) = self.result.or(given_up) {
            self.hook.note(self.start, result == Err(HookFailure::Timeout));
            result.unwrap_or_else(&self.report);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::panic::Location;

    use super::{super::TIME_LIMIT, *};

    #[test]
    fn a_late_hook_gets_the_full_time_once_a_minute_until_it_is_on_time() {
        let site = HookSite { setter: "", location: Location::caller() };
        let (hook, origin) =
            (AsyncHook::new(site, Box::new(|| Box::pin(async {}))), Instant::now());
        for (second, allowed, is_late) in [
            (0, TIME_LIMIT, true),
            (15, GRACE, true),
            (59, GRACE, true),
            (60, TIME_LIMIT, true),
            (75, GRACE, false),
            (90, TIME_LIMIT, false),
        ] {
            let start = origin + Duration::from_secs(second);
            assert_eq!(hook.time_allowed(start, start + TIME_LIMIT), allowed, "at {second} s");
            hook.note(start, is_late);
        }
    }
}
