//! What the rest of the crate stands on: the clock, locks, shards, warnings and the upkeep thread.

pub(crate) mod clock;
mod sync;
mod warnings;
mod worker;

pub(crate) use self::{
    sync::{SHARDS, current_shard, lock},
    warnings::Warnings,
    worker::Worker,
};

/// `a == b`, for slices that are often empty. An empty one may point nowhere, and on a CPU with
/// AVX-512 that makes `memcmp` take 100 ns, though it runs only a few instructions.
#[inline]
pub(crate) fn are_same_bytes(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && (a.is_empty() || a == b)
}
