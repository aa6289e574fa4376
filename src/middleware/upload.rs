//! Tells a request's record how its upload goes.

use std::{any::type_name, sync::Arc, task::Poll};

use bytes::Buf;
use http_body::Body;

use super::progress::Polled;
use crate::request::{SharedRecord, Upload};

/// What tells whether a body failed because its client left. A `RequestBody` cannot look into an
/// error, whose type has no bounds.
#[derive(Clone, Copy)]
pub(super) enum HangUpSign {
    /// Less has come than was announced.
    Length,
    /// That, or any error of hyper's: it fails an HTTP/2 body only when its stream is gone.
    LengthOrHyperError,
    /// The error itself, which a wrapper that knows its type reads.
    #[cfg(feature = "axum")]
    ErrorText,
}

pub(super) struct UploadWatcher {
    record: Arc<SharedRecord>,
    sign: HangUpSign,
    /// How many of the announced bytes have yet to come. `None` before the first poll.
    due: Option<u64>,
    is_pending: bool,
}

impl UploadWatcher {
    pub(super) fn new(record: Arc<SharedRecord>, sign: HangUpSign) -> Self {
        Self { record, sign, due: None, is_pending: false }
    }

    pub(super) fn before_poll(&mut self, body: &impl Body) {
        self.due.get_or_insert_with(|| body.size_hint().lower());
    }

    pub(super) fn after_poll<B: Body>(&mut self, poll: &Poll<Polled<B>>, body: &B) {
        self.set_pending(poll.is_pending());
        let upload = match poll {
            Poll::Pending => return,
            Poll::Ready(Some(Ok(frame))) => {
                let piece = frame.data_ref();
                let bytes = piece.map_or(0, Buf::remaining) as u64;
                self.due = self.due.map(|due| due.saturating_sub(bytes));
                return self.record.update(|record, meter| {
                    record.marks.is_uploading = false;
                    piece.into_iter().for_each(|piece| record.read_body(meter, piece));
                });
            }
            Poll::Ready(Some(Err(_))) => self.judge_failure(body),
            // hyper up to 1.9 ends a cancelled HTTP/2 upload without an error.
            Poll::Ready(None) if self.due > Some(0) => Upload::Abandoned,
            Poll::Ready(None) => {
                return self.record.update(|record, _| record.marks.is_uploading = false);
            }
        };
        self.record.update(|record, _| record.end_upload(upload));
    }

    fn judge_failure<B: Body>(&self, failed: &B) -> Upload {
        // The crate depends on no server. The tests over real sockets fail if the name changes.
        let is_hypers = type_name::<B::Error>().starts_with("hyper::");
        let is_short = failed.size_hint().lower() > 0;
        match self.sign {
            HangUpSign::LengthOrHyperError if is_hypers => Upload::Abandoned,
            HangUpSign::Length if is_hypers && is_short => Upload::Abandoned,
            HangUpSign::LengthOrHyperError | HangUpSign::Length if is_short => Upload::CutShort,
            _ => Upload::NoSignOfHangUp,
        }
    }

    fn set_pending(&mut self, is_pending: bool) {
        if std::mem::replace(&mut self.is_pending, is_pending) != is_pending {
            self.record.update(|record, _| {
                record.marks.is_uploading |= is_pending;
                record.set_upload_pending(is_pending);
            });
        }
    }
}

/// An app that drops the body no longer waits for it.
impl Drop for UploadWatcher {
    fn drop(&mut self) {
        self.set_pending(false);
    }
}
