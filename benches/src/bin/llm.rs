//! What `llm_routes` costs: time for an event against serde_json's parse of it into a `Value`, and
//! heap for an answer of any length.

use std::{convert::Infallible, hint::black_box, io::Write, iter, time::Instant};

use axum::{
    Extension, Router,
    body::{Body, Bytes},
    extract::Request,
    routing::post,
};
use fastrand::Rng;
use flate2::{Compression, write::GzEncoder};
use futures_util::stream;
use serde_json::{Value, json};
use stats_alloc::Region;
use tower_meter::{Metrics, MetricsBuilder};
use tower_meter_benches::{
    heap::{ALLOCATOR, Allocator},
    rounds::median,
    traffic::exchange,
};

#[global_allocator]
static GLOBAL: Allocator = &ALLOCATOR;

const ROUNDS: usize = 201;
const EVENTS: usize = 1_000;
const WARM_UP: usize = 10;
const FRAME: usize = 16_000;

/// An answer of three parts, each a frame: the middle one comes `repeats` times.
#[derive(Clone)]
struct Answer {
    coding: &'static str,
    start: Bytes,
    middle: Bytes,
    repeats: usize,
    end: Bytes,
}

fn main() {
    time_for_an_event();
    heap_for_an_answer();
    ten_times_the_events();
}

