//! The state that the layer shares with the handler.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use http::response;

use super::{Ending, Marks, Notes};
use crate::{lock::lock, meter_ref::MeterRef};

#[derive(Default)]
pub(crate) struct State {
    /// `None` while the state is spare, so that it keeps no meter alive.
    pub(super) meter: Option<MeterRef>,
    notes: Mutex<Notes>,
}

impl State {
    /// Gives a spare state to a meter, and returns its notes.
    #[inline]
    pub(crate) fn start(state: &mut Arc<Self>, meter: MeterRef) -> &mut Notes {
        let state = Arc::get_mut(state).expect("a spare state has one owner");
        state.meter = Some(meter);
        state.notes.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    /// Records the request. If no handle is still out, makes the state spare and returns true.
    #[inline]
    pub(crate) fn finish(state: &mut Arc<Self>, ending: impl Fn(Marks) -> Ending) -> bool {
        let (taken, mut locked);
        let (is_spare, meter, notes) = match Arc::get_mut(state) {
            Some(Self { meter, notes }) => {
                taken = meter.take();
                (true, &taken, notes.get_mut().unwrap_or_else(PoisonError::into_inner))
            }
            None => {
                locked = state.notes();
                (false, &state.meter, &mut *locked)
            }
        };
        if let Some(meter) = meter {
            notes.finish(meter, ending(notes.marks));
        }
        if is_spare {
            notes.clear();
        }
        is_spare
    }

    #[inline]
    pub(crate) fn reads_responses(&self) -> bool {
        self.meter.as_ref().is_some_and(|meter| !meter.reader.response_rules.is_empty())
    }

    pub(crate) fn notes(&self) -> MutexGuard<'_, Notes> {
        lock(&self.notes)
    }

    pub(crate) fn update<T: Default>(&self, update: impl FnOnce(&mut Notes, &MeterRef) -> T) -> T {
        self.meter.as_ref().map(|meter| update(&mut self.notes(), meter)).unwrap_or_default()
    }

    pub(crate) fn read_response(&self, parts: &response::Parts) {
        let Some(meter) = &self.meter else { return };
        for rule in &meter.reader.response_rules {
            // The app's callback runs without the lock, since it may hold a handle.
            let applies = rule.source.applies_to(self.notes().raw());
            if let Some(value) = applies.then(|| rule.source.read_response(parts)).flatten() {
                self.notes().offer(meter, rule.label, rule.rank, &value);
            }
        }
    }
}
