//! What the guard and the notes tell each other at a request's end.

use http::StatusCode;

use crate::{
    admission::{Incomplete, Stage},
    clock::Seconds,
    labels::GrpcStatus,
};

/// What became of the request body before there was a response.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Upload {
    /// Whole, unread, or at fault itself.
    #[default]
    Sound,
    /// It failed before its announced length, for a reason that cannot be told.
    CutShort,
    /// The client left.
    Abandoned,
}

/// What the response cannot show.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Marks {
    pub(crate) failed: bool,
    pub(crate) complete: bool,
    pub(crate) upload: Upload,
    /// The upload has shown that the client left, before the response began or after.
    pub(crate) has_left: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ending {
    pub(crate) status: StatusCode,
    pub(crate) grpc: GrpcStatus,
    pub(crate) incomplete: Option<Incomplete>,
    pub(crate) stage: Stage,
    pub(crate) first_byte: Option<Seconds>,
    /// `None` if there was no response.
    pub(crate) bytes_sent: Option<u64>,
}
