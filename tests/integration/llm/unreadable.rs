//! Answers that cannot be read.

use std::io::Read;

use axum::http::Response;
use flate2::{Compression, read::GzEncoder};

use super::{answers::*, exchange::*, *};
use crate::support::*;

#[test]
fn an_unreadable_answer_passes_untouched_and_shows_in_a_counter() {
    let whole = Api::Chat.whole().to_string();
    let mut packed = Vec::new();
    GzEncoder::new(whole.as_bytes(), Compression::fast()).read_to_end(&mut packed).unwrap();
    for (coding, body, reason) in [
        ("gzip", &packed[..], "compressed"),
        ("identity", &whole.as_bytes()[..whole.len() - 1], "malformed"),
        ("identity", b"data: one\n\ndata: two\n\n", "malformed"),
        ("identity", &packed, "other_shape"),
        ("identity", br#"{"predictions":[2.5]}"#, "other_shape"),
        ("identity", b"data: {\"token\":{\"text\":\"a\"}}\n\n", "other_shape"),
    ] {
        for rig in Rig::both(reading()) {
            let head = Response::builder().header("content-encoding", coding).body(()).unwrap();
            let mut exchange = Exchange::start_with(&rig, asking("/llm", "small"), head);
            body.chunks(5).for_each(|frame| _ = exchange.send(frame));
            exchange.end();
            let scrape = rig.scrape();
            scrape.has(REQUESTS, LABELS, 1).has(UNREADABLE, "", 1);
            scrape.has(UNREADABLE, &format!("route=/llm reason={reason}"), 1);
            assert_eq!([INPUT, OUTPUT, INCOMPLETE].map(|name| scrape.sum(name, "")), [0.0; 3]);
        }
    }
}

#[test]
fn the_events_after_a_malformed_one_are_read() {
    let rig = Rig::with_endpoint(reading());
    Exchange::start(&rig).send("data: {\"choices\":[\n\n").send(Api::Chat.events().all()).end();
    rig.scrape().has(UNREADABLE, "reason=malformed", 1).has(INPUT, "", 30).has(OUTPUT, "", 5);
}
