//! Undoing a body's `Content-Encoding`, piece by piece.

use std::io;

use compression_codecs::{
    BrotliDecoder, DecodeV2, GzipDecoder, ZlibDecoder,
    core::util::{PartialBuffer, WriteBuffer},
};
use http::{HeaderMap, header::CONTENT_ENCODING};
use mzstd::{
    DecodeLimits, DecodeOperation, DecoderConfig, DecoderSessionOwned, DecoderStatus, Decompressor,
    FrameMode,
};

use super::finding::Unreadable;

/// A body may expand to this many bytes, and [`MAX_RATIO`] more for each compressed byte. That
/// bounds the work that a few bytes can cause.
const FREE_BYTES: u64 = 16 << 20;
const MAX_RATIO: u64 = 100;

/// 8 MiB, the largest window that HTTP allows zstd (RFC 9659).
const ZSTD_WINDOW_LOG: u8 = 23;

const BUFFER_BYTES: usize = 8 << 10;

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
            (Some(coding), None) => Codec::named(&coding)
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
                self.codec.restart().map_err(|_| Unreadable::Compressed)?;
            }
            let step = self.codec.step(bytes, &mut self.buffer);
            // zlib calls it an error when it gets no input, even if it still has output to give.
            let is_corrupt = step.is_at_end.is_err() && !bytes.is_empty();
            bytes = &bytes[step.consumed..];
            self.compressed_bytes += step.consumed as u64;
            self.plain_bytes += step.produced as u64;
            if self.plain_bytes > FREE_BYTES + MAX_RATIO * self.compressed_bytes {
                return Err(Unreadable::TooLarge);
            }
            read(&self.buffer[..step.produced]);
            let is_stuck = step.consumed == 0 && step.produced == 0;
            self.is_at_end = matches!(step.is_at_end, Ok(true));
            if is_corrupt || is_stuck && !bytes.is_empty() {
                return Err(Unreadable::Compressed);
            }
            if bytes.is_empty() && (is_stuck || self.is_at_end) {
                return Ok(());
            }
        }
    }
}

enum Codec {
    Common(Box<dyn DecodeV2 + Send + Sync>),
    /// The zstd of `compression_codecs` needs a C compiler.
    Zstd(Box<DecoderSessionOwned>),
}

/// What one call to a library did. Bytes may have come out before an error.
struct Step {
    consumed: usize,
    produced: usize,
    is_at_end: io::Result<bool>,
}

impl Codec {
    fn named(coding: &[u8]) -> Option<Self> {
        Some(match coding {
            b"gzip" | b"x-gzip" => Self::Common(Box::new(GzipDecoder::new())),
            b"deflate" => Self::Common(Box::new(ZlibDecoder::new())),
            b"br" => Self::Common(Box::new(BrotliDecoder::new())),
            b"zstd" => {
                let limits = DecodeLimits::DEFAULT.with_max_window_log(ZSTD_WINDOW_LOG).ok()?;
                let config =
                    DecoderConfig::DEFAULT.with_frame_mode(FrameMode::Single).with_limits(limits);
                Self::Zstd(Box::new(Decompressor::new(config).into_session()))
            }
            _ => return None,
        })
    }

    fn step(&mut self, input: &[u8], output: &mut [u8]) -> Step {
        match self {
            Self::Common(codec) => {
                let mut input = PartialBuffer::new(input);
                let mut output = WriteBuffer::new_initialized(output);
                let is_at_end = codec.decode(&mut input, &mut output);
                Step { consumed: input.written().len(), produced: output.written_len(), is_at_end }
            }
            Self::Zstd(session) => match session.process(input, output, DecodeOperation::Process) {
                Ok(done) => Step {
                    consumed: done.consumed,
                    produced: done.produced,
                    is_at_end: Ok(done.status == DecoderStatus::Finished),
                },
                Err(failure) => Step {
                    consumed: failure.consumed,
                    produced: failure.produced,
                    is_at_end: Err(failure.into_error().into()),
                },
            },
        }
    }

    /// Gets ready for more compressed data after the end of some.
    fn restart(&mut self) -> io::Result<()> {
        match self {
            Self::Common(codec) => codec.reinit()?,
            Self::Zstd(session) => session.reinit(),
        }
        Ok(())
    }
}
