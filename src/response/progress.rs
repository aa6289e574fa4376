//! How far a response has come, and so what the facts would be if it were dropped now.

use std::mem;

use bytes::Buf;
use http::{
    HeaderMap, Response, StatusCode,
    header::{CONTENT_LENGTH, CONTENT_TYPE},
    request::Parts,
};
use http_body::{Body, Frame};

use super::facts::{Facts, Protocol, Side, Stop};
use crate::{
    clock::{self, Seconds},
    labels::{GrpcStatus, MethodLabel, Reason, is_grpc, is_grpc_call, is_method_path},
};

/// What a body gives when it is ready.
pub(crate) type Polled<B> = Option<Result<Frame<<B as Body>::Data>, <B as Body>::Error>>;

/// How much of a body is due after a response's head.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum BodyLength {
    /// Servers drop this body without polling it.
    #[default]
    NoneDue,
    Known(u64),
    Unknown,
}

/// What a poll of the body has done to the response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Advance {
    Continues,
    /// A body of unknown length has given its first byte, and goes on.
    BeginsStream,
    Ends,
}

/// Follows one response. It belongs to the future or the body, so it needs no lock.
#[derive(Debug, Default)]
pub(crate) struct Progress {
    facts: Facts,
    /// The request is a gRPC call, and its path is that of a method.
    calls_method: bool,
    has_grpc_type: bool,
    length: BodyLength,
    bytes: u64,
    first_byte: Option<Seconds>,
}

impl Progress {
    #[inline]
    pub(crate) fn new(side: Side, method: MethodLabel, request: &Parts) -> Self {
        let protocol = if is_grpc_call(request) { Protocol::Grpc } else { Protocol::Http };
        let calls_method = protocol == Protocol::Grpc && is_method_path(request.uri.path());
        Self {
            facts: Facts { side, method, protocol, ..Facts::default() },
            calls_method,
            ..Self::default()
        }
    }

    pub(crate) fn stop(&self) -> Stop {
        self.facts.stop
    }

    #[inline]
    pub(crate) fn set_stop(&mut self, stop: Stop) {
        self.facts.stop = stop;
    }

    /// Runs code of the inner service or body. If that unwinds, the request counts as a panic and
    /// not as a hang-up, whoever catches the panic and whenever the guard is dropped.
    #[inline]
    pub(crate) fn run_inner<T>(&mut self, inner: impl FnOnce() -> T) -> T {
        let before = mem::replace(&mut self.facts.stop, Stop::Panicked);
        let result = inner();
        self.facts.stop = before;
        result
    }

    /// Takes in the response's head.
    #[inline(always)]
    pub(crate) fn respond<B: Body>(&mut self, response: &Response<B>) -> BodyLength {
        let status = response.status();
        self.facts.status = Some(status);
        let has_no_body = self.facts.method == MethodLabel::HEAD
            || self.facts.method == MethodLabel::CONNECT && status.is_success()
            || matches!(status.as_u16(), 100..200 | 204 | 304);
        if !has_no_body {
            self.length = self.run_inner(|| body_length(response));
        }
        if matches!(self.length, BodyLength::NoneDue | BodyLength::Known(0)) {
            self.facts.stop = Stop::Whole;
        }
        // tonic also gives a code to a request of another type, with no body of a known length.
        if self.facts.protocol == Protocol::Grpc || !matches!(self.length, BodyLength::Known(1..)) {
            self.read_grpc_head(response.headers());
        }
        self.length
    }

    fn read_grpc_head(&mut self, headers: &HeaderMap) {
        self.read_grpc_status(headers);
        self.has_grpc_type = self.facts.protocol == Protocol::Grpc && is_grpc(headers);
        if self.facts.protocol == Protocol::Grpc
            && self.facts.side == Side::Served
            && !self.has_grpc_type
        {
            // A client must not be able to fail an ordinary route by the type that it claims.
            let is_ordinary = !self.calls_method
                || headers.contains_key(CONTENT_TYPE)
                || self.facts.stop == Stop::Whole;
            if is_ordinary {
                self.facts.protocol = Protocol::GrpcToHttpHandler;
            }
        }
    }

    /// gRPC always answers 200. Reading no other response keeps the label sets few.
    fn read_grpc_status(&mut self, fields: &HeaderMap) {
        if self.facts.status == Some(StatusCode::OK)
            && let Some(code) = GrpcStatus::find(fields)
        {
            self.facts.grpc_status = code;
        }
    }

