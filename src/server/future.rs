use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use http::Response;
use http_body::Body;
use pin_project_lite::pin_project;

use super::{body::ResponseBody, guard::Guard};
use crate::{request::Stop, schema::Reason};

pin_project! {
    /// The future of a measured service. Dropping it before it is ready records the request with
    /// status 499.
    pub struct ResponseFuture<F> {
        // Dropped first, so that a label which the handler sets as it is dropped still counts.
        #[pin]
        inner: F,
        guard: Option<Box<Guard>>,
    }
}

impl<F> ResponseFuture<F> {
    #[inline]
    pub(super) fn new(inner: F, mut guard: Option<Box<Guard>>) -> Self {
        if let Some(guard) = &mut guard {
            guard.set_stop(Stop::Dropped);
        }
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
        let poll = match this.guard {
            Some(guard) => guard.poll_handler(this.inner, cx),
            None => this.inner.poll(cx),
        };
        match poll {
            Poll::Ready(Ok(mut response)) => {
                let guard = this.guard.take().and_then(|guard| guard.respond(&mut response));
                Poll::Ready(Ok(response.map(|body| ResponseBody::new(body, guard))))
            }
            Poll::Ready(Err(error)) => {
                if let Some(mut guard) = this.guard.take() {
                    guard.set_stop(Stop::Broke(Reason::Error));
                }
                Poll::Ready(Err(error))
            }
            Poll::Pending => Poll::Pending,
        }
    }
}

impl<F> fmt::Debug for ResponseFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
