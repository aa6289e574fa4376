//! The time of a scrape in which every label set has changed, beside prometheus-client's.

use std::{future::pending, hint::black_box};

use axum::{Router, body::Body, http::Request, routing::get};
use futures_util::FutureExt;
use prometheus_client::{
    encoding::{EncodeLabelSet, prometheus_text::encode},
    metrics::{counter::Counter, family::Family, histogram::Histogram},
    registry::Registry,
};
use stats_alloc::Region;
use tower::Service;
use tower_meter::{DEFAULT_BUCKETS, Metrics, Objective, names};
use tower_meter_benches::{
    heap::{ALLOCATOR, Allocator, MIB},
    rounds::{median, timed},
    traffic::{ROUTES, app, real_calls, send, signature, signature_app},
};

#[global_allocator]
static GLOBAL: Allocator = &ALLOCATOR;

const ROUNDS: usize = 61;

/// Adds a request to each label set, then returns the scrape to be timed.
type Subject = (Box<dyn FnMut()>, Box<dyn FnMut() -> String>);

fn main() {
    let mut subjects = [
        ("tower-meter, 2,000", tower_meter(100)),
        ("prometheus-client, 2,000", prometheus_client(100)),
        ("tower-meter, 200", tower_meter(10)),
    ];
    let rounds =
        Vec::from_iter((0..ROUNDS).map(|_| subjects.each_mut().map(|(_, subject)| time(subject))));
    let [ours, theirs, _] = subjects.each_mut().map(|(_, (_, scrape))| samples(&scrape()));
    assert_eq!(ours, theirs, "the two scrapes differ");
    println!(
        "\nA scrape, by label sets\n{:<28}{:>10}{:>16}{:>14}",
        "", "ms", "MiB allocated", "MiB of text"
    );
    for (row, (name, _)) in subjects.iter().enumerate() {
        let [ms, allocated, text] =
            [0, 1, 2].map(|column| median(rounds.iter().map(|round| round[row][column]).collect()));
        println!("{name:<28}{ms:>10.2}{allocated:>16.2}{text:>14.2}");
    }
    let ratio = |a: usize, b: usize, column: usize| {
        median(rounds.iter().map(|round| round[a][column] / round[b][column]).collect())
    };
    println!("{:.1} times faster than prometheus-client", ratio(1, 0, 0));
    println!(
        "ten times the label sets: {:.1} times the time, {:.1} the memory",
        ratio(0, 2, 0),
        ratio(0, 2, 1)
    );
    open_requests();
}

/// How many lines of the counter and the histogram a scrape has.
fn samples(text: &str) -> usize {
    let names = [names::REQUESTS, names::DURATION];
    text.lines().filter(|line| names.iter().any(|name| line.starts_with(name))).count()
}

/// What it adds to a scrape that an objective has so many waits to look at.
fn open_requests() {
    const OPEN: usize = 10_000;
    let [busy, idle] = [OPEN, ROUTES].map(|open| {
        let metrics = Metrics::builder().objective(Objective::new()).build().unwrap();
        let mut app: Router = app(ROUTES, get(pending::<()>)).layer(metrics.layer()).with_state(());
        let requests =
            Vec::from_iter(real_calls(ROUTES, 1).iter().cycle().take(open).map(|call| {
                let mut request =
                    Box::pin(app.call(Request::get(&call.uri).body(Body::empty()).unwrap()));
                assert!((&mut request).now_or_never().is_none());
                request
            }));
        assert_eq!(metrics.value(names::IN_FLIGHT, &[]), open as f64);
        (metrics, requests)
    });
    let time = |metrics: &Metrics| timed(|| black_box(metrics.render())).1.as_secs_f64() * 1e3;
    let added = median((0..ROUNDS).map(|_| time(&busy.0) - time(&idle.0)).collect());
    println!("{OPEN} open requests with an objective: {added:.2} ms more");
}

fn time((change, scrape): &mut Subject) -> [f64; 3] {
    change();
    let ((text, allocated), time) = timed(|| {
        let region = Region::new(GLOBAL);
        (black_box(scrape()), region.change().bytes_allocated)
    });
    [time.as_secs_f64() * 1e3, allocated as f64 / MIB, text.len() as f64 / MIB]
}

fn tower_meter(signatures: usize) -> Subject {
    let metrics =
        Metrics::builder().allow("signature", (0..signatures).map(signature)).build().unwrap();
    let mut app = signature_app::<200>().layer(metrics.layer()).with_state(());
    let calls = real_calls(ROUTES, signatures);
    let change = move || calls.iter().for_each(|call| send(&mut app, call.clone()));
    (Box::new(change), Box::new(move || metrics.render()))
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct Labels {
    method: &'static str,
    route: String,
    status: u16,
    signature: String,
}

/// The same counter and histogram, with the same labels and buckets. It is given every
/// advantage: the labels are a struct, and the text has its room before it is written.
fn prometheus_client(signatures: usize) -> Subject {
    let requests = Family::<Labels, Counter>::default();
    let durations = Family::<Labels, Histogram>::new_with_constructor(|| {
        Histogram::new(DEFAULT_BUCKETS.iter().copied())
    });
    let mut registry = Registry::default();
    registry.register("http_requests", "Requests", requests.clone());
    registry.register("http_request_duration_seconds", "Durations", durations.clone());
    let change = move || {
        for n in 0..ROUTES * signatures {
            let labels = Labels {
                method: "GET",
                route: format!("/api/v1/resource{}/{{id}}", n % ROUTES),
                status: 200,
                signature: signature(n / ROUTES),
            };
            requests.get_or_create(&labels).inc();
            durations.get_or_create(&labels).observe(fastrand::f64() * 1e-6);
        }
    };
    let mut last_length = 0;
    let scrape = move || {
        let mut text = String::with_capacity(last_length + last_length / 8);
        encode(&mut text, &registry).unwrap();
        last_length = text.len();
        text
    };
    (Box::new(change), Box::new(scrape))
}
