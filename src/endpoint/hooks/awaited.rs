//! A hook that is awaited in the scraper's task, on any runtime.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    sync::{Mutex, PoisonError},
    task::Poll,
    time::Instant,
};

use futures_timer::Delay;

use super::{
    failure::{HookFailure, HookSite},
    scope::HookScope,
    time_limit::GRACE,
};

type AsyncFn = Box<dyn Fn() -> Pin<Box<dyn Future<Output = ()> + Send>> + Send + Sync>;

pub(super) struct AsyncHook {
    pub(super) site: HookSite,
    pub(super) function: AsyncFn,
}

impl AsyncHook {
    /// Awaits the hook until `deadline`, and calls `report` if it fails.
    pub(super) async fn run(
        &self,
        scope: &HookScope,
        deadline: Instant,
        report: impl Fn(HookFailure),
    ) {
        let mut run = HookRun { start: Instant::now(), result: None, report };
        run.result = Some(self.call(scope, deadline).await);
    }

    async fn call(&self, scope: &HookScope, deadline: Instant) -> Result<(), HookFailure> {
        let mut timer = pin!(Delay::new(deadline.saturating_duration_since(Instant::now())));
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
}

/// One run of a hook. It reports when it is dropped, since a scraper may give up before it ends.
struct HookRun<R: Fn(HookFailure)> {
    start: Instant,
    result: Option<Result<(), HookFailure>>,
    report: R,
}

impl<R: Fn(HookFailure)> Drop for HookRun<R> {
    fn drop(&mut self) {
        match self.result {
            Some(Err(failure)) => (self.report)(failure),
            // A scraper that hangs up sooner than this says nothing about the hook.
            None if self.start.elapsed() > GRACE => (self.report)(HookFailure::Timeout),
            Some(Ok(())) | None => {}
        }
    }
}
