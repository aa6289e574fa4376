//! What the fuzz targets share. They reach the parsers as an app does, through the public API.

use std::{
    convert::Infallible,
    sync::mpsc::{Receiver, channel},
};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::Request,
    routing::post,
};
use futures_util::{FutureExt, stream};
use http_body_util::BodyExt;
use tower_meter::{Ended, MetricsBuilder};
use tower_service::Service;

pub const ROUTE: &str = "/echo";

/// An app that answers with the request's body, frame by frame.
pub struct Echo<T> {
    app: Router,
    results: Receiver<T>,
}

impl<T: Send + 'static> Echo<T> {
    /// `result` picks what a target wants to know of each request.
    pub fn new(builder: MetricsBuilder, result: fn(&Ended<'_>) -> T) -> Self {
        let (sender, results) = channel();
        let metrics = builder.on_end(move |ended| sender.send(result(ended)).unwrap()).build();
        let app = Router::new().route(ROUTE, post(async |body: Body| body));
        Self { app: app.layer(metrics.unwrap().layer()).with_state(()), results }
    }

    /// Sends `body` in frames of `frame_len` bytes, and checks that it comes back unchanged.
    pub fn send(&mut self, body: &[u8], frame_len: usize) -> T {
        let frames = Vec::from_iter(body.chunks(frame_len).map(Bytes::copy_from_slice));
        let upload = Body::from_stream(stream::iter(frames.into_iter().map(Ok::<_, Infallible>)));
        let request = Request::post(ROUTE).body(upload).unwrap();
        let response = self.app.call(request).now_or_never().unwrap().unwrap();
        let echoed = response.into_body().collect().now_or_never().unwrap().unwrap();
        assert_eq!(echoed.to_bytes(), body);
        self.results.try_recv().unwrap()
    }
}

/// A short length for the frames of `body`. It varies with the body, so that the fuzzer can move
/// the cuts while each input stays plain text.
pub fn short_frame_len(body: &[u8]) -> usize {
    let fewest_bytes = 1 + body.len() / 64;
    fewest_bytes + body.iter().map(|&byte| usize::from(byte)).sum::<usize>() % 11
}
