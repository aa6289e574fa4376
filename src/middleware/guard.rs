//! The guard that moves from the future to the body, and records its request exactly once.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use http::{Response, request::Parts};
use http_body::Body;

use super::{
    body::Polled,
    progress::{Progress, Step},
    record::Record,
    request_body::{claim_in_place, watch_in_place},
};
use crate::{
    admission::Incomplete,
    meter_ref::MeterRef,
    request::{Arrival, RequestMetrics, State},
    schema::LabelId,
};

/// One word, because it is copied along with every future and response that holds it. It is empty
/// once the request is recorded, or if a layer further out records it.
#[derive(Default)]
pub(super) struct Guard(Option<Box<Record>>);

impl Guard {
    /// Starts the clock and takes the request in. If one of the app's callbacks panics, that is
    /// recorded.
    #[inline]
    pub(super) fn start<B: 'static>(meter: &MeterRef, parts: &mut Parts, body: &mut B) -> Self {
        let mut guard = Self(None);
        let Arrival::New { inherited } = Arrival::of(parts, meter) else { return guard };
        let Record { state, progress } = &mut **guard.0.insert(Record::spare());
        let method = meter.schema.methods.label(&parts.method);
        *progress = Progress::new(method, meter.schema.labels.present.has(LabelId::GRPC_STATUS));
        let notes = State::start(state, meter.clone());
        notes.start(meter, parts, method, inherited);
        if claim_in_place(body, notes) {
            watch_in_place(body, state);
        }
        // A thread-local would be cheaper, but would lose a handler that runs in another task.
        parts.extensions.insert(RequestMetrics::original(Arc::clone(state)));
        guard
    }

    /// How the inner service has failed, if it has. Until its `call` returns, that is a panic.
    #[inline]
    pub(super) fn set_failure(&mut self, failure: Option<Incomplete>) {
        if let Some(record) = &mut self.0 {
            record.progress.failure = failure;
        }
    }

    /// Runs code of the inner service, so that its panic is not taken for a hang-up.
    #[inline]
    pub(super) fn watch<T>(&mut self, inner: impl FnOnce() -> T) -> T {
        self.set_failure(Some(Incomplete::Panic));
        let result = inner();
        self.set_failure(None);
        result
    }

    #[inline]
    pub(super) fn respond<B: Body>(&mut self, response: &mut Response<B>) {
        let Some(Record { state, progress }) = self.0.as_deref_mut() else { return };
        if state.reads_responses() {
            progress.watch(|| with_parts(response, |parts| state.read_response(parts)));
        }
        let step = progress.respond(response);
        // Only a handle, the request body, or a stream's early tokens need to know.
        if Arc::strong_count(state) > 1 || progress.may_stream() {
            state.update(|notes, meter| notes.respond(meter, response.status()));
        }
        self.take(step);
    }

    /// Polls the response body.
    #[inline]
    pub(super) fn send<B: Body>(
        &mut self,
        mut body: Pin<&mut B>,
        cx: &mut Context<'_>,
    ) -> Poll<Polled<B>> {
        let Some(Record { progress, .. }) = self.0.as_deref_mut() else {
            return body.poll_frame(cx);
        };
        let poll = progress.watch(|| body.as_mut().poll_frame(cx));
        if let Poll::Ready(polled) = &poll {
            let is_end_stream = progress.watch(|| body.is_end_stream());
            let step = progress.advance(polled, is_end_stream);
            self.take(step);
        }
        poll
    }

    #[inline]
    fn take(&mut self, step: Step) {
        match (step, &self.0) {
            (Step::Streams, Some(record)) => {
                record.state.update(|notes, meter| notes.begin_stream(meter))
            }
            (Step::Ended, _) => self.0.take().into_iter().for_each(Record::finish),
            _ => {}
        }
    }
}

impl Drop for Guard {
    #[inline]
    fn drop(&mut self) {
        self.take(Step::Ended);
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
