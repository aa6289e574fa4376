//! Spreads threads over shards, so that two busy threads rarely write to the same memory.

use std::sync::atomic::{AtomicUsize, Ordering};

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
