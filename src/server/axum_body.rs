//! Watching a request body of axum's, which can hold any other body and so a watched one.
//!
//! The main layer leaves the body's type alone, or requests without one would pay for axum to box
//! it again. Any other type needs a [`RequestBodyLayer`](crate::RequestBodyLayer), which changes it.

#![cfg_attr(not(feature = "axum"), allow(unused_variables))]

use std::{any::Any, sync::Arc};

use crate::request::SharedRequest;

#[inline]
pub(super) fn is_axums(body: &dyn Any) -> bool {
    #[cfg(feature = "axum")]
    return body.is::<axum::body::Body>();
    #[cfg(not(feature = "axum"))]
    false
}

/// Swaps `body` for a watched one, if it is axum's and not empty.
#[inline]
pub(super) fn watch(body: &mut dyn Any, request: &Arc<SharedRequest>) {
    #[cfg(feature = "axum")]
    if let Some(body) = body.downcast_mut::<axum::body::Body>() {
        watched::swap_in(body, request);
    }
}

#[cfg(feature = "axum")]
mod watched {
    use std::{
        mem,
        pin::Pin,
        sync::Arc,
        task::{Context, Poll},
    };

    use axum::BoxError;
    use bytes::Bytes;
    use http_body::{Body, SizeHint};

    use crate::{
        request::{Polled, SharedRequest, Upload},
        server::{
            hang_up::is_hang_up,
            upload::{HangUpSign, UploadWatcher},
        },
    };

    #[inline]
    pub(super) fn swap_in(body: &mut axum::body::Body, request: &Arc<SharedRequest>) {
        if !body.is_end_stream() {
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
}
