//! The body of a scrape, which the outbox can take back from a scraper that stalls.

use std::{
    fmt, io,
    pin::Pin,
    sync::{Arc, Mutex},
    task::{Context, Poll},
};

use bytes::{Buf, Bytes};
use http_body::{Body, Frame, SizeHint};

use crate::util::{
    clock::{self, Seconds},
    lock,
};

const FRAME_BYTES: usize = 32 << 10;

/// What a scraper has yet to read.
pub(super) struct Unread {
    /// `None` once all is read, or the outbox has taken the rest back.
    pub(super) bytes: Option<Bytes>,
    pub(super) last_read: Seconds,
}

/// The body of a scrape, from [`Metrics::respond_to`](crate::Metrics::respond_to).
///
/// It fails if its reader stalls for three seconds while newer scrapes need the memory.
pub struct ScrapeBody {
    pub(super) unread: Arc<Mutex<Unread>>,
    /// The bytes still to come.
    length: usize,
}

impl ScrapeBody {
    pub(super) fn new(bytes: Bytes) -> Self {
        let length = bytes.len();
        let unread = Unread { bytes: Some(bytes), last_read: clock::now() };
        Self { unread: Arc::new(unread.into()), length }
    }

    pub(super) fn into_bytes(self) -> Option<Bytes> {
        lock(&self.unread).bytes.take()
    }
}

/// An empty body.
impl Default for ScrapeBody {
    fn default() -> Self {
        Self::new(Bytes::new())
    }
}

impl Body for ScrapeBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let Self { unread, length } = self.get_mut();
        if *length == 0 {
            return Poll::Ready(None);
        }
        let unread = &mut *lock(unread);
        let Some(bytes) = &mut unread.bytes else {
            let cause = "the scraper stalled, and newer scrapes needed the memory";
            return Poll::Ready(Some(Err(io::Error::new(io::ErrorKind::TimedOut, cause))));
        };
        // A copy, because a slice in the server's buffer would keep the whole scrape alive.
        let frame = Bytes::copy_from_slice(&bytes[..FRAME_BYTES.min(*length)]);
        bytes.advance(frame.len());
        *length -= frame.len();
        unread.last_read = clock::now();
        if *length == 0 {
            unread.bytes = None;
        }
        Poll::Ready(Some(Ok(Frame::data(frame))))
    }

    fn is_end_stream(&self) -> bool {
        self.length == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.length as u64)
    }
}

impl fmt::Debug for ScrapeBody {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ScrapeBody").finish_non_exhaustive()
    }
}
