//! What the layer makes of one answer, in words that a test can compare.

use std::sync::{Arc, Mutex};

use axum::http::Response;
use tower_meter::{Ended, FinishReason, MetricsBuilder, Outcome, Usage};

use super::{exchange::*, *};
use crate::support::*;

/// What a hook of `on_end` was told.
#[derive(Clone, Debug, PartialEq)]
pub struct Bill {
    pub usage: Option<Usage>,
    pub is_final: bool,
    pub finish_reason: Option<FinishReason>,
    pub model: Option<String>,
    pub outcome: Outcome,
}

/// A rig, and the bills of its requests so far.
pub fn billing(builder: MetricsBuilder) -> (Rig, Arc<Mutex<Vec<Bill>>>) {
    let bills = Arc::new(Mutex::new(Vec::new()));
    let kept = Arc::clone(&bills);
    let hook = move |ended: &Ended<'_>| {
        kept.lock().unwrap().push(Bill {
            usage: ended.usage(),
            is_final: ended.is_usage_final(),
            finish_reason: ended.finish_reason(),
            model: ended.model().map(str::to_owned),
            outcome: ended.outcome(),
        });
    };
    (Rig::with_endpoint(builder.on_end(hook)), bills)
}

/// How an answer's frames stop.
#[derive(Clone, Copy, PartialEq)]
pub enum Then {
    End,
    HangUp,
}

/// Sends an answer, and describes the result as `input=9 output=4 events=2 stop`. Zeros and the
/// outcome `good` are left out. It also checks that the hook and the scrape agree.
#[track_caller]
pub fn describe<'a>(
    coding: &str,
    frames: impl IntoIterator<Item = &'a [u8]>,
    then: Then,
) -> String {
    let (rig, bills) = billing(reading());
    let head = Response::builder().header("content-encoding", coding).body(()).unwrap();
    let mut exchange = Exchange::start_with(&rig, asking("/llm", "small"), head);
    for frame in frames {
        exchange.send(frame);
    }
    if then == Then::End {
        exchange.end();
    }
    drop(exchange);

    let scrape = rig.scrape();
    let [bill] = &bills.lock().unwrap().clone()[..] else { panic!("not one bill") };
    let usage = bill.usage.unwrap_or_default();
    let mut words = Vec::new();
    for (word, family, count) in [
        ("input", INPUT, usage.input),
        ("cache_read", CACHE_READ, usage.cache_read),
        ("cache_write", CACHE_WRITE, usage.cache_write),
        ("output", OUTPUT, usage.output),
        ("reasoning", REASONING, usage.reasoning),
    ] {
        assert_eq!(scrape.sum(family, LABELS), count as f64, "{family}");
        words.extend((count > 0).then(|| format!("{word}={count}")));
    }
    let events = scrape.sum(FIRST_TOKEN, LABELS) + scrape.sum(BETWEEN_TOKENS, LABELS);
    words.extend((events > 0.0).then(|| format!("events={events}")));
    let finish_reason = Vec::from_iter(bill.finish_reason.map(FinishReason::as_str));
    assert_eq!(scrape.values(ANSWERS, "finish_reason"), finish_reason);
    words.extend(finish_reason.into_iter().map(str::to_owned));
    if bill.outcome != Outcome::Good {
        words.push(format!("{:?}", bill.outcome).to_lowercase());
    }
    assert!(scrape.sum(UNREADABLE, "") <= 1.0);
    words.extend(scrape.values(UNREADABLE, "reason"));
    words.join(" ")
}

/// What a hook is told of a plain answer.
pub fn bill_of(body: &str, then: Then) -> Bill {
    let (rig, bills) = billing(reading());
    let mut exchange = Exchange::start(&rig);
    exchange.send(body);
    if then == Then::End {
        exchange.end();
    }
    drop(exchange);
    bills.lock().unwrap().pop().unwrap()
}

/// The body gives this result whole and byte by byte, and with any line ending.
#[track_caller]
pub fn assert_body(body: &str, expected: &str) {
    for (line_end, frame_len) in [("\n", usize::MAX), ("\r\n", 1), ("\r", 7)] {
        let body = body.replace('\n', line_end);
        let found = describe("identity", body.as_bytes().chunks(frame_len), Then::End);
        assert_eq!(found, expected, "{body:?} in frames of {frame_len}");
    }
}

/// A stream of events with these data.
pub fn stream_of(data: &[&str]) -> String {
    data.iter().map(|data| format!("data: {}\n\n", data.replace('\n', ""))).collect()
}

#[track_caller]
pub fn assert_events(data: &[&str], expected: &str) {
    assert_body(&stream_of(data), expected);
}

/// The client leaves after these events.
#[track_caller]
pub fn assert_hang_up(data: &[&str], expected: &str) {
    assert_eq!(describe("identity", [stream_of(data).as_bytes()], Then::HangUp), expected);
}

/// A chunk of chat with one token.
pub const TEXT: &str = r#"{"choices":[{"delta":{"content":"a"}}]}"#;
/// A chunk of chat with 9 input and 4 output tokens.
pub const USAGE: &str = r#"{"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":4}}"#;
pub const DONE: &str = "[DONE]";
