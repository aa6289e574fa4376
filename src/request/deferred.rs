//! What has to wait until the request's lock is released, since it runs the app's code.

use crate::{recorder::ForeignWrites, store::Store};

/// It lives on the stack of whoever takes the lock.
#[derive(Debug, Default)]
pub(crate) struct Deferred {
    pub(super) writes: ForeignWrites,
    pub(super) warnings: Vec<&'static str>,
}

impl Deferred {
    /// Calls the app's recorder and logger. The caller must hold no lock.
    #[inline]
    pub(crate) fn run(&mut self, store: &Store) {
        if !self.writes.is_empty() {
            store.flush(&mut self.writes);
        }
        while let Some(warning) = self.warnings.pop() {
            store.schema.warnings.once(warning, warning);
        }
    }
}
