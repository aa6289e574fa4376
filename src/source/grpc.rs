//! How a gRPC call and its method are told from other requests.

use http::{HeaderMap, Method, header::CONTENT_TYPE, request::Parts};

use crate::schema::syntax::is_identifier;

/// The kinds of gRPC that a content type can name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GrpcType {
    /// The code is in the trailers.
    Native,
    /// gRPC-Web, whose code is in the body.
    Web,
    /// gRPC-Web in base64.
    WebText,
}

impl GrpcType {
    #[inline]
    pub(crate) fn of(headers: &HeaderMap) -> Option<Self> {
        match headers.get(CONTENT_TYPE)?.as_bytes().strip_prefix(b"application/grpc")? {
            rest if rest.starts_with(b"-web-text") => Some(Self::WebText),
            rest if rest.starts_with(b"-web") => Some(Self::Web),
            rest => (!rest.starts_with(b"-")).then_some(Self::Native),
        }
    }
}

/// Whether the request says that it is a gRPC call. Any client can say so, to any handler.
#[inline]
pub(crate) fn is_grpc_call(parts: &Parts) -> bool {
    parts.method == Method::POST && GrpcType::of(&parts.headers).is_some()
}

/// Whether `path` has the form `/package.Service/Method` or `/Service/Method`. Without a package,
/// only the capital letter tells it from an ordinary path such as `/v1/messages`.
pub(crate) fn is_method_path(path: &str) -> bool {
    split_service(path).is_some_and(|(service, method)| {
        (service.contains('.') || has_capital(service)) && is_identifier(method)
    })
}

/// Whether one of axum's templates is `/package.Service/{*rest}`, under which tonic mounts a
/// service. The capital letter tells it from an ordinary route such as `/index.php/{*rest}`.
pub(super) fn is_service_template(template: &str) -> bool {
    split_service(template)
        .is_some_and(|(service, rest)| has_capital(service) && rest.starts_with("{*"))
}

/// Splits `/package.Service/rest` into `package.Service` and `rest`.
fn split_service(path: &str) -> Option<(&str, &str)> {
    let (service, rest) = path.strip_prefix('/')?.split_once('/')?;
    service.split('.').all(is_identifier).then_some((service, rest))
}

/// Whether the service's own name, after its package, starts with a capital letter.
fn has_capital(service: &str) -> bool {
    let name = service.rsplit_once('.').map_or(service, |(_, name)| name);
    name.starts_with(|first: char| first.is_ascii_uppercase())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_method_has_a_service_and_a_name() {
        for path in ["/a.B/C", "/B/C", "/grpc.health.v1.Health/Check", "/my_shop.cart/add_2"] {
            assert!(is_method_path(path), "{path}");
        }
        for path in [
            "",
            "/",
            "a.B/C",
            "/v1/messages",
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
        assert!(is_service_template("/Greeter/{*rest}"));
        for template in ["/{*path}", "/files/{*path}", "/index.php/{*rest}", "/a.B/{id}", "/a.B/C"]
        {
            assert!(!is_service_template(template), "{template}");
        }
    }
}
