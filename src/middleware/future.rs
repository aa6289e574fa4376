use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use http::Response;
use http_body::Body;
use pin_project_lite::pin_project;

use super::{body::ResponseBody, guard::Guard};
use crate::labels::Reason;

pin_project! {
    /// The future of a measured service or client. Dropping it before it is ready
    /// records the request with status 499.
    pub struct ResponseFuture<F> {
        // Dropped first, so that a label which the handler sets as it is dropped still counts.
        #[pin]
        inner: F,
        guard: Option<Box<Guard>>,
    }
}

impl<F> ResponseFuture<F> {
    pub(crate) fn new(inner: F, mut guard: Option<Box<Guard>>) -> Self {
        set_failure(&mut guard, None);
        Self { inner, guard }
    }
}

impl<F, B, E> Future for ResponseFuture<F>
where
    F: Future<Output = Result<Response<B>, E>>,
    B: Body,
{
    type Output = Result<Response<ResponseBody<B>>, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        // If the inner future unwinds, this stays, and the guard records a panic.
        set_failure(this.guard, Some(Reason::Panic));
        let poll = this.inner.poll(cx);
        set_failure(this.guard, None);
        match poll {
            Poll::Ready(Ok(mut response)) => {
                let guard = this.guard.take().and_then(|guard| guard.respond(&mut response));
                Poll::Ready(Ok(response.map(|body| ResponseBody::new(body, guard))))
            }
            Poll::Ready(Err(error)) => {
                set_failure(&mut this.guard.take(), Some(Reason::Error));
                Poll::Ready(Err(error))
            }
            Poll::Pending => {
                this.guard.iter().for_each(|guard| guard.handler_waits());
                Poll::Pending
            }
        }
    }
}

#[inline]
fn set_failure(guard: &mut Option<Box<Guard>>, failure: Option<Reason>) {
    guard.iter_mut().for_each(|guard| guard.set_failure(failure));
}

impl<F> fmt::Debug for ResponseFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
