//! Looking at the bytes of a [`Buf`] that must pass on as it is.

use std::io::IoSlice;

use bytes::Buf;

/// Gives `read` the chunks of `piece` in order. Returns `false` if that was not all of it, because
/// the rest could be seen only by consuming it.
pub(crate) fn read_chunks(piece: &impl Buf, mut read: impl FnMut(&[u8])) -> bool {
    if piece.chunk().len() == piece.remaining() {
        read(piece.chunk());
        return true;
    }
    let mut unseen = piece.remaining();
    for chunk in visible_chunks(piece) {
        unseen = unseen.saturating_sub(chunk.len());
        read(&chunk);
    }
    unseen == 0
}

/// The chunks that `piece` shows without being consumed.
fn visible_chunks(piece: &impl Buf) -> Vec<IoSlice<'_>> {
    let mut chunks = vec![IoSlice::new(&[]); 16];
    loop {
        let count = piece.chunks_vectored(&mut chunks);
        if count < chunks.len() {
            chunks.truncate(count);
            return chunks;
        }
        chunks.resize(2 * count, IoSlice::new(&[]));
    }
}
