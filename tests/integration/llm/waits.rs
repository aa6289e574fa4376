//! What an objective makes of an answer.

use std::time::Duration;

use axum::http::Response;
use tower_meter::Objective;

use super::{answers::*, exchange::*, reading::stream_of};
use crate::support::*;

const OUTCOMES: &str = "http_request_outcomes_total";
const STALLED: &str = "http_requests_stalled";
const LONGEST_WAIT: &str = "http_request_longest_wait_seconds";

#[test]
fn only_a_token_resets_the_wait() {
    let _clock = TestClock::stop();
    let limit = Duration::from_secs(20);
    let objective = Objective::new().within(limit, 0.99).stalled_after(limit);
    for api in APIS {
        let (rig, events) =
            (Rig::with_endpoint(reading().objective(objective.clone())), api.events());
        let mut exchange = Exchange::start(&rig);
        // The wait for the first token, and then for the second.
        for token in &events.tokens[..2] {
            exchange.wait();
            TestClock::advance(Duration::from_secs(30));
            exchange.send(&events.opening).wait();
            rig.scrape().has(STALLED, "", 1).has(LONGEST_WAIT, "", 30);
            exchange.send(token).wait();
            rig.scrape().has(STALLED, "", 0).has(LONGEST_WAIT, "", 0);
        }
        exchange.send(&events.closing).end();
        rig.scrape().has(OUTCOMES, "route=/llm model=small outcome=slow", 1).has(STALLED, "", 0);
    }
}

#[test]
fn an_error_event_is_failed_and_leaving_after_the_last_event_is_good() {
    let objective = Objective::new().within(Duration::from_secs(600), 0.99);
    for api in APIS {
        for rig in Rig::both(reading().objective(objective.clone())) {
            Exchange::start(&rig).send(api.events().error).end();
            Exchange::start(&rig).send(api.events().all());
            let scrape = rig.scrape();
            scrape.has(OUTCOMES, "outcome=failed", 1).has(OUTCOMES, "outcome=good", 1);
        }
    }
}

#[test]
fn a_stream_in_an_unknown_encoding_is_not_waiting_for_tokens_that_cannot_be_seen() {
    let rig = Rig::with_endpoint(reading().objective(Objective::new()));
    let head = Response::builder().header("content-encoding", "compress").body(()).unwrap();
    let mut exchange = Exchange::start_with(&rig, asking("/llm", "small"), head);
    exchange.send(b"\x1f\x8b").wait();
    rig.scrape().has(LONGEST_WAIT, "route=/llm", 0);
    drop(exchange);
    rig.scrape().has(OUTCOMES, "outcome=good", 1);
}

#[test]
fn a_whole_answer_in_pieces_is_awaited_to_its_end() {
    let rig = Rig::with_endpoint(reading().objective(Objective::new()));
    let mut exchange = Exchange::start(&rig);
    exchange.handle.mark_first_token();
    exchange.send("\n").wait();
    assert!(rig.scrape().sum(LONGEST_WAIT, "") > 0.0);
    exchange.send(r#"{"choices":["#).wait();
    assert!(rig.scrape().sum(LONGEST_WAIT, "") > 0.0);
    drop(exchange);
    rig.scrape().has(OUTCOMES, "outcome=good", 1);
}

#[test]
fn the_steps_of_a_providers_tool_and_the_pieces_of_a_whole_answer_end_a_wait() {
    let _clock = TestClock::stop();
    let event = |data| stream_of(&[data]);
    for (start, piece, is_progress) in [
        ("\n", "\n".to_owned(), false),
        ("{", r#""choices":["#.to_owned(), true),
        ("", event(r#"{"type":"response.in_progress"}"#), false),
        ("", event(r#"{"type":"response.web_search_call.searching"}"#), true),
        (
            "",
            event(
                r#"{"type":"content_block_start","content_block":{"type":"web_search_tool_result"}}"#,
            ),
            true,
        ),
        (
            "",
            event(
                r#"{"candidates":[{"content":{"parts":[{"codeExecutionResult":{"output":"1"}}]}}]}"#,
            ),
            true,
        ),
    ] {
        let rig = Rig::with_endpoint(reading().objective(Objective::new()));
        let mut exchange = Exchange::start(&rig);
        exchange.send(start).wait();
        TestClock::advance(Duration::from_secs(30));
        exchange.send(&piece).wait();
        assert_eq!(
            rig.scrape().sum(LONGEST_WAIT, ""),
            if is_progress { 0.0 } else { 30.0 },
            "{piece}"
        );
    }
}
