//! What the conventions count as an error. They differ from `outcome`: a 501 and gRPC's
//! `Unimplemented` are errors of a server's, and any 4xx is an error of a call's.

use crate::{
    labels::{Outcome, Reason},
    response::{Ending, Side},
};

/// The value of `error.type`, which is empty if there was no error. The first cause that fits counts.
pub(super) fn error_type(side: Side, ending: &Ending) -> &str {
    let Ending { status, has_response, outcome, labels, .. } = ending;
    let lowest_error = if side == Side::Served { 500 } else { 400 };
    if *has_response && status.as_u16() >= lowest_error {
        return status.as_str();
    }
    let grpc_code = if labels.reason.is_none() { labels.grpc_code } else { labels.grpc_status };
    match (grpc_error(side, grpc_code.number()), labels.reason, side) {
        (Some(code), ..) => code,
        // A caller is free to leave a body unread.
        (_, Some(Reason::Cancelled), Side::Outbound) if *has_response => "",
        (_, Some(reason), _) => reason.as_str(),
        // A model's answer has blamed the caller, after a 200.
        (_, None, Side::Outbound) if *outcome == Outcome::Rejected => "rejected",
        (_, None, _) => "",
    }
}

/// The name of the gRPC code with this number, if it is an error for this side.
fn grpc_error(side: Side, number: &str) -> Option<&'static str> {
    let (name, is_servers) = match number {
        "1" => ("CANCELLED", false),
        "2" => ("UNKNOWN", true),
        "3" => ("INVALID_ARGUMENT", false),
        "4" => ("DEADLINE_EXCEEDED", true),
        "5" => ("NOT_FOUND", false),
        "6" => ("ALREADY_EXISTS", false),
        "7" => ("PERMISSION_DENIED", false),
        "8" => ("RESOURCE_EXHAUSTED", false),
        "9" => ("FAILED_PRECONDITION", false),
        "10" => ("ABORTED", false),
        "11" => ("OUT_OF_RANGE", false),
        "12" => ("UNIMPLEMENTED", true),
        "13" => ("INTERNAL", true),
        "14" => ("UNAVAILABLE", true),
        "15" => ("DATA_LOSS", true),
        "16" => ("UNAUTHENTICATED", false),
        _ => return None,
    };
    (is_servers || side == Side::Outbound).then_some(name)
}
