//! What happened to a request, with no judgment on it.

use http::StatusCode;

use crate::{
    schema::{GrpcStatus, MethodLabel, Reason},
    util::clock::Seconds,
    wire::FinishReason,
};

/// All that decides how a request went.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Facts {
    pub(crate) side: Side,
    pub(crate) method: MethodLabel,
    pub(crate) protocol: Protocol,
    /// `None` if no response came.
    pub(crate) status: Option<StatusCode>,
    /// The gRPC code in the response's headers or trailers.
    pub(crate) grpc_status: GrpcStatus,
    /// The server gave that code because it could not read the request's messages.
    pub(crate) is_request_unreadable: bool,
    /// The response has gRPC's content type, whatever the request had.
    pub(crate) is_grpc_answer: bool,
    /// The response's body has given data.
    pub(crate) has_data: bool,
    /// The response is a model's answer, and has given no token.
    pub(crate) is_first_token_due: bool,
    pub(crate) stop: Stop,
    pub(crate) upload: Upload,
    pub(crate) report: Report,
    /// Why a model stopped, if the response is its answer.
    pub(crate) finish_reason: Option<FinishReason>,
    pub(crate) waited: Waited,
}

/// Whether the app got the request or made it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Side {
    #[default]
    Served,
    Outbound,
}

/// What the content types say about gRPC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Protocol {
    #[default]
    Http,
    /// The request is a gRPC call, and so is the response if there is one. That owes a code.
    Grpc,
    /// The same, but the response has its code in a body that is compressed or cannot be read.
    GrpcWithHiddenCode,
    /// The request says that it is a gRPC call, and the response does not.
    GrpcToHttpHandler,
}

/// Why nothing more of the response will come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Stop {
    /// Whoever asked for it has dropped it.
    #[default]
    Dropped,
    /// The app has dropped the response to its call without asking for any of the body.
    Unread,
    /// All that was due has passed.
    Whole,
    /// The service or its body returned an error, or the body was shorter than announced.
    Broke(Reason),
    Panicked,
}

/// What became of a served request's body.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Upload {
    /// It is whole or unread.
    #[default]
    Settled,
    /// The app has asked for more of it, and none has come since.
    Awaited,
    /// The request timed out after the app had spent most of its time waiting for the rest.
    Stalled,
    /// The same, but the rest came just before the timeout.
    WholeTooLate,
    /// Before the response, it failed: it is malformed, or a layer further out has limited its size
    /// or its time.
    Refused,
    /// It failed so when the response had begun.
    RefusedLate,
    /// Before the response, it failed short of its length, for a reason that cannot be told.
    CutShort,
    /// Before the response, it showed that the client had left.
    Abandoned,
    /// It showed that the client had left, when the response had begun.
    AbandonedLate,
}

/// What the handler or the body has said that the status cannot show. A later variant overrides an
/// earlier one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Report {
    #[default]
    Nothing,
    /// The answer is whole, though the body may not have ended.
    Complete,
    /// The answer is an error that blames the client.
    Rejected,
    Failed,
}

/// How long the server kept its client waiting.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Waited {
    pub(crate) longest: Seconds,
    /// What the route's objective allows, if it has one.
    pub(crate) within: Option<Seconds>,
    /// The response is a stream that should give tokens, and it gave none.
    pub(crate) lacks_first_token: bool,
}
