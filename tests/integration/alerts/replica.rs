//! One process of a service behind the real layer, whose every request ends as a test says.

use std::{
    future::{pending, poll_fn},
    task::Poll,
    thread,
    time::{Duration, Instant},
};

use axum::{Router, body::Body, extract::Request, http::Response, routing::any};
use futures_util::{FutureExt, future::BoxFuture, stream};
use http_body_util::BodyExt;
use tower::ServiceExt;
use tower_meter::{Metrics, MetricsBuilder, RequestMetrics, names};

use crate::support::{Act, BoxError, Call, Labels, build, call, samples_of, scripted};

/// What the handler does. Times are milliseconds of real time.
#[derive(Clone, Copy)]
pub enum Answer {
    Status(u16),
    /// A 200, so late.
    After(u64),
    Never,
    /// A 200 with a body of unknown length.
    Stream(&'static [Act]),
    /// A stream of pings that ends, so late, with its only token.
    TokenAfter(u64),
    /// A stream that gives one token and stays open.
    TokenThenNothing,
}

pub struct Replica {
    pub metrics: Metrics,
    app: Router,
    /// Requests that have not ended. Dropping one is its client's hang-up.
    open: Vec<BoxFuture<'static, ()>>,
    /// When each simulated minute ended.
    scrapes: Vec<Instant>,
}

impl Replica {
    /// Its routes are `/r0` to `/r19`. Any other path is `_UNMATCHED`, and is answered all the same.
    pub fn start(builder: MetricsBuilder) -> Self {
        let routes = (0..20).fold(Router::new(), |app, n| app.route(&format!("/r{n}"), any(obey)));
        let (metrics, app) = build(builder, routes.fallback(obey));
        Self { metrics, app, open: Vec::new(), scrapes: Vec::new() }
    }

    /// `request` is a path and any labels, as in `/r0 signature=a`. The handler sets the labels.
    pub fn send(&mut self, count: usize, request: &str, answer: Answer) -> &mut Self {
        let mut words = request.split(' ');
        let line = format!("GET {}", words.next().unwrap());
        let pairs = words.map(|pair| pair.split_once('=').unwrap());
        let labels = Labels::from_iter(pairs.map(|(name, value)| (name.into(), value.into())));
        for _ in 0..count {
            let Call(mut request) = call(&line);
            request.extensions_mut().insert((answer, labels.clone()));
            let response = self.app.clone().oneshot(request);
            let mut exchange = async { _ = response.await.unwrap().collect().await }.boxed();
            if (&mut exchange).now_or_never().is_none() {
                self.open.push(exchange);
            }
        }
        self
    }

    /// Lets the open requests run for so many milliseconds of real time.
    pub fn wait(&mut self, millis: u64) -> &mut Self {
        for _ in 0..millis.div_ceil(5) {
            thread::sleep(Duration::from_millis(5));
            self.open.retain_mut(|exchange| exchange.now_or_never().is_none());
        }
        self
    }

    /// Lets the oldest `count` open requests end, which must be due to.
    pub fn finish(&mut self, count: usize) -> &mut Self {
        self.open.drain(..count).for_each(|exchange| exchange.now_or_never().unwrap());
        self
    }

    /// The clients of the oldest `count` open requests leave.
    pub fn hang_up(&mut self, count: usize) -> &mut Self {
        self.open.drain(..count);
        self
    }

    /// Ends a simulated minute. The samples are the layer's own, except that the longest wait is
    /// converted to the simulated clock: 60 s for each minute that the wait has been part of.
    pub fn scrape(&mut self) -> Vec<(String, Labels, f64)> {
        self.scrapes.push(Instant::now());
        let (text, now) = (self.metrics.render(), Instant::now());
        let mut samples = Vec::from_iter(samples_of(&text));
        for (_, _, wait) in samples.iter_mut().filter(|(name, ..)| name == names::LONGEST_WAIT) {
            let since = now - Duration::from_secs_f64(*wait);
            *wait = 60.0 * self.scrapes.iter().filter(|scrape| **scrape > since).count() as f64;
        }
        samples
    }
}

async fn obey(mut request: Request) -> Response<Body> {
    let (answer, labels) = request.extensions_mut().remove::<(Answer, Labels)>().unwrap();
    let handle = RequestMetrics::from_extensions(request.extensions());
    for (name, value) in &labels {
        handle.set_label(name, value);
    }
    let response = Response::builder();
    match answer {
        Answer::Status(status) => response.status(status).body("answer".into()),
        Answer::After(millis) => {
            until(Instant::now() + Duration::from_millis(millis)).await;
            response.body("answer".into())
        }
        Answer::Never => pending().await,
        Answer::Stream(acts) => response.body(scripted(acts)),
        Answer::TokenAfter(millis) => response.body(pings_then_token(handle, millis)),
        Answer::TokenThenNothing => {
            handle.mark_tokens(1);
            response.body(scripted(&[Act::Send("token"), Act::Hang]))
        }
    }
    .unwrap()
}

fn pings_then_token(handle: RequestMetrics, millis: u64) -> Body {
    let due = Instant::now() + Duration::from_millis(millis);
    Body::from_stream(stream::unfold(Some(handle), move |handle| async move {
        let handle = handle?;
        until(due.min(Instant::now() + Duration::from_millis(millis / 8))).await;
        if Instant::now() < due {
            return Some((Ok::<_, BoxError>("ping"), Some(handle)));
        }
        handle.mark_tokens(1);
        Some((Ok("token"), None))
    }))
}

/// A timer that needs no runtime, since the replica polls its requests itself.
fn until(end: Instant) -> impl Future<Output = ()> {
    poll_fn(move |_| if Instant::now() >= end { Poll::Ready(()) } else { Poll::Pending })
}
