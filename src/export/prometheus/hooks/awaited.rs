//! A hook that is awaited in the scraper's task, on any runtime.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::{Mutex, PoisonError},
    task::Poll,
    time::Duration,
};

use futures_timer::Delay;

use super::scope::{HookFailure, HookScope, HookSite};

type AsyncFn = Box<dyn Fn() -> Pin<Box<dyn Future<Output = ()> + Send>> + Send + Sync>;

pub(super) struct AsyncHook {
    pub(super) site: HookSite,
    pub(super) function: AsyncFn,
}

impl AsyncHook {
    /// Awaits the hook for at most `time`, and then drops its future.
    pub(super) async fn call(&self, scope: &HookScope, time: Duration) -> Result<(), HookFailure> {
        let mut timer = Delay::new(time);
        // The mutex is never locked. It keeps the future of a scrape `Sync`.
        let mut future = Mutex::new(scope.enter(&self.function)?);
        let hook = poll_fn(|context| {
            let future = future.get_mut().unwrap_or_else(PoisonError::into_inner);
            scope.enter(|| future.as_mut().poll(context))?.map(Ok)
        });
        let result = until(&mut timer, hook).await.and_then(|polled| polled);
        // The future's destructors are the app's code too.
        result.and(scope.enter(|| drop(future)))
    }
}

/// Awaits `future`, unless `timer` goes off first.
pub(super) async fn until<F: Future + Unpin>(
    timer: &mut Delay,
    mut future: F,
) -> Result<F::Output, HookFailure> {
    poll_fn(|context| match Pin::new(&mut future).poll(context) {
        Poll::Ready(output) => Poll::Ready(Ok(output)),
        Poll::Pending => Pin::new(&mut *timer).poll(context).map(|()| Err(HookFailure::Timeout)),
    })
    .await
}
