//! The thread that runs a meter's upkeep, so that upkeep needs no async runtime.

use std::{
    convert::Infallible,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    thread,
    time::Duration,
};

use super::clock::Seconds;
use crate::error::BuildError;

/// Keeps the upkeep thread going. The thread ends when this is dropped.
pub(crate) struct Worker {
    _alive: Sender<Infallible>,
}

impl Worker {
    /// A worker, and its thread for the caller to start. The thread's work needs the meter, which
    /// cannot be made until it has the worker.
    pub(crate) fn new() -> (Self, UpkeepThread) {
        let (alive, ended) = mpsc::channel();
        (Self { _alive: alive }, UpkeepThread { ended })
    }
}

/// A [`Worker`]'s thread, before it starts.
pub(crate) struct UpkeepThread {
    ended: Receiver<Infallible>,
}

impl UpkeepThread {
    /// Starts the thread. It runs `upkeep` every five seconds, or often enough to notice that
    /// something has been `idle` for that long. A panic ends only that one run, and is followed by
    /// `on_panic`.
    pub(crate) fn run(
        self,
        idle: Option<Seconds>,
        upkeep: impl Fn() + Send + 'static,
        on_panic: impl Fn() + Send + 'static,
    ) -> Result<(), BuildError> {
        let interval =
            Duration::from_secs_f64(idle.map_or(5.0, |idle| (idle / 8.0).clamp(0.01, 5.0)));
        let work = move || {
            while self.ended.recv_timeout(interval) == Err(RecvTimeoutError::Timeout) {
                if catch_unwind(AssertUnwindSafe(&upkeep)).is_err() {
                    on_panic();
                }
            }
        };
        thread::Builder::new()
            .name("tower-meter".into())
            .spawn(work)
            .map_err(BuildError::Thread)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn upkeep_goes_on_after_a_panic_and_ends_with_the_worker() {
        let (worker, thread) = Worker::new();
        let (ran, runs) = mpsc::channel();
        let upkeep = || std::panic::resume_unwind(Box::new(()));
        thread.run(Some(0.01), upkeep, move || ran.send(()).unwrap()).unwrap();
        assert_eq!(runs.iter().take(3).count(), 3);
        drop(worker);
        // The channel closes when the thread has ended.
        while runs.recv().is_ok() {}
    }
}
