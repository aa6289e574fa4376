//! How far a response has come, and so how its request would end if it were dropped now.

use bytes::Buf;
use http::{HeaderMap, Response, StatusCode, header::CONTENT_LENGTH, request::Parts};
use http_body::{Body, Frame};

use crate::{
    admission::{FixedLabels, Stage},
    clock::{self, Seconds},
    labels::{GrpcStatus, MethodLabel, Reason, is_grpc, is_grpc_call},
    request::{Ending, Marks, Upload},
    schema::{LabelId, Schema},
};

/// What a body gives when it is ready.
pub(super) type Polled<B> = Option<Result<Frame<<B as Body>::Data>, <B as Body>::Error>>;

/// nginx's code for a client that left before the response.
fn client_closed_request() -> StatusCode {
    StatusCode::from_u16(499).unwrap_or(StatusCode::BAD_REQUEST)
}

/// What has just happened to the response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Advance {
    Continues,
    /// A body of unknown length has sent its first byte, and goes on.
    BeginsStream,
    Ends,
}

#[derive(Debug, Default)]
pub(super) struct Progress {
    /// Set when the inner service or body fails. It is `Panic` for as long as their code runs,
    /// so that it stays if they unwind, whoever catches the panic and whenever we are dropped.
    pub(super) failure: Option<Reason>,
    method: MethodLabel,
    status: Option<StatusCode>,
    /// All that is due has been sent.
    complete: bool,
    /// The request is an outbound call, to which the sources of labels do not apply.
    pub(super) is_outbound: bool,
    /// The label `grpc_status` is on, which takes a code from any response.
    shows_grpc_status: bool,
    /// Some setting needs gRPC codes. The next three fields are unset without that.
    reads_grpc: bool,
    is_grpc_request: bool,
    is_grpc_response: bool,
    grpc: GrpcStatus,
    length: Option<u64>,
    sent: u64,
    first_byte: Option<Seconds>,
}

impl Progress {
    #[inline]
    pub(super) fn new(schema: &Schema, request: &Parts) -> Self {
        Self {
            failure: Some(Reason::Panic),
            method: schema.methods.label(&request.method),
            shows_grpc_status: schema.labels.present.has(LabelId::GRPC_STATUS),
            reads_grpc: schema.reads_grpc,
            is_grpc_request: schema.reads_grpc && is_grpc_call(request),
            ..Self::default()
        }
    }

    pub(super) fn method(&self) -> MethodLabel {
        self.method
    }

    /// Runs code of the inner service or body, so that its panic is not taken for a hang-up.
    #[inline]
    pub(super) fn run_inner<T>(&mut self, inner: impl FnOnce() -> T) -> T {
        self.failure = Some(Reason::Panic);
        let result = inner();
        self.failure = None;
        result
    }

    #[inline]
    pub(super) fn respond<B: Body>(&mut self, response: &Response<B>) -> Advance {
        let status = response.status();
        self.status = Some(status);
        // Servers drop these bodies without polling them.
        let nothing_due = self.method == MethodLabel::HEAD
            || self.method == MethodLabel::CONNECT && status.is_success()
            || matches!(status.as_u16(), 100..200 | 204 | 304)
            || self.run_inner(|| response.body().is_end_stream());
        if !nothing_due {
            self.length = self
                .run_inner(|| response.body().size_hint().exact())
                .or_else(|| content_length(response.headers()));
        }
        self.complete = nothing_due || self.length == Some(0);
        // gRPC always answers 200. Reading no other status keeps the label sets few. Its answer to
        // a request of another type is an error, which has no body of a known length.
        self.reads_grpc &= status == StatusCode::OK
            && (self.is_grpc_request || self.shows_grpc_status || self.length <= Some(0));
        if self.reads_grpc {
            self.is_grpc_response = is_grpc(response.headers());
            self.read_grpc(response.headers());
        }
        if nothing_due { Advance::Ends } else { Advance::Continues }
    }

    /// Whether a body is due whose length is not known.
    pub(super) fn may_stream(&self) -> bool {
        !self.complete && self.length.is_none()
    }

    /// Whether all of the body has been sent, and none of it has failed.
    #[cfg(feature = "llm")]
    pub(super) fn is_whole(&self) -> bool {
        self.complete && self.failure.is_none()
    }

