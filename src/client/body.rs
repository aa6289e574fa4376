use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use http_body::{Body, SizeHint};
use pin_project_lite::pin_project;

use super::{call::Call, error::reason_of};
use crate::{
    request::{Advance, Polled, Stop},
    wire::Piece,
};

pin_project! {
    /// The response body of an outbound call, which is recorded when this ends or is dropped. Its
    /// frames, size hint and end are those of the inner body.
    pub struct ClientBody<B> {
        #[pin]
        inner: B,
        call: Option<Box<Call>>,
    }
}

impl<B> ClientBody<B> {
    pub(super) fn new(inner: B, call: Option<Box<Call>>) -> Self {
        Self { inner, call }
    }
}

/// An unmeasured body, for outer layers that make responses of their own, such as a timeout's.
impl<B: Default> Default for ClientBody<B> {
    fn default() -> Self {
        Self { inner: B::default(), call: None }
    }
}

impl<B: Body<Error: fmt::Debug + 'static>> Body for ClientBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Polled<B>> {
        let mut this = self.project();
        let Some(call) = this.call else { return this.inner.poll_frame(cx) };
        call.end_hold();
        let polled = ready!(call.progress.run_inner(|| this.inner.as_mut().poll_frame(cx)));
        let advance = call.progress.advance(&polled, &*this.inner);
        match &polled {
            Some(Ok(frame)) => call.tell_frame(&Piece::of_frame(frame)),
            Some(Err(error)) => call.progress.set_stop(Stop::Broke(reason_of(error))),
            None => {}
        }
        if advance == Advance::Ends {
            *this.call = None;
        }
        Poll::Ready(polled)
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}

impl<B: fmt::Debug> fmt::Debug for ClientBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientBody").field("inner", &self.inner).finish_non_exhaustive()
    }
}
