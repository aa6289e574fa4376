//! What a JSON source costs: time against serde_json skipping the same body, time when the handler
//! asks for its labels after every frame, and heap while uploads stall.

use std::{
    alloc::System,
    convert::Infallible,
    hint::black_box,
    pin::Pin,
    task::{Context, Poll, Waker},
    time::Instant,
};

use axum::{
    Router,
    body::{Body, Bytes, HttpBody},
    extract::Request,
    routing::post,
};
use fastrand::Rng;
use http_body_util::BodyExt;
use hyper::body::{Frame, SizeHint};
use serde::de::IgnoredAny;
use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use tower::Service;
use tower_meter::{Metrics, RequestMetrics, Source};
use tower_meter_benches::{rounds::median, traffic::exchange};

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

const MIB: usize = 1 << 20;
/// The payload of a TCP segment on Ethernet.
const SEGMENT: usize = 1_460;
const ROUNDS: usize = 101;
const UPLOADS: usize = 200;

/// Makes one item of the array that precedes the signature.
type Shape = fn(&mut Rng) -> String;

const SHAPES: [(&str, Shape); 11] = [
    ("floats", float),
    ("small ints", |rng| rng.u8(..).to_string()),
    ("digits", |rng| rng.u8(..10).to_string()),
    ("nested arrays", |rng| list(32, ",", || list(3, ",", || rng.u8(..).to_string()))),
    ("spaced doubles", |rng| list(64, ", ", || (rng.f64() - 0.5).to_string())),
    ("indented arrays", |rng| list(64, ",\n        ", || float(rng))),
    ("booleans", |rng| rng.bool().to_string()),
    ("small objects", |rng| format!(r#"{{"id":{},"tag":"{}"}}"#, rng.u16(..), rng.alphabetic())),
    ("base64", base64),
    ("chat, UTF-8", message),
    ("chat, \\u escapes", |rng| escape_non_ascii(&message(rng))),
];

fn main() {
    against_serde_json();
    asking_after_each_frame();
    stalled_uploads();
}

fn against_serde_json() {
    println!("\nA signature after 1 MiB of JSON, in µs");
    println!("{:<36}{:>8}{:>12}{:>8}{:>22}", "", "added", "serde_json", "ratio", "3 MiB / 1 MiB");
    let framings =
        [("one frame", usize::MAX), ("16 KiB frames", 16 << 10), ("1,460 B frames", SEGMENT)];
    for (name, shape) in SHAPES {
        let bodies = [MIB, 3 * MIB].map(|size| document(shape, size));
        for (framing, frame) in framings {
            let [[added, skip], [larger, larger_skip]] =
                bodies.each_ref().map(|json| added_and_skip(json, frame));
            // serde_json's time is linear, so going by it cancels the machine's drift.
            let growth = 3.0 * (larger / larger_skip) / (added / skip);
            let label = format!("{name}, {framing}");
            println!("{label:<36}{added:>8.0}{skip:>12.0}{:>8.2}{growth:>22.1}", added / skip);
        }
    }
}

/// The time that the layer adds, and serde_json's time.
fn added_and_skip(json: &Bytes, frame: usize) -> [f64; 2] {
    let (metrics, mut measured) = gateway();
    let mut plain = app();
    let times = medians(|| {
        let baseline = time(|| exchange(&mut plain, upload("/drain", json, frame)));
        [
            time(|| exchange(&mut measured, upload("/drain", json, frame))) - baseline,
            time(|| _ = black_box(serde_json::from_slice::<IgnoredAny>(black_box(json)).unwrap())),
        ]
    });
    assert_found(&metrics, "/drain");
    times
}

fn asking_after_each_frame() {
    let json = document(float, 4_000_000);
    let (metrics, mut app) = gateway();
    let paths = ["/drain", "/ask"];
    let [silent, asking] =
        medians(|| paths.map(|path| time(|| exchange(&mut app, upload(path, &json, SEGMENT)))));
    paths.iter().for_each(|path| assert_found(&metrics, path));
    println!("\nA 4 MB body of floats in 1,460 B frames, in µs");
    println!("{:<36}{silent:>8.0}", "without labels()");
    println!("{:<36}{asking:>8.0}", "labels() after each frame");
    println!("{:<36}{:>8.2}", "ratio", asking / silent);
}

fn stalled_uploads() {
    let json = document(float, 4_000_000);
    let mut rng = Rng::with_seed(1);
    let binary: Bytes = (0..json.len()).map(|_| rng.u8(..)).collect();
    println!("\nHeap held by {UPLOADS} stalled uploads of an announced 4 MB, in KiB");
    println!("{:<36}{:>10}{:>12}{:>20}", "", "no layer", "layer", "added per upload");
    for (name, body, sent) in [
        ("JSON, 3 MiB sent", &json, 3 * MIB),
        ("binary, 3 MiB sent", &binary, 3 * MIB),
        ("JSON, one byte sent", &json, 1),
    ] {
        let (_metrics, measured) = gateway();
        let [plain, layered] = [app(), measured].map(|app| kib_held(app, body, sent));
        let each = (layered - plain) / UPLOADS as f64;
        println!("{name:<36}{plain:>10.0}{layered:>12.0}{each:>20.2}");
    }
}

/// The uploads share the bytes of `body`, so only what the server holds is counted.
fn kib_held(mut app: Router, body: &Bytes, sent: usize) -> f64 {
    let region = Region::new(ALLOCATOR);
    let stall = |_| {
        let frames =
            Frames { ready: body.slice(..sent), withheld: body.len() - sent, size: 16 << 10 };
        let request = Request::post("/drain").body(Body::new(frames)).unwrap();
        let mut call = Box::pin(app.call(request));
        assert!(call.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending());
        call
    };
    let _calls: Vec<_> = (0..UPLOADS).map(stall).collect();
    let change = region.change();
    (change.bytes_allocated as f64 - change.bytes_deallocated as f64) / 1024.0
}

fn app() -> Router {
    let drain = async |mut body: Body| {
        while let Some(frame) = body.frame().await {
            black_box(frame.unwrap());
        }
    };
    let ask = async |request: RequestMetrics, mut body: Body| {
        while let Some(frame) = body.frame().await {
            black_box((frame.unwrap(), request.labels()));
        }
    };
    Router::new().route("/drain", post(drain)).route("/ask", post(ask)).with_state(())
}

fn gateway() -> (Metrics, Router) {
    let source = Source::json_field("signature_name").on_routes(["/drain", "/ask"]);
    let metrics = Metrics::builder().label("signature", source).build().unwrap();
    let app = app().layer(metrics.layer()).with_state(());
    (metrics, app)
}

fn assert_found(metrics: &Metrics, path: &str) {
    let counted = format!("signature=\"found\"}} {ROUNDS}");
    let found = |line: &str| line.contains(path) && line.ends_with(&counted);
    assert!(metrics.render().lines().any(found), "the signature was not read on {path}");
}

fn time(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64() * 1e6
}

fn medians(mut round: impl FnMut() -> [f64; 2]) -> [f64; 2] {
    let rounds: Vec<_> = (0..ROUNDS).map(|_| round()).collect();
    [0, 1].map(|column| median(rounds.iter().map(|round| round[column]).collect()))
}

/// A body of about `size` bytes that ends with the signature.
fn document(shape: Shape, size: usize) -> Bytes {
    let mut rng = Rng::with_seed(1);
    let mut items = shape(&mut rng);
    while items.len() < size {
        items.push(',');
        items += &shape(&mut rng);
    }
    format!(r#"{{"instances":[{items}],"signature_name":"found"}}"#).into()
}

fn float(rng: &mut Rng) -> String {
    (rng.f32() - 0.5).to_string()
}

fn list(len: usize, separator: &str, item: impl FnMut() -> String) -> String {
    let items: Vec<_> = std::iter::repeat_with(item).take(len).collect();
    format!("[{}]", items.join(separator))
}

fn base64(rng: &mut Rng) -> String {
    let image: String = (0..MIB / 4).map(|_| rng.alphanumeric()).collect();
    format!(r#"{{"b64":"{image}"}}"#)
}

fn message(rng: &mut Rng) -> String {
    const WORDS: &str = "the model answers a question about its weights and why they differ from \
        yesterday's in detail. \n \n\n \t \"quoted\" C:\\models café größer привет 你好，世界 🙂";
    let words: Vec<_> = WORDS.split(' ').collect();
    let content: Vec<_> = (0..rng.usize(3..200)).map(|_| words[rng.usize(..words.len())]).collect();
    serde_json::json!({ "role": "user", "content": content.join(" ") }).to_string()
}

/// As Python's `json.dumps` writes by default.
fn escape_non_ascii(json: &str) -> String {
    let spell = |unit| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    json.encode_utf16().map(spell).collect()
}

fn upload(path: &str, json: &Bytes, size: usize) -> Request {
    Request::post(path).body(Body::new(Frames { ready: json.clone(), withheld: 0, size })).unwrap()
}

/// A body of known length, in frames of at most `size`. It stalls if any of it is withheld.
struct Frames {
    ready: Bytes,
    withheld: usize,
    size: usize,
}

impl HttpBody for Frames {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        match self.size.min(self.ready.len()) {
            0 if self.withheld > 0 => Poll::Pending,
            0 => Poll::Ready(None),
            size => Poll::Ready(Some(Ok(Frame::data(self.ready.split_to(size))))),
        }
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact((self.ready.len() + self.withheld) as u64)
    }
}
