//! The guard that moves from the future to the body, and records its request exactly once.

use std::{
    cell::RefCell,
    mem,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use http::{Response, request::Parts};
use http_body::Body;

use super::RequestMetrics;
use crate::{
    request::{
        Advance, Arrival, BodyLength, Head, Interest, MeterRef, Polled, Progress, SharedRequest,
        Side, Stop,
    },
    source::{RouteContext, ServiceId, is_grpc_call},
    wire::Piece,
};

const MAX_POOLED: usize = 64;

thread_local! {
    /// Guards whose requests nothing else refers to. A request takes one from here, and so
    /// allocates neither.
    #[allow(clippy::vec_box)]
    static POOL: RefCell<Vec<Box<Guard>>> = const { RefCell::new(Vec::new()) };
}

/// The layer's side of a served request. It follows the response without a lock. If it is dropped
/// early, it records the request as it stands.
///
/// It lives in a box, since every future and response that holds it is copied several times. They
/// hold `None` once the request is recorded, or if a layer further out records it.
#[derive(Default)]
pub(super) struct Guard {
    request: Arc<SharedRequest>,
    /// The request has started, and has not been recorded.
    is_running: bool,
    progress: Progress,
    interest: Interest,
    /// `Some` once the observers are told of the body's frames.
    wakers: Option<Wakers>,
}

/// The waker of the task that polls the response body, and the one that the body gets in its place.
struct Wakers {
    task: Waker,
    telling: Waker,
}

impl Guard {
    /// Starts the clock and takes the request in. It counts as a panic until the caller has called
    /// the inner service and [`set_stop`](Self::set_stop).
    #[cfg_attr(not(feature = "axum"), expect(unused_variables))]
    #[inline]
    pub(super) fn start<B: 'static>(
        meter: &MeterRef,
        service: ServiceId,
        parts: &mut Parts,
        body: &mut B,
    ) -> Option<Box<Self>> {
        let mut context =
            RouteContext { service, claims_grpc: is_grpc_call(parts), inherited: None };
        if let Some(outer) = parts.extensions.get::<RequestMetrics>() {
            let (outer, is_copy) = (outer.request.clone(), outer.is_copy);
            if let Some(outer) = outer {
                match outer.update(|outer| outer.arrival(parts, is_copy, meter)) {
                    Arrival::New { inherited } => context.inherited = inherited,
                    Arrival::Again { matched } => {
                        outer.reroute(parts, &matched, context);
                        return None;
                    }
                }
            }
        }
        let pooled = POOL.try_with(|pool| pool.borrow_mut().pop()).ok().flatten();
        let mut guard = pooled.unwrap_or_default();
        let method = meter.schema.methods.label(&parts.method);
        guard.is_running = true;
        guard.progress = Progress::new(Side::Served, method, context.claims_grpc);
        guard.set_stop(Stop::Panicked);
        guard.request.start(meter, |request| {
            request.start(parts, method, context);
            #[cfg(feature = "axum")]
            if super::axum_body::is_axums(body) {
                request.claim_upload();
            }
        });
        #[cfg(feature = "axum")]
        super::axum_body::watch(body, &guard.request);
        // A thread-local would be cheaper, but would lose a handler that runs in another task.
        parts.extensions.insert(RequestMetrics::original(Arc::clone(&guard.request)));
        Some(guard)
    }

    /// Sets how the request would have stopped if the guard were dropped now.
    #[inline]
    pub(super) fn set_stop(&mut self, stop: Stop) {
        self.progress.set_stop(stop);
    }

    /// Polls the inner service's future.
    #[inline]
    pub(super) fn poll_handler<F: Future>(
        &mut self,
        future: Pin<&mut F>,
        cx: &mut Context<'_>,
    ) -> Poll<F::Output> {
        let poll = self.progress.run_inner(|| future.poll(cx));
        if poll.is_pending() {
            self.tell_handler_pending();
        }
        poll
    }

    fn tell_handler_pending(&self) {
        self.request.upload_reads.age();
        self.request
            .update(|request| request.tell(|observer, record| observer.on_handler_pending(record)));
    }

    /// Takes in the response's head. Returns the guard if a body is still to come.
    #[inline]
    pub(super) fn respond<B: Body>(
        mut self: Box<Self>,
        response: &mut Response<B>,
    ) -> Option<Box<Self>> {
        let Self { request, progress, interest, .. } = &mut *self;
        if !request.meter().reader.response_rules.is_empty() {
            progress.run_inner(|| with_parts(response, |parts| request.read_response(parts)));
        }
        let length = progress.respond(response);
        *interest = if request.is_followed() {
            Self::tell_head(request, &Head::new(response, length))
        } else {
            Interest::Nothing
        };
        match length {
            BodyLength::NoneDue => {
                self.finish();
                return None;
            }
            BodyLength::Unknown => request.upload_reads.age(),
            BodyLength::Known(_) => {}
        }
        Some(self)
    }

    fn tell_head(request: &SharedRequest, head: &Head<'_>) -> Interest {
        request.update(|request| request.respond(head))
    }

    /// Polls the response body, and finishes the guard in `slot` if that ends it.
    #[inline]
    pub(super) fn poll_body<B: Body>(
        slot: &mut Option<Box<Self>>,
        mut body: Pin<&mut B>,
        cx: &mut Context<'_>,
    ) -> Poll<Polled<B>> {
        let Some(guard) = slot else { return body.poll_frame(cx) };
        let poll = match guard.interest {
            Interest::Frames => guard.poll_observed(body.as_mut(), cx),
            _ => guard.progress.run_inner(|| body.as_mut().poll_frame(cx)),
        };
        let advance = match &poll {
            Poll::Ready(polled) => guard.progress.advance(polled, &*body),
            Poll::Pending if guard.interest == Interest::FramesOnceLate => {
                // From now on the observers are told, so the body has to get their waker.
                guard.interest = Interest::Frames;
                return Self::poll_body_again(slot, body, cx);
            }
            Poll::Pending => guard.progress.wait(),
        };
        match advance {
            Advance::Continues => {}
            Advance::BeginsStream => guard.begin_stream(),
            Advance::Ends => {
                if let Some(guard) = slot.take() {
                    guard.finish();
                }
            }
        }
        poll
    }

    /// Keeps [`poll_body`](Self::poll_body) from calling itself, which would stop it being inlined.
    #[inline(never)]
    fn poll_body_again<B: Body>(
        slot: &mut Option<Box<Self>>,
        body: Pin<&mut B>,
        cx: &mut Context<'_>,
    ) -> Poll<Polled<B>> {
        Self::poll_body(slot, body, cx)
    }

    /// Polls the body so that the observers hear when a frame is wanted, and when one is ready. A
    /// layer further out may by then be waiting for the client to read, and so poll much later.
    #[inline(never)]
    fn poll_observed<B: Body>(
        &mut self,
        body: Pin<&mut B>,
        cx: &mut Context<'_>,
    ) -> Poll<Polled<B>> {
        let task = cx.waker();
        self.request
            .update(|request| request.tell(|observer, record| observer.on_frame_wanted(record)));
        self.wakers.take_if(|wakers| !wakers.task.will_wake(task));
        let wakers = self.wakers.get_or_insert_with(|| Wakers {
            task: task.clone(),
            telling: self.request.waker(task, |request| {
                request.tell(|observer, record| observer.on_frame_ready(record));
            }),
        });
        let poll =
            self.progress.run_inner(|| body.poll_frame(&mut Context::from_waker(&wakers.telling)));
        if let Poll::Ready(Some(Ok(frame))) = &poll {
            let data = Piece::of_frame(frame);
            self.request.update(|request| {
                request.tell(|observer, record| observer.on_frame(record, &data))
            });
        }
        poll
    }

    fn begin_stream(&self) {
        self.request.update(|request| request.begin_stream());
    }

    /// Records the request, and keeps the guard for another unless a handle is still out.
    fn finish(mut self: Box<Self>) {
        self.is_running = false;
        self.wakers = None;
        if self.request.finish(&self.progress) {
            // While the thread exits there is no pool, and the guard is just dropped.
            let _ = POOL.try_with(|pool| {
                let pool = &mut *pool.borrow_mut();
                if pool.len() < MAX_POOLED {
                    pool.push(self);
                }
            });
        }
    }
}

impl Drop for Guard {
    #[cold]
    #[inline(never)]
    fn drop(&mut self) {
        if self.is_running {
            self.request.finish(&self.progress);
        }
    }
}

/// Lends out a response's head as `Parts`, without moving the response.
fn with_parts<B>(response: &mut Response<B>, read: impl FnOnce(&http::response::Parts)) {
    let (mut parts, ()) = Response::new(()).into_parts();
    parts.status = response.status();
    parts.version = response.version();
    let mut swap = |parts: &mut http::response::Parts| {
        mem::swap(&mut parts.headers, response.headers_mut());
        mem::swap(&mut parts.extensions, response.extensions_mut());
    };
    swap(&mut parts);
    read(&parts);
    swap(&mut parts);
}
