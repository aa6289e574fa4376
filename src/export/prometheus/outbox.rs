//! The scrapes that have been rendered and not yet read, and the bound on their memory.

use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;

use super::body::{ScrapeBody, Unread};
use crate::util::{clock::Seconds, lock};

/// No scrape is rendered while more than this is held, in more than two renderings.
const MAX_BYTES: usize = 32 << 20;
const ALWAYS_ALLOWED: usize = 2;

/// A scraper has stalled once the server has asked for none of its body for this long.
const STALLED_AFTER: Seconds = 3.0;

/// Whether another scrape can be rendered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Room {
    Free,
    /// Not yet: the scrapers that hold the memory will either finish or stall.
    HeldByReaders,
    /// No: the memory was handed out as plain bytes, which cannot be taken back.
    HeldByApp,
}

/// Lets the outbox see when the last `Bytes` of a rendering is gone.
struct Rendering(Arc<Vec<u8>>);

impl AsRef<[u8]> for Rendering {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

#[derive(Default)]
pub(super) struct Outbox {
    renderings: Vec<Weak<Vec<u8>>>,
    readers: Vec<Weak<Mutex<Unread>>>,
}

impl Outbox {
    /// Cuts off stalled readers, the longest stalled first, until there is room.
    pub(super) fn make_room(&mut self, now: Seconds) -> Room {
        let is_unfinished = |reader: Arc<Mutex<Unread>>| lock(&reader).bytes.is_some();
        self.readers.retain(|reader| reader.upgrade().is_some_and(is_unfinished));
        let mut readers = Vec::from_iter(self.readers.iter().filter_map(Weak::upgrade));
        readers.sort_by_cached_key(|reader| (lock(reader).last_read * 1e6) as i64);
        let mut readers = readers.into_iter();
        let mut room = Room::HeldByApp;
        while self.is_full() {
            let Some(reader) = readers.next() else { return room };
            let mut reader = lock(&reader);
            if now - reader.last_read < STALLED_AFTER {
                room = Room::HeldByReaders;
            } else {
                reader.bytes = None;
            }
        }
        Room::Free
    }

    fn is_full(&mut self) -> bool {
        self.renderings.retain(|rendering| rendering.strong_count() > 0);
        let sizes = self.renderings.iter().filter_map(Weak::upgrade).map(|bytes| bytes.capacity());
        self.renderings.len() > ALWAYS_ALLOWED && sizes.sum::<usize>() > MAX_BYTES
    }

    /// Counts a rendering against the bound, for as long as any of the returned bytes live.
    pub(super) fn hold(&mut self, mut rendering: Vec<u8>) -> Bytes {
        rendering.shrink_to_fit();
        let rendering = Arc::new(rendering);
        self.renderings.push(Arc::downgrade(&rendering));
        Bytes::from_owner(Rendering(rendering))
    }

    /// One scraper's view of a rendering, which the outbox can take back.
    pub(super) fn body(&mut self, rendering: Bytes) -> ScrapeBody {
        let body = ScrapeBody::new(rendering);
        self.readers.push(Arc::downgrade(&body.unread));
        body
    }
}

#[cfg(test)]
mod tests {
    use std::io;

    use futures_util::FutureExt;
    use http_body_util::BodyExt;

    use super::*;

    /// An outbox that three readers fill, who last read at these times.
    fn full(last_reads: [Seconds; 3]) -> (Outbox, [ScrapeBody; 3]) {
        let mut outbox = Outbox::default();
        let bodies = last_reads.map(|last_read| {
            let rendering = outbox.hold(vec![0; MAX_BYTES / 2]);
            let body = outbox.body(rendering);
            lock(&body.unread).last_read = last_read;
            body
        });
        (outbox, bodies)
    }

    fn read_error(body: impl http_body::Body<Error = io::Error>) -> Option<io::ErrorKind> {
        body.collect().now_or_never().unwrap().err().map(|error| error.kind())
    }

    #[test]
    fn only_a_reader_that_has_stalled_is_cut_off_and_only_to_make_room() {
        let (mut outbox, bodies) = full([1.0, 0.0, 2.0]);
        assert_eq!(outbox.make_room(STALLED_AFTER - 0.1), Room::HeldByReaders);
        assert_eq!(outbox.make_room(1_000.0), Room::Free);
        assert_eq!(bodies.map(read_error), [None, Some(io::ErrorKind::TimedOut), None]);
    }

    #[test]
    fn a_reader_frees_its_room_with_its_last_byte() {
        let (mut outbox, mut bodies) = full([0.0; 3]);
        assert_eq!(read_error(&mut bodies[0]), None);
        assert_eq!(outbox.make_room(0.0), Room::Free);
    }

    #[test]
    fn nobody_waits_for_bytes_that_cannot_be_taken_back() {
        let (mut outbox, bodies) = full([0.0; 3]);
        let _held = bodies.map(ScrapeBody::into_bytes);
        assert_eq!(outbox.make_room(0.0), Room::HeldByApp);
    }
}