    /// Takes the result of a poll, after which the body may say that it `is_end_stream`.
    #[inline]
    pub(super) fn advance<D: Buf, E>(
        &mut self,
        polled: &Option<Result<Frame<D>, E>>,
        is_end_stream: bool,
    ) -> Advance {
        let had_begun = self.first_byte.is_some();
        let ended = match polled {
            None => true,
            Some(Err(_)) => {
                self.failure = Some(Reason::Error);
                return Advance::Ends;
            }
            Some(Ok(frame)) => {
                if let Some(data) = frame.data_ref() {
                    self.send(data.remaining() as u64);
                } else if let Some(trailers) = frame.trailers_ref().filter(|_| self.reads_grpc) {
                    self.read_grpc(trailers);
                }
                is_end_stream || frame.is_trailers()
            }
        };
        if !ended {
            let has_begun = self.first_byte.is_some();
            return if has_begun && !had_begun {
                Advance::BeginsStream
            } else {
                Advance::Continues
            };
        }
        // A body that ends short of its announced length breaks the connection.
        if self.length.is_some_and(|length| self.sent < length) {
            self.failure = Some(Reason::Error);
        }
        self.complete = true;
        Advance::Ends
    }

    #[inline]
    fn send(&mut self, bytes: u64) {
        self.sent = self.sent.saturating_add(bytes);
        match self.length {
            // hyper stops polling here over HTTP/1, but over HTTP/2 trailers may still follow.
            Some(length) => self.complete = self.sent >= length,
            None if bytes > 0 => _ = self.first_byte.get_or_insert_with(clock::now),
            None => {}
        }
    }

    fn read_grpc(&mut self, fields: &HeaderMap) {
        self.grpc = GrpcStatus::find(fields).unwrap_or(self.grpc);
    }

    /// How the request ends if it ends now, given what its handler and its upload have said.
    #[inline]
    pub(super) fn ending(&self, marks: Marks) -> Ending {
        let was_abandoned = match marks.upload {
            Upload::NoSignOfHangUp => false,
            // A limit on size or time also fails a body before its end.
            Upload::CutShort => !matches!(
                self.status,
                Some(StatusCode::PAYLOAD_TOO_LARGE | StatusCode::REQUEST_TIMEOUT)
            ),
            Upload::Abandoned => true,
        };
        if was_abandoned && self.failure != Some(Reason::Panic) {
            let labels =
                self.labels(client_closed_request(), GrpcStatus::NONE, Some(Reason::Cancelled));
            return Ending { labels, stage: Stage::Rejected, first_byte: None, bytes_sent: None };
        }
        let incomplete = match self.failure {
            None if marks.failed => Some(Reason::Error),
            None if self.complete || marks.complete && self.status.is_some() => None,
            None => Some(Reason::Cancelled),
            // A body that is made from the upload fails with it.
            Some(Reason::Error) if marks.has_client_left => Some(Reason::Cancelled),
            failure => failure,
        };
        let (status, stage) = match (self.status, self.failure) {
            (Some(status), _) => (status, self.stage(status, marks)),
            (None, Some(_)) => (StatusCode::INTERNAL_SERVER_ERROR, Stage::Failed),
            (None, None) => (client_closed_request(), Stage::Rejected),
        };
        Ending {
            labels: self.labels(status, self.grpc, incomplete),
            stage,
            first_byte: self.first_byte,
            bytes_sent: self.status.map(|_| self.sent),
        }
    }

    #[inline]
    fn labels(
        &self,
        status: StatusCode,
        grpc_status: GrpcStatus,
        reason: Option<Reason>,
    ) -> FixedLabels {
        let grpc_code = match reason {
            _ if !self.is_grpc_request => GrpcStatus::NONE,
            _ if grpc_status != GrpcStatus::NONE => grpc_status,
            Some(Reason::Cancelled) => GrpcStatus::CANCELED,
            // The connection could not be made, or broke before the response.
            Some(Reason::Error) if self.is_outbound && self.status.is_none() => {
                GrpcStatus::UNAVAILABLE
            }
            // The server resets the stream.
            Some(_) => GrpcStatus::INTERNAL,
            None => GrpcStatus::from_http(status),
        };
        FixedLabels {
            status: Some(status),
            method: self.method,
            grpc_status,
            grpc_code,
            outcome: None,
            reason,
        }
    }

    #[inline]
    fn stage(&self, status: StatusCode, marks: Marks) -> Stage {
        let has_grpc = self.is_grpc_response || self.grpc != GrpcStatus::NONE;
        match status.as_u16() {
            400..500 => Stage::Rejected,
            500.. => Stage::Failed,
            _ if marks.failed || has_grpc && self.grpc.blames_server() => Stage::Failed,
            _ if has_grpc && self.grpc != GrpcStatus::OK => Stage::Rejected,
            200..300 => Stage::Succeeded,
            _ => Stage::Redirected,
        }
    }
}

