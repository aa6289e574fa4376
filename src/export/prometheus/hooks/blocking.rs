//! A hook that is a plain function. It runs once at a time, and under no lock.

use std::{
    mem,
    sync::{Arc, Condvar, Mutex, PoisonError, Weak},
    thread,
    time::Duration,
};

use futures_channel::oneshot;
use futures_timer::Delay;

use super::{
    scope::{HookFailure, HookScope, HookSite},
    until,
};
use crate::util::{
    clock::{self, Seconds},
    lock,
};

/// A scrape runs a hook again only if it has this many times as long left as the last call took.
/// The next call may be slower, and other hooks may follow.
const MARGIN: f64 = 4.0;

/// Returns the text to merge, if it is a hook of `merge_text`.
type BlockingFn = Box<dyn FnMut() -> Option<String> + Send>;

/// The latest text of one hook. It lives while any scrape holds this, so there is one copy however
/// many scrapes wait to be rendered, and none between scrapes.
#[derive(Clone)]
pub(crate) struct HeldText {
    _text: Arc<Mutex<Arc<String>>>,
}

pub(super) struct BlockingHook {
    pub(super) site: HookSite,
    state: Mutex<HookState>,
    returned: Condvar,
    text: Mutex<Weak<Mutex<Arc<String>>>>,
}

enum HookState {
    Idle(BlockingFn),
    /// A [`HookCall`] has the function. These scrapes wait for what it returns.
    Running(CallInfo, Vec<oneshot::Sender<Option<HeldText>>>),
}

#[derive(Clone, Copy)]
struct CallInfo {
    start: Seconds,
    /// When the scrape that made the call goes on without it. No later scrape waits for it then, so
    /// a hook that never returns delays only the first few.
    due: Seconds,
    /// The endpoint that it records into. Clones of a builder share their hooks.
    scope: usize,
}

impl CallInfo {
    fn new(scope: &HookScope, due: Seconds) -> Self {
        Self { start: clock::now(), due, scope: scope.id() }
    }
}

impl BlockingHook {
    pub(super) fn new(site: HookSite, function: BlockingFn) -> Arc<Self> {
        let state = Mutex::new(HookState::Idle(function));
        Arc::new(Self { site, state, returned: Condvar::new(), text: Mutex::default() })
    }

    /// The latest text, if a scrape still holds it.
    pub(super) fn text(&self) -> Option<Arc<String>> {
        let held = lock(&self.text).upgrade()?;
        Some(Arc::clone(&lock(&held)))
    }

    /// Calls the hook on this thread, however long that takes. It first waits at most `time` for a
    /// call that is under way.
    pub(super) fn call_here(
        self: &Arc<Self>,
        scope: &HookScope,
        time: Duration,
    ) -> Result<Option<HeldText>, HookFailure> {
        let due = clock::now() + time.as_secs_f64();
        let mut state = lock(&self.state);
        while let HookState::Running(call, _) = &*state {
            let time_left =
                Duration::from_secs_f64(clock::between(clock::now(), due.min(call.due)));
            let woken = self.returned.wait_timeout(state, time_left);
            let (locked, wait) = woken.unwrap_or_else(PoisonError::into_inner);
            state = locked;
            if wait.timed_out() {
                break;
            }
        }
        let call = self.start_if_idle(&mut state, CallInfo::new(scope, due));
        drop(state);
        Ok(call.ok_or(HookFailure::Timeout)?.run(scope))
    }

    /// Waits at most `time` for a call on a thread of its own.
    ///
    /// A scrape that finds a call under way waits for that, and then makes another, whose values are
    /// fresher. If there may not be time for another, it takes the values of the first.
    pub(super) async fn call_on_thread(
        self: &Arc<Self>,
        scope: &HookScope,
        time: Duration,
    ) -> Result<Option<HeldText>, HookFailure> {
        let asked = clock::now();
        let due = asked + time.as_secs_f64();
        let mut timer = Delay::new(time);
        let mut earlier = None;
        loop {
            let awaited = async {
                let (call, returned) = self.join_a_call(scope, due)?;
                Ok((call, until(&mut timer, returned).await?.map_err(|_| HookFailure::NoThread)?))
            };
            let (call, text) = match awaited.await {
                Ok(returned) => returned,
                Err(failure) => return earlier.ok_or(failure),
            };
            if call.scope == scope.id() {
                let now = clock::now();
                let has_time_for_another = due - now > MARGIN * (now - call.start);
                if call.start >= asked || !has_time_for_another {
                    return Ok(text);
                }
                earlier = Some(text);
            }
        }
    }

    /// Joins the scrapes that wait for the call that is under way, or starts one if there is none.
    fn join_a_call(
        self: &Arc<Self>,
        scope: &HookScope,
        due: Seconds,
    ) -> Result<(CallInfo, oneshot::Receiver<Option<HeldText>>), HookFailure> {
        let (reply, returned) = oneshot::channel();
        let mut state = lock(&self.state);
        let ours = CallInfo::new(scope, due);
        let new_call = self.start_if_idle(&mut state, ours);
        let info = match &mut *state {
            HookState::Running(info, waiting) if new_call.is_some() || ours.start < info.due => {
                if waiting.len() == waiting.capacity() {
                    waiting.retain(|scrape| !scrape.is_canceled());
                }
                waiting.push(reply);
                *info
            }
            _ => return Err(HookFailure::Timeout),
        };
        drop(state);
        if let Some(call) = new_call {
            let scope = scope.clone();
            // If there is no thread the call is dropped, and with it the sender of each scrape.
            let thread = thread::Builder::new().name("tower-meter-hook".into());
            let _ = thread.spawn(move || drop(call.run(&scope)));
        }
        Ok((info, returned))
    }

    fn start_if_idle(self: &Arc<Self>, state: &mut HookState, info: CallInfo) -> Option<HookCall> {
        match mem::replace(state, HookState::Running(info, Vec::new())) {
            HookState::Idle(function) => {
                Some(HookCall { hook: Arc::clone(self), function: Some(function), result: None })
            }
            running @ HookState::Running(..) => {
                *state = running;
                None
            }
        }
    }

    fn hold(&self, text: String) -> HeldText {
        let mut latest = lock(&self.text);
        let held = latest.upgrade().unwrap_or_default();
        *lock(&held) = Arc::new(text);
        *latest = Arc::downgrade(&held);
        HeldText { _text: held }
    }
}

/// One call of a hook. When it is dropped, the function goes back and the waiting scrapes go on.
struct HookCall {
    hook: Arc<BlockingHook>,
    function: Option<BlockingFn>,
    /// `None` until the function has run. Only a hook of `merge_text` gives a text.
    #[expect(clippy::option_option)]
    result: Option<Option<HeldText>>,
}

impl HookCall {
    /// A panic is reported here, so that it counts once however many scrapes share the call.
    fn run(mut self, scope: &HookScope) -> Option<HeldText> {
        let returned = scope.enter(|| self.function.as_mut().and_then(|function| function()));
        let text = returned.unwrap_or_else(|panic| {
            scope.report(self.hook.site, panic);
            None
        });
        self.result.insert(text.map(|text| self.hook.hold(text))).clone()
    }
}

impl Drop for HookCall {
    fn drop(&mut self) {
        let Some(function) = self.function.take() else { return };
        let state = mem::replace(&mut *lock(&self.hook.state), HookState::Idle(function));
        self.hook.returned.notify_all();
        if let (HookState::Running(_, waiting), Some(text)) = (state, &self.result) {
            for scrape in waiting {
                // An error only means that this scrape has gone on.
                let _ = scrape.send(text.clone());
            }
        }
    }
}
