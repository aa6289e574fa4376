//! The code of a gRPC-Web call, which comes in the last frame of its response body.
//!
//! Each frame has a byte of flags, four bytes of length, and that many bytes of content. A message
//! can hold any bytes, so the frames are followed from the first, however the body is cut up.

use base64::{Engine, prelude::BASE64_STANDARD};
use http::{HeaderMap, HeaderName, HeaderValue};

const HEADER_BYTES: usize = 5;
const COMPRESSED: u8 = 0x01;
const TRAILERS: u8 = 0x80;

/// Clients refuse longer trailers, so those are not kept.
const MAX_TRAILER_BYTES: usize = 64 << 10;

/// Follows the frames of one gRPC-Web body.
#[derive(Debug, Default)]
pub(super) struct WebFrames {
    /// `Some` if the body is in base64: the characters that do not yet make a group of four.
    undecoded: Option<Vec<u8>>,
    /// The present frame's header, as far as it has come.
    header: Vec<u8>,
    /// How much of its content has yet to come.
    due: usize,
    trailers: Vec<u8>,
}

impl WebFrames {
    pub(super) fn new(is_base64: bool) -> Self {
        Self { undecoded: is_base64.then(Vec::new), ..Self::default() }
    }

    /// Reads the next bytes of the body. Returns `false` if they should be base64, and are not.
    pub(super) fn read(&mut self, bytes: &[u8]) -> bool {
        let Some(undecoded) = &mut self.undecoded else {
            self.read_frames(bytes);
            return true;
        };
        let mut text = [undecoded, bytes].concat();
        *undecoded = text.split_off(text.len() - text.len() % 4);
        // A server encodes each piece that it sends by itself, so there can be padding in between.
        let pieces = text.as_chunks::<4>().0.split_inclusive(|group| group[3] == b'=');
        let mut pieces = pieces.map(|piece| BASE64_STANDARD.decode(piece.as_flattened()));
        pieces.all(|piece| piece.map(|bytes| self.read_frames(&bytes)).is_ok())
    }

    fn read_frames(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() && !self.has_ended() {
            if self.header.len() < HEADER_BYTES {
                self.header.extend(bytes.split_off_first());
                if let [_, a, b, c, d] = self.header[..] {
                    self.due = u32::from_be_bytes([a, b, c, d]) as usize;
                }
            } else {
                let content;
                (content, bytes) = bytes.split_at(self.due.min(bytes.len()));
                self.due -= content.len();
                if self.is_in_trailers() {
                    let room = MAX_TRAILER_BYTES - self.trailers.len();
                    self.trailers.extend(&content[..room.min(content.len())]);
                }
            }
            if self.is_frame_whole() && !self.is_in_trailers() {
                self.header.clear();
            }
        }
    }

    pub(super) fn is_in_trailers(&self) -> bool {
        self.header.first().is_some_and(|flags| flags & TRAILERS != 0)
    }

    fn is_frame_whole(&self) -> bool {
        self.header.len() == HEADER_BYTES && self.due == 0
    }

    /// Whether the trailers are whole.
    pub(super) fn has_ended(&self) -> bool {
        self.is_in_trailers() && self.is_frame_whole()
    }

    /// The trailers, which are lines as in an HTTP/1 head. `None` if they are compressed or cut off.
    pub(super) fn trailers(&self) -> Option<HeaderMap> {
        let field = |line: &[u8]| {
            let (name, value) = line.split_at(line.iter().position(|byte| *byte == b':')?);
            let name = HeaderName::from_bytes(name).ok()?;
            // The map has a limit, and only gRPC's own fields matter.
            matches!(name.as_str(), "grpc-status" | "grpc-message").then_some(())?;
            Some((name, HeaderValue::from_bytes(value[1..].trim_ascii()).ok()?))
        };
        let is_readable =
            self.header[0] & COMPRESSED == 0 && self.trailers.len() < MAX_TRAILER_BYTES;
        is_readable.then(|| self.trailers.split(|byte| *byte == b'\n').filter_map(field).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(flags: u8, content: &[u8]) -> Vec<u8> {
        [&[flags][..], &(content.len() as u32).to_be_bytes(), content].concat()
    }

    #[test]
    fn the_code_is_that_of_the_last_frame_however_the_body_is_cut() {
        let forged = frame(TRAILERS, b"grpc-status:13\r\n");
        let trailers = frame(TRAILERS, b"grpc-message:grpc-status:2\r\nGrpc-Status: 5\r\n");
        let binary = [frame(0, b""), frame(0, &forged), trailers];
        let text = binary.each_ref().map(|frame| BASE64_STANDARD.encode(frame).into_bytes());
        for (is_base64, body) in [(false, binary.concat()), (true, text.concat())] {
            for size in 1..=body.len() {
                let mut frames = WebFrames::new(is_base64);
                for piece in body.chunks(size) {
                    assert!(!frames.has_ended() && frames.read(piece));
                }
                assert!(frames.has_ended());
                assert_eq!(frames.trailers().unwrap()["grpc-status"], "5");
            }
        }
        assert!(!WebFrames::new(true).read(b"no base64"));
    }

    #[test]
    fn long_trailers_are_not_kept() {
        let mut frames = WebFrames::default();
        frames.read(&frame(TRAILERS, &[b"grpc-status:3\r\n", &[b'x'; 1 << 20][..]].concat()));
        assert_eq!(frames.trailers.len(), MAX_TRAILER_BYTES);
        assert!(frames.has_ended() && frames.trailers().is_none());
    }
}
