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
    request_body::{claim_in_place, watch_in_place},
};
use crate::{
    admission::Incomplete,
    lease::Lease,
    request::{Arrival, RequestMetrics, State},
    schema::LabelId,
};

/// The default one records nothing.
#[derive(Default)]
pub(super) struct Guard {
    /// `None` once the request is recorded.
    state: Option<Arc<State>>,
    progress: Progress,
}

impl Guard {
    /// Starts the clock and takes the request in. If one of the app's callbacks panics, that is
    /// recorded.
    pub(super) fn start<B: 'static>(lease: &Lease, parts: &mut Parts, body: &mut B) -> Self {
        let mut guard = Self::default();
        let Arrival::New { inherited } = Arrival::of(parts, lease) else { return guard };
        let method = lease.schema.methods.label(&parts.method);
        let reads_grpc = lease.schema.labels.present.has(LabelId::GRPC_STATUS);
        guard.progress = Progress::new(method, reads_grpc);
        let state = guard.state.insert(State::spare());
        let notes = State::start(state, lease.clone());
        notes.start(lease, parts, method, inherited);
        if claim_in_place(body, notes) {
            watch_in_place(body, state);
        }
        // A thread-local would be cheaper, but would lose a handler that runs in another task.
        parts.extensions.insert(RequestMetrics::original(Arc::clone(state)));
        guard
    }

    /// The inner service's `call` has returned. Until then, a drop counts as a panic.
    #[inline]
    pub(super) fn called(&mut self) {
        self.progress.failure = None;
    }

    /// Runs code of the inner service, so that its panic is not taken for a hang-up.
    #[inline]
    pub(super) fn watch<T>(&mut self, inner: impl FnOnce() -> T) -> T {
        self.progress.watch(inner)
    }

    #[inline]
    pub(super) fn respond<B: Body>(&mut self, mut response: Response<B>) -> Response<B> {
        let Some(state) = &self.state else { return response };
        if state.reads_responses() {
            let (parts, body) = response.into_parts();
            self.progress.watch(|| state.read_response(&parts));
            response = Response::from_parts(parts, body);
        }
        // Only a handle or the request body needs to know.
        if Arc::strong_count(state) > 1 {
            state.update(|notes, lease| notes.respond(lease, response.status()));
        }
        let step = self.progress.respond(&response);
        self.take(step);
        response
    }

    pub(super) fn fail(mut self) {
        self.progress.failure = Some(Incomplete::Error);
    }

    /// Polls the response body.
    #[inline]
    pub(super) fn send<B: Body>(
        &mut self,
        mut body: Pin<&mut B>,
        cx: &mut Context<'_>,
    ) -> Poll<Polled<B>> {
        let poll = self.progress.watch(|| body.as_mut().poll_frame(cx));
        if let Poll::Ready(polled) = &poll
            && self.state.is_some()
        {
            let is_end_stream = self.progress.watch(|| body.is_end_stream());
            let step = self.progress.advance(polled, is_end_stream);
            self.take(step);
        }
        poll
    }

    #[inline]
    fn take(&mut self, step: Step) {
        match (step, &self.state) {
            (Step::Streams, Some(state)) => state.update(|notes, lease| notes.begin_stream(lease)),
            (Step::Ended, Some(_)) => self.finish(),
            _ => {}
        }
    }

    fn finish(&mut self) {
        if let Some(state) = self.state.take() {
            State::finish(state, |marks| self.progress.ending(marks));
        }
    }
}

impl Drop for Guard {
    #[inline]
    fn drop(&mut self) {
        self.take(Step::Ended);
    }
}
