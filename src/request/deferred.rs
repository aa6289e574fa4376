//! What has to wait until the request's lock is released, since it runs the app's code.

use std::mem;

use crate::store::{ForeignWrites, Store};

/// It lives on the stack of whoever takes the lock.
#[derive(Debug, Default)]
pub(crate) struct Deferred {
    pub(super) writes: ForeignWrites,
    pub(super) warnings: Vec<&'static str>,
}

impl Deferred {
    /// Calls the app's recorder and logger. The caller must hold no lock.
    #[inline]
    pub(crate) fn run(self, store: &Store) {
        if self.writes.is_empty() && self.warnings.is_empty() {
            // The lists own no memory, and dropping them would add 2% to the cost of a request.
            mem::forget(self);
        } else {
            self.call_app(store);
        }
    }

    fn call_app(mut self, store: &Store) {
        store.flush(&mut self.writes);
        for warning in self.warnings {
            store.schema.warnings.once(warning, warning);
        }
    }
}
