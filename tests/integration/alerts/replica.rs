//! One process of a service behind the real layer, whose every request ends as a test says.

use std::{
    future::{pending, poll_fn},
    task::Poll,
    thread,
    time::{Duration, Instant},
};

use axum::{Router, body::Body, extract::Request, http::Response, routing::any};
use futures_util::{FutureExt, future::BoxFuture, stream::FuturesOrdered};
use http_body_util::BodyExt;
use tower::ServiceExt;
use tower_meter::{Metrics, MetricsBuilder, RequestMetrics};

use crate::support::{Act, BoxError, Call, build, call, scripted};

/// What the handler does.
#[derive(Clone, Copy)]
pub enum Answer {
    Status(u16),
    /// The status, after so many milliseconds of real time.
    After(u64, u16),
    Never,
    /// A 200 with a body of unknown length.
    Stream(&'static [Act]),
    /// A stream that starts and ends after so many milliseconds of real time.
    Paced(u64, u64),
    /// A stream that sends a byte, marks so many tokens, and stays open.
    Tokens(u32),
    Grpc(&'static str),
}

pub struct Replica {
    pub metrics: Metrics,
    app: Router,
    /// Requests that have not ended. Dropping one is its client's hang-up.
    open: Vec<BoxFuture<'static, ()>>,
    /// When the last of those that end by themselves will.
    busy_until: Instant,
}

impl Replica {
    /// Its routes are `/r0` to `/r49`.
    pub fn start(builder: MetricsBuilder) -> Self {
        let routes = (0..50).fold(Router::new(), |app, n| app.route(&format!("/r{n}"), any(obey)));
        let (metrics, app) = build(builder, routes);
        Self { metrics, app, open: Vec::new(), busy_until: Instant::now() }
    }

    /// `request` is a method, a path and any labels, as in `GET /r0 signature=a`. The handler sets
    /// the labels.
    pub fn send(&mut self, count: usize, request: &str, answer: Answer) -> &mut Self {
        let words: Vec<_> = request.split(' ').collect();
        let labels = Labels(words[2..].iter().map(|pair| pair.to_string()).collect());
        for _ in 0..count {
            let Call(mut request) = call(&words[..2].join(" "));
            request.extensions_mut().insert((answer, labels.clone()));
            let response = self.app.clone().oneshot(request);
            let mut exchange = async { _ = response.await.unwrap().collect().await }.boxed();
            if (&mut exchange).now_or_never().is_none() {
                self.open.push(exchange);
            }
        }
        if let Answer::After(millis, _) | Answer::Paced(_, millis) = answer {
            self.busy_until = self.busy_until.max(Instant::now() + Duration::from_millis(millis));
        }
        self
    }

    /// The clients of the oldest `count` open requests leave.
    pub fn hang_up(&mut self, count: usize) -> &mut Self {
        self.open.drain(..count);
        self
    }

    /// Lets the requests that end by themselves do so, then scrapes.
    pub fn scrape(&mut self) -> String {
        thread::sleep(self.busy_until.saturating_duration_since(Instant::now()));
        self.open.retain_mut(|exchange| exchange.now_or_never().is_none());
        self.metrics.render()
    }
}

#[derive(Clone)]
struct Labels(Vec<String>);

async fn obey(mut request: Request) -> Response<Body> {
    let (answer, Labels(labels)) = request.extensions_mut().remove::<(Answer, Labels)>().unwrap();
    let handle = RequestMetrics::from_extensions(request.extensions());
    for (name, value) in labels.iter().map(|pair| pair.split_once('=').unwrap()) {
        handle.set_label(name, value);
    }
    let response = Response::builder();
    match answer {
        Answer::Status(status) => response.status(status).body("answer".into()),
        Answer::After(millis, status) => {
            elapsed(millis).await;
            response.status(status).body("answer".into())
        }
        Answer::Never => pending().await,
        Answer::Stream(acts) => response.body(scripted(acts)),
        Answer::Paced(first, last) => {
            let chunks =
                [first, last].map(|millis| elapsed(millis).map(|()| Ok::<_, BoxError>("a")));
            response.body(Body::from_stream(FuturesOrdered::from_iter(chunks)))
        }
        Answer::Tokens(count) => {
            (0..count).for_each(|_| handle.mark_tokens(1));
            response.body(scripted(&[Act::Send(":"), Act::Hang]))
        }
        Answer::Grpc(code) => response
            .header("content-type", "application/grpc")
            .body(scripted(&[Act::Send("message"), Act::Trailer("grpc-status", code)])),
    }
    .unwrap()
}

/// A timer that needs no runtime, since the replica polls its requests itself.
fn elapsed(millis: u64) -> impl Future<Output = ()> {
    let end = Instant::now() + Duration::from_millis(millis);
    poll_fn(move |context| {
        if Instant::now() >= end {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    })
}
