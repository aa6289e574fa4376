//! What `llm_routes` costs: time for an event against serde_json's parse of it into a `Value`, heap
//! for an answer of any length, and what a compressed answer can cause within the decoder's limit.

use std::{convert::Infallible, fs, hint::black_box, iter, time::Instant};

use axum::{
    Extension, Router,
    body::{Body, Bytes},
    extract::Request,
    routing::post,
};
use compression_codecs::{
    BrotliEncoder, EncodeV2, GzipEncoder, ZstdEncoder,
    brotli::params::EncoderParams,
    core::{
        Level,
        util::{PartialBuffer, WriteBuffer},
    },
    zstd::params::CParameter,
};
use fastrand::Rng;
use futures_util::{FutureExt, stream};
use http_body_util::BodyExt;
use serde_json::{Value, json};
use stats_alloc::Region;
use tower::Service;
use tower_meter::{Metrics, MetricsBuilder};
use tower_meter_benches::{
    heap::{ALLOCATOR, Allocator, MIB},
    rounds::median,
    traffic::exchange,
};

#[global_allocator]
static GLOBAL: Allocator = &ALLOCATOR;

const ROUNDS: usize = 201;
const EVENTS: usize = 1_000;
const WARM_UP: usize = 10;
const FRAME: usize = 16_000;
/// How far any compressed answer may expand.
const LIMIT: usize = 256 << 20;
const OPEN_ANSWERS: usize = 40;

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
    // First, while the process has no freed memory to use again.
    open_zstd_answers();
    time_for_an_event();
    heap_for_an_answer();
    ten_times_the_events();
    one_frame_up_to_the_limit();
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
    let usage = r#""usage":{"prompt_tokens":1,"total_tokens":1}}"#;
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
                body = compress(coding, [&body[..]]);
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
            let usual = cpu_time(|| ask(&mut app, &usual));
            cpu_time(|| ask(&mut app, &long)) / usual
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

/// A whole answer in one frame, at a hundredth of the limit, a tenth and all of it. A client can ask
/// for the first three contents. The others are the dearest that an upstream could make up.
fn one_frame_up_to_the_limit() {
    let mut rng = Rng::with_seed(1);
    let floats = String::from_iter((0..1_536).map(|_| format!("{:.7},", rng.f32())));
    let vector = format!(r#"{{"embedding":[{floats}0]}},"#);
    let usage = r#""usage":{"prompt_tokens":1,"completion_tokens":0}}"#;
    let (after_array, last_event) = (format!("0],{usage}"), format!("\n\ndata: {{{usage}\n\n"));
    let deep = format!("{}{},", "[".repeat(100_000), "]".repeat(100_000));
    let token = "data:{\"done\":false,\"response\":\"a\"}\n\n";
    println!("\nOne compressed frame that expands to 1%, 10% and 100% of {} MiB", LIMIT >> 20);
    println!("{:<28}{:>10}{:>24}{:>24}", "", "frame, kB", "CPU, ms", "Rust's heap, KiB");
    for (name, coding, start, middle, end) in [
        ("equal embeddings", "br", r#"{"data":["#, &*vector, &after_array),
        ("equal embeddings", "zstd", r#"{"data":["#, &vector, &after_array),
        ("deep arrays", "gzip", r#"{"tools":["#, &deep, &after_array),
        ("tiny tokens", "zstd", "", token, &last_event),
        ("empty events", "zstd", "", "data:{}\n\n", &last_event),
        ("blank lines", "zstd", ":", "\n", &last_event),
    ] {
        let (metrics, mut app) = gateway(Metrics::builder().llm_routes(["/llm"]));
        let answers =
            [LIMIT / 100, LIMIT / 10, LIMIT].map(|len| packed(coding, start, middle, end, len));
        ask(&mut app, &answers[0]);
        let costs = answers.each_ref().map(|answer| {
            let mut heap = 0;
            let time = cpu_time(|| {
                let region = Region::new(GLOBAL);
                ask(&mut app, answer);
                heap = region.change().bytes_allocated >> 10;
            });
            (time, heap)
        });
        assert_total(&metrics, "http_input_tokens_total", 4);
        let times = String::from_iter(costs.map(|(time, _)| format!("{time:>8.0}")));
        let heaps = String::from_iter(costs.map(|(_, heap)| format!("{heap:>8}")));
        let frame = answers[2].start.len() / 1_000;
        println!("{:<28}{frame:>10}{times}{heaps}", format!("{name}, {coding}"));
    }
}

/// zstd's memory is not on Rust's heap, so this asks the kernel.
fn open_zstd_answers() {
    println!("\nMemory for each of {OPEN_ANSWERS} open zstd answers with a window of 8 MiB");
    let (_metrics, mut app) = gateway(Metrics::builder().llm_routes(["/llm"]));
    let answers = [LIMIT / 10, LIMIT].map(|len| (len, packed("zstd", ":", "a", "\n", len)));
    let mut open = Vec::new();
    for (len, answer) in answers {
        let before = resident_mib();
        for _ in 0..OPEN_ANSWERS {
            let request = Request::post("/llm").extension(answer.clone()).body(Body::empty());
            let mut body = app.call(request.unwrap()).now_or_never().unwrap().unwrap().into_body();
            body.frame().now_or_never().unwrap().unwrap().unwrap();
            open.push(body);
        }
        let each = (resident_mib() - before) / OPEN_ANSWERS as f64;
        println!("{:<24}{each:>10.1} MiB", format!("after {} MiB", len >> 20));
    }
}

/// An answer of just under `len` bytes, compressed into its first frame.
fn packed(coding: &'static str, start: &str, middle: &str, end: &str, len: usize) -> Answer {
    let block = middle.repeat(1 + FRAME / middle.len());
    let blocks = iter::repeat_n(block.as_bytes(), (len - FRAME) / block.len());
    let parts = iter::once(start.as_bytes()).chain(blocks).chain([end.as_bytes()]);
    let start = compress(coding, parts).into();
    Answer { coding, start, middle: Bytes::new(), repeats: 0, end: Bytes::new() }
}

fn compress<'a>(coding: &str, parts: impl IntoIterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut encoder: Box<dyn EncodeV2> = match coding {
        "gzip" => Box::new(GzipEncoder::new(Level::Default.into())),
        "br" => Box::new(BrotliEncoder::new(EncoderParams::default().quality(Level::Precise(4)))),
        _ => Box::new(ZstdEncoder::new_with_params(3, &[CParameter::window_log(23)])),
    };
    let mut packed = vec![0; LIMIT / 10];
    let mut output = WriteBuffer::new_initialized(&mut packed);
    for part in parts {
        let mut input = PartialBuffer::new(part);
        while !input.unwritten().is_empty() {
            encoder.encode(&mut input, &mut output).unwrap();
        }
    }
    while !encoder.finish(&mut output).unwrap() {}
    output.written().to_vec()
}

/// The milliseconds for which `work` runs, which other work on the machine does not add to.
fn cpu_time(work: impl FnOnce()) -> f64 {
    let so_far = || {
        // The kernel brings the figure up to date when the thread yields.
        std::thread::yield_now();
        let stats = fs::read_to_string("/proc/thread-self/schedstat").unwrap();
        stats.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e6
    };
    let before = so_far();
    work();
    so_far() - before
}

fn resident_mib() -> f64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() * 1024.0 / MIB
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
