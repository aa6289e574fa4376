//! Streamed answers.

use axum::{Router, body::Bytes, http::Response, routing::post};
use http_body_util::BodyExt;
use tower_meter::Metrics;

use super::{answers::*, exchange::*, *};
use crate::support::*;

/// Each API's events, on each kind of recorder.
fn cases() -> impl Iterator<Item = (Rig, Events)> {
    APIS.into_iter().flat_map(|api| {
        println!("With {api:?}");
        Rig::both(reading()).map(move |rig| (rig, api.events()))
    })
}

#[test]
fn tokens_are_timed_as_they_pass_and_counted_at_the_end() {
    for (rig, events) in cases() {
        let mut exchange = Exchange::start(&rig);
        exchange.send(&events.opening);
        assert_eq!([FIRST_TOKEN, OUTPUT].map(|name| rig.scrape().sum(name, "")), [0.0; 2]);
        for (count, token) in (1..).zip(&events.tokens) {
            exchange.send(token).send(PING);
            let scrape = rig.scrape();
            scrape.has(FIRST_TOKEN, LABELS, 1).lacks(OUTPUT, "");
            assert_eq!(scrape.sum(BETWEEN_TOKENS, LABELS), f64::from(count - 1));
        }
        exchange.send(&events.closing).end();
        rig.scrape()
            .has(REQUESTS, LABELS, 1)
            .has(INPUT, LABELS, 30)
            .has(OUTPUT, LABELS, 5)
            .has(FIRST_TOKEN, LABELS, 1)
            .has(BETWEEN_TOKENS, LABELS, 2)
            .has(PER_TOKEN, LABELS, 1);
        assert_eq!([INCOMPLETE, UNREADABLE].map(|name| rig.scrape().sum(name, "")), [0.0; 2]);
    }
}

#[test]
fn the_counts_are_the_same_in_any_frames_and_with_any_line_ending() {
    let (rig, mut answers) = (Rig::with_endpoint(reading()), 0);
    for api in APIS {
        for line_end in ["\n", "\r", "\r\n"] {
            for frame_len in [1, 13, usize::MAX] {
                let mut exchange = Exchange::start(&rig);
                for frame in api.events().all().replace('\n', line_end).as_bytes().chunks(frame_len)
                {
                    exchange.send(frame);
                }
                drop(exchange);
                answers += 1;
                let scrape = rig.scrape();
                scrape.has(INPUT, "", 30 * answers).has(OUTPUT, "", 5 * answers);
                scrape.has(FIRST_TOKEN, "", answers).has(PER_TOKEN, "", answers);
                assert_eq!(scrape.sum(INCOMPLETE, ""), 0.0);
            }
        }
    }
}

#[test]
fn a_stream_without_usage_counts_its_events_and_needs_two_for_a_time_per_token() {
    for count in 1..=2 {
        let rig = Rig::with_endpoint(reading());
        let tokens = Api::Chat.events().tokens[..count].concat();
        Exchange::start(&rig).send(tokens).send("data: [DONE]\n\n").end();
        let sums = [INPUT, OUTPUT, PER_TOKEN, UNREADABLE].map(|name| rig.scrape().sum(name, ""));
        assert_eq!(sums, [0, count, count - 1, 1].map(|sum| sum as f64));
    }
}

#[test]
fn counts_that_the_handler_gives_are_not_added_twice() {
    for (rig, events) in cases() {
        let mut exchange = Exchange::start(&rig);
        exchange.send(&events.opening);
        for (count, token) in [1, 2, 2].into_iter().zip(&events.tokens) {
            exchange.handle.mark_tokens(count);
            exchange.send(token);
        }
        exchange.send(&events.closing).end();
        let scrape = rig.scrape();
        scrape.has(OUTPUT, "", 5).has(FIRST_TOKEN, "", 1).has(BETWEEN_TOKENS, "", 2);
        scrape.has(INPUT, "", 30).has(PER_TOKEN, "", 1);
    }
}

#[test]
fn the_handlers_marks_count_only_if_the_answer_has_no_usage() {
    for (closing, output) in [(Api::Chat.events().closing.as_str(), 5), ("data: [DONE]\n\n", 12)] {
        let (rig, bills) = super::reading::billing(reading());
        let mut exchange = Exchange::start(&rig);
        exchange.handle.mark_tokens(12);
        exchange.send(&Api::Chat.events().tokens[0]).send(closing).end();
        rig.scrape().has(OUTPUT, "", output);
        assert_eq!(bills.lock().unwrap()[0].usage.unwrap().output, output as u64);
    }
}

