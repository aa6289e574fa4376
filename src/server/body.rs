use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use http_body::{Body, SizeHint};
use pin_project_lite::pin_project;

use super::guard::Guard;
use crate::request::Polled;

pin_project! {
    /// A response body that records its request when it ends or is dropped. Its frames, size hint
    /// and end are those of the inner body.
    pub struct ResponseBody<B> {
        // Dropped first, so that a label which the body sets as it is dropped still counts.
        #[pin]
        inner: B,
        guard: Option<Box<Guard>>,
    }
}

impl<B> ResponseBody<B> {
    pub(super) fn new(inner: B, guard: Option<Box<Guard>>) -> Self {
        Self { inner, guard }
    }
}

/// An unmeasured body, for outer layers that make responses of their own, such as a timeout's.
impl<B: Default> Default for ResponseBody<B> {
    fn default() -> Self {
        Self { inner: B::default(), guard: None }
    }
}

impl<B: Body> Body for ResponseBody<B> {
    type Data = B::Data;
    type Error = B::Error;

    #[inline]
    fn poll_frame(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Polled<B>> {
        let this = self.project();
        Guard::poll_body(this.guard, this.inner, cx)
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}

impl<B: fmt::Debug> fmt::Debug for ResponseBody<B> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseBody").field("inner", &self.inner).finish_non_exhaustive()
    }
}
