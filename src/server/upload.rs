//! Tells a request how its upload goes.

use std::{
    any::type_name,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use bytes::Buf;
use http_body::{Body, Frame};

use crate::{
    request::{Polled, SharedRequest, Upload},
    wire::Piece,
};

/// What tells whether a body failed because its client left. The watcher cannot look into an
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

/// Polls a request body for the app.
pub(super) struct UploadWatcher {
    request: Arc<SharedRequest>,
    sign: HangUpSign,
    /// How many of the announced bytes have yet to come. `None` before the first poll.
    due: Option<u64>,
    /// The last poll found nothing.
    is_pending: bool,
    /// Each frame has to be told to the request: a poll has been pending, or a label may be in it.
    must_report_frames: bool,
}

impl UploadWatcher {
    pub(super) fn new(request: Arc<SharedRequest>, sign: HangUpSign) -> Self {
        let must_report_frames = request.meter().reader.reads_bodies;
        Self { request, sign, due: None, is_pending: false, must_report_frames }
    }

    #[inline]
    pub(super) fn poll<B: Body>(
        &mut self,
        mut body: Pin<&mut B>,
        cx: &mut Context<'_>,
    ) -> Poll<Polled<B>> {
        self.due.get_or_insert_with(|| body.size_hint().lower());
        let mut poll = body.as_mut().poll_frame(cx);
        if poll.is_pending() {
            let waker = self.begin_waiting(cx.waker());
            poll = body.as_mut().poll_frame(&mut Context::from_waker(&waker));
        }
        if let Poll::Ready(polled) = &poll {
            self.note(polled, &*body);
            self.is_pending = false;
        }
        poll
    }

    /// Notes that the app waits for the client. Returns a waker for the body that notes when more
    /// has come.
    ///
    /// A parser such as axum's `Multipart` reads ahead until the body is pending, and the handler
    /// may then work for a long time before it polls again.
    fn begin_waiting(&mut self, task: &Waker) -> Waker {
        self.is_pending = true;
        self.must_report_frames = true;
        self.request.update(|request| request.await_upload());
        self.request.waker(task, |request| request.resume_upload())
    }

    #[inline]
    fn note<B: Body>(&mut self, polled: &Polled<B>, body: &B) {
        let data = polled.iter().flatten().find_map(Frame::data_ref);
        let bytes = data.map_or(0, Buf::remaining);
        self.request.upload_reads.add(bytes);
        match polled {
            Some(Ok(frame)) => {
                self.due = self.due.map(|due| due.saturating_sub(bytes as u64));
                if self.must_report_frames {
                    let is_last = frame.is_trailers() || body.is_end_stream();
                    self.tell_frame(&Piece::of_frame(frame), is_last);
                }
            }
            Some(Err(_)) => self.tell_failure(self.judge_failure(body)),
            // hyper up to 1.9 ends a cancelled HTTP/2 upload without an error.
            None if self.due > Some(0) => self.tell_failure(Upload::Abandoned),
            None if self.must_report_frames => self.tell_frame(&Piece::default(), true),
            None => {}
        }
    }

    fn tell_frame(&self, data: &Piece<'_>, is_last: bool) {
        self.request.update(|request| {
            request.resume_upload();
            request.read_upload(data);
            if is_last {
                request.complete_upload();
            }
        });
    }

    #[cold]
    pub(super) fn tell_failure(&self, how: Upload) {
        self.request.update(|request| {
            request.resume_upload();
            request.break_upload(how);
        });
    }

    /// What the failure of a body says about its client.
    fn judge_failure<B: Body>(&self, failed: &B) -> Upload {
        // The crate depends on no server. The tests over real sockets fail if the name changes.
        let is_hypers = type_name::<B::Error>().starts_with("hyper::");
        let is_short = failed.size_hint().lower() > 0;
        match self.sign {
            HangUpSign::LengthOrHyperError if is_hypers => Upload::Abandoned,
            HangUpSign::Length if is_hypers && is_short => Upload::Abandoned,
            HangUpSign::LengthOrHyperError | HangUpSign::Length if is_short => Upload::CutShort,
            _ => Upload::Refused,
        }
    }
}

/// An app that drops the body no longer waits for it.
impl Drop for UploadWatcher {
    fn drop(&mut self) {
        if self.is_pending {
            self.request.update(|request| request.stop_awaiting_upload());
        }
    }
}