/// The data of an event with one token, in each API.
fn events() -> [(&'static str, Value); 7] {
    let chunk = |object, choice| {
        json!({
            "id": "chatcmpl-9f6kyPyGbdOkYT2RIhKH1xArqI4Ig", "object": object, "created": 1798219287,
            "model": "small", "system_fingerprint": "fp_3c585b3", "choices": [choice], "usage": null,
        })
    };
    let chat = |delta| {
        let choice = json!({ "index": 0, "delta": delta, "logprobs": null, "finish_reason": null });
        chunk("chat.completion.chunk", choice)
    };
    let call = json!({ "index": 0, "function": { "arguments": "\"Paris" } });
    let response = json!({
        "type": "response.output_text.delta", "sequence_number": 7, "delta": " Paris",
        "item_id": "msg_DTBUHIQ8YIBEfjL4TNoxo5WIWJvkY4wh", "output_index": 0, "content_index": 0,
    });
    let delta = json!({ "type": "text_delta", "text": " Paris" });
    [
        ("chat", chat(json!({ "content": " Paris" }))),
        ("chat, a tool call", chat(json!({ "tool_calls": [call] }))),
        ("completions", chunk("text_completion", json!({ "index": 0, "text": " Paris" }))),
        ("responses", response),
        ("messages", json!({ "type": "content_block_delta", "index": 0, "delta": delta })),
        (
            "gemini",
            json!({
                "candidates": [{ "content": { "parts": [{ "text": " Paris" }], "role": "model" }, "index": 0 }],
                "usageMetadata": { "promptTokenCount": 15, "candidatesTokenCount": EVENTS, "totalTokenCount": 15 + EVENTS },
                "modelVersion": "small", "responseId": "mYBEfjL4TNoxo5WIWJvkY4w",
            }),
        ),
        (
            "ollama",
            json!({
                "model": "small", "created_at": "2026-05-24T20:57:43.314639Z", "done": false,
                "message": { "role": "assistant", "content": " Paris" },
            }),
        ),
    ]
}

fn time_for_an_event() {
    println!("\nOne event with a token, read and recorded, in ns");
    println!("{:<24}{:>8}{:>12}{:>8}", "", "added", "serde_json", "ratio");
    for (name, event) in events() {
        let data = event.to_string();
        let field = event["type"].as_str().map_or(String::new(), |name| format!("event: {name}\n"));
        let (middle, end) = match name {
            "ollama" => (format!("{data}\n"), r#"{"done":true}"#),
            _ => (format!("{field}data: {data}\n\n"), "data: [DONE]\n\n"),
        };
        let answer = Answer {
            coding: "identity",
            start: "\n".into(),
            middle: middle.into(),
            repeats: EVENTS,
            end: end.into(),
        };
        let (metrics, mut reading) = gateway(Metrics::builder().llm_routes(["/llm"]));
        let (_metrics, mut plain) = gateway(Metrics::builder());
        let parse = || _ = black_box(serde_json::from_slice::<Value>(black_box(data.as_bytes())));
        let round = |_| {
            let baseline = time(|| ask(&mut plain, &answer));
            [
                time(|| ask(&mut reading, &answer)) - baseline,
                time(|| (0..EVENTS).for_each(|_| parse())),
            ]
        };
        let rounds = Vec::from_iter((0..ROUNDS).map(round));
        let [added, parsed] =
            [0, 1].map(|column| median(rounds.iter().map(|round| round[column]).collect()));
        assert_total(&metrics, "http_output_tokens_total", ROUNDS * EVENTS);
        println!("{name:<24}{added:>8.0}{parsed:>12.0}{:>8.2}", added / parsed);
    }
}

fn heap_for_an_answer() {
    let mut rng = Rng::with_seed(1);
    let floats = String::from_iter((0..FRAME / 10).map(|_| format!("{:.7},", rng.f32())));
    let text = "a".repeat(FRAME);
    let usage = r#""usage":{"prompt_tokens":1}}"#;
    println!("\nHeap allocated while one answer passes, in bytes");
    println!("{:<24}{:>10}{:>10}{:>10}", "", "16 kB", "10 MB", "1 GB");
    for (name, start, middle, end) in [
        ("embeddings", r#"{"data":[{"embedding":["#, &floats, format!("0]}}],{usage}")),
        ("one event's text", r#"data: {"choices":[{"text":""#, &text, format!("\"}}],{usage}\n\n")),
        ("one event's key", r#"data: {""#, &text, format!("\":0,{usage}\n\n")),
        ("one comment", ":", &text, format!("\ndata: {{{usage}\n\n")),
    ] {
        let (metrics, mut app) = gateway(Metrics::builder().llm_routes(["/llm"]));
        let (start, middle, end) = (start.into(), middle.clone().into(), end.into());
        let mut answer = Answer { coding: "identity", start, middle, repeats: 1, end };
        // The first answers make the series, and the buffers that requests reuse.
        (0..WARM_UP).for_each(|_| ask(&mut app, &answer));
        let [small, large, huge] = [FRAME, 10_000_000, 1_000_000_000].map(|bytes| {
            answer.repeats = bytes / FRAME;
            let region = Region::new(GLOBAL);
            ask(&mut app, &answer);
            region.change().bytes_allocated
        });
        assert_total(&metrics, "http_input_tokens_total", WARM_UP + 3);
        println!("{name:<24}{small:>10}{large:>10}{huge:>10}");
    }
}

/// A stream of the usual length and one ten times as long, plain and in gzip.
fn ten_times_the_events() {
    println!("\nA stream of {} events, over one of {EVENTS}", 10 * EVENTS);
    println!("{:<24}{:>10}{:>10}", "", "time", "heap");
    let [(_, event), ..] = events();
    for coding in ["identity", "gzip"] {
        let (metrics, mut app) = gateway(Metrics::builder().llm_routes(["/llm"]));
        let [usual, long] = [EVENTS, 10 * EVENTS].map(|count| {
            let mut body =
                Vec::from(format!("data: {event}\n\n").repeat(count) + "data: [DONE]\n\n");
            if coding == "gzip" {
                let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
                encoder.write_all(&body).unwrap();
                body = encoder.finish().unwrap();
            }
            Answer {
                coding,
                start: body.into(),
                middle: Bytes::new(),
                repeats: 0,
                end: Bytes::new(),
            }
        });
        let round = |_| {
            let usual = time(|| ask(&mut app, &usual));
            time(|| ask(&mut app, &long)) / usual
        };
        let time = median((0..ROUNDS).map(round).collect());
        let [usual, long] = [usual, long].map(|answer| {
            let region = Region::new(GLOBAL);
            ask(&mut app, &answer);
            region.change().bytes_allocated as f64
        });
        assert_total(&metrics, "http_output_tokens_total", (ROUNDS + 1) * 11 * EVENTS);
        println!("{coding:<24}{time:>10.1}{:>10.1}", long / usual);
    }
}

fn gateway(builder: MetricsBuilder) -> (Metrics, Router) {
    let answer = async |Extension(Answer { coding, start, middle, repeats, end }),
                        _upload: Bytes| {
        let frames = iter::once(start).chain(iter::repeat_n(middle, repeats)).chain([end]);
        (
            [("content-encoding", coding)],
            Body::from_stream(stream::iter(frames.map(Ok::<_, Infallible>))),
        )
    };
    let metrics = builder.build().unwrap();
    let app = Router::new().route("/llm", post(answer)).layer(metrics.layer()).with_state(());
    (metrics, app)
}

fn ask(app: &mut Router, answer: &Answer) {
    let request = Request::post("/llm").extension(answer.clone());
    exchange(app, request.body(Body::from(r#"{"model":"small"}"#)).unwrap());
}

/// Nanoseconds for each of [`EVENTS`].
fn time(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_nanos() as f64 / EVENTS as f64
}

fn assert_total(metrics: &Metrics, name: &str, total: usize) {
    let (text, total) = (metrics.render(), format!("}} {total}"));
    let found = text.lines().any(|line| line.starts_with(name) && line.ends_with(&total));
    assert!(found, "the answers were not read:\n{text}");
}
