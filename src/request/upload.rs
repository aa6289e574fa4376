//! How a served request's upload has gone, and how long the app has waited for it.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use super::{PATIENCE, Upload};
use crate::util::clock::{self, Seconds};

/// A timeout that strikes when the server has had less than this share of the request's time since
/// the client last sent something, struck because of the client.
const LAST_MOMENT: f64 = 0.1;

/// Few timeouts are shorter than this, so an earlier answer to a whole body is taken for the
/// handler's own.
const SHORTEST_TIMEOUT: Seconds = 2.0;

/// What the app has read of the request body. This is outside the request's lock, which most frames
/// then need not take.
#[derive(Debug, Default)]
pub(crate) struct UploadReads {
    bytes: AtomicU64,
    /// The app has waited for nothing else since it last read from the body.
    is_recent: AtomicBool,
}

impl UploadReads {
    /// The body has been polled, and has given so many bytes.
    #[inline]
    pub(crate) fn add(&self, bytes: usize) {
        // Only the body's one reader writes this.
        self.bytes.store(self.bytes() + bytes as u64, Relaxed);
        self.is_recent.store(true, Relaxed);
    }

    /// The app has gone on to something else.
    pub(crate) fn age(&self) {
        self.is_recent.store(false, Relaxed);
    }

    pub(super) fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    pub(super) fn is_recent(&self) -> bool {
        self.is_recent.load(Relaxed)
    }
}

/// The app's waits for the request body, and how that body ended.
#[derive(Debug, Default)]
pub(super) struct UploadLog {
    state: Upload,
    /// Whether the layer can see the request body at all.
    pub(super) is_watched: bool,
    /// When the present wait for the client began.
    waiting_since: Option<Seconds>,
    /// The sum of the waits that have ended. A client can stall by sending a byte now and then.
    waited: Seconds,
    last_wait_ended: Seconds,
    /// The app has read the body's end. This is noted only if it had to wait for some of the body.
    is_whole: bool,
}

impl UploadLog {
    /// The app has asked for more of the body, and none is there.
    pub(super) fn begin_wait(&mut self) {
        self.waiting_since.get_or_insert_with(clock::now);
        if self.state == Upload::Settled {
            self.state = Upload::Awaited;
        }
    }

    /// The app no longer waits. Returns whether it did.
    pub(super) fn end_wait(&mut self) -> bool {
        let Some(since) = self.waiting_since.take() else { return false };
        self.last_wait_ended = clock::now();
        self.waited += clock::between(since, self.last_wait_ended);
        true
    }

    /// More of the body is there.
    pub(super) fn resume(&mut self) {
        if self.state == Upload::Awaited {
            self.state = Upload::Settled;
        }
    }

    pub(super) fn complete(&mut self) {
        self.is_whole = true;
    }

    /// The body has failed, as [`Upload::Abandoned`], [`Upload::CutShort`] or [`Upload::Refused`].
    pub(super) fn fail(&mut self, how: Upload, has_responded: bool) {
        self.state = match self.state {
            earlier @ (Upload::Abandoned | Upload::AbandonedLate) => earlier,
            _ if !has_responded => how,
            earlier @ (Upload::CutShort | Upload::Refused) => earlier,
            _ if how == Upload::Abandoned => Upload::AbandonedLate,
            _ => Upload::RefusedLate,
        };
    }

    /// What became of the upload of a request that has `started`, and that may have `timed_out`.
    #[inline]
    pub(super) fn result(&self, started: Seconds, timed_out: Option<Seconds>) -> Upload {
        match (self.state, timed_out) {
            (Upload::Settled | Upload::Awaited, Some(at)) if self.has_stalled(started, at) => {
                if self.is_whole {
                    Upload::WholeTooLate
                } else {
                    Upload::Stalled
                }
            }
            (state, _) => state,
        }
    }

    /// Whether the app spent most of the time until `now` waiting for the client, and had all but
    /// no time of its own after that.
    #[cold]
    fn has_stalled(&self, started: Seconds, now: Seconds) -> bool {
        let time = clock::between(started, now);
        let (waited, since_wait) = match self.waiting_since {
            Some(since) => (self.waited + clock::between(since, now), 0.0),
            None => (self.waited, clock::between(self.last_wait_ended, now)),
        };
        let shortest = if self.is_whole { SHORTEST_TIMEOUT } else { PATIENCE };
        waited >= shortest && waited > time / 2.0 && since_wait < time * LAST_MOMENT
    }
}
