//! What the rest of the crate stands on: the clock, locks, shards, warnings and the upkeep thread.

pub(crate) mod clock;
mod lock;
mod thread_shard;
mod warnings;
mod worker;

pub(crate) use self::{
    lock::lock,
    thread_shard::{SHARDS, current_shard},
    warnings::Warnings,
    worker::Worker,
};
