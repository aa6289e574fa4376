//! The app's code that runs before a scrape: `before_scrape`, `before_scrape_async` and
//! `merge_text`. A hook that panics or is late is counted, and the scrape goes on without it.

mod awaited;
mod blocking;
mod list;
mod scope;

use std::{
    fmt,
    panic::Location,
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

pub(crate) use self::list::HookList;
use self::{blocking::Loan, scope::HookScope};
use crate::{reason_counts::ReasonCounts, recorder::AppRecorder, schema::Schema};

/// How long one scrape waits for all its hooks. It is half of Prometheus's default timeout.
pub(super) const TIME_LIMIT: Duration = Duration::from_secs(5);

/// What each hook still gets when an earlier one has used up the scrape's time.
const GRACE: Duration = Duration::from_millis(500);

/// The call that added a hook, by which warnings name it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct HookSite {
    setter: &'static str,
    location: &'static Location<'static>,
}

impl fmt::Display for HookSite {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the `{}` hook at {}", self.setter, self.location)
    }
}

/// Why a scrape went on without a hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum HookFailure {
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
                "had not returned when the scrape's 5 s for hooks were up or its scraper left, so \
                 scrapes go on without it. Give what it waits for a timeout, or move slow work to a \
                 task",
            ),
            Self::NoThread => {
                ("no_thread", "could not be given a thread. Raise the process's limit on threads")
            }
        }
    }
}

/// Where the hooks that block are run.
#[derive(Clone, Copy, Debug)]
pub(super) enum RunOn {
    /// The thread that called `render`, which cannot then leave a hook behind.
    Caller,
    /// A new thread for each, which the scrape can leave behind.
    OwnThread,
}

/// Runs the hooks of one endpoint.
pub(super) struct Hooks {
    list: HookList,
    scope: HookScope,
    schema: Arc<Schema>,
    pub(super) failures: ReasonCounts,
}

impl Hooks {
    pub(super) fn new(list: HookList, recorder: Arc<AppRecorder>, schema: Arc<Schema>) -> Self {
        Self { list, scope: HookScope::new(recorder), schema, failures: ReasonCounts::default() }
    }

    /// Awaits the async hooks in order, and returns what is left of [`TIME_LIMIT`].
    pub(super) async fn run_async(&self) -> Duration {
        let deadline = Instant::now() + TIME_LIMIT;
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
        let (deadline, mut texts) = (Instant::now() + time_left, Vec::new());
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
        let ((reply, result), scope) = (mpsc::sync_channel(1), self.scope.clone());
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
        self.failures.add(reason);
        self.schema.warnings.once((site, failure), format_args!("{site} {advice}"));
    }
}

/// The deadline of a hook that starts now, in a scrape with this deadline.
fn with_grace(deadline: Instant) -> Instant {
    deadline.max(Instant::now() + GRACE)
}
