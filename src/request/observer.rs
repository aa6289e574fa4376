//! A feature's side of one request.

use std::any::Any;

use http::{HeaderMap, Response, StatusCode};

use super::{BodyLength, Ending, Facts, record::Record, state::Signal};
use crate::{util::clock::Seconds, wire::Piece};

/// A feature's state for one request, which hears of each step in the order below. Implement the
/// steps that matter.
///
/// An observer runs under the request's lock, so it must call none of the app's code.
#[expect(unused_variables)]
pub(crate) trait Observer: Any + Send + Sync {
    /// The handler has yielded without a response. This may happen any number of times.
    fn on_handler_pending(&mut self, record: &mut Record<'_>) {}

    /// The app has begun or ceased to wait for the request body, which it may do during the
    /// response too.
    fn on_upload(&mut self, record: &mut Record<'_>, wait: UploadWait) {}

    /// The response's head is there. A request that ends without one skips to `on_stop`.
    fn on_head(&mut self, record: &mut Record<'_>, head: &Head<'_>) -> Interest {
        Interest::Nothing
    }

    /// The client is ready for the next frame of the body.
    fn on_frame_wanted(&mut self, record: &mut Record<'_>) {}

    /// The body was pending, and has asked to be polled again.
    fn on_frame_ready(&mut self, record: &mut Record<'_>) {}

    /// The body has given a frame with this data. Trailers have none.
    fn on_frame(&mut self, record: &mut Record<'_>, data: &Piece<'_>) {}

    /// An observer or the handler has sent a signal, which may happen at any time.
    fn on_signal(&mut self, record: &mut Record<'_>, signal: Signal) {}

    /// Nothing more will come. The observer may add to the facts that decide how the request went.
    fn on_stop(&mut self, record: &mut Record<'_>, facts: &mut Facts, now: Seconds) {}

    /// It has been decided how the request went, and the request is about to be counted. Every
    /// measured request gets here exactly once.
    fn on_end(&mut self, record: &mut Record<'_>, end: &End) {}

    /// Whether a later request may take the observer over, which saves an allocation. Its feature
    /// gets it from [`take_spare`](super::Observers::take_spare). Only one is kept.
    fn is_reusable(&self) -> bool {
        false
    }
}

/// The app's wait for more of the request body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum UploadWait {
    Begins,
    /// More has come, or the app has dropped the body.
    Ends,
}

/// A response's head.
#[derive(Debug)]
pub(crate) struct Head<'a> {
    pub(crate) status: StatusCode,
    #[cfg(feature = "opentelemetry")]
    pub(crate) version: http::Version,
    #[cfg_attr(not(feature = "llm"), expect(dead_code))]
    pub(crate) headers: &'a HeaderMap,
    pub(crate) length: BodyLength,
}

impl<'a> Head<'a> {
    #[inline]
    pub(crate) fn new<B>(response: &'a Response<B>, length: BodyLength) -> Self {
        Self {
            status: response.status(),
            #[cfg(feature = "opentelemetry")]
            version: response.version(),
            headers: response.headers(),
            length,
        }
    }
}

/// What an observer has to hear of the body. Telling it of frames takes the request's lock, so
/// nobody is told unless one observer asks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Interest {
    #[default]
    Nothing,
    /// Nothing while the body has each frame ready, as one in memory does. Once a poll of it has
    /// been pending, this is `Frames`.
    FramesOnceLate,
    /// Every frame, to the body's end.
    Frames,
}

/// A request that has ended.
#[derive(Debug)]
pub(crate) struct End {
    pub(crate) ending: Ending,
    /// The clock's reading when it ended.
    pub(crate) at: Seconds,
    /// The bytes of the request body that the app has read. `None` if the layer cannot see it.
    pub(crate) request_bytes: Option<u64>,
    /// The bytes of the response body that have passed.
    pub(crate) response_bytes: u64,
}
