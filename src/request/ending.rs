//! The one decision on how a request went.

use http::StatusCode;

use super::facts::{Facts, Protocol, Report, Side, Stop, Upload};
use crate::{
    admission::{FixedLabels, Place, Stage},
    schema::{GrpcStatus, Outcome, Reason},
    util::clock::Seconds,
};

/// A client that leaves sooner than this did not leave because it had to wait, and one that pauses
/// for less has not stalled.
pub(crate) const PATIENCE: Seconds = 0.1;

/// nginx's code for a client that left before the response.
#[cold]
fn client_closed_request() -> StatusCode {
    StatusCode::from_u16(499).unwrap_or(StatusCode::BAD_REQUEST)
}

/// Whether a layer that limits a request's time may have given this answer.
#[inline]
pub(crate) fn is_timeout(status: StatusCode, code: GrpcStatus) -> bool {
    matches!(status.as_u16(), 408 | 503 | 504) || code == GrpcStatus::DEADLINE_EXCEEDED
}

/// How a request went.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ending {
    /// The response's status. Without a response it is 499 or 500.
    pub(crate) status: StatusCode,
    pub(crate) outcome: Outcome,
    /// Whether whoever asked got the response's head.
    pub(crate) has_response: bool,
    /// All of it as labels, with the reason and the gRPC codes.
    pub(crate) labels: FixedLabels,
    /// What the request proves about its values.
    pub(crate) stage: Stage,
    /// What it proves about its gRPC method, if it has one.
    pub(crate) method_earns: Option<Place>,
}

/// Whose fault it is that a request did not succeed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fault {
    Nobodys,
    Clients,
    Servers,
}

/// Decides how a request went.
#[inline(always)]
pub(crate) fn decide(facts: &Facts) -> Ending {
    let unanswered;
    let facts = if client_left_during_upload(facts) {
        unanswered = without_response(facts);
        &unanswered
    } else {
        facts
    };
    let reason = reason(facts);
    let status = facts.status.unwrap_or_else(|| match facts.stop {
        Stop::Dropped => client_closed_request(),
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    });
    let fault = fault(facts, status, reason);
    let outcome = outcome(facts, status, reason, fault);
    let is_broken_call =
        facts.side == Side::Outbound && matches!(facts.stop, Stop::Broke(_) | Stop::Panicked);
    let labels = FixedLabels {
        status: (!is_broken_call).then_some(status),
        method: facts.method,
        grpc_status: facts.grpc_status,
        grpc_code: grpc_code(facts, status, reason),
        outcome: Some(outcome),
        reason,
        finish_reason: facts.finish_reason,
    };
    let stage = stage(facts, status, reason, fault);
    let is_grpc = facts.protocol != Protocol::Http;
    let method_earns =
        if is_grpc { method_earns(facts, labels.grpc_code, reason, stage) } else { None };
    Ending { status, outcome, has_response: facts.status.is_some(), labels, stage, method_earns }
}

#[inline]
fn client_left_during_upload(facts: &Facts) -> bool {
    match (facts.upload, facts.stop) {
        (Upload::Settled, _) | (_, Stop::Panicked) => false,
        (Upload::Abandoned, _) => true,
        // A limit on size or time also fails a body before its end.
        (Upload::CutShort, _) => !matches!(
            facts.status,
            Some(StatusCode::PAYLOAD_TOO_LARGE | StatusCode::REQUEST_TIMEOUT)
        ),
        _ => false,
    }
}

/// What the handler made of a broken upload reached nobody, so it does not count.
#[cold]
fn without_response(facts: &Facts) -> Facts {
    Facts {
        status: None,
        grpc_status: GrpcStatus::NONE,
        stop: Stop::Dropped,
        report: Report::Nothing,
        ..*facts
    }
}

/// Why the request did not run to its end, or `None` if it did.
fn reason(facts: &Facts) -> Option<Reason> {
    match (facts.stop, facts.report) {
        (Stop::Panicked, _) if facts.side == Side::Outbound => Some(Reason::Error),
        (Stop::Panicked, _) => Some(Reason::Panic),
        // A body that is made from the upload fails with it.
        (Stop::Broke(_), _) if facts.upload == Upload::AbandonedLate => Some(Reason::Cancelled),
        (Stop::Broke(reason), _) => Some(reason),
        (_, Report::Failed) => Some(Reason::Error),
        (Stop::Whole | Stop::Unread, _) => None,
        (Stop::Dropped, Report::Complete | Report::Rejected) if facts.status.is_some() => None,
        (Stop::Dropped, _) => Some(Reason::Cancelled),
    }
}

