//! Tells the app of its mistakes as `tracing` events, once each.
//!
//! In a process that has never had a subscriber, `tracing` hands them to the logger of `log`.

use std::{
    fmt::Display,
    hash::{BuildHasher, Hash},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{PoisonError, RwLock},
};

use foldhash::{HashSet, fast::FixedState};

/// A meter gives no more warnings than this, whatever its clients send.
const MAX_WARNINGS: usize = 64;

/// The mistakes that one meter has warned of, by their hashes.
#[derive(Debug, Default)]
pub(crate) struct Warnings(RwLock<HashSet<u64>>);

impl Warnings {
    /// Logs `message` the first time that `mistake` is seen. The message names the value and the
    /// fix, and must hold no text of a client's.
    ///
    /// The subscriber or logger is the app's code, so the caller must hold none of this crate's locks.
    #[cold]
    pub(crate) fn once(&self, mistake: impl Hash, message: impl Display) {
        let mistake = FixedState::default().hash_one(mistake);
        let is_new = |told: &HashSet<u64>| told.len() < MAX_WARNINGS && !told.contains(&mistake);
        if !is_new(&self.0.read().unwrap_or_else(PoisonError::into_inner)) {
            return;
        }
        let mut told = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if is_new(&told) {
            told.insert(mistake);
            drop(told);
            // A request may be unwinding, and a second panic would then abort the process.
            let _ = catch_unwind(AssertUnwindSafe(
                || tracing::warn!(target: "tower_meter", "{message}"),
            ));
        }
    }
}
