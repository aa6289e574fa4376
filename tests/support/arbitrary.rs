//! An app that records anything at all.

use fastrand::Rng;
use tower_meter::{
    Metrics,
    metrics::{Label, counter, describe_gauge, gauge, histogram},
    names,
};

use super::{build, call, record, routes};

#[rustfmt::skip]
const STEMS: &[&str] = &[
    "", "a", "a", "q", "q", "signed", "1", "é", "a.b", "a_b", ":", "a b\n", "# EOF", "http_requests",
    names::REQUESTS, names::DURATION, names::IN_FLIGHT, names::APP_REFUSED, names::LABEL_SETS,
];
#[rustfmt::skip]
const SUFFIXES: &[&str] = &[
    "", "", "", "", "", "_total", "_total", "_created", "_count", "_sum", "_bucket", "_info", "_gsum",
];
#[rustfmt::skip]
const LABELS: &[&str] = &[
    "k", "k", "k", "j", "j", "k.", "k_", "le", "quantile", "__name__", "__k", "", "9", "éé", "a:b",
    "service", "route", "reason",
];
#[rustfmt::skip]
const PIECES: &[&str] = &[
    "x", "n", " ", "\t", "\n", "\r", "\0", "\x1b", "\x7f", "\u{85}", "\u{2028}", "\u{feff}", "é", "\\",
    "\"", "{", "}", ",", "=", "#", " # {", "_OTHER", "shop",
];
#[rustfmt::skip]
const NUMBERS: &[f64] = &[
    0.0, -0.0, 0.25, 1.0, 1.0, 7.0, 1e21, -3.5, 5e-324, f64::MAX, f64::MIN, f64::NAN, f64::INFINITY,
    f64::NEG_INFINITY,
];

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn text(rng: &mut Rng) -> String {
    (0..rng.usize(..4)).map(|_| pick(rng, PIECES)).collect()
}

/// An endpoint with every format, after one request and whatever the seed has the app record.
pub fn arbitrary(seed: u64) -> Metrics {
    let rng = &mut Rng::with_seed(seed);
    let builder = Metrics::builder()
        .exemplars(true)
        // The count of refusals would rise from one scrape to the next.
        .disable(names::APP_REFUSED)
        .default_label("service", "shop")
        .buckets([0.5, 1.0])
        .buckets_for("signed", [-1.0, 0.0, 1e21])
        .quantiles_for("q", [0.0, 0.5, 1.0])
        .quantiles_for("a_count", [0.5]);
    let builder = if rng.bool() { builder.max_app_series(2) } else { builder };
    let (metrics, app) = build(builder, routes(1));
    call("GET /r0").to(&app);
    record(&metrics, || {
        for _ in 0..rng.usize(20..150) {
            let name = [pick(rng, STEMS), pick(rng, SUFFIXES), pick(rng, &["", "", "", "_total"])];
            let name = name.concat();
            let labels = (0..rng.usize(..3)).map(|_| Label::new(pick(rng, LABELS), text(rng)));
            let labels = Vec::from_iter(labels);
            match rng.u8(..5) {
                0 => describe_gauge!(name, text(rng)),
                1 => counter!(name, labels).increment(pick(rng, &[0, 1, 5, u64::MAX])),
                2 => gauge!(name, labels).increment(pick(rng, NUMBERS)),
                _ => {
                    let histogram = histogram!(name, labels);
                    (0..rng.usize(..4)).for_each(|_| histogram.record(pick(rng, NUMBERS)));
                }
            }
        }
    });
    metrics
}
