use std::sync::{Mutex, MutexGuard, PoisonError};

/// Ignores poison. Only the app's code, such as a callback or a recorder, can panic under one of
/// this crate's locks, and that must not stop later requests from being counted.
pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
