use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll, ready},
};

use http::Response;
use http_body::Body;
use pin_project_lite::pin_project;

use super::{body::ClientBody, call::Call, error::reason_of};
use crate::request::Stop;

pin_project! {
    /// The future of a measured client. Dropping it before it is ready records the call as
    /// `abandoned`, with status 499.
    pub struct ClientFuture<F> {
        #[pin]
        inner: F,
        call: Option<Box<Call>>,
    }
}

impl<F> ClientFuture<F> {
    pub(super) fn new(inner: F, call: Box<Call>) -> Self {
        Self { inner, call: Some(call) }
    }
}

impl<F, B, E> Future for ClientFuture<F>
where
    F: Future<Output = Result<Response<B>, E>>,
    B: Body,
    E: fmt::Debug + 'static,
{
    type Output = Result<Response<ClientBody<B>>, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let result = ready!(match this.call {
            Some(call) => call.progress.run_inner(|| this.inner.poll(cx)),
            None => this.inner.poll(cx),
        });
        let call = this.call.take();
        Poll::Ready(match result {
            Ok(response) => {
                let call = call.and_then(|call| call.respond(&response));
                Ok(response.map(|body| ClientBody::new(body, call)))
            }
            Err(error) => {
                if let Some(mut call) = call {
                    call.progress.set_stop(Stop::Broke(reason_of(&error)));
                }
                Err(error)
            }
        })
    }
}

impl<F> fmt::Debug for ClientFuture<F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientFuture").finish_non_exhaustive()
    }
}
