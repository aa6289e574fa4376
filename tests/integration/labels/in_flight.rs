//! The in-flight gauge by a dynamic label.

#![cfg(feature = "axum")]

use std::{sync::mpsc, thread, time::Duration};

use crate::support::*;
use tower_meter::{Metrics, MetricsBuilder, Source, names};

fn by_model(source: Source) -> MetricsBuilder {
    Metrics::builder()
        .label("model", source)
        .allow("model", ["x", "y"])
        .labels_for(names::IN_FLIGHT, ["model"])
}

/// The series that are not at zero, as `model=level`.
fn running(rig: &Rig) -> Vec<String> {
    let scrape = rig.scrape();
    let busy = scrape.select(IN_FLIGHT, "").filter(|(_, level)| *level != 0.0);
    busy.map(|(labels, level)| format!("{}={level}", value_of(labels, "model"))).collect()
}

#[test]
fn it_follows_the_handlers_label_and_ends_at_zero() {
    for rig in Rig::both(by_model(Source::header("model"))) {
        let early = rig.start(call("GET /b").header("model", "x"));
        let late = rig.start(call("GET /a"));
        assert_eq!(running(&rig), ["=1", "x=1"]);
        late.set_label("model", "x");
        late.set_label("model", "x");
        assert_eq!(running(&rig), ["x=2"]);
        let late = late.stream(200);
        late.set_label("model", "y");
        assert_eq!(running(&rig), ["x=1", "y=1"]);

        let ended = late.clone();
        late.end();
        drop(early);
        ended.set_label("model", "x");
        assert_eq!(running(&rig), [""; 0]);
    }
}

#[cfg(feature = "json")]
#[test]
fn it_follows_a_field_as_the_body_is_read() {
    for rig in Rig::both(by_model(Source::json_field("model").on_routes(["/a"]))) {
        let body = scripted(&[r#"{"prompt":"hi","mod"#, r#"el":"x"#, r#"","n":1}"#].map(Act::Send));
        let mut request = rig.start(call("POST /a").body(body));
        for _ in 0..3 {
            assert_eq!(running(&rig), ["_OTHER=1"]);
            request.read();
        }
        assert_eq!(running(&rig), ["x=1"]);
        request.end(200);
        assert_eq!(running(&rig), [""; 0]);
    }
}

#[test]
fn an_undeclared_value_shows_only_after_a_success() {
    for rig in Rig::both(by_model(Source::header("model"))) {
        let start = |model: &str| rig.start(call("GET /a").header("model", model));
        let flood = Vec::from_iter((0..200).map(|n| start(&format!("junk{n}"))));
        let first = start("new");
        assert_eq!(running(&rig), ["_OTHER=201"]);
        first.end(200);
        drop(flood);
        let _second = start("new");
        assert_eq!(running(&rig), ["new=1"]);
        assert_eq!(rig.scrape().values(IN_FLIGHT, "model"), ["_OTHER", "new"]);
    }
}

#[test]
fn a_retired_models_series_stays_until_its_last_request_has_left() {
    let builder = by_model(Source::header("model")).keep_retired_for(Duration::ZERO);
    let rig = Rig::with_endpoint(builder);
    let request = rig.start(call("GET /a").header("model", "x"));
    rig.meter.retire("model", ["x"]).unwrap();
    assert_eq!(running(&rig), ["x=1"]);
    request.end(200);
    rig.scrape().lacks(IN_FLIGHT, "model=x");
    assert_eq!(running(&rig), [""; 0]);
}

#[test]
fn no_scrape_sees_a_negative_level_while_requests_move_between_threads() {
    for rig in Rig::both(by_model(Source::handler())) {
        let rig = &rig;
        thread::scope(|scope| {
            let (pass, passed) = mpsc::sync_channel(4);
            scope.spawn(move || {
                for _ in 0..3_000 {
                    let request = rig.start(call("GET /a"));
                    request.set_label("model", "x");
                    pass.send(request).unwrap();
                }
            });
            let ender = scope.spawn(move || {
                for request in passed {
                    request.set_label("model", "y");
                    request.end(200);
                }
            });
            while !ender.is_finished() {
                let levels = running(rig);
                assert!(!levels.concat().contains('-'), "{levels:?}");
            }
        });
        assert_eq!(running(rig), [""; 0]);
        rig.scrape().has(REQUESTS, "model=y", 3_000);
    }
}

#[test]
fn it_cannot_have_a_label_that_only_the_response_has() {
    for label in ["status", "status_class", "grpc_status", "reason", "unknown"] {
        let message =
            refusal(Metrics::builder().grpc_status(true).labels_for(names::IN_FLIGHT, [label]));
        assert!(message.contains(label) && message.contains("can have only"), "{message}");
    }
}
