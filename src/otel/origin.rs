//! The scheme that a served request came by, and the server that a call goes to.

use http::{
    HeaderName,
    header::{FORWARDED, HOST},
    request::Parts,
    uri::{Authority, Scheme},
};

static X_FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

/// The scheme of the client's own request, before any proxy. A client can send any text for it, so
/// all that is not `https` is `http`.
pub(super) fn scheme(parts: &Parts) -> &'static str {
    let given = parts.extensions.get::<Scheme>().map(Scheme::as_str);
    match given.or_else(|| forwarded_scheme(parts)).or_else(|| parts.uri.scheme_str()) {
        Some(scheme) if scheme.eq_ignore_ascii_case("https") => "https",
        _ => "http",
    }
}

fn forwarded_scheme(parts: &Parts) -> Option<&str> {
    // Each proxy adds to the end of these lists.
    let first_hop = |name: &HeaderName| parts.headers.get(name)?.to_str().ok()?.split(',').next();
    if let Some(scheme) = first_hop(&X_FORWARDED_PROTO) {
        return Some(scheme.trim());
    }
    let mut pairs =
        first_hop(&FORWARDED)?.split(';').filter_map(|pair| pair.trim().split_once('='));
    let (_, scheme) = pairs.find(|(name, _)| name.eq_ignore_ascii_case("proto"))?;
    Some(scheme.trim_matches('"'))
}

/// A call's server as `host:port`, with no brackets around an IPv6 address. `None` if the request
/// does not say, as when a tonic channel adds it further in.
pub(super) fn server(parts: &Parts) -> Option<String> {
    let authority = match parts.uri.authority() {
        Some(authority) => authority.clone(),
        None => Authority::try_from(parts.headers.get(HOST)?.as_bytes()).ok()?,
    };
    let default_port = if parts.uri.scheme() == Some(&Scheme::HTTPS) { 443 } else { 80 };
    let host = authority.host().trim_matches(['[', ']']).to_ascii_lowercase();
    Some(format!("{host}:{}", authority.port_u16().unwrap_or(default_port)))
}
