//! What the guard and the record tell each other at a request's end.

use http::StatusCode;

use crate::{
    admission::{FixedLabels, Stage},
    clock::Seconds,
    labels::{Outcome, Reason},
    objective::Waited,
};

/// A client that leaves sooner than this did not leave because it had to wait.
const PATIENCE: Seconds = 0.1;

/// What became of the request body before there was a response.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Upload {
    /// It was whole, unread or malformed.
    #[default]
    NoSignOfHangUp,
    /// It failed before its announced length, for a reason that cannot be told.
    CutShort,
    /// The client left.
    Abandoned,
}

/// What the handler and the request body have said, which the response cannot show.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Marks {
    pub(crate) failed: bool,
    pub(crate) complete: bool,
    pub(crate) upload: Upload,
    /// The upload has shown that the client left, before the response began or after.
    pub(crate) has_client_left: bool,
    /// The app has asked for more of the request body, and none has come since.
    pub(crate) is_uploading: bool,
}

/// How a request ended.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ending {
    /// All but the outcome. There is always a status.
    pub(crate) labels: FixedLabels,
    pub(crate) stage: Stage,
    pub(crate) first_byte: Option<Seconds>,
    /// `None` if the client got no response.
    pub(crate) bytes_sent: Option<u64>,
}

impl Ending {
    /// The first outcome that fits.
    pub(crate) fn outcome(&self, marks: Marks, waited: Waited) -> Outcome {
        let FixedLabels { status, grpc_status, grpc_code, reason, .. } = self.labels;
        let status = status.unwrap_or_default();
        // Only a gRPC request has a `grpc_code`, and tonic answers any other with INTERNAL.
        let has_grpc_failure = grpc_status.blames_server() && grpc_code == grpc_status;
        let is_unanswered = reason == Some(Reason::Cancelled)
            && (self.bytes_sent.is_none() || waited.lacks_first_token);
        if status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED
            || has_grpc_failure
            || matches!(reason, Some(Reason::Error | Reason::Panic))
        {
            Outcome::Failed
        } else if waited.is_slow || status == StatusCode::REQUEST_TIMEOUT && !marks.is_uploading {
            Outcome::Slow
        } else if is_unanswered && waited.longest >= PATIENCE {
            Outcome::Abandoned
        } else if is_unanswered
            || status.is_client_error()
            || status == StatusCode::NOT_IMPLEMENTED
            || grpc_status.is_error()
        {
            Outcome::Rejected
        } else {
            Outcome::Good
        }
    }
}
