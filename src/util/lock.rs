use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poison, since a panic under one of this crate's locks must not stop later requests from
/// being counted.
pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
