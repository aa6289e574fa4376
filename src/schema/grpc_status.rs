//! gRPC's status codes.

use http::{HeaderMap, HeaderName, StatusCode};

use super::OTHER;

static GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");
static GRPC_MESSAGE: HeaderName = HeaderName::from_static("grpc-message");

/// How the message starts with which tonic refuses a request that it cannot read. Its code is
/// `Internal`, as for a fault of the server. The tests with tonic fail if it rewords one.
const UNREADABLE_REQUEST: [&str; 7] = [
    "Missing%20request%20message",
    "More%20than%20one%20request%20message",
    "Unexpected%20EOF%20decoding%20stream",
    "failed%20to%20decode%20Protobuf%20message",
    "protocol%20error:%20received%20message%20with",
    "Error%20decompressing",
    "tonic-web:",
];

/// Each code's number, its name as Go spells it, and its name in gRPC's specification.
const CODES: [(&str, &str, &str); 19] = [
    ("0", "OK", "OK"),
    ("1", "Canceled", "CANCELLED"),
    ("2", "Unknown", "UNKNOWN"),
    ("3", "InvalidArgument", "INVALID_ARGUMENT"),
    ("4", "DeadlineExceeded", "DEADLINE_EXCEEDED"),
    ("5", "NotFound", "NOT_FOUND"),
    ("6", "AlreadyExists", "ALREADY_EXISTS"),
    ("7", "PermissionDenied", "PERMISSION_DENIED"),
    ("8", "ResourceExhausted", "RESOURCE_EXHAUSTED"),
    ("9", "FailedPrecondition", "FAILED_PRECONDITION"),
    ("10", "Aborted", "ABORTED"),
    ("11", "OutOfRange", "OUT_OF_RANGE"),
    ("12", "Unimplemented", "UNIMPLEMENTED"),
    ("13", "Internal", "INTERNAL"),
    ("14", "Unavailable", "UNAVAILABLE"),
    ("15", "DataLoss", "DATA_LOSS"),
    ("16", "Unauthenticated", "UNAUTHENTICATED"),
    (OTHER, OTHER, OTHER),
    ("", "", ""),
];

/// One of gRPC's 17 codes, `_OTHER`, or none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct GrpcStatus(u8);

impl Default for GrpcStatus {
    fn default() -> Self {
        Self::NONE
    }
}

impl GrpcStatus {
    pub(crate) const OK: Self = Self(0);
    pub(crate) const CANCELED: Self = Self(1);
    const UNKNOWN: Self = Self(2);
    pub(crate) const DEADLINE_EXCEEDED: Self = Self(4);
    const PERMISSION_DENIED: Self = Self(7);
    const RESOURCE_EXHAUSTED: Self = Self(8);
    pub(crate) const UNIMPLEMENTED: Self = Self(12);
    pub(crate) const INTERNAL: Self = Self(13);
    pub(crate) const UNAVAILABLE: Self = Self(14);
    const UNAUTHENTICATED: Self = Self(16);
    pub(crate) const OTHER: Self = Self(17);
    pub(crate) const NONE: Self = Self(18);

    /// The code with this decimal number, or `OTHER`.
    pub(crate) fn parse(number: &[u8]) -> Self {
        let code = str::from_utf8(number).ok().and_then(|text| text.parse().ok());
        code.filter(|code| *code < Self::OTHER.0).map_or(Self::OTHER, Self)
    }

    /// The code with this [`name`](Self::name), or `OTHER`.
    pub(crate) fn from_name(name: &str) -> Self {
        (0..Self::OTHER.0).map(Self).find(|code| code.name() == name).unwrap_or(Self::OTHER)
    }

    /// The code in a response's headers or trailers.
    pub(crate) fn find(fields: &HeaderMap) -> Option<Self> {
        fields.get(&GRPC_STATUS).map(|value| Self::parse(value.as_bytes()))
    }

    /// The code that a client makes of a response that has none, by gRPC's own mapping.
    pub(crate) fn from_http(status: StatusCode) -> Self {
        match status.as_u16() {
            400 => Self::INTERNAL,
            401 => Self::UNAUTHENTICATED,
            403 => Self::PERMISSION_DENIED,
            404 => Self::UNIMPLEMENTED,
            429 | 502..=504 => Self::UNAVAILABLE,
            _ => Self::UNKNOWN,
        }
    }

    /// Whether it is `UNKNOWN`, `DEADLINE_EXCEEDED`, `INTERNAL`, `UNAVAILABLE` or `DATA_LOSS`.
    pub(crate) fn blames_server(self) -> bool {
        matches!(self.0, 2 | 4 | 13 | 14 | 15)
    }

    /// Whether a server may give this code to a method that it does not have: its router does, or an
    /// interceptor or a rate limit in front of that.
    pub(crate) fn may_precede_routing(self) -> bool {
        matches!(
            self,
            Self::UNIMPLEMENTED
                | Self::UNAUTHENTICATED
                | Self::PERMISSION_DENIED
                | Self::RESOURCE_EXHAUSTED
        )
    }

    pub(crate) fn is_error(self) -> bool {
        self != Self::OK && self != Self::NONE
    }

    pub(crate) fn bits(self) -> u8 {
        self.0
    }

    /// The value of the label `grpc_status`.
    pub(crate) fn number(self) -> &'static str {
        CODES[usize::from(self.0)].0
    }

    /// The value of the label `grpc_code`.
    pub(crate) fn name(self) -> &'static str {
        CODES[usize::from(self.0)].1
    }

    /// The name that OpenTelemetry's conventions use, such as `NOT_FOUND`.
    #[cfg(feature = "opentelemetry")]
    pub(crate) fn canonical_name(self) -> &'static str {
        CODES[usize::from(self.0)].2
    }
}

/// Whether a server's headers or trailers say that it could not read a message. That may also be
/// one in the answer to a call of its own, whose error it has passed on.
pub(crate) fn tells_of_unreadable_request(fields: &HeaderMap) -> bool {
    let message = fields.get(&GRPC_MESSAGE).and_then(|value| value.to_str().ok());
    message.is_some_and(|message| {
        UNREADABLE_REQUEST.iter().any(|start| message.starts_with(start))
            && !message.contains("while%20receiving%20response")
    })
}
