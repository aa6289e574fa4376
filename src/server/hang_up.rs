//! Tells a client that has left from one that sent something wrong, by its upload's error.

use std::{error::Error, io, iter};

/// hyper's errors have no public kind for this, and the crate depends on no server. The tests over
/// real sockets fail if hyper rewords it.
const FROM_CONNECTION: &str = "error reading a body from connection";

/// How HTTP/2 reports what is malformed. A reset is "received", and may quote the client after that.
const MALFORMED: [&str; 2] = ["stream error detected", "connection error detected"];

pub(super) fn is_hang_up(error: &(dyn Error + 'static)) -> bool {
    use io::ErrorKind::{
        BrokenPipe, ConnectionAborted, ConnectionReset, InvalidData, InvalidInput,
    };

    let chain = || iter::successors(Some(error), |error| (*error).source());
    let cause = chain().last().unwrap_or(error);
    let kind = chain().filter_map(|error| Some(error.downcast_ref::<io::Error>()?.kind())).last();
    if chain().all(|error| !error.to_string().starts_with(FROM_CONNECTION)) {
        // Not an early end, which is also what a decompressor calls a truncated stream.
        return matches!(kind, Some(ConnectionReset | ConnectionAborted | BrokenPipe));
    }
    match kind {
        Some(kind) => !matches!(kind, InvalidInput | InvalidData),
        None => !MALFORMED.iter().any(|start| cause.to_string().starts_with(start)),
    }
}
