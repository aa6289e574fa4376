//! gRPC's status codes, and how a call is told from other requests.

use http::{HeaderMap, HeaderName, Method, StatusCode, header::CONTENT_TYPE, request::Parts};

use super::OTHER;

static GRPC_STATUS: HeaderName = HeaderName::from_static("grpc-status");

/// Each code's number, and its name as Go spells it.
#[rustfmt::skip]
const CODES: [(&str, &str); 19] = [
    ("0", "OK"), ("1", "Canceled"), ("2", "Unknown"), ("3", "InvalidArgument"),
    ("4", "DeadlineExceeded"), ("5", "NotFound"), ("6", "AlreadyExists"), ("7", "PermissionDenied"),
    ("8", "ResourceExhausted"), ("9", "FailedPrecondition"), ("10", "Aborted"), ("11", "OutOfRange"),
    ("12", "Unimplemented"), ("13", "Internal"), ("14", "Unavailable"), ("15", "DataLoss"),
    ("16", "Unauthenticated"), (OTHER, OTHER), ("", ""),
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
    const PERMISSION_DENIED: Self = Self(7);
    const UNIMPLEMENTED: Self = Self(12);
    pub(crate) const INTERNAL: Self = Self(13);
    pub(crate) const UNAVAILABLE: Self = Self(14);
    const UNAUTHENTICATED: Self = Self(16);
    pub(crate) const OTHER: Self = Self(17);
    pub(crate) const NONE: Self = Self(18);

    pub(crate) fn parse(number: &[u8]) -> Self {
        let code = str::from_utf8(number).ok().and_then(|text| text.parse().ok());
        code.filter(|code| *code < Self::OTHER.0).map_or(Self::OTHER, Self)
    }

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

    pub(crate) fn is_error(self) -> bool {
        self != Self::OK && self != Self::NONE
    }

    /// Whether a call that ends with this code has reached a method that exists.
    pub(crate) fn proves_method(self) -> bool {
        self == Self::OK || self.blames_server()
    }

    pub(crate) fn bits(self) -> u8 {
        self.0
    }

    pub(crate) fn number(self) -> &'static str {
        CODES[usize::from(self.0)].0
    }

    pub(crate) fn name(self) -> &'static str {
        CODES[usize::from(self.0)].1
    }
}

/// Whether these headers have gRPC's content type. gRPC-Web's does not count, since it sends its
/// status inside the body.
pub(crate) fn is_grpc(headers: &HeaderMap) -> bool {
    headers
        .get(CONTENT_TYPE)
        .and_then(|value| value.as_bytes().strip_prefix(b"application/grpc"))
        .is_some_and(|rest| !rest.starts_with(b"-"))
}

/// Whether the request is a gRPC call.
pub(crate) fn is_grpc_call(parts: &Parts) -> bool {
    parts.method == Method::POST && is_grpc(&parts.headers)
}
