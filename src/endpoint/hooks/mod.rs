//! The app's code that runs before a scrape: `before_scrape`, `before_scrape_async` and
//! `merge_text`. A hook that panics or is late is counted, and the scrape goes on without it.

mod awaited;
mod blocking;
mod failure;
mod list;
mod scope;
mod time_limit;

use std::{
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

pub(crate) use self::list::HookList;
pub(super) use self::time_limit::{TIME_LIMIT, time_limit};
use self::{
    blocking::Loan,
    failure::{HookFailure, HookSite},
    scope::HookScope,
    time_limit::with_grace,
};
use crate::{meter::Meter, recorder::AppRecorder};

/// Where the hooks that block are run.
#[derive(Clone, Copy, Debug)]
pub(super) enum RunOn {
    /// The thread that called `render`, which waits for each hook however long it takes.
    Caller,
    /// A new thread for each, so that the scrape can go on without one that is late.
    OwnThread,
}

/// Runs the hooks of one endpoint.
pub(super) struct Hooks {
    list: HookList,
    scope: HookScope,
    meter: Meter,
}

impl Hooks {
    pub(super) fn new(list: HookList, recorder: Arc<AppRecorder>, meter: Meter) -> Self {
        Self { list, scope: HookScope::new(recorder), meter }
    }

    /// Awaits the async hooks in order, and returns what is left of `time_limit`.
    pub(super) async fn run_async(&self, time_limit: Duration) -> Duration {
        let deadline = Instant::now() + time_limit;
        if !self.scope.is_entered() {
            for hook in &self.list.awaited {
                let report = |failure| self.report(hook.site, failure);
                hook.run(&self.scope, with_grace(deadline), report).await;
            }
        }
        deadline.saturating_duration_since(Instant::now())
    }

    /// Runs the other hooks in order, and returns the texts that those of `merge_text` gave.
    pub(super) fn run_blocking(&self, on: RunOn, time_left: Duration) -> Vec<(HookSite, String)> {
        let deadline = Instant::now() + time_left;
        let mut texts = Vec::new();
        if !self.scope.is_entered() {
            for hook in self.list.blocking() {
                let deadline = with_grace(deadline);
                let text = hook.lend(deadline).and_then(|loan| match on {
                    RunOn::Caller => loan.call(&self.scope),
                    RunOn::OwnThread => self.call_on_own_thread(loan, deadline),
                });
                match text {
                    Ok(text) => texts.extend(text.map(|text| (hook.site, text))),
                    Err(failure) => self.report(hook.site, failure),
                }
            }
        }
        texts
    }

    fn call_on_own_thread(
        &self,
        loan: Loan,
        deadline: Instant,
    ) -> Result<Option<String>, HookFailure> {
        let (reply, result) = mpsc::sync_channel(1);
        let scope = self.scope.clone();
        thread::Builder::new()
            .name("tower-meter-hook".into())
            // The send fails if the scrape has gone on without this hook.
            .spawn(move || _ = reply.send(loan.call(&scope)))
            .map_err(|_| HookFailure::NoThread)?;
        let time_left = deadline.saturating_duration_since(Instant::now());
        result.recv_timeout(time_left).unwrap_or(Err(HookFailure::Timeout))
    }

    fn report(&self, site: HookSite, failure: HookFailure) {
        let (reason, advice) = failure.describe();
        let store = &self.meter.shared().store;
        store.count_hook_failure(reason);
        store.schema.warnings.once((site, failure), format_args!("{site} {advice}"));
    }
}
