//! Tells the app of its mistakes as `tracing` events, once each.
//!
//! In a process that has never had a subscriber, `tracing` hands them to the logger of `log`.

use std::{
    fmt::Display,
    hash::{BuildHasher, Hash},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::OnceLock,
};

use foldhash::fast::FixedState;

/// A meter gives no more warnings than this, whatever its clients send.
const MAX_WARNINGS: usize = 64;

/// How many of them can be about single metrics. The rest are kept for other mistakes, even in an
/// app that makes up metric names as it runs.
const MAX_ABOUT_METRICS: usize = 24;

/// The hashes of the mistakes that one meter has warned of. A mistake may be repeated on every
/// request, so looking one up takes no lock.
#[derive(Debug)]
pub(crate) struct Warnings([OnceLock<u64>; MAX_WARNINGS]);

impl Default for Warnings {
    fn default() -> Self {
        Self([const { OnceLock::new() }; MAX_WARNINGS])
    }
}

impl Warnings {
    /// Logs `message` the first time that `mistake` is seen. The message names the value and the
    /// fix, and must hold no text of a client's.
    ///
    /// The subscriber or logger is the app's code, so the caller must hold none of this crate's locks.
    #[cold]
    pub(crate) fn once(&self, mistake: impl Hash, message: impl Display) {
        warn_if_new(self.0.iter().rev(), mistake, message);
    }

    /// Like [`once`](Self::once), for a mistake that the app can make anew with each metric.
    pub(crate) fn once_about_metric(&self, mistake: impl Hash, message: impl Display) {
        warn_if_new(self.0.iter().take(MAX_ABOUT_METRICS), mistake, message);
    }
}

/// Notes `mistake` in the first of `slots` that is empty and logs `message`, unless an earlier slot
/// has it or none is empty.
fn warn_if_new<'w>(
    mut slots: impl Iterator<Item = &'w OnceLock<u64>>,
    mistake: impl Hash,
    message: impl Display,
) {
    let (mistake, mut is_new) = (FixedState::default().hash_one(mistake), false);
    let mut note = || {
        is_new = true;
        mistake
    };
    if slots.any(|slot| *slot.get_or_init(&mut note) == mistake) && is_new {
        // A request may be unwinding, and a second panic would then abort the process.
        let _ =
            catch_unwind(AssertUnwindSafe(|| tracing::warn!(target: "tower_meter", "{message}")));
    }
}
