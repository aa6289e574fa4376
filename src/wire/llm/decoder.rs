//! Undoing a body's `Content-Encoding`, piece by piece.

use compression_codecs::{
    BrotliDecoder, DecodeV2, GzipDecoder, ZlibDecoder, ZstdDecoder,
    core::util::{PartialBuffer, WriteBuffer},
    zstd::params::DParameter,
};
use http::{HeaderMap, header::CONTENT_ENCODING};

use super::finding::Unreadable;

/// A body may expand to this many bytes, and [`MAX_RATIO`] more for each compressed byte. That
/// bounds the work that a few bytes can cause. A client can make an answer shrink to almost nothing,
/// by asking for the embeddings of equal inputs, so the free part is above the largest such batch.
const FREE_BYTES: u64 = 256 << 20;
const MAX_RATIO: u64 = 100;

/// 8 MiB, the largest window that HTTP allows zstd (RFC 9659).
const ZSTD_WINDOW_LOG: u32 = 23;

const BUFFER_BYTES: usize = 8 << 10;

type Codec = Box<dyn DecodeV2 + Send + Sync>;

pub(super) enum Decoder {
    Identity,
    Compressed(Decompression),
    /// An encoding that there is no library for here, or one on top of another.
    Unknown,
}

impl Decoder {
    pub(super) fn new(headers: &HeaderMap) -> Self {
        let mut codings = (headers.get_all(CONTENT_ENCODING).iter())
            .flat_map(|list| list.as_bytes().split(|&byte| byte == b','))
            .map(|coding| coding.trim_ascii().to_ascii_lowercase())
            .filter(|coding| !coding.is_empty() && coding != b"identity");
        match (codings.next(), codings.next()) {
            (None, _) => Self::Identity,
            (Some(coding), None) => codec_named(&coding)
                .map_or(Self::Unknown, |codec| Self::Compressed(Decompression::new(codec))),
            (Some(_), Some(_)) => Self::Unknown,
        }
    }

    /// Gives `read` all that can be decoded once `bytes` have come.
    pub(super) fn decode(
        &mut self,
        bytes: &[u8],
        mut read: impl FnMut(&[u8]),
    ) -> Result<(), Unreadable> {
        match self {
            _ if bytes.is_empty() => {}
            Self::Identity => read(bytes),
            Self::Compressed(decompression) => decompression.decode(bytes, read)?,
            Self::Unknown => return Err(Unreadable::Compressed),
        }
        Ok(())
    }

    /// Whether the bytes so far stop in the middle of the compressed data.
    pub(super) fn is_cut_short(&self) -> bool {
        matches!(self, Self::Compressed(it) if it.compressed_bytes > 0 && !it.is_at_end)
    }
}

pub(super) struct Decompression {
    codec: Codec,
    buffer: Box<[u8]>,
    /// Whether the data could end here. With gzip and zstd, more may follow all the same.
    is_at_end: bool,
    compressed_bytes: u64,
    plain_bytes: u64,
}

impl Decompression {
    fn new(codec: Codec) -> Self {
        let buffer = vec![0; BUFFER_BYTES].into();
        Self { codec, buffer, is_at_end: false, compressed_bytes: 0, plain_bytes: 0 }
    }

    fn decode(&mut self, mut bytes: &[u8], mut read: impl FnMut(&[u8])) -> Result<(), Unreadable> {
        loop {
            if self.is_at_end {
                self.codec.reinit().map_err(|_| Unreadable::Compressed)?;
            }
            let mut input = PartialBuffer::new(bytes);
            let mut output = WriteBuffer::new_initialized(&mut self.buffer);
            let is_at_end = self.codec.decode(&mut input, &mut output);
            // Bytes may have come out before an error.
            let (consumed, produced) = (input.written().len(), output.written_len());
            // zlib calls it an error when it gets no input, even if it still has output to give.
            let is_corrupt = is_at_end.is_err() && !bytes.is_empty();
            bytes = &bytes[consumed..];
            self.compressed_bytes += consumed as u64;
            self.plain_bytes += produced as u64;
            if self.plain_bytes > FREE_BYTES + MAX_RATIO * self.compressed_bytes {
                return Err(Unreadable::TooLarge);
            }
            read(&self.buffer[..produced]);
            let is_stuck = consumed == 0 && produced == 0;
            self.is_at_end = matches!(is_at_end, Ok(true));
            if is_corrupt || is_stuck && !bytes.is_empty() {
                return Err(Unreadable::Compressed);
            }
            if bytes.is_empty() && (is_stuck || self.is_at_end) {
                return Ok(());
            }
        }
    }
}

fn codec_named(coding: &[u8]) -> Option<Codec> {
    Some(match coding {
        b"gzip" | b"x-gzip" => Box::new(GzipDecoder::new()),
        b"deflate" => Box::new(ZlibDecoder::new()),
        b"br" => Box::new(BrotliDecoder::new()),
        b"zstd" => {
            Box::new(ZstdDecoder::new_with_params(&[DParameter::window_log_max(ZSTD_WINDOW_LOG)]))
        }
        _ => return None,
    })
}
