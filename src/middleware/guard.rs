//! The guard that moves from the future to the body, and records its request exactly once.

use std::{
    cell::RefCell,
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

const MAX_POOLED: usize = 64;

thread_local! {
    /// Guards whose records nothing else refers to. A request takes one from here, and so allocates
    /// neither a guard nor a record.
    #[allow(clippy::vec_box)]
    static POOL: RefCell<Vec<Box<Guard>>> = const { RefCell::new(Vec::new()) };
}

/// The layer's side of a request. It follows the response without a lock, and tells the record
/// only what that needs to know. If it is dropped early, it records the request as it stands.
///
/// It lives in a box, since every future and response that holds it is copied several times. They
/// hold `None` once the request is recorded, or if a layer further out records it.
#[derive(Default)]
pub(crate) struct Guard {
    record: Arc<SharedRecord>,
    is_running: bool,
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
    pub(super) fn start<B: 'static>(
        meter: &MeterRef,
        parts: &mut Parts,
        body: &mut B,
    ) -> Option<Box<Self>> {
        let inherited = match Arrival::of(parts, meter) {
            Arrival::New { inherited } => inherited,
            Arrival::Again => return None,
            Arrival::Mounted(outer, route) => {
                outer.mount(parts, &route);
                return None;
            }
        };
        let mut guard = Self::from_pool(meter, parts);
        let (method, can_watch) = (guard.progress.method(), can_watch_in_place(body));
        guard.record.start(meter, |record, meter| {
            record.start(meter, parts, method, inherited);
            if can_watch {
                record.claim_body();
            }
        });
        watch_in_place(body, &guard.record);
        // A thread-local would be cheaper, but would lose a handler that runs in another task.
        parts.extensions.insert(RequestMetrics::original(Arc::clone(&guard.record)));
        Some(guard)
    }

    /// Starts the clock of an outbound call, with this client, route and kind of route.
    #[cfg(feature = "templates")]
    pub(crate) fn start_outbound(
        meter: &MeterRef,
        parts: &Parts,
        names: (&str, &str, crate::labels::RouteKind),
    ) -> Box<Self> {
        let mut guard = Self::from_pool(meter, parts);
        guard.progress.is_outbound = true;
        let method = guard.progress.method();
        guard
            .record
            .start(meter, |record, meter| record.start_outbound(meter, parts, method, names));
        guard
    }

    #[inline]
    fn from_pool(meter: &MeterRef, parts: &Parts) -> Box<Self> {
        let pooled = POOL.try_with(|pool| pool.borrow_mut().pop()).ok().flatten();
        let mut guard = pooled.unwrap_or_default();
        (guard.is_running, guard.times_frames) = (true, false);
        guard.progress = Progress::new(&meter.schema, parts);
        guard
    }

    /// Sets how the inner service has failed, if it has. Until its `call` returns, that is a panic.
    #[inline]
    pub(super) fn set_failure(&mut self, failure: Option<Reason>) {
        self.progress.failure = failure;
    }

    /// Notes that the inner service's future is not ready.
    pub(super) fn handler_waits(&self) {
        if self.record.meter().schema.enabled.has(FamilyId::STARTED) {
            self.record.update(|record, meter| record.handler_waits(meter));
        }
    }

    /// Takes in the response's head. Returns the guard if a body is still to come.
    #[inline]
    pub(super) fn respond<B: Body>(
        mut self: Box<Self>,
        response: &mut Response<B>,
    ) -> Option<Box<Self>> {
        let Self { record, progress, .. } = &mut *self;
        let meter = record.meter();
        if !meter.reader.response_rules.is_empty() && !progress.is_outbound {
            progress.run_inner(|| with_parts(response, |parts| record.read_response(parts)));
        }
        let advance = progress.respond(response);
        // For most requests nothing can happen between now and the end, so the record is left alone.
        if Arc::strong_count(record) > 1 || progress.may_stream() || meter.schema.follows_responses
        {
            let (status, may_stream) = (response.status(), progress.may_stream());
            self.times_frames =
                record.update(|record, meter| record.respond(meter, status, may_stream));
            #[cfg(feature = "llm")]
            if advance != Advance::Ends {
                self.answer = crate::llm::AnswerMeter::start(&self.record, response);
            }
        }
        if advance == Advance::Ends {
            self.finish();
            return None;
        }
        Some(self)
    }

    /// Polls the response body, and finishes the guard in `slot` if that ends it.
    #[inline]
    pub(super) fn send<B: Body>(
        slot: &mut Option<Box<Self>>,
        mut body: Pin<&mut B>,
        cx: &mut Context<'_>,
    ) -> Poll<Polled<B>> {
        let Some(guard) = slot else { return body.poll_frame(cx) };
        guard.set_frame_unread(false);
        let poll = guard.progress.run_inner(|| body.as_mut().poll_frame(cx));
        let Poll::Ready(polled) = &poll else { return poll };
        guard.set_frame_unread(true);
        let is_end_stream = guard.progress.run_inner(|| body.is_end_stream());
        let advance = guard.progress.advance(polled, is_end_stream);
        #[cfg(feature = "llm")]
        if let Some(answer) = &mut guard.answer {
            let piece = polled.as_ref().and_then(|frame| frame.as_ref().ok()?.data_ref());
            answer.read(&guard.record, piece, guard.progress.is_whole());
        }
        match advance {
            Advance::Continues => {}
            Advance::BeginsStream => {
                guard.record.update(|record, meter| record.begin_stream(meter))
            }
            Advance::Ends => slot.take().into_iter().for_each(Self::finish),
        }
        poll
    }

    #[inline]
    fn set_frame_unread(&self, is_unread: bool) {
        if self.times_frames {
            self.record.update(|record, _| record.set_frame_unread(is_unread));
        }
    }

    /// Records the request, and keeps the guard for another unless a handle is still out.
    fn finish(mut self: Box<Self>) {
        #[cfg(feature = "llm")]
        self.answer.take();
        if self.record_end() {
            // While the thread exits there are no pooled guards, and the guard is just dropped.
            let _ = POOL.try_with(|pool| {
                let pool = &mut *pool.borrow_mut();
                if pool.len() < MAX_POOLED {
                    pool.push(self);
                }
            });
        }
    }

    /// Returns whether the record can be pooled.
    fn record_end(&mut self) -> bool {
        self.is_running = false;
        self.record.finish(|marks| self.progress.ending(marks))
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        if self.is_running {
            self.record_end();
        }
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
