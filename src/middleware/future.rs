use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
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
        guard: Guard,
    }
}

impl<F> ResponseFuture<F> {
    pub(crate) fn new(inner: F, mut guard: Guard) -> Self {
        guard.set_failure(None);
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
        let result = ready!(this.guard.poll(|| this.inner.poll(cx)));
        let mut guard = std::mem::take(this.guard);
        Poll::Ready(match result {
            Ok(mut response) => {
                guard.respond(&mut response);
                Ok(response.map(|body| ResponseBody::new(body, guard)))
            }
            Err(error) => {
                guard.set_failure(Some(Reason::Error));
                Err(error)
            }
        })
    }
}

impl<F> fmt::Debug for ResponseFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseFuture").finish_non_exhaustive()
    }
}
