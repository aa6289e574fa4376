//! Recognising a short word that may be cut between pieces.

/// The first bytes of a text, after any whitespace. It holds more than the longest word that it is
/// compared with, so a longer text equals none of them.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Prefix {
    bytes: [u8; 7],
    len: u8,
}

impl Prefix {
    pub(super) fn extend(&mut self, more: &[u8]) {
        let more = if self.len == 0 { more.trim_ascii_start() } else { more };
        for (slot, byte) in self.bytes[self.len.into()..].iter_mut().zip(more) {
            *slot = *byte;
            self.len += 1;
        }
    }

    pub(super) fn get(&self) -> &[u8] {
        &self.bytes[..self.len.into()]
    }
}
