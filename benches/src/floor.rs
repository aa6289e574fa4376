//! The least that a layer with this crate's abilities can cost: a handle in the extensions, a
//! wrapper around the body, two readings of the clock and atomic counts. It has no labels.

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
};

use axum::http::{Request, Response};
use hyper::body::{Body, Frame, SizeHint};
use tower::Service;
use tower_meter::DEFAULT_BUCKETS;

#[derive(Default)]
pub struct Counts {
    clock: quanta::Clock,
    in_flight: AtomicU64,
    nanoseconds: AtomicU64,
    buckets: [AtomicU64; DEFAULT_BUCKETS.len() + 1],
}

impl Counts {
    pub fn requests(&self) -> u64 {
        self.buckets.iter().map(|bucket| bucket.load(Relaxed)).sum()
    }
}

/// Counts its request when it is dropped.
pub struct Timer(Arc<Counts>, u64);

impl Drop for Timer {
    fn drop(&mut self) {
        let Self(counts, start) = self;
        let time = counts.clock.delta(*start, counts.clock.raw());
        let bucket =
            DEFAULT_BUCKETS.iter().take_while(|bound| **bound < time.as_secs_f64()).count();
        counts.buckets[bucket].fetch_add(1, Relaxed);
        counts.nanoseconds.fetch_add(time.as_nanos() as u64, Relaxed);
        counts.in_flight.fetch_sub(1, Relaxed);
    }
}

#[derive(Clone)]
pub struct Floor<S>(pub S, pub Arc<Counts>);

impl<S, In, Out> Service<Request<In>> for Floor<S>
where
    S: Service<Request<In>, Response = Response<Out>>,
{
    type Response = Response<Timed<Out>>;
    type Error = S::Error;
    type Future = Timed<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, mut request: Request<In>) -> Self::Future {
        let Self(inner, counts) = self;
        let timer = Some(Timer(Arc::clone(counts), counts.clock.raw()));
        counts.in_flight.fetch_add(1, Relaxed);
        request.extensions_mut().insert(Arc::clone(counts));
        Timed { inner: inner.call(request), timer }
    }
}

pin_project_lite::pin_project! {
    /// A future or a body, with the timer that moves from the one to the other.
    pub struct Timed<T> {
        #[pin]
        inner: T,
        timer: Option<Timer>,
    }
}

impl<F: Future<Output = Result<Response<B>, E>>, B, E> Future for Timed<F> {
    type Output = Result<Response<Timed<B>>, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let response = ready!(this.inner.poll(cx))?;
        Poll::Ready(Ok(response.map(|inner| Timed { inner, timer: this.timer.take() })))
    }
}

impl<B: Body> Body for Timed<B> {
    type Data = B::Data;
    type Error = B::Error;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<B::Data>, B::Error>>> {
        self.project().inner.poll_frame(cx)
    }

    fn is_end_stream(&self) -> bool {
        self.inner.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.inner.size_hint()
    }
}
