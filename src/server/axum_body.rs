//! Watching a request body of axum's, which can hold any other body and so a watched one.
//!
//! The main layer leaves the body's type alone, or requests without one would pay for axum to box
//! it again. Any other type needs a [`RequestBodyLayer`](crate::RequestBodyLayer), which changes it.

use std::{
    any::Any,
    error::Error,
    io, iter, mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use axum::BoxError;
use bytes::Bytes;
use http_body::{Body, SizeHint};

use super::upload::{HangUpSign, UploadWatcher};
use crate::request::{Polled, SharedRequest, Upload};

#[inline]
pub(super) fn is_axums(body: &dyn Any) -> bool {
    body.is::<axum::body::Body>()
}

/// Swaps `body` for a watched one, if it is axum's and not empty.
#[inline]
pub(super) fn watch(body: &mut dyn Any, request: &Arc<SharedRequest>) {
    if let Some(body) = body.downcast_mut::<axum::body::Body>()
        && !body.is_end_stream()
    {
        let watcher = UploadWatcher::new(Arc::clone(request), HangUpSign::ErrorText);
        *body = axum::body::Body::new(Watched { inner: mem::take(body), watcher });
    }
}

struct Watched {
    inner: axum::body::Body,
    watcher: UploadWatcher,
}

impl Body for Watched {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Polled<Self>> {
        let Self { inner, watcher } = &mut *self;
        watcher.poll(Pin::new(inner), cx).map_err(|error| {
            if is_hang_up(&error) {
                watcher.tell_failure(Upload::Abandoned);
            }
            // `Body::new` wraps errors once more, and axum unwraps only so often to find a 413.
            error.into_inner()
        })
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}

/// hyper's errors have no public kind for this, and the crate depends on no server. The tests over
/// real sockets fail if hyper rewords it.
const FROM_CONNECTION: &str = "error reading a body from connection";

/// How HTTP/2 reports what is malformed. A reset is "received", and may quote the client after that.
const MALFORMED: [&str; 2] = ["stream error detected", "connection error detected"];

/// Tells a client that has left from one that sent something wrong, by its upload's error.
fn is_hang_up(error: &(dyn Error + 'static)) -> bool {
    use io::ErrorKind::{
        BrokenPipe, ConnectionAborted, ConnectionReset, InvalidData, InvalidInput,
    };

    let chain = || iter::successors(Some(error), |error| (*error).source());
    let cause = chain().last().unwrap_or(error);
    let kind = chain().filter_map(|error| Some(error.downcast_ref::<io::Error>()?.kind())).last();
    if chain().all(|error| !error.to_string().starts_with(FROM_CONNECTION)) {
        // Not an early end, which is also what a decompressor calls a truncated stream.
        return matches!(kind, Some(ConnectionReset | ConnectionAborted | BrokenPipe));
    }
    match kind {
        Some(kind) => !matches!(kind, InvalidInput | InvalidData),
        None => !MALFORMED.iter().any(|start| cause.to_string().starts_with(start)),
    }
}
