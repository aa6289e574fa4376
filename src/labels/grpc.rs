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
}

/// Whether these headers have gRPC's content type. gRPC-Web's does not count, since it sends its
/// status inside the body.
pub(crate) fn is_grpc(headers: &HeaderMap) -> bool {
    headers
        .get(CONTENT_TYPE)
        .and_then(|value| value.as_bytes().strip_prefix(b"application/grpc"))
        .is_some_and(|rest| !rest.starts_with(b"-"))
}

/// Whether the request says that it is a gRPC call. Any client can say so, to any handler.
#[inline]
pub(crate) fn is_grpc_call(parts: &Parts) -> bool {
    parts.method == Method::POST && is_grpc(&parts.headers)
}

/// Whether `path` has the form `/package.Service/Method`.
pub(crate) fn is_method_path(path: &str) -> bool {
    split_service(path).is_some_and(|(_, method)| is_identifier(method))
}

/// Whether one of axum's templates is `/package.Service/{*rest}`, under which tonic mounts a
/// service. The capital letter tells it from an ordinary route such as `/index.php/{*rest}`.
pub(super) fn is_service_template(template: &str) -> bool {
    split_service(template).is_some_and(|(service, rest)| {
        service.starts_with(|first: char| first.is_ascii_uppercase()) && rest.starts_with("{*")
    })
}

/// Splits `/package.Service/rest` into `Service` and `rest`.
fn split_service(path: &str) -> Option<(&str, &str)> {
    let (full_name, rest) = path.strip_prefix('/')?.split_once('/')?;
    let (_, service) = full_name.rsplit_once('.')?;
    full_name.split('.').all(is_identifier).then_some((service, rest))
}

/// Whether Protocol Buffers allow `text` as a name.
fn is_identifier(text: &str) -> bool {
    text.bytes().next().is_some_and(|first| !first.is_ascii_digit())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_method_has_a_package_a_service_and_a_name() {
        for path in ["/a.B/C", "/grpc.health.v1.Health/Check", "/my_shop.cart/add_2"] {
            assert!(is_method_path(path), "{path}");
        }
        for path in [
            "",
            "/",
            "a.B/C",
            "/B/C",
            "/a.B",
            "/a.B/",
            "/a.B/C/",
            "/a.B/C/D",
            "/a..B/C",
            "/.B/C",
            "/a./C",
            "/v1.0/C",
            "/a.B/1",
            "/a.B/C.D",
            "/a.B/é",
            "/a.B/%43",
            "/me@example.com/C",
        ] {
            assert!(!is_method_path(path), "{path}");
        }
    }

    #[test]
    fn only_a_services_wildcard_is_a_services_template() {
        assert!(is_service_template("/grpc.health.v1.Health/{*rest}"));
        for template in ["/{*path}", "/files/{*path}", "/index.php/{*rest}", "/a.B/{id}", "/a.B/C"]
        {
            assert!(!is_service_template(template), "{template}");
        }
    }
}
