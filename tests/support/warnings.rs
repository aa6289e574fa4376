//! The crate's warnings, as an app gets them that has only a logger of `log`.
//!
//! `tracing` stops handing events to the logger once the process has had a subscriber, so a test
//! that sets one must run `in_own_process`.

use std::{
    sync::{Mutex, Once},
    thread::{self, ThreadId},
};

use log::{LevelFilter, Log, Metadata, Record};

static TOLD: Mutex<Vec<(ThreadId, String)>> = Mutex::new(Vec::new());

struct Listener;

impl Log for Listener {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target() == "tower_meter"
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            TOLD.lock().unwrap().push((thread::current().id(), record.args().to_string()));
        }
    }

    fn flush(&self) {}
}

/// The warnings so far that hold `word`. All tests share the logger, so each needs a word of its
/// own, and calls this once before it makes its mistake.
pub fn warnings_about(word: &str) -> Vec<String> {
    static LISTEN: Once = Once::new();
    LISTEN.call_once(|| {
        log::set_logger(&Listener).unwrap();
        log::set_max_level(LevelFilter::Warn);
    });
    let told = TOLD.lock().unwrap();
    told.iter()
        .map(|(_, warning)| warning)
        .filter(|warning| warning.contains(word))
        .cloned()
        .collect()
}

/// The warnings that this thread gives while it runs `work`.
pub fn warnings_during(work: impl FnOnce()) -> Vec<String> {
    let earlier = warnings_about("").len();
    work();
    let told = TOLD.lock().unwrap();
    let ours = told[earlier..].iter().filter(|(from, _)| *from == thread::current().id());
    ours.map(|(_, warning)| warning.clone()).collect()
}
