//! [`ClientLayer`] as a middleware of `reqwest-middleware`.

use std::mem;

use http::Extensions;
use reqwest::{Body, Request, Response, ResponseBuilderExt};
use reqwest_middleware::{Error, Middleware, Next};

use super::{ClientFuture, ClientLayer};

/// Needs the `reqwest` feature.
///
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

        let future = async { next.run(request, extensions).await.map(into_http) };
        let response = ClientFuture::new(future, call).await?;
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