/// The code that a gRPC client sees, which there is even if the server sent none.
fn grpc_code(facts: &Facts, status: StatusCode, reason: Option<Reason>) -> GrpcStatus {
    match reason {
        _ if facts.protocol == Protocol::Http => GrpcStatus::NONE,
        _ if facts.grpc_status != GrpcStatus::NONE => facts.grpc_status,
        // A client reads no further than the head of an answer that is not gRPC.
        _ if facts.protocol == Protocol::GrpcToHttpHandler => GrpcStatus::from_http(status),
        None if facts.stop == Stop::Unread => GrpcStatus::CANCELED,
        None if facts.protocol == Protocol::GrpcWithHiddenCode => GrpcStatus::NONE,
        None => GrpcStatus::from_http(status),
        Some(Reason::Cancelled) => GrpcStatus::CANCELED,
        Some(Reason::Timeout) => GrpcStatus::DEADLINE_EXCEEDED,
        // The connection could not be made, or broke before the response.
        Some(_) if facts.side == Side::Outbound && facts.status.is_none() => {
            GrpcStatus::UNAVAILABLE
        }
        // The server resets the stream.
        Some(_) => GrpcStatus::INTERNAL,
    }
}

fn fault(facts: &Facts, status: StatusCode, reason: Option<Reason>) -> Fault {
    match apparent_fault(facts, status, reason) {
        Fault::Servers if is_caused_by_upload(facts, status) => Fault::Clients,
        fault => fault,
    }
}

/// Whose fault the response says that it is.
fn apparent_fault(facts: &Facts, status: StatusCode, reason: Option<Reason>) -> Fault {
    let code = facts.grpc_status;
    // A whole gRPC answer owes a code.
    let lacks_code = || {
        facts.protocol == Protocol::Grpc && status == StatusCode::OK && facts.stop == Stop::Whole
    };
    match (status.as_u16(), reason) {
        (_, Some(reason)) if reason != Reason::Cancelled => Fault::Servers,
        // A gRPC client goes by the code. tonic gives `Internal` to a request that is no gRPC call.
        _ if facts.protocol != Protocol::Http && code.is_error() => {
            if code.blames_server() {
                Fault::Servers
            } else {
                Fault::Clients
            }
        }
        (501, _) => Fault::Clients,
        (500..600, _) => Fault::Servers,
        (400.., _) => Fault::Clients,
        _ if code == GrpcStatus::NONE && lacks_code() => Fault::Servers,
        _ if code.is_error() || facts.report == Report::Rejected => Fault::Clients,
        _ => Fault::Nobodys,
    }
}

/// Whether what looks like a failure of the server comes from what its client sent, or did not send.
fn is_caused_by_upload(facts: &Facts, status: StatusCode) -> bool {
    match facts.upload {
        _ if facts.stop == Stop::Panicked => false,
        Upload::Stalled | Upload::Refused => true,
        // A 503 may as well be the handler's answer to the whole body.
        Upload::WholeTooLate => status != StatusCode::SERVICE_UNAVAILABLE,
        // A body that is made from the upload fails with it.
        Upload::RefusedLate if matches!(facts.stop, Stop::Broke(_)) => true,
        _ => facts.is_request_unreadable,
    }
}

/// The first outcome that fits.
fn outcome(facts: &Facts, status: StatusCode, reason: Option<Reason>, fault: Fault) -> Outcome {
    let Facts { side, waited, upload, .. } = facts;
    let timed_out = || status == StatusCode::REQUEST_TIMEOUT && *upload == Upload::Settled;
    if fault == Fault::Servers {
        Outcome::Failed
    } else if waited.within.is_some_and(|within| waited.longest > within || timed_out()) {
        Outcome::Slow
    } else if reason == Some(Reason::Cancelled)
        && (facts.status.is_none() || waited.lacks_first_token)
    {
        let has_waited = waited.longest >= PATIENCE || *side == Side::Outbound;
        if has_waited { Outcome::Abandoned } else { Outcome::Rejected }
    } else if fault == Fault::Clients {
        Outcome::Rejected
    } else {
        Outcome::Good
    }
}

fn stage(facts: &Facts, status: StatusCode, reason: Option<Reason>, fault: Fault) -> Stage {
    // A stream may refuse its request after its 200. A client that leaves before the answer has not
    // shown that its values would have had one.
    let lacks_answer = || {
        let lacks_token = facts.is_first_token_due || facts.waited.lacks_first_token;
        let lacks_message =
            facts.is_grpc_answer && facts.grpc_status == GrpcStatus::NONE && !facts.has_data;
        lacks_message || lacks_token
    };
    match (fault, status.as_u16()) {
        (Fault::Servers, _) => Stage::Failed,
        (Fault::Clients, _) => Stage::Rejected,
        (_, 200..300) if reason.is_some() && lacks_answer() => Stage::Rejected,
        (_, ..300 | 304) => Stage::Succeeded,
        _ => Stage::Redirected,
    }
}