    /// Takes in what a poll of `body` has given.
    #[inline(always)]
    pub(crate) fn advance<B: Body>(&mut self, polled: &Polled<B>, body: &B) -> Advance {
        let frame = match polled {
            None => return self.end_body(),
            Some(Ok(frame)) => frame,
            Some(Err(_)) => {
                self.facts.stop = Stop::Broke(Reason::Error);
                return Advance::Ends;
            }
        };
        let mut advance = Advance::Continues;
        if let Some(data) = frame.data_ref() {
            advance = self.add_bytes(data.remaining() as u64);
        } else if let Some(trailers) = frame.trailers_ref() {
            self.read_grpc_status(trailers);
        }
        let is_last = frame.is_trailers() || self.run_inner(|| body.is_end_stream());
        if is_last { self.end_body() } else { advance }
    }

    #[inline]
    fn add_bytes(&mut self, bytes: u64) -> Advance {
        self.bytes = self.bytes.saturating_add(bytes);
        match self.length {
            // hyper stops polling here over HTTP/1, but over HTTP/2 trailers may still follow.
            BodyLength::Known(length) if self.bytes >= length => self.facts.stop = Stop::Whole,
            BodyLength::Unknown if bytes > 0 && self.first_byte.is_none() => {
                self.first_byte = Some(clock::now());
                self.facts.has_grpc_message = self.has_grpc_type;
                return Advance::BeginsStream;
            }
            _ => {}
        }
        Advance::Continues
    }

    #[inline]
    fn end_body(&mut self) -> Advance {
        self.facts.stop = match self.length {
            // A body that ends short of its announced length breaks the connection.
            BodyLength::Known(length) if self.bytes < length => Stop::Broke(Reason::Error),
            _ => Stop::Whole,
        };
        Advance::Ends
    }

    /// The bytes of the body so far.
    pub(crate) fn bytes(&self) -> u64 {
        self.bytes
    }

    /// When a body of unknown length gave its first byte.
    pub(crate) fn first_byte(&self) -> Option<Seconds> {
        self.first_byte
    }

    /// The facts that the response shows.
    #[inline]
    pub(crate) fn facts(&self) -> Facts {
        self.facts
    }
}

#[inline(always)]
fn body_length<B: Body>(response: &Response<B>) -> BodyLength {
    if response.body().is_end_stream() {
        return BodyLength::NoneDue;
    }
    let announced = || response.headers().get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok();
    response
        .body()
        .size_hint()
        .exact()
        .or_else(announced)
        .map_or(BodyLength::Unknown, BodyLength::Known)
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use bytes::Bytes;
    use futures_util::stream;
    use http_body_util::{Empty, StreamBody};

    use super::*;

    fn data(text: &'static str) -> Polled<Empty<Bytes>> {
        Some(Ok(Frame::data(text.into())))
    }

    /// A body that has not ended, and gives no hint of its length.
    fn endless() -> impl Body<Data = Bytes, Error = Infallible> {
        StreamBody::new(stream::pending())
    }

    fn responding(length: Option<u64>) -> Progress {
        let mut response = Response::new(endless());
        response.headers_mut().extend(length.map(|length| (CONTENT_LENGTH, length.into())));
        let mut progress = Progress::default();
        assert_ne!(progress.respond(&response), BodyLength::NoneDue);
        progress
    }

    #[test]
    fn a_stream_begins_once_at_its_first_byte() {
        let mut progress = responding(None);
        let steps = [data(""), data("a"), data("bc"), None]
            .map(|polled| progress.advance(&polled, &endless()));
        assert_eq!(
            steps,
            [Advance::Continues, Advance::BeginsStream, Advance::Continues, Advance::Ends]
        );
        assert_eq!(progress.bytes(), 3);
    }

    #[test]
    fn a_body_with_a_length_or_of_one_frame_is_no_stream() {
        assert_eq!(responding(Some(2)).advance(&data("a"), &endless()), Advance::Continues);
        assert_eq!(responding(None).advance(&data("a"), &Empty::new()), Advance::Ends);
    }

    #[test]
    fn a_length_decides_whether_the_body_was_whole() {
        let mut progress = responding(Some(2));
        progress.advance(&data("a"), &endless());
        assert_eq!(progress.stop(), Stop::Dropped);
        progress.advance(&data("b"), &endless());
        assert_eq!(progress.stop(), Stop::Whole);

        let mut short = responding(Some(2));
        short.advance(&data("a"), &Empty::new());
        assert_eq!(short.stop(), Stop::Broke(Reason::Error));
    }
}
