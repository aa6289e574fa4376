//! The bytes of a frame, which must pass on as they are.

use std::io::IoSlice;

use bytes::Buf;
use http_body::Frame;
use smallvec::{SmallVec, smallvec};

/// The chunks of one frame's data, in order. A `Buf` is the app's code, so they are taken from it
/// before the request's lock is.
#[derive(Debug, Default)]
pub(crate) struct Piece<'a> {
    chunks: SmallVec<[IoSlice<'a>; 1]>,
    len: usize,
}

impl<'a> Piece<'a> {
    #[inline]
    pub(crate) fn of(data: &'a impl Buf) -> Self {
        let len = data.remaining();
        let mut chunks = smallvec![IoSlice::new(data.chunk())];
        if data.chunk().len() < len {
            chunks = visible_chunks(data).into();
        }
        Self { chunks, len }
    }

    /// A frame's data, which is empty for trailers.
    #[inline]
    pub(crate) fn of_frame(frame: &'a Frame<impl Buf>) -> Self {
        frame.data_ref().map(Self::of).unwrap_or_default()
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Gives `read` the chunks. Returns `false` if they were not all of the data, because the rest
    /// could be seen only by consuming it.
    pub(crate) fn read(&self, mut read: impl FnMut(&[u8])) -> bool {
        for chunk in &self.chunks {
            read(chunk);
        }
        self.chunks.iter().map(|chunk| chunk.len()).sum::<usize>() >= self.len
    }
}

/// The chunks that `data` shows without being consumed.
fn visible_chunks(data: &impl Buf) -> Vec<IoSlice<'_>> {
    let mut chunks = vec![IoSlice::new(&[]); 16];
    loop {
        let count = data.chunks_vectored(&mut chunks);
        if count < chunks.len() {
            chunks.truncate(count);
            return chunks;
        }
        chunks.resize(2 * count, IoSlice::new(&[]));
    }
}
