//! The thread that runs upkeep and renders scrapes, so that neither needs an async runtime or
//! holds one up.

use std::{
    sync::mpsc::{self, Receiver, RecvTimeoutError, Sender},
    thread,
    time::{Duration, Instant},
};

use crate::{clock::Seconds, error::BuildError};

type Job = Box<dyn FnOnce() + Send>;

/// The thread ends when this is dropped.
pub(crate) struct Worker(Sender<Job>);

impl Worker {
    pub(crate) fn new() -> (Self, Jobs) {
        let (sender, receiver) = mpsc::channel();
        (Self(sender), Jobs(receiver))
    }

    /// Whether the thread is there to do it.
    pub(crate) fn submit(&self, job: impl FnOnce() + Send + 'static) -> bool {
        self.0.send(Box::new(job)).is_ok()
    }
}

/// What a [`Worker`] has been given to do.
pub(crate) struct Jobs(Receiver<Job>);

impl Jobs {
    /// Starts the thread. It runs `upkeep` every five seconds, or often enough to notice that
    /// something has been `idle` for that long.
    pub(crate) fn run(
        self,
        idle: Option<Seconds>,
        upkeep: impl Fn() + Send + 'static,
    ) -> Result<(), BuildError> {
        let interval =
            Duration::from_secs_f64(idle.map_or(5.0, |idle| (idle / 8.0).clamp(0.01, 5.0)));
        let work = move || {
            let mut last = Instant::now();
            loop {
                match self.0.recv_timeout(interval.saturating_sub(last.elapsed())) {
                    Ok(job) => job(),
                    Err(RecvTimeoutError::Timeout) => {
                        upkeep();
                        last = Instant::now();
                    }
                    Err(RecvTimeoutError::Disconnected) => return,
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