#[test]
fn tokens_are_timed_once_though_the_handler_marks_them_ahead_of_their_events() {
    for (rig, events) in cases() {
        let mut exchange = Exchange::start(&rig);
        exchange.handle.mark_tokens(1);
        exchange.handle.mark_tokens(1);
        exchange.send(events.all()).end();
        rig.scrape().has(OUTPUT, "", 5).has(FIRST_TOKEN, "", 1).has(BETWEEN_TOKENS, "", 1);
    }
}

#[test]
fn a_measure_cannot_have_the_name_of_the_input_tokens() {
    let message = refusal(reading().request_counter(INPUT, "The app's own count."));
    assert!(message.contains(INPUT) && message.contains("both"), "{message}");
}

#[test]
fn a_model_that_the_handler_names_wins_over_the_request() {
    let rig = Rig::with_endpoint(reading());
    let mut exchange = Exchange::start_with(&rig, asking("/llm", "alias"), Response::new(()));
    exchange.handle.set_label("model", "small");
    exchange.send(Api::Chat.events().all()).end();
    rig.scrape().has(REQUESTS, LABELS, 1).has(INPUT, LABELS, 30).has(OUTPUT, LABELS, 5);
}

#[test]
fn an_error_event_is_a_failure_whether_the_stream_then_ends_or_the_client_leaves() {
    for (rig, events) in cases() {
        Exchange::start(&rig).send(&events.tokens[0]).send(&events.error);
        Exchange::start(&rig).send(&events.error).end();
        Exchange::start(&rig).send(&events.error).send("data: [DONE]\n\n");
        let scrape = rig.scrape();
        scrape.has(REQUESTS, LABELS, 3).has(INCOMPLETE, "reason=error", 3).has(INCOMPLETE, "", 3);
    }
}

#[test]
fn a_client_that_leaves_early_has_cancelled_and_its_tokens_count() {
    for (rig, events) in cases() {
        let all_but_the_blank_line = events.closing.strip_suffix('\n').unwrap();
        Exchange::start(&rig).send(events.tokens.concat());
        rig.scrape().has(OUTPUT, LABELS, 3);
        Exchange::start(&rig).send(all_but_the_blank_line);
        let scrape = rig.scrape();
        scrape.has(INCOMPLETE, "reason=cancelled", 2);
        scrape.has(UNREADABLE, "reason=no_usage", 1).has(UNREADABLE, "", 1);
    }
}

#[tokio::test]
async fn a_client_that_hangs_up_after_the_last_event_has_not_cancelled() {
    for api in APIS {
        let events = api.events().all().leak() as &str;
        let answer = async move |_: Bytes| scripted(&[Act::Send(events), Act::Hang]);
        let (metrics, app) = build(reading(), Router::new().route("/llm", post(answer)));
        let address = serve(app).await;
        for protocol in PROTOCOLS {
            let mut client = Client::connect(address, protocol).await;
            let mut body = client.start(asking("/llm", "small").0).await.unwrap().into_body();
            let mut received = Vec::new();
            while received != events.as_bytes() {
                received.extend(body.frame().await.unwrap().unwrap().into_data().unwrap());
            }
        }
        let scrape = settled(&metrics, 2).await;
        scrape.has(OUTPUT, LABELS, 10).has(PER_TOKEN, LABELS, 2);
        assert_eq!(scrape.sum(INCOMPLETE, ""), 0.0, "{api:?}");
    }
}

#[test]
fn an_undeclared_model_has_its_name_whether_or_not_its_answer_fails() {
    let (rig, events) =
        (Rig::with_endpoint(Metrics::builder().llm_routes(["/llm"])), Api::Chat.events());
    for (model, answer) in [("good", events.all()), ("bad", events.error)] {
        Exchange::start_with(&rig, asking("/llm", model), Response::new(())).send(answer).end();
    }
    let scrape = rig.scrape();
    scrape.has(INPUT, "model=good", 30).has(OUTPUT, "model=good", 5);
    scrape.has(REQUESTS, "model=bad", 1).lacks(REQUESTS, "model=_OTHER");
}

#[test]
fn a_usage_is_final_only_once_the_provider_has_finished() {
    let (log, finals) = std::sync::mpsc::channel();
    let hook = move |ended: &tower_meter::Ended| log.send(ended.is_usage_final()).unwrap();
    let rig = Rig::with_endpoint(reading().on_end(hook));
    for api in [Api::Chat, Api::Responses, Api::Messages] {
        let events = api.events();
        Exchange::start(&rig).send(&events.opening);
        Exchange::start(&rig).send(&events.opening).send(&events.tokens[0]);
        Exchange::start(&rig).send(events.all());
        Exchange::start(&rig).send(api.whole().to_string()).end();
        assert_eq!(Vec::from_iter(finals.try_iter()), [false, false, true, true], "{api:?}");
    }
}
