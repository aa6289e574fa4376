//! Locks, and the shards over which threads are spread so that two busy ones rarely write to the
//! same memory.

use std::sync::{
    Mutex, MutexGuard, PoisonError,
    atomic::{AtomicUsize, Ordering},
};

/// Threads take shards in turn. One that no thread has used costs a few hundred bytes.
pub(crate) const SHARDS: usize = 64;

/// The calling thread's shard.
#[inline]
pub(crate) fn current_shard() -> usize {
    static THREADS: AtomicUsize = AtomicUsize::new(0);
    thread_local! {
        static SHARD: usize = THREADS.fetch_add(1, Ordering::Relaxed) % SHARDS;
    }
    SHARD.with(|shard| *shard)
}

/// Ignores poison, since a panic under one of this crate's locks must not stop later requests from
/// being counted.
pub(crate) fn lock<T: ?Sized>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
