//! The counts behind a counter whose only label is `reason`.

use std::{collections::BTreeMap, sync::Mutex};

use crate::{
    clock::{self, Seconds},
    lock::lock,
};

/// How often one reason has come up, and the Unix time at which it first did.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ReasonCount {
    pub(crate) count: u64,
    pub(crate) start: Seconds,
}

/// Counts rare events by their reason. A reason that has not come up has no count.
#[derive(Debug, Default)]
pub(crate) struct ReasonCounts(Mutex<BTreeMap<&'static str, ReasonCount>>);

impl ReasonCounts {
    pub(crate) fn add(&self, reason: &'static str) {
        let first = || ReasonCount { count: 0, start: clock::unix_time() };
        lock(&self.0).entry(reason).or_insert_with(first).count += 1;
    }

    pub(crate) fn read(&self) -> BTreeMap<&'static str, ReasonCount> {
        lock(&self.0).clone()
    }
}
