//! What a client's error says about why its call failed.

use std::{any::Any, fmt::Debug};

use crate::schema::Reason;

/// The types and variants that stand for a timeout: of `std::io` and hyper, of tokio's, tower's and
/// tower-http's timeouts, and of tonic's deadline.
const TIMEOUTS: [&str; 5] =
    ["TimedOut", "KeepAliveTimedOut", "Elapsed", "TimeoutError", "TimeoutExpired"];

/// Those that stand for a connection that could not be made: of hyper-util, tonic and `std::io`.
const NO_CONNECTION: [&str; 3] = ["Connect", "ConnectError", "ConnectionRefused"];

/// `timeout`, `connect` or `error`. A connection that timed out is a timeout.
#[cold]
pub(super) fn reason_of<E: Debug + Any>(error: &E) -> Reason {
    #[cfg(feature = "reqwest")]
    if let Some(reason) = super::reqwest::reason_of(error) {
        return reason;
    }
    // The error has to reach the caller as it is, and may be of any type, boxed or not. Only its
    // `Debug` text shows its chain then. The tests over real sockets fail if a name changes.
    let text = format!("{error:?}");
    let names = Vec::from_iter(names_in(&text));
    if TIMEOUTS.iter().any(|name| names.contains(name)) {
        Reason::Timeout
    } else if NO_CONNECTION.iter().any(|name| names.contains(name)) {
        Reason::Connect
    } else {
        Reason::Error
    }
}

/// The words of a `Debug` text outside its strings, which may quote a URL or a server.
fn names_in(text: &str) -> impl Iterator<Item = &str> {
    let mut is_escaped = false;
    let is_quote = move |character| {
        let is_quote = character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        is_quote
    };
    text.split(is_quote).step_by(2).flat_map(|code| code.split(|c: char| !c.is_alphanumeric()))
}

#[cfg(test)]
mod tests {
    use std::io;

    use super::*;

    #[test]
    fn only_names_outside_strings_count() {
        assert_eq!(reason_of(&io::Error::from(io::ErrorKind::TimedOut)), Reason::Timeout);
        assert_eq!(reason_of(&io::Error::from(io::ErrorKind::ConnectionRefused)), Reason::Connect);
        assert_eq!(reason_of(&io::Error::from(io::ErrorKind::ConnectionReset)), Reason::Error);
        for message in ["TimedOut", "\" TimedOut \"", "\\", "\\\" Connect"] {
            assert_eq!(reason_of(&(message, "Elapsed")), Reason::Error, "{message}");
        }
    }
}
