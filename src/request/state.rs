//! The state that the layer shares with the handler. It is recycled, so that a request allocates
//! neither it nor its buffers.

use std::{
    cell::RefCell,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use http::response;

use super::Notes;
use crate::{labels::MethodLabel, lease::Lease, lock::lock};

const MAX_SPARE: usize = 64;

thread_local! {
    /// States that nothing else refers to.
    static SPARE: RefCell<Vec<Arc<State>>> = const { RefCell::new(Vec::new()) };
}

#[derive(Default)]
pub(crate) struct State {
    /// `None` while the state is spare, so that it keeps no meter alive.
    pub(super) lease: Option<Lease>,
    notes: Mutex<Notes>,
}

impl State {
    /// Starts the clock.
    pub(crate) fn start(lease: Lease, method: MethodLabel) -> Arc<Self> {
        let spare = SPARE.try_with(|spare| spare.borrow_mut().pop());
        let mut state = spare.ok().flatten().unwrap_or_default();
        if let Some(Self { lease: held, notes }) = Arc::get_mut(&mut state) {
            *held = Some(lease);
            notes.get_mut().unwrap_or_else(PoisonError::into_inner).start(method);
        }
        state
    }

    /// Keeps the state for another request, unless a handle is still out.
    pub(crate) fn recycle(mut state: Arc<Self>) {
        let Some(unique) = Arc::get_mut(&mut state) else { return };
        unique.lease = None;
        unique.notes.get_mut().unwrap_or_else(PoisonError::into_inner).clear();
        // While the thread exits there is no stack, and the state is just dropped.
        let _ = SPARE.try_with(|spare| {
            let spare = &mut *spare.borrow_mut();
            if spare.len() < MAX_SPARE {
                spare.push(state);
            }
        });
    }

    pub(crate) fn notes(&self) -> MutexGuard<'_, Notes> {
        lock(&self.notes)
    }

    pub(crate) fn update<T: Default>(&self, update: impl FnOnce(&mut Notes, &Lease) -> T) -> T {
        self.lease.as_ref().map(|lease| update(&mut self.notes(), lease)).unwrap_or_default()
    }

    pub(crate) fn read_response(&self, parts: &response::Parts) {
        let Some(lease) = &self.lease else { return };
        for rule in lease.intake.rules.iter().filter(|rule| rule.source.reads_responses()) {
            // The app's callback runs without the lock, since it may hold a handle.
            let applies = rule.source.applies_to(self.notes().route());
            if let Some(value) = applies.then(|| rule.source.read_response(parts)).flatten() {
                self.notes().offer(lease, rule.label, rule.rank, &value);
            }
        }
        self.notes().respond(lease, parts.status);
    }
}
