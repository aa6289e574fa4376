//! The labels that the conventions want of a request or a call, beyond those that the layer has anyway.

use http::{
    HeaderName, Version,
    header::{FORWARDED, HOST},
    request::Parts,
    uri::{Authority, Scheme},
};

use super::{grpc, models};
use crate::{
    request::{End, Ending, Facts, Feature, Head, Interest, Observer, Observers, Record, Side},
    schema::{LabelId, Outcome, Reason},
    util::clock::Seconds,
};

static X_FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

/// The feature that gives every request and call those labels.
pub(super) struct Exchanges;

impl Feature for Exchanges {
    fn on_start(&self, record: &mut Record<'_>, parts: &Parts, observers: &mut Observers) {
        set(record, LabelId::SCHEME, scheme(parts));
        set(record, LabelId::VERSION, version(parts.version));
        set(record, LabelId::OPERATION, models::operation(parts));
        observers.add(ServedExchange);
    }

    fn on_call(&self, record: &mut Record<'_>, parts: &Parts, observers: &mut Observers) {
        if let Some(server) = server(parts) {
            let max_bytes = record.schema().limits.value_bytes;
            record.labels_mut().set(LabelId::SERVER, &server, max_bytes);
        }
        let operation = models::operation(parts);
        set(record, LabelId::OPERATION, operation);
        observers.add(Outbound { operation });
    }
}

/// The observer of a served request. It has no state, so adding it allocates nothing.
struct ServedExchange;

impl Observer for ServedExchange {
    fn on_stop(&mut self, record: &mut Record<'_>, facts: &mut Facts, now: Seconds) {
        grpc::time_if_call(record, facts, now);
    }

    fn on_end(&mut self, record: &mut Record<'_>, End { ending, .. }: &End) {
        if ending.has_response {
            set(record, LabelId::SENT_STATUS, ending.status.as_str());
        }
        set(record, LabelId::ERROR_TYPE, error_type(Side::Served, ending));
    }
}

/// The observer of an outbound call.
pub(super) struct Outbound {
    /// What the call asks for, should it be one to a model.
    #[cfg_attr(not(feature = "llm"), expect(dead_code))]
    pub(super) operation: &'static str,
}

impl Observer for Outbound {
    fn on_head(&mut self, record: &mut Record<'_>, head: &Head<'_>) -> Interest {
        // Only the response shows which version the two sides agreed on.
        set(record, LabelId::VERSION, version(head.version));
        set(record, LabelId::SENT_STATUS, head.status.as_str());
        Interest::Nothing
    }

    fn on_stop(&mut self, record: &mut Record<'_>, facts: &mut Facts, now: Seconds) {
        grpc::time_if_call(record, facts, now);
    }

    fn on_end(&mut self, record: &mut Record<'_>, End { ending, .. }: &End) {
        set(record, LabelId::ERROR_TYPE, error_type(Side::Outbound, ending));
    }
}

/// Sets a label whose values come from a short list. The empty string stands for none.
fn set(record: &mut Record<'_>, label: LabelId, value: &str) {
    if !value.is_empty() {
        record.labels_mut().set(label, value, usize::MAX);
    }
}

fn version(version: Version) -> &'static str {
    match version {
        Version::HTTP_10 => "1.0",
        Version::HTTP_11 => "1.1",
        Version::HTTP_2 => "2",
        Version::HTTP_3 => "3",
        _ => "",
    }
}

/// The scheme of the client's own request, before any proxy. A client can send any text for it, so
/// all that is not over TLS is `http`.
fn scheme(parts: &Parts) -> &'static str {
    let given = parts.extensions.get::<Scheme>().map(Scheme::as_str);
    let scheme = given.or_else(|| forwarded_scheme(parts)).or_else(|| parts.uri.scheme_str());
    if scheme.is_some_and(is_over_tls) { "https" } else { "http" }
}

/// Some proxies, such as Traefik, give a WebSocket's handshake the scheme of the socket.
fn is_over_tls(scheme: &str) -> bool {
    scheme.eq_ignore_ascii_case("https") || scheme.eq_ignore_ascii_case("wss")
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
fn server(parts: &Parts) -> Option<String> {
    let authority = match parts.uri.authority() {
        Some(authority) => authority.clone(),
        None => Authority::try_from(parts.headers.get(HOST)?.as_bytes()).ok()?,
    };
    let default_port = if parts.uri.scheme_str().is_some_and(is_over_tls) { 443 } else { 80 };
    let host = authority.host().trim_matches(['[', ']']).to_ascii_lowercase();
    Some(format!("{host}:{}", authority.port_u16().unwrap_or(default_port)))
}

/// The value of `error.type`, which is empty if there was no error. The first cause that fits counts.
///
/// The conventions differ from `outcome`: a 501 and gRPC's `Unimplemented` are errors of a server's,
/// and any 4xx is an error of a call's.
fn error_type(side: Side, ending: &Ending) -> &str {
    let Ending { status, has_response, outcome, labels, .. } = ending;
    let lowest_error = if side == Side::Served { 500 } else { 400 };
    if *has_response && status.as_u16() >= lowest_error {
        return status.as_str();
    }
    // Where no code was sent, `grpc_code` has what a client makes of that. It counts only for a
    // failure that has no other reason, since anyone can claim gRPC's content type.
    let is_unexplained = *outcome == Outcome::Failed && labels.reason.is_none();
    let code = if is_unexplained { labels.grpc_code } else { labels.grpc_status };
    match (labels.reason, side) {
        _ if grpc::is_error(side, code) => code.canonical_name(),
        // A caller is free to leave a body unread.
        (Some(Reason::Cancelled), Side::Outbound) if *has_response => "",
        (Some(reason), _) => reason.as_str(),
        // A model's answer has blamed the caller, after a 200.
        (None, Side::Outbound) if *outcome == Outcome::Rejected => "rejected",
        (None, _) => "",
    }
}
