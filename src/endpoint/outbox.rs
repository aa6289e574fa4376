//! The scrapes that have been rendered and not yet read, and the bound on their memory.

use std::sync::{Arc, Mutex, Weak};

use bytes::Bytes;

use super::{ScrapeBody, body::Unread};
use crate::lock::lock;

/// No scrape is rendered while more than this is held, in more than two renderings.
const MAX_BYTES: usize = 32 << 20;
const ALWAYS_ALLOWED: usize = 2;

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
    /// Cuts off the readers that have stalled longest until there is room. There may be none even
    /// so, since a scrape that was handed out as plain bytes cannot be taken back.
    pub(super) fn make_room(&mut self) -> bool {
        self.readers.retain(|reader| reader.strong_count() > 0);
        let mut readers = Vec::from_iter(self.readers.iter().filter_map(Weak::upgrade));
        readers.sort_by_cached_key(|reader| (lock(reader).last_read * 1e6) as i64);
        let mut readers = readers.into_iter();
        while self.is_full() {
            let Some(stalled) = readers.next() else { return false };
            lock(&stalled).bytes = None;
        }
        true
    }

    fn is_full(&mut self) -> bool {
        self.renderings.retain(|rendering| rendering.strong_count() > 0);
        let sizes = self.renderings.iter().filter_map(Weak::upgrade).map(|bytes| bytes.capacity());
        self.renderings.len() > ALWAYS_ALLOWED && sizes.sum::<usize>() > MAX_BYTES
    }

    pub(super) fn hold(&mut self, mut rendering: Vec<u8>) -> Bytes {
        rendering.shrink_to_fit();
        let rendering = Arc::new(rendering);
        self.renderings.push(Arc::downgrade(&rendering));
        Bytes::from_owner(Rendering(rendering))
    }

    pub(super) fn body(&mut self, rendering: Bytes) -> ScrapeBody {
        let body = ScrapeBody::new(rendering);
        self.readers.push(Arc::downgrade(&body.unread));
        body
    }
}
