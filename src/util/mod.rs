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