fn content_length(headers: &HeaderMap) -> Option<u64> {
    headers.get(CONTENT_LENGTH)?.to_str().ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use futures_util::stream;
    use http_body_util::StreamBody;

    use super::*;
    use crate::labels::Reason::{Cancelled, Error, Panic};

    type Polled = Option<Result<Frame<Bytes>, ()>>;

    fn data(text: &'static str) -> Polled {
        Some(Ok(Frame::data(text.into())))
    }

    /// After the head of a response whose body gives no hint.
    fn responding(status: u16, length: Option<u64>) -> Progress {
        let body = StreamBody::new(stream::pending::<Result<Frame<Bytes>, ()>>());
        let mut response = Response::builder().status(status).body(body).unwrap();
        response.headers_mut().extend(length.map(|length| (CONTENT_LENGTH, length.into())));
        let mut progress = Progress::default();
        assert_eq!(progress.respond(&response), Advance::Continues);
        progress
    }

    fn answered(status: u16) -> Progress {
        let mut progress = responding(status, None);
        progress.advance(&Polled::None, true);
        progress
    }

    fn end(progress: &Progress, marks: Marks) -> (u16, Option<Reason>) {
        let ending = progress.ending(marks);
        (ending.labels.status.unwrap().as_u16(), ending.labels.reason)
    }

    #[test]
    fn a_stream_begins_once_at_its_first_byte() {
        let mut progress = responding(200, None);
        let steps =
            [data(""), data("a"), data("bc"), None].map(|polled| progress.advance(&polled, false));
        assert_eq!(
            steps,
            [Advance::Continues, Advance::BeginsStream, Advance::Continues, Advance::Ends]
        );
        assert_eq!(progress.ending(Marks::default()).bytes_sent, Some(3));
    }

    #[test]
    fn a_body_with_a_length_or_of_one_frame_is_no_stream() {
        assert_eq!(responding(200, Some(2)).advance(&data("a"), false), Advance::Continues);
        assert_eq!(responding(200, None).advance(&data("a"), true), Advance::Ends);
    }

    #[test]
    fn a_length_decides_whether_the_body_was_whole() {
        let mut progress = responding(200, Some(2));
        progress.advance(&data("a"), false);
        assert_eq!(end(&progress, Marks::default()), (200, Some(Cancelled)));
        progress.advance(&data("b"), false);
        assert_eq!(end(&progress, Marks::default()), (200, None));

        let mut short = responding(200, Some(2));
        short.advance(&data("a"), true);
        assert_eq!(end(&short, Marks::default()), (200, Some(Error)));
    }

    #[test]
    fn a_mark_of_completion_needs_a_response_and_hides_no_failure() {
        let complete = Marks { complete: true, ..Marks::default() };
        assert_eq!(end(&Progress::default(), complete), (499, Some(Cancelled)));
        let mut progress = responding(200, None);
        assert_eq!(end(&progress, complete), (200, None));
        assert_eq!(end(&progress, Marks { failed: true, ..complete }), (200, Some(Error)));
        progress.advance(&Polled::Some(Err(())), false);
        assert_eq!(end(&progress, complete), (200, Some(Error)));
    }

    #[test]
    fn an_abandoned_upload_overrides_all_but_a_panic() {
        let marks = Marks { upload: Upload::Abandoned, failed: true, ..Marks::default() };
        for status in [200, 400, 413, 500] {
            assert_eq!(end(&answered(status), marks), (499, Some(Cancelled)));
        }
        let failed = |failure| Progress { failure: Some(failure), ..Progress::default() };
        assert_eq!(end(&failed(Error), marks), (499, Some(Cancelled)));
        assert_eq!(end(&failed(Panic), marks), (500, Some(Panic)));
    }

    #[test]
    fn an_upload_cut_short_keeps_the_status_of_a_limit() {
        let marks = Marks { upload: Upload::CutShort, ..Marks::default() };
        assert_eq!(end(&answered(400), marks), (499, Some(Cancelled)));
        assert_eq!(end(&answered(408), marks), (408, None));
        assert_eq!(end(&answered(413), marks), (413, None));
    }

    #[test]
    fn a_body_that_fails_after_the_client_left_is_cancelled() {
        let mut progress = responding(200, None);
        progress.advance(&Polled::Some(Err(())), false);
        let marks = Marks { has_client_left: true, ..Marks::default() };
        assert_eq!(end(&progress, marks), (200, Some(Cancelled)));
    }
}
