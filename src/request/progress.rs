//! How far a response has come, and so what the facts would be if it were dropped now.

use std::mem;

use bytes::Buf;
use http::{
    HeaderMap, Response,
    header::{CONTENT_ENCODING, CONTENT_LENGTH},
};
use http_body::{Body, Frame};

use super::{
    ending::is_timeout,
    facts::{Facts, Protocol, Side, Stop},
    grpc_web::WebFrames,
};
use crate::{
    schema::{GrpcStatus, MethodLabel, Reason, tells_of_unreadable_request},
    source::GrpcType,
    util::clock::{self, Seconds},
    wire::Piece,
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
    /// A body of unknown length has gone on after its first frame.
    BeginsStream,
    Ends,
}

/// Whether a body is a stream. One of unknown length is, unless its data comes in one frame that
/// trailers or the end follow at once, as a unary gRPC answer's does.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Streaming {
    #[default]
    No,
    /// It has given its first frame, at this time.
    Maybe(Seconds),
    /// It has gone on since, but [`Advance::BeginsStream`] has not said so.
    Unreported(Seconds),
    Yes(Seconds),
}

/// Follows one response. It belongs to the future or the body, so it needs no lock.
#[derive(Debug, Default)]
pub(crate) struct Progress {
    facts: Facts,
    length: BodyLength,
    bytes: u64,
    streaming: Streaming,
    /// When the response said that the request had run out of time.
    timed_out: Option<Seconds>,
    /// `Some` if the body is gRPC-Web.
    web_frames: Option<Box<WebFrames>>,
}

impl Progress {
    #[inline]
    pub(crate) fn new(side: Side, method: MethodLabel, claims_grpc: bool) -> Self {
        let protocol = if claims_grpc { Protocol::Grpc } else { Protocol::Http };
        Self { facts: Facts { side, method, protocol, ..Facts::default() }, ..Self::default() }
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
        if self.facts.protocol == Protocol::Grpc {
            self.read_grpc_head(response.headers());
        } else if self.facts.stop == Stop::Whole {
            // tonic also gives a code to a request of another type.
            self.read_grpc_status(response.headers());
        } else if matches!(self.length, BodyLength::Unknown) {
            self.facts.is_grpc_answer = GrpcType::of(response.headers()).is_some();
        }
        if !status.is_success() {
            self.note_timeout();
        }
        self.length
    }

    fn read_grpc_head(&mut self, headers: &HeaderMap) {
        self.read_grpc_status(headers);
        let grpc_type = GrpcType::of(headers);
        self.facts.is_grpc_answer = grpc_type.is_some();
        self.facts.protocol = match grpc_type {
            // A client must not be able to fail an ordinary route by the type that it claims.
            None => Protocol::GrpcToHttpHandler,
            Some(GrpcType::Native) => Protocol::Grpc,
            Some(_) if headers.contains_key(CONTENT_ENCODING) => Protocol::GrpcWithHiddenCode,
            Some(web) => {
                self.web_frames = Some(Box::new(WebFrames::new(web == GrpcType::WebText)));
                Protocol::Grpc
            }
        };
    }

    fn read_grpc_status(&mut self, fields: &HeaderMap) {
        if let Some(code) = GrpcStatus::find(fields) {
            self.facts.grpc_status = code;
            self.facts.is_request_unreadable = code == GrpcStatus::INTERNAL
                && self.facts.side == Side::Served
                && tells_of_unreadable_request(fields);
            self.note_timeout();
        }
    }

    /// The request may end much later, if its client is slow to read the response.
    fn note_timeout(&mut self) {
        if self.facts.status.is_some_and(|status| is_timeout(status, self.facts.grpc_status)) {
            self.timed_out.get_or_insert_with(clock::now);
        }
    }

