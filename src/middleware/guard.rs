//! The guard that moves from the future to the body, and records its request exactly once.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use http::{Response, request::Parts};
use http_body::Body;

use super::{
    progress::{Advance, Polled, Progress},
    request_body::{can_watch_in_place, watch_in_place},
};
use crate::{
    labels::Reason,
    meter_ref::MeterRef,
    request::{Arrival, RequestMetrics, SharedRecord},
    schema::FamilyId,
};

/// The layer's side of a request. It follows the response without a lock, and tells the record
/// only what that needs to know.
#[derive(Default)]
pub(crate) struct Guard {
    /// `None` once the request is recorded, or if a layer further out records it.
    record: Option<Arc<SharedRecord>>,
    progress: Progress,
    /// The response is a stream under an objective, whose wait pauses while the client reads.
    times_frames: bool,
    #[cfg(feature = "llm")]
    answer: Option<Box<crate::llm::AnswerMeter>>,
}

impl Guard {
    /// Starts the clock and takes the request in. If one of the app's callbacks panics, that is
    /// recorded.
    #[inline]
    pub(super) fn start<B: 'static>(meter: &MeterRef, parts: &mut Parts, body: &mut B) -> Self {
        let inherited = match Arrival::of(parts, meter) {
            Arrival::New { inherited } => inherited,
            Arrival::Again => return Self::default(),
            Arrival::Mounted(outer, route) => {
                outer.mount(parts, &route);
                return Self::default();
            }
        };
        let mut guard = Self::new(meter, parts);
        let method = guard.progress.method();
        let can_watch = can_watch_in_place(body);
        SharedRecord::start(&mut guard.record, meter, |record, meter| {
            record.start(meter, parts, method, inherited);
            if can_watch {
                record.claim_body();
            }
        });
        if let Some(record) = &guard.record {
            watch_in_place(body, record);
            // A thread-local would be cheaper, but would lose a handler that runs in another task.
            parts.extensions.insert(RequestMetrics::original(Arc::clone(record)));
        }
        guard
    }

    /// Starts the clock of an outbound call, with this client, route and kind of route.
    #[cfg(feature = "templates")]
    pub(crate) fn start_outbound(
        meter: &MeterRef,
        parts: &Parts,
        names: (&str, &str, crate::labels::RouteKind),
    ) -> Self {
        let mut guard = Self::new(meter, parts);
        guard.progress.is_outbound = true;
        let method = guard.progress.method();
        SharedRecord::start(&mut guard.record, meter, |record, meter| {
            record.start_outbound(meter, parts, method, names);
        });
        guard
    }

    /// A guard that has no record yet.
    #[inline]
    fn new(meter: &MeterRef, parts: &Parts) -> Self {
        Self {
            record: None,
            progress: Progress::new(&meter.schema, parts),
            times_frames: false,
            #[cfg(feature = "llm")]
            answer: None,
        }
    }

    /// Sets how the inner service has failed, if it has. Until its `call` returns, that is a panic.
    #[inline]
    pub(super) fn set_failure(&mut self, failure: Option<Reason>) {
        self.progress.failure = failure;
    }

    /// Polls the inner service's future.
    #[inline]
    pub(super) fn poll<T>(&mut self, inner: impl FnOnce() -> Poll<T>) -> Poll<T> {
        let poll = self.progress.watch(inner);
        if poll.is_pending()
            && let Some(record) = &self.record
            && record.meter().schema.enabled.has(FamilyId::STARTED)
        {
            record.update(|record, meter| record.handler_waits(meter));
        }
        poll
    }

    #[inline]
    pub(super) fn respond<B: Body>(&mut self, response: &mut Response<B>) {
        let Self { record: Some(record), progress, .. } = self else { return };
        let meter = record.meter();
        if !meter.reader.response_rules.is_empty() && !progress.is_outbound {
            progress.watch(|| with_parts(response, |parts| record.read_response(parts)));
        }
        let advance = progress.respond(response);
        let (status, may_stream) = (response.status(), progress.may_stream());
        // For most requests nothing can happen between now and the end, so the record is left alone.
        if Arc::strong_count(record) > 1 || may_stream || meter.schema.follows_responses {
            self.times_frames =
                record.update(|record, meter| record.respond(meter, status, may_stream));
            #[cfg(feature = "llm")]
            if advance != Advance::Ends {
                self.answer = crate::llm::AnswerMeter::start(record, response);
            }
        }
        self.follow(advance);
    }

    /// Polls the response body.
    #[inline]
    pub(super) fn send<B: Body>(
        &mut self,
        mut body: Pin<&mut B>,
        cx: &mut Context<'_>,
    ) -> Poll<Polled<B>> {
        let Self { record: Some(record), progress, times_frames, .. } = self else {
            return body.poll_frame(cx);
        };
        if *times_frames {
            record.update(|record, _| record.set_frame_unread(false));
        }
        let poll = progress.watch(|| body.as_mut().poll_frame(cx));
        let Poll::Ready(polled) = &poll else { return poll };
        if *times_frames {
            record.update(|record, _| record.set_frame_unread(true));
        }
        let is_end_stream = progress.watch(|| body.is_end_stream());
        let advance = progress.advance(polled, is_end_stream);
        #[cfg(feature = "llm")]
        if let Some(answer) = &mut self.answer {
            let frame = polled.as_ref().and_then(|frame| frame.as_ref().ok());
            answer.read(record, frame.and_then(|frame| frame.data_ref()), progress.is_whole());
        }
        self.follow(advance);
        poll
    }

    #[inline]
    fn follow(&mut self, advance: Advance) {
        match (advance, &self.record) {
            (Advance::BeginsStream, Some(record)) => {
                record.update(|record, meter| record.begin_stream(meter))
            }
            (Advance::Ends, Some(_)) => self.finish(),
            _ => {}
        }
    }

    fn finish(&mut self) {
        if let Some(record) = self.record.take() {
            record.finish(|marks| self.progress.ending(marks));
        }
    }
}

impl Drop for Guard {
    #[inline]
    fn drop(&mut self) {
        self.follow(Advance::Ends);
    }
}

/// Lends out a response's head as `Parts`, without moving the response.
fn with_parts<B>(response: &mut Response<B>, read: impl FnOnce(&http::response::Parts)) {
    let (mut parts, ()) = Response::new(()).into_parts();
    (parts.status, parts.version) = (response.status(), response.version());
    let mut swap = |parts: &mut http::response::Parts| {
        std::mem::swap(&mut parts.headers, response.headers_mut());
        std::mem::swap(&mut parts.extensions, response.extensions_mut());
    };
    swap(&mut parts);
    read(&parts);
    swap(&mut parts);
}
