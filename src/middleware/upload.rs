//! Tells a request how its upload goes.

use std::{
    any::type_name,
    pin::Pin,
    sync::{Arc, Weak},
    task::{Context, Poll, Wake, Waker},
};

use http_body::Body;

use crate::{
    piece::Piece,
    request::SharedRequest,
    response::{Polled, Upload},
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
}

impl UploadWatcher {
    pub(super) fn new(request: Arc<SharedRequest>, sign: HangUpSign) -> Self {
        Self { request, sign, due: None, is_pending: false }
    }

    #[inline]
    pub(super) fn poll<B: Body>(
        &mut self,
        mut body: Pin<&mut B>,
        cx: &mut Context<'_>,
    ) -> Poll<Polled<B>> {
        self.due.get_or_insert_with(|| body.size_hint().lower());
        let mut poll = body.as_mut().poll_frame(cx);
        if poll.is_pending()
            && let Some(waker) = self.begin_waiting(cx.waker())
        {
            poll = body.as_mut().poll_frame(&mut Context::from_waker(&waker));
        }
        if let Poll::Ready(polled) = &poll {
            self.note(polled, &*body);
            self.is_pending = false;
        }
        poll
    }

    /// Notes that the app waits for the client. If anyone observes the request, returns a waker for
    /// the body that notes when more has come.
    ///
    /// The next poll cannot tell that. A parser such as axum's `Multipart` reads ahead until the
    /// body is pending, and the handler may then work for a long time before it polls again.
    fn begin_waiting(&mut self, task: &Waker) -> Option<Waker> {
        self.is_pending = true;
        let is_observed = self.request.update(|request| {
            request.await_upload();
            !request.observers.is_empty()
        });
        let arrival = || DataArrival { request: Arc::downgrade(&self.request), task: task.clone() };
        is_observed.then(|| Arc::new(arrival()).into())
    }

    #[inline]
    fn note<B: Body>(&mut self, polled: &Polled<B>, body: &B) {
        let failure = match polled {
            Some(Ok(frame)) => {
                let data = Piece::of_frame(frame);
                self.due = self.due.map(|due| due.saturating_sub(data.len() as u64));
                return self.request.update(|request| {
                    request.resume_upload();
                    request.read_upload(&data);
                });
            }
            Some(Err(_)) => self.judge_failure(body),
            // hyper up to 1.9 ends a cancelled HTTP/2 upload without an error.
            None if self.due > Some(0) => Some(Upload::Abandoned),
            None if self.is_pending => None,
            None => return,
        };
        self.request.update(|request| {
            request.resume_upload();
            if let Some(failure) = failure {
                request.break_upload(failure);
            }
        });
    }

    /// What the failure of a body says about its client, if anything.
    fn judge_failure<B: Body>(&self, failed: &B) -> Option<Upload> {
        // The crate depends on no server. The tests over real sockets fail if the name changes.
        let is_hypers = type_name::<B::Error>().starts_with("hyper::");
        let is_short = failed.size_hint().lower() > 0;
        match self.sign {
            HangUpSign::LengthOrHyperError if is_hypers => Some(Upload::Abandoned),
            HangUpSign::Length if is_hypers && is_short => Some(Upload::Abandoned),
            HangUpSign::LengthOrHyperError | HangUpSign::Length if is_short => {
                Some(Upload::CutShort)
            }
            _ => None,
        }
    }

    /// The body's error has shown that the client left.
    #[cfg(feature = "axum")]
    pub(super) fn note_hang_up(&self) {
        self.request.update(|request| request.break_upload(Upload::Abandoned));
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

/// Wakes the task that reads a body, and notes that it no longer waits for the client.
struct DataArrival {
    /// A connection may keep its waker long after the request.
    request: Weak<SharedRequest>,
    task: Waker,
}

impl Wake for DataArrival {
    fn wake(self: Arc<Self>) {
        if let Some(request) = self.request.upgrade() {
            request.update(|request| request.resume_upload());
        }
        self.task.wake_by_ref();
    }
}