    /// Takes in that a poll of the body has found nothing yet.
    pub(crate) fn wait(&mut self) -> Advance {
        self.go_on();
        self.report_stream()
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
        let is_trailers = match (frame.data_ref(), frame.trailers_ref()) {
            (Some(data), _) if self.web_frames.is_some() => self.add_web_data(&Piece::of(data)),
            (Some(data), _) => {
                self.add_bytes(data.remaining());
                self.time_data(data.remaining());
                false
            }
            (None, Some(trailers)) => {
                self.read_grpc_status(trailers);
                true
            }
            (None, None) => false,
        };
        if is_trailers || self.run_inner(|| body.is_end_stream()) {
            self.end_body()
        } else {
            self.report_stream()
        }
    }

    /// Takes in data of a gRPC-Web answer. Returns whether it has completed the trailers.
    #[inline(never)]
    fn add_web_data(&mut self, data: &Piece<'_>) -> bool {
        self.add_bytes(data.len());
        let Some(mut frames) = self.web_frames.take() else { return false };
        let mut is_readable = true;
        if !data.read(|chunk| is_readable &= frames.read(chunk)) || !is_readable {
            self.facts.protocol = Protocol::GrpcWithHiddenCode;
            return false;
        }
        if frames.has_ended() {
            match frames.trailers() {
                Some(trailers) => self.read_grpc_status(&trailers),
                None => self.facts.protocol = Protocol::GrpcWithHiddenCode,
            }
            return true;
        }
        if !frames.is_in_trailers() {
            self.time_data(data.len());
        }
        self.web_frames = Some(frames);
        false
    }

    #[inline]
    fn add_bytes(&mut self, bytes: usize) {
        self.bytes = self.bytes.saturating_add(bytes as u64);
        // hyper stops polling here over HTTP/1, but over HTTP/2 trailers may still follow.
        if matches!(self.length, BodyLength::Known(length) if self.bytes >= length) {
            self.facts.stop = Stop::Whole;
        }
    }

    /// Notes what a frame of so many bytes says about a stream.
    #[inline]
    fn time_data(&mut self, bytes: usize) {
        match (self.streaming, self.length) {
            (Streaming::No, BodyLength::Unknown) if bytes > 0 => {
                self.streaming = Streaming::Maybe(clock::now());
            }
            (Streaming::Maybe(_), _) if bytes > 0 => self.go_on(),
            _ => {}
        }
    }

    fn go_on(&mut self) {
        if let Streaming::Maybe(first_byte) = self.streaming {
            self.streaming = Streaming::Unreported(first_byte);
        }
    }

    #[inline]
    fn report_stream(&mut self) -> Advance {
        let Streaming::Unreported(first_byte) = self.streaming else { return Advance::Continues };
        self.streaming = Streaming::Yes(first_byte);
        Advance::BeginsStream
    }

    #[inline]
    fn end_body(&mut self) -> Advance {
        if let Streaming::Maybe(_) = self.streaming {
            self.streaming = Streaming::No;
        }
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

    /// When a stream gave its first byte.
    pub(crate) fn first_byte(&self) -> Option<Seconds> {
        match self.streaming {
            Streaming::No => None,
            Streaming::Maybe(at) | Streaming::Unreported(at) | Streaming::Yes(at) => Some(at),
        }
    }

    /// Whether a stream has stopped before [`Advance::BeginsStream`] could tell of it.
    pub(crate) fn has_unreported_stream(&self) -> bool {
        matches!(self.streaming, Streaming::Maybe(_) | Streaming::Unreported(_))
    }

    pub(crate) fn timed_out(&self) -> Option<Seconds> {
        self.timed_out
    }

    /// The facts that the response shows.
    #[inline]
    pub(crate) fn facts(&self) -> Facts {
        Facts { has_data: self.bytes > 0, ..self.facts }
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
    fn a_stream_begins_once_when_it_goes_on_after_its_first_byte() {
        let mut progress = responding(None);
        let steps = [data(""), data("a"), data("bc"), None]
            .map(|polled| progress.advance(&polled, &endless()));
        assert_eq!(
            steps,
            [Advance::Continues, Advance::Continues, Advance::BeginsStream, Advance::Ends]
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
