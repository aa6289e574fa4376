//! Where warnings go. The other tests read them from a logger, in a process with no subscriber.

#![cfg(feature = "axum")]

use std::{
    io::{Read, Seek},
    sync::Arc,
};

use axum::{Router, routing::get};
use tower_meter::{Metrics, RequestMetrics};

use crate::support::*;

/// Sets a label that the builder does not have, twice.
fn make_a_mistake() {
    let handler = async |request: RequestMetrics| request.set_label("colour", "red");
    let (_metrics, app) = build(Metrics::builder(), Router::new().route("/", get(handler)));
    for _ in 0..2 {
        call("GET /").to(&app);
    }
}

#[test]
fn a_warning_reaches_an_app_that_has_only_a_logger() {
    let warnings = warnings_during(make_a_mistake);
    assert!(matches!(&warnings[..], [only] if only.contains("colour")), "{warnings:?}");
}

#[test]
fn a_warning_is_one_tracing_event_and_is_not_logged_as_well() {
    in_own_process(|| {
        let mut output = Arc::new(tempfile::tempfile().unwrap());
        let subscriber = tracing_subscriber::fmt().without_time().with_writer(Arc::clone(&output));
        tracing::subscriber::set_global_default(subscriber.finish()).unwrap();

        assert_eq!(warnings_during(make_a_mistake), [""; 0]);
        let mut events = String::new();
        output.rewind().unwrap();
        output.read_to_string(&mut events).unwrap();
        assert!(events.starts_with(" WARN tower_meter: ") && events.contains("colour"), "{events}");
        assert_eq!(events.lines().count(), 1, "{events}");
    });
}