/// The place that a call earns for its gRPC method. Any client can make a method up, so a served
/// call has to show that it has reached a handler.
fn method_earns(
    facts: &Facts,
    seen_code: GrpcStatus,
    reason: Option<Reason>,
    stage: Stage,
) -> Option<Place> {
    let code = facts.grpc_status;
    if facts.side == Side::Outbound {
        return (seen_code != GrpcStatus::UNIMPLEMENTED).then_some(Place::Main);
    }
    // A fallback or a login redirect gives a plain HTTP answer to any path.
    let is_answered = code != GrpcStatus::NONE || facts.is_grpc_answer && facts.has_data;
    match stage {
        Stage::Succeeded if is_answered => Some(Place::Main),
        // A handler that panics sends no code.
        Stage::Failed if reason.is_some() => Some(Place::Extra),
        _ => (code != GrpcStatus::NONE && !code.may_precede_routing()).then_some(Place::Extra),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::request::Waited;

    fn answered(status: u16) -> Facts {
        Facts { status: StatusCode::from_u16(status).ok(), stop: Stop::Whole, ..Facts::default() }
    }

    fn stopped(stop: Stop, facts: Facts) -> Facts {
        Facts { stop, ..facts }
    }

    fn reported(report: Report, facts: Facts) -> Facts {
        Facts { report, ..facts }
    }

    fn uploaded(upload: Upload, facts: Facts) -> Facts {
        Facts { upload, ..facts }
    }

    /// After a wait of this length, under an objective of one second.
    fn after(longest: Seconds, facts: Facts) -> Facts {
        Facts { waited: Waited { longest, within: Some(1.0), ..facts.waited }, ..facts }
    }

    fn grpc(code: &str) -> Facts {
        let grpc_status =
            if code.is_empty() { GrpcStatus::NONE } else { GrpcStatus::from_name(code) };
        Facts { protocol: Protocol::Grpc, is_grpc_answer: true, grpc_status, ..answered(200) }
    }

    fn call(facts: Facts) -> Facts {
        Facts { side: Side::Outbound, ..facts }
    }

    /// Each row of the manual's table, by its first cell, with requests of that kind.
    #[rustfmt::skip]
    fn cases() -> Vec<(&'static str, Vec<Facts>)> {
        let (none, ok, error) = (Facts::default(), answered(200), Stop::Broke(Reason::Error));
        let no_token = Waited { lacks_first_token: true, ..Waited::default() };
        let cut = stopped(Stop::Dropped, ok);
        vec![
            ("A 1xx, 2xx or 304", vec![answered(101), ok, answered(304), after(0.9, ok), grpc("OK"), call(ok), Facts { protocol: Protocol::GrpcToHttpHandler, ..ok }]),
            ("The same, past the objective's `within`", vec![after(1.1, ok)]),
            ("Another 3xx", vec![answered(302), call(answered(307))]),
            ("A 4xx or 501", vec![answered(404), answered(408), answered(501), call(answered(408)), uploaded(Upload::CutShort, answered(413)), after(0.0, uploaded(Upload::Awaited, answered(408)))]),
            ("A 408 under an objective, unless the client was still uploading", vec![after(0.0, answered(408))]),
            ("A timeout that a stalled upload caused", vec![after(0.0, uploaded(Upload::Stalled, answered(408))), uploaded(Upload::Stalled, answered(503)), uploaded(Upload::WholeTooLate, answered(504)), uploaded(Upload::Stalled, grpc("DeadlineExceeded"))]),
            ("Any error after the request body has failed, or tonic could not read it", vec![uploaded(Upload::Refused, answered(502)), after(0.0, uploaded(Upload::Refused, answered(408))), Facts { is_request_unreadable: true, ..grpc("Internal") }]),
            ("Another 5xx", vec![answered(500), uploaded(Upload::Awaited, answered(502)), uploaded(Upload::RefusedLate, answered(500)), uploaded(Upload::WholeTooLate, answered(503)), after(9.0, answered(503)), call(answered(502))]),
            ("A gRPC code that blames the server, or a whole gRPC answer with no code", vec![grpc("Unavailable"), grpc(""), call(grpc("Internal")), call(grpc(""))]),
            ("Another gRPC error, or an error in a model's answer that blames the client", vec![grpc("NotFound"), Facts { protocol: Protocol::Http, ..grpc("Internal") }, reported(Report::Rejected, cut)]),
            ("The client left before the response, at once or during its upload", vec![after(0.05, none), uploaded(Upload::CutShort, answered(400)), uploaded(Upload::Abandoned, reported(Report::Failed, answered(500))), reported(Report::Complete, none)]),
            ("It left before the response, after waiting for 100 ms. An outbound call was dropped unanswered", vec![after(0.1, none), call(none)]),
            ("It left before the response, past `within`", vec![after(1.1, none)]),
            ("It left a stream before its first token, after waiting for 100 ms under an objective", vec![after(0.5, Facts { waited: no_token, ..cut })]),
            ("It left a model's answer before its first token, or a gRPC stream before its first message", vec![Facts { is_first_token_due: true, ..cut }, Facts { is_grpc_answer: true, ..cut }, stopped(Stop::Dropped, grpc(""))]),
            ("It left during the body", vec![cut, Facts { has_data: true, ..stopped(Stop::Dropped, grpc("")) }, call(cut), uploaded(Upload::AbandonedLate, stopped(error, ok))]),
            ("It left after `mark_complete`, or after a model's last event", vec![reported(Report::Complete, cut)]),
            ("The app dropped the response to its call without reading any of the body", vec![call(stopped(Stop::Unread, ok))]),
            ("The body failed or was short of its length, `mark_failed`, or another error in a model's answer", vec![stopped(error, ok), reported(Report::Failed, ok), reported(Report::Failed, cut), reported(Report::Complete, stopped(error, ok))]),
            ("The body panicked", vec![stopped(Stop::Panicked, ok)]),
            ("The service returned `Err`", vec![stopped(error, none)]),
            ("The service panicked", vec![stopped(Stop::Panicked, none), uploaded(Upload::Abandoned, stopped(Stop::Panicked, none))]),
            ("An outbound call could not connect", vec![call(stopped(Stop::Broke(Reason::Connect), none))]),
            ("An outbound call or its body timed out", vec![call(stopped(Stop::Broke(Reason::Timeout), none)), call(stopped(Stop::Broke(Reason::Timeout), ok))]),
            ("An outbound call or its body failed in another way", vec![call(stopped(error, none)), call(stopped(error, ok)), call(stopped(Stop::Panicked, none))]),
        ]
    }

    /// The cells of the manual's table after the first.
    fn cells(facts: Facts) -> String {
        let Ending { labels, outcome, stage, has_response, .. } = decide(&facts);
        let status = match labels.status {
            None => "`_ERROR`".into(),
            Some(status) if has_response && Some(status) == facts.status => "as sent".into(),
            Some(status) => status.as_u16().to_string(),
        };
        let reason =
            labels.reason.map_or(String::new(), |reason| format!("`{}` ", reason.as_str()));
        let earns = match stage {
            Stage::Succeeded => "a main place",
            Stage::Redirected | Stage::Failed => "an extra place",
            _ => "nothing",
        };
        format!("{status} | {reason}| `{outcome}` | {earns} |")
    }

    #[test]
    fn every_ending_is_as_the_manuals_table_says() {
        let manual = include_str!("../../docs/metrics.md");
        let table = manual.lines().skip_while(|line| !line.starts_with("| What happened |"));
        let rows = Vec::from_iter(table.skip(2).take_while(|line| line.starts_with('|')));
        assert_eq!(rows.len(), cases().len());
        for (row, (what, requests)) in rows.into_iter().zip(cases()) {
            for facts in requests {
                assert_eq!(format!("| {what} | {}", cells(facts)), row, "{facts:?}");
            }
        }
    }

    #[test]
    fn the_short_ending_declines_a_row_or_says_the_same() {
        let mut taken = 0;
        for facts in cases().into_iter().flat_map(|(_, requests)| requests) {
            if let Some(labels) = crate::request::short_ending::labels_of_plain_success(&facts) {
                let general = decide(&facts);
                assert_eq!(labels.bits(), general.labels.bits(), "{facts:?}");
                assert_eq!((general.stage, general.method_earns), (Stage::Succeeded, None));
                taken += 1;
            }
        }
        assert!(taken > 0);
    }

    #[test]
    fn a_grpc_call_without_a_code_has_the_one_that_its_client_sees() {
        let unanswered = Facts { protocol: Protocol::Grpc, ..Facts::default() };
        for (facts, code) in [
            (grpc(""), "Unknown"),
            (Facts { protocol: Protocol::Grpc, ..answered(404) }, "Unimplemented"),
            (unanswered, "Canceled"),
            (stopped(Stop::Panicked, unanswered), "Internal"),
            (call(stopped(Stop::Broke(Reason::Connect), unanswered)), "Unavailable"),
            (call(stopped(Stop::Broke(Reason::Timeout), unanswered)), "DeadlineExceeded"),
        ] {
            assert_eq!(decide(&facts).labels.grpc_code.name(), code, "{facts:?}");
        }
    }
}
