//! The app's code that runs before a scrape: `before_scrape`, `before_scrape_async` and
//! `merge_text`. A hook that panics or is late is counted, and the scrape goes on without it.
//!
//! Each scrape waits for the hooks by itself, before it joins the queue to be rendered. So each has
//! its own deadline, and none is held up by another's.

mod blocking;
mod deadline;
mod scope;

use std::{
    future::poll_fn,
    panic::Location,
    pin::Pin,
    sync::{Arc, Mutex, PoisonError},
    task::Poll,
    time::Duration,
};

use futures_timer::Delay;
use http::HeaderMap;

use self::{
    blocking::{BlockingHook, HeldText},
    deadline::{Deadline, GRACE},
    scope::{HookFailure, HookScope, HookSite},
};
use super::recorder::AppRecorder;
use crate::{
    meter::Meter,
    util::clock::{self, Seconds},
};

/// The hooks that a builder has been given. Its clones share each hook.
#[derive(Clone, Default)]
pub(crate) struct HookList {
    awaited: Vec<Arc<AsyncHook>>,
    before_scrape: Vec<Arc<BlockingHook>>,
    merge_text: Vec<Arc<BlockingHook>>,
}

impl HookList {
    #[track_caller]
    pub(crate) fn before_scrape(&mut self, mut hook: impl FnMut() + Send + 'static) {
        let site = HookSite { setter: "before_scrape", location: Location::caller() };
        let hook = move || {
            hook();
            None
        };
        self.before_scrape.push(BlockingHook::new(site, Box::new(hook)));
    }

    #[track_caller]
    pub(crate) fn before_scrape_async<F: Future<Output = ()> + Send + 'static>(
        &mut self,
        hook: impl Fn() -> F + Send + Sync + 'static,
    ) {
        let site = HookSite { setter: "before_scrape_async", location: Location::caller() };
        self.awaited
            .push(Arc::new(AsyncHook { site, function: Box::new(move || Box::pin(hook())) }));
    }

    #[track_caller]
    pub(crate) fn merge_text(&mut self, mut text: impl FnMut() -> String + Send + 'static) {
        let site = HookSite { setter: "merge_text", location: Location::caller() };
        self.merge_text.push(BlockingHook::new(site, Box::new(move || Some(text()))));
    }

    /// The name of a builder method that has added a hook, if there is any hook.
    pub(crate) fn any_setter(&self) -> Option<&'static str> {
        let awaited = self.awaited.iter().map(|hook| hook.site);
        self.blocking().map(|hook| hook.site).chain(awaited).next().map(|site| site.setter)
    }

    /// The hooks that are plain functions, in the order in which they run. Those of `merge_text`
    /// come last, so that their texts show what the other hooks have set.
    fn blocking(&self) -> impl Iterator<Item = &Arc<BlockingHook>> {
        self.before_scrape.iter().chain(&self.merge_text)
    }
}

/// Runs the hooks of one endpoint.
pub(super) struct Hooks {
    list: HookList,
    scope: HookScope,
}

impl Hooks {
    pub(super) fn new(list: HookList, recorder: Arc<AppRecorder>, meter: Meter) -> Self {
        Self { list, scope: HookScope { recorder, meter } }
    }

    /// Runs all hooks in order, for a scrape with these request headers. The scrape must hold the
    /// result until its snapshot has read the [texts](Self::texts).
    pub(super) async fn run(&self, headers: &HeaderMap) -> Vec<HeldText> {
        let mut texts = Vec::new();
        if self.scope.is_entered() {
            return texts;
        }
        let deadline = Deadline::new(headers, clock::now());
        let time = || deadline.time_for_a_hook(clock::now());
        for hook in &self.list.awaited {
            self.watch(hook.site, hook.call(&self.scope, time())).await;
        }
        for hook in self.list.blocking() {
            let text = self.watch(hook.site, hook.call_on_thread(&self.scope, time())).await;
            texts.extend(text.flatten());
        }
        texts
    }

    /// Like [`run`](Self::run), for only the hooks that block, on the caller's thread.
    pub(super) fn run_here(&self) -> Vec<HeldText> {
        let mut texts = Vec::new();
        if self.scope.is_entered() {
            return texts;
        }
        let deadline = Deadline::new(&HeaderMap::new(), clock::now());
        for hook in self.list.blocking() {
            match hook.call_here(&self.scope, deadline.time_for_a_hook(clock::now())) {
                Ok(text) => texts.extend(text),
                Err(failure) => self.scope.report(hook.site, failure),
            }
        }
        texts
    }

    /// The latest text of each hook of `merge_text` that has given one to a scrape under way.
    pub(super) fn texts(&self) -> impl Iterator<Item = (HookSite, Arc<String>)> {
        self.list.merge_text.iter().filter_map(|hook| Some((hook.site, hook.text()?)))
    }

    /// Awaits a hook, and reports if it fails or if the scraper gives up on it.
    async fn watch<T>(
        &self,
        site: HookSite,
        call: impl Future<Output = Result<T, HookFailure>>,
    ) -> Option<T> {
        let mut watch = HookWatch { scope: &self.scope, site, since: Some(clock::now()) };
        let result = call.await;
        watch.since = None;
        result.inspect_err(|failure| self.scope.report(site, *failure)).ok()
    }
}

/// Reports a hook as late if the scrape that waits for it is dropped.
struct HookWatch<'s> {
    scope: &'s HookScope,
    site: HookSite,
    /// When the wait began, or `None` once it is over.
    since: Option<Seconds>,
}

impl Drop for HookWatch<'_> {
    fn drop(&mut self) {
        // A scraper that hangs up sooner than this says nothing about the hook.
        if self.since.is_some_and(|since| clock::now() - since > GRACE) {
            self.scope.report(self.site, HookFailure::Timeout);
        }
    }
}

type AsyncFn = Box<dyn Fn() -> Pin<Box<dyn Future<Output = ()> + Send>> + Send + Sync>;

struct AsyncHook {
    site: HookSite,
    function: AsyncFn,
}

impl AsyncHook {
    /// Awaits the hook for at most `time`, and then drops its future.
    async fn call(&self, scope: &HookScope, time: Duration) -> Result<(), HookFailure> {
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
async fn until<F: Future + Unpin>(
    timer: &mut Delay,
    mut future: F,
) -> Result<F::Output, HookFailure> {
    poll_fn(|context| match Pin::new(&mut future).poll(context) {
        Poll::Ready(output) => Poll::Ready(Ok(output)),
        Poll::Pending => Pin::new(&mut *timer).poll(context).map(|()| Err(HookFailure::Timeout)),
    })
    .await
}
