//! From the bytes of an answer to findings.

use http::HeaderMap;

use super::{
    decoder::Decoder,
    finding::{Finding, Summary, Unreadable},
    framing::Framing,
    scanner::Scanner,
    transcript::Transcript,
};

/// Reads one response body as it passes, in constant memory. Its summary does not depend on how
/// the body is cut into pieces.
pub(crate) struct AnswerReader {
    /// `None` once no more can be read.
    decoder: Option<Decoder>,
    framing: Framing,
    scanner: Scanner,
    transcript: Transcript,
}

impl AnswerReader {
    pub(crate) fn new(response_headers: &HeaderMap) -> Self {
        Self {
            decoder: Some(Decoder::new(response_headers)),
            framing: Framing::default(),
            scanner: Scanner::new(),
            transcript: Transcript::default(),
        }
    }

    /// Reads the next bytes, and reports what each event that ends in them says.
    pub(crate) fn read(&mut self, bytes: &[u8], report: &mut impl FnMut(Finding)) {
        let Some(decoder) = &mut self.decoder else { return };
        let decoded = decoder.decode(bytes, |plain| {
            self.framing.read(plain, &mut self.scanner, &mut self.transcript, report);
        });
        if let Err(reason) = decoded {
            self.give_up(reason, report);
        }
    }

    /// Reads no more, because what follows would mean nothing.
    pub(crate) fn give_up(&mut self, reason: Unreadable, report: &mut impl FnMut(Finding)) {
        self.decoder = None;
        self.transcript.cannot_read(reason, report);
    }

    /// The body has come to its end without breaking.
    pub(crate) fn end(&mut self, report: &mut impl FnMut(Finding)) {
        let Some(decoder) = self.decoder.take() else { return };
        if decoder.is_cut_short() {
            self.transcript.cannot_read(Unreadable::Compressed, report);
        }
        self.framing.end(&mut self.scanner, &mut self.transcript, report);
        self.transcript.end(report);
    }

    pub(crate) fn summary(&self) -> Summary<'_> {
        self.transcript.summary()
    }
}
