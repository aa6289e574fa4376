//! The guard that moves from the future to the body, and records its request exactly once.

use std::{
    any::Any,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use http::{Response, request::Parts};
use http_body::Body;

use super::{
    body::Polled,
    progress::{Progress, Step},
    request_body::watch_in_place,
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
    state: Option<Arc<State>>,
    progress: Progress,
    is_recorded: bool,
}

impl Guard {
    /// Starts the clock and takes the request in. If one of the app's callbacks panics, that is
    /// recorded.
    pub(super) fn start(lease: &Lease, parts: &mut Parts, body: &mut dyn Any) -> Self {
        let Arrival::New { inherited } = Arrival::of(parts, lease) else {
            return Self::default();
        };
        let method = lease.schema.methods.label(&parts.method);
        let reads_grpc = lease.schema.labels.present.has(LabelId::GRPC_STATUS);
        let mut guard = Self::default();
        guard.progress = Progress::new(method, reads_grpc);
        let state = guard.state.insert(State::start(lease.clone(), method));
        state.update(|notes, lease| {
            notes.read_head(lease, parts, inherited);
            watch_in_place(body, state, notes);
        });
        // A thread-local would be cheaper, but would lose a handler that runs in another task.
        parts.extensions.insert(RequestMetrics::original(Arc::clone(state)));
        guard
    }

    /// The inner service's `call` has returned. Until then, a drop counts as a panic.
    pub(super) fn called(&mut self) {
        self.progress.failure = None;
    }

    /// Runs code of the inner service, so that its panic is not taken for a hang-up.
    pub(super) fn watch<T>(&mut self, inner: impl FnOnce() -> T) -> T {
        self.progress.watch(inner)
    }

    pub(super) fn respond<B: Body>(&mut self, response: Response<B>) -> Response<B> {
        let Some(state) = &self.state else { return response };
        let (parts, body) = response.into_parts();
        self.progress.watch(|| state.read_response(&parts));
        let response = Response::from_parts(parts, body);
        let step = self.progress.respond(&response);
        self.take(step);
        response
    }

    pub(super) fn fail(mut self) {
        self.progress.failure = Some(Incomplete::Error);
    }

    /// Polls the response body.
    pub(super) fn send<B: Body>(
        &mut self,
        mut body: Pin<&mut B>,
        cx: &mut Context<'_>,
    ) -> Poll<Polled<B>> {
        let poll = self.progress.watch(|| body.as_mut().poll_frame(cx));
        if let Poll::Ready(polled) = &poll
            && !self.is_recorded
        {
            let is_end_stream = self.progress.watch(|| body.is_end_stream());
            let step = self.progress.advance(polled, is_end_stream);
            self.take(step);
        }
        poll
    }

    fn take(&mut self, step: Step) {
        let Some(state) = self.state.as_ref().filter(|_| !self.is_recorded) else { return };
        match step {
            Step::Continues => {}
            Step::Streams => state.update(|notes, lease| notes.begin_stream(lease)),
            Step::Ended => {
                self.is_recorded = true;
                state.update(|notes, lease| notes.finish(lease, self.progress.ending(notes.marks)));
            }
        }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.take(Step::Ended);
        if let Some(state) = self.state.take() {
            State::recycle(state);
        }
    }
}
