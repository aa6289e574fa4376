//! [`ClientLayer`] as a middleware of `reqwest-middleware`.

use std::{
    any::Any,
    error::Error as StdError,
    fmt, iter, mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use bytes::Bytes;
use http::Extensions;
use http_body::Body as _;
use reqwest::{Body, Request, Response, ResponseBuilderExt};
use reqwest_middleware::{Error, Middleware, Next};

use super::{ClientFuture, ClientLayer};
use crate::{request::Polled, schema::Reason};

/// reqwest follows redirects further in, so they are one call, with the first route and the last
/// status. An error in reading a body is the same to its `is_` methods, but has two more steps in
/// its chain of sources.
///
/// ```
/// # let metrics = tower_meter::Metrics::builder().build()?;
/// let billing = reqwest_middleware::ClientBuilder::new(reqwest::Client::new())
///     .with(metrics.client_layer("billing", ["/v1/invoices/{id}"])?)
///     .build();
/// # Ok::<(), tower_meter::BuildError>(())
/// ```
#[async_trait::async_trait]
impl Middleware for ClientLayer {
    async fn handle(
        &self,
        mut request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response, Error> {
        // Converting the whole request would give one without a body an empty one, and can fail.
        let (mut parts, ()) = http::Request::new(()).into_parts();
        parts.method = request.method().clone();
        // Only OpenTelemetry's conventions want more of the URL than its path.
        #[cfg(feature = "opentelemetry")]
        if let Ok(uri) = request.url().as_str().parse() {
            parts.uri = uri;
        }
        parts.headers = mem::take(request.headers_mut());
        let call =
            self.start(&parts, request.url().path(), request.body().and_then(Body::as_bytes));
        *request.headers_mut() = parts.headers;

        let future =
            async { next.run(request, extensions).await.map(into_http).map_err(Failure::new) };
        let response = ClientFuture::new(future, call).await.map_err(|failure| failure.error)?;
        Ok(response.map(Body::wrap).into())
    }
}

/// reqwest's own conversion drops the URL. This one keeps it where the way back looks for it.
fn into_http(response: Response) -> http::Response<Body> {
    let mut with_url = http::Response::builder().url(response.url().clone());
    let mut response = http::Response::from(response);
    response.extensions_mut().extend(with_url.extensions_mut().map(mem::take).unwrap_or_default());
    response
}

/// Why a call failed, if `error` is that of a call through reqwest, or of its body.
pub(super) fn reason_of(error: &dyn Any) -> Option<Reason> {
    let of_call = error.downcast_ref::<Failure>().map(|failure| failure.reason);
    of_call.or_else(|| error.downcast_ref().map(reason_of_reqwest))
}

fn reason_of_reqwest(error: &reqwest::Error) -> Reason {
    // A middleware's own timeout is tokio's.
    let mut causes = iter::successors(error.source(), |error| (*error).source());
    if error.is_timeout() || causes.any(|cause| cause.is::<tokio::time::error::Elapsed>()) {
        Reason::Timeout
    } else if error.is_connect() {
        Reason::Connect
    } else {
        Reason::Error
    }
}

/// The error of a call, with its reason.
#[derive(Debug)]
struct Failure {
    error: Error,
    reason: Reason,
}

impl Failure {
    /// A middleware such as reqwest-retry wraps reqwest's error so that only its causes can be
    /// reached, and their types are private. But reqwest looks for them among the causes of any error
    /// of its own, and it makes one from whatever a body fails with. So the error is lent to a body.
    #[cold]
    fn new(error: Error) -> Self {
        let error = Arc::new(error);
        let mut body = Body::wrap(LentError(Arc::clone(&error)));
        let reason = match Pin::new(&mut body).poll_frame(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(Some(Err(wrapped))) => reason_of_reqwest(&wrapped),
            _ => Reason::Error,
        };
        drop(body);
        Self { error: Arc::into_inner(error).expect("the body and its error are gone"), reason }
    }
}

/// A body that fails with itself, and an error whose cause is that of a call.
#[derive(Clone, Debug)]
struct LentError(Arc<Error>);

impl http_body::Body for LentError {
    type Data = Bytes;
    type Error = Self;

    fn poll_frame(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Polled<Self>> {
        Poll::Ready(Some(Err(Self::clone(&self))))
    }
}

impl fmt::Display for LentError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a call failed")
    }
}

impl StdError for LentError {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        Some(match &*self.0 {
            Error::Middleware(error) => error.as_ref(),
            Error::Reqwest(error) => error,
        })
    }
}
