use http::{HeaderMap, header::CONTENT_TYPE};

use super::OTHER;

const NAMES: [&str; 19] = [
    "0", "1", "2", "3", "4", "5", "6", "7", "8", "9", "10", "11", "12", "13", "14", "15", "16",
    OTHER, "",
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
    pub(crate) const OTHER: Self = Self(17);
    pub(crate) const NONE: Self = Self(18);

    pub(crate) fn parse(text: &[u8]) -> Self {
        let code = str::from_utf8(text).ok().and_then(|text| text.parse().ok());
        code.filter(|code| *code < Self::OTHER.0).map_or(Self::OTHER, Self)
    }

    /// Reads headers or trailers.
    pub(crate) fn find(fields: &HeaderMap) -> Option<Self> {
        fields.get("grpc-status").map(|value| Self::parse(value.as_bytes()))
    }

    /// Whether these response headers promise a status. gRPC-Web sends its own inside the body.
    pub(crate) fn is_due(headers: &HeaderMap) -> bool {
        headers
            .get(CONTENT_TYPE)
            .and_then(|value| value.as_bytes().strip_prefix(b"application/grpc"))
            .is_some_and(|rest| !rest.starts_with(b"-"))
    }

    /// `UNKNOWN`, `DEADLINE_EXCEEDED`, `INTERNAL`, `UNAVAILABLE` or `DATA_LOSS`.
    pub(crate) fn blames_server(self) -> bool {
        matches!(self.0, 2 | 4 | 13 | 14 | 15)
    }

    pub(crate) fn bits(self) -> u8 {
        self.0
    }

    pub(crate) fn as_str(self) -> &'static str {
        NAMES[usize::from(self.0)]
    }
}
