//! Reading the answers of language models' APIs as they pass. Nothing here knows of requests or
//! metrics.
//!
//! The bytes go through these steps, each in constant memory:
//!
//! 1. `decoder` undoes the content encoding.
//! 2. `framing` finds the JSON objects: one whole answer, or the events of a stream. It leaves
//!    server-sent events to `events`.
//! 3. `scanner` picks the facts of one object into a `payload`. The tables in `shapes` say where
//!    they are.
//! 4. `transcript` adds them up, and reports each [`Finding`] as it is made.

mod counts;
mod decoder;
mod events;
mod finding;
mod framing;
mod payload;
mod scanner;
mod shapes;
mod transcript;

use http::HeaderMap;

pub(crate) use self::finding::{AnswerSummary, Blame, Finding, TokenKind, Unreadable};
use self::{
    decoder::Decoder,
    framing::{Framing, ObjectSink},
    scanner::PayloadScanner,
    transcript::Transcript,
};

/// Reads one response body as it passes, in constant memory. Its summary does not depend on how
/// the body is cut into pieces.
pub(crate) struct AnswerReader {
    /// `None` once no more can be read.
    decoder: Option<Decoder>,
    framing: Framing,
    scanner: PayloadScanner,
    transcript: Transcript,
}

impl AnswerReader {
    pub(crate) fn new(response_headers: &HeaderMap) -> Self {
        Self {
            decoder: Some(Decoder::new(response_headers)),
            framing: Framing::default(),
            scanner: PayloadScanner::new(),
            transcript: Transcript::default(),
        }
    }

    /// Reads the next bytes, and reports what each event that ends in them says.
    pub(crate) fn read(&mut self, bytes: &[u8], report: &mut impl FnMut(Finding)) {
        let Self { decoder: Some(decoder), framing, scanner, transcript } = self else { return };
        let sink = &mut ObjectSink { scanner, transcript, report };
        if let Err(reason) = decoder.decode(bytes, |plain| framing.read(plain, sink)) {
            self.give_up(reason, report);
        }
    }

    /// Reads no more, because what follows would mean nothing.
    pub(crate) fn give_up(&mut self, reason: Unreadable, report: &mut impl FnMut(Finding)) {
        self.decoder = None;
        self.transcript.cannot_read(reason, report);
    }

    /// The body has ended. Unless it `is_whole`, it broke off.
    pub(crate) fn end(&mut self, is_whole: bool, report: &mut impl FnMut(Finding)) {
        let Some(decoder) = self.decoder.take() else { return };
        if decoder.is_cut_short() {
            self.transcript.cannot_read(Unreadable::Compressed, report);
        }
        let Self { framing, scanner, transcript, .. } = self;
        framing.end(&mut ObjectSink { scanner, transcript, report });
        transcript.end(is_whole, report);
    }

    pub(crate) fn summary(&self) -> AnswerSummary<'_> {
        self.transcript.summary()
    }
}
