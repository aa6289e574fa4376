//! Answers that are one JSON object.

use axum::{Json, Router, body::Bytes, http::Response, routing::post};

use super::{answers::*, exchange::*, *};
use crate::support::*;

#[test]
fn a_whole_answer_gives_its_counts_and_no_times() {
    let answers = APIS.map(|api| (api.whole(), 5.0));
    for (answer, output) in answers.into_iter().chain([(embeddings(), 0.0)]) {
        for rig in Rig::both(reading()) {
            let mut exchange = Exchange::start(&rig);
            format!("{answer:#}").as_bytes().chunks(7).for_each(|frame| _ = exchange.send(frame));
            exchange.end();
            let scrape = rig.scrape();
            scrape.has(REQUESTS, LABELS, 1).has(INPUT, LABELS, 30);
            assert_eq!(scrape.sum(OUTPUT, LABELS), output, "{answer}");
            for name in [FIRST_TOKEN, BETWEEN_TOKENS, PER_TOKEN, INCOMPLETE, UNREADABLE] {
                assert_eq!(scrape.sum(name, ""), 0.0, "{name} of {answer}");
            }
        }
    }
}

/// hyper stops polling a body of known length at its last byte.
#[tokio::test]
async fn an_answer_of_known_length_is_read_to_its_end() {
    let app = Router::new().route("/llm", post(async |_: Bytes| Json(Api::Chat.whole())));
    let app = app.route("/cut", post(async || r#"{"usage":"#));
    let (metrics, app) = build(reading().llm_routes(["/cut"]), app);
    let address = serve(app).await;
    for protocol in PROTOCOLS {
        let mut client = Client::connect(address, protocol).await;
        let response = client.send(asking("/llm", "small").0).await.unwrap();
        assert_eq!(response.body(), &Api::Chat.whole().to_string());
        assert!(response.headers().contains_key("content-length"));
        client.send(call("POST /cut").0).await.unwrap();
    }
    let scrape = settled(&metrics, 4).await;
    scrape.has(INPUT, LABELS, 60).has(OUTPUT, LABELS, 10);
    scrape.has(UNREADABLE, "route=/cut reason=malformed", 2);
}

#[test]
fn an_error_in_a_200_is_a_failure() {
    let rig = Rig::with_endpoint(reading());
    Exchange::start(&rig).send(r#"{"error":{"message":"out of memory"}}"#).end();
    rig.scrape().has(REQUESTS, LABELS, 1).has(INCOMPLETE, "reason=error", 1);
}

#[test]
fn other_routes_and_other_statuses_are_not_read() {
    let rig = Rig::with_endpoint(reading());
    for (route, status) in [("/other", 200), ("/llm", 400), ("/llm", 503)] {
        for answer in [Api::Chat.whole().to_string(), "<html>".into()] {
            let head = Response::builder().status(status).body(()).unwrap();
            Exchange::start_with(&rig, asking(route, "small"), head).send(answer).end();
        }
    }
    let scrape = rig.scrape();
    scrape.has(REQUESTS, "route=/other model=", 2).has(REQUESTS, "route=/llm model=small", 4);
    assert_eq!([INPUT, OUTPUT, UNREADABLE, INCOMPLETE].map(|name| scrape.sum(name, "")), [0.0; 4]);
}
