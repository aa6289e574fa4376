//! The state that the layer shares with the handler. It is recycled, so that a request allocates
//! neither it nor its buffers.

use std::{
    cell::RefCell,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use http::response;

use super::{Ending, Marks, Notes};
use crate::{lease::Lease, lock::lock};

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
    #[inline]
    pub(crate) fn spare() -> Arc<Self> {
        SPARE.try_with(|spare| spare.borrow_mut().pop()).ok().flatten().unwrap_or_default()
    }

    /// Gives a [spare](Self::spare) state to a meter, and returns its notes.
    #[inline]
    pub(crate) fn start(state: &mut Arc<Self>, lease: Lease) -> &mut Notes {
        let state = Arc::get_mut(state).expect("a spare state has one owner");
        state.lease = Some(lease);
        state.notes.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records the request, and keeps the state for another unless a handle is still out.
    #[inline]
    pub(crate) fn finish(mut state: Arc<Self>, ending: impl FnOnce(Marks) -> Ending) {
        let Some(Self { lease, notes }) = Arc::get_mut(&mut state) else {
            return state.update(|notes, lease| notes.finish(lease, ending(notes.marks)));
        };
        let notes = notes.get_mut().unwrap_or_else(PoisonError::into_inner);
        if let Some(lease) = lease.take() {
            notes.finish(&lease, ending(notes.marks));
        }
        notes.clear();
        // While the thread exits there is no stack, and the state is just dropped.
        let _ = SPARE.try_with(|spare| {
            let spare = &mut *spare.borrow_mut();
            if spare.len() < MAX_SPARE {
                spare.push(state);
            }
        });
    }

    #[inline]
    pub(crate) fn reads_responses(&self) -> bool {
        self.lease.as_ref().is_some_and(|lease| !lease.intake.response_rules.is_empty())
    }

    pub(crate) fn notes(&self) -> MutexGuard<'_, Notes> {
        lock(&self.notes)
    }

    pub(crate) fn update<T: Default>(&self, update: impl FnOnce(&mut Notes, &Lease) -> T) -> T {
        self.lease.as_ref().map(|lease| update(&mut self.notes(), lease)).unwrap_or_default()
    }

    pub(crate) fn read_response(&self, parts: &response::Parts) {
        let Some(lease) = &self.lease else { return };
        for rule in &lease.intake.response_rules {
            // The app's callback runs without the lock, since it may hold a handle.
            let applies = rule.source.applies_to(self.notes().route());
            if let Some(value) = applies.then(|| rule.source.read_response(parts)).flatten() {
                self.notes().offer(lease, rule.label, rule.rank, &value);
            }
        }
    }
}
