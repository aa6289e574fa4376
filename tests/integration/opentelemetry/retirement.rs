//! Values that are freed and come back, as readers of either temporality see them.

use std::{collections::BTreeMap, time::Duration};

use axum::Router;
use opentelemetry::metrics::MeterProvider;
use opentelemetry_sdk::metrics::{
    Aggregation, Instrument, SdkMeterProvider, Stream,
    Temporality::{self, Cumulative, Delta},
};
use tower_meter::{Metrics, MetricsBuilder, Objective, names};

use super::sdk::{DURATION, Reader};
use crate::support::*;

/// Far longer than a test takes, so that only the test's clock expires a value.
const IDLE: Duration = Duration::from_secs(3_600);

/// Each has one count for each request.
const COUNTERS: [&str; 4] = [REQUESTS, names::OUTCOMES, "cost_total", DURATION];

fn builder() -> MetricsBuilder {
    Metrics::builder()
        .objective(Objective::new())
        .request_counter("cost_total", "Cost.")
        .on_end(|request| request.observe("cost_total", 1.0))
        .keep_retired_for(Duration::ZERO)
        .expire_idle_values(IDLE)
}

fn send(app: &Router, signature: &str, status: u16) {
    call("GET /r0").signature(signature).status(status).to(app);
}

#[test]
fn a_value_that_comes_back_has_the_delta_of_its_new_requests() {
    for exports_without_it in 0..3 {
        let ([reader], meter, _provider) = Reader::all([Delta], builder());
        let app = measured(routes(1), &meter);
        (0..5).for_each(|_| send(&app, "acme", 200));
        reader.export().has(REQUESTS, "signature=acme", 5);
        meter.retire("signature", ["acme"]).unwrap();
        for _ in 0..exports_without_it {
            reader.export().lacks(REQUESTS, "signature=acme");
        }
        send(&app, "acme", 200);
        let generation = if exports_without_it == 0 { "" } else { "1" };
        let attributes = format!("signature=acme tower_meter.generation={generation}");
        reader.export().has(REQUESTS, &attributes, 1);
    }
}

#[test]
fn a_slow_reader_has_every_count_of_a_value_that_comes_back_after_many_others() {
    let ([fast, slow], meter, _provider) = Reader::all([Delta; 2], builder().max_label_sets(20));
    let app = measured(routes(1), &meter);
    let others = (0..200).map(|n| format!("other{n}"));
    for signature in ["acme".into()].into_iter().chain(others).chain(["acme".into()]) {
        send(&app, &signature, 200);
        meter.retire("signature", [signature]).unwrap();
        fast.export();
    }
    slow.export().has(REQUESTS, "signature=acme", 2);
}

#[test]
fn the_last_counts_of_a_value_are_exported_before_it_is_freed() {
    for temporality in [Delta, Cumulative] {
        let ([reader], meter, _provider) = Reader::all([temporality], builder());
        send(&measured(routes(1), &meter), "acme", 200);
        meter.retire("signature", ["acme"]).unwrap();
        reader.export().has(REQUESTS, "signature=acme", 1);
        reader.export().lacks(REQUESTS, "signature=acme");
    }
}

/// What a back end makes of one reader's exports.
struct Receiver {
    reader: Reader,
    temporality: Temporality,
    totals: BTreeMap<(String, Labels), f64>,
}

impl Receiver {
    fn receive(&mut self) {
        let samples = self.reader.export().samples.into_iter();
        for (series, value) in samples.filter(|((name, _), _)| COUNTERS.contains(&&**name)) {
            let total = self.totals.entry(series.clone()).or_default();
            let gain = if self.temporality == Delta { value } else { value - *total };
            // A `u64` that went below zero would be huge.
            assert!((0.0..1e6).contains(&gain), "{series:?} gained {gain}");
            *total += gain;
        }
    }

    fn by_signature(&self, counter: &str) -> BTreeMap<String, f64> {
        let mut sums = BTreeMap::new();
        for ((_, labels), total) in self.totals.iter().filter(|((name, _), _)| name == counter) {
            *sums.entry(value_of(labels, "signature").to_owned()).or_default() += total;
        }
        sums
    }
}

/// Takes random steps, and then compares what each reader has exported with what was sent.
fn mix<const N: usize>(temporalities: [Temporality; N], seed: u64) {
    println!("{temporalities:?} with the seed {seed}");
    let _clock = TestClock::stop();
    let (readers, meter, _provider) = Reader::all(temporalities, builder());
    let receiver =
        |(reader, temporality)| Receiver { reader, temporality, totals: BTreeMap::new() };
    let mut receivers = Vec::from_iter(readers.into_iter().zip(temporalities).map(receiver));
    let (app, random) = (measured(routes(1), &meter), &mut fastrand::Rng::with_seed(seed));
    let (mut is_allowed, mut sent) = ([false; 3], BTreeMap::<String, f64>::new());
    for _ in 0..300 {
        let n = random.usize(..3);
        let declared = format!("declared{n}");
        match random.u8(..20) {
            // A 404 keeps its value only while that is declared.
            0..4 => {
                send(&app, &declared, 404);
                *sent.entry(if is_allowed[n] { declared } else { "_OTHER".into() }).or_default() +=
                    1.0;
            }
            4..7 => {
                send(&app, &format!("expiring{n}"), 200);
                *sent.entry(format!("expiring{n}")).or_default() += 1.0;
            }
            7..10 => {
                meter.allow("signature", [declared]).unwrap();
                is_allowed[n] = true;
            }
            10..12 => {
                meter.retire("signature", [declared]).unwrap();
                is_allowed[n] = false;
            }
            12..14 => TestClock::advance(IDLE),
            // The first reader is the faster.
            14..19 => receivers[0].receive(),
            _ => receivers[N - 1].receive(),
        }
        // A request that starts at the moment of a retirement counts as an earlier one.
        TestClock::advance(Duration::from_secs(1));
    }
    for receiver in &mut receivers {
        receiver.receive();
        for counter in COUNTERS {
            assert_eq!(receiver.by_signature(counter), sent, "{counter}");
        }
    }
    let mut series = receivers[0].totals.keys().map(|(_, labels)| labels);
    let has_come_back = |kind, labels: &Labels| {
        value_of(labels, "signature").starts_with(kind)
            && labels.contains_key("tower_meter.generation")
    };
    assert!(series.clone().any(|labels| has_come_back("declared", labels)));
    assert!(series.any(|labels| has_come_back("expiring", labels)));
}

#[test]
fn whatever_comes_and_goes_each_reader_exports_what_was_counted() {
    for seed in 0..4 {
        mix([Delta], seed);
        mix([Cumulative], seed);
        mix([Delta, Delta], seed);
        mix([Cumulative, Delta], seed);
        mix([Delta, Cumulative], seed);
    }
}

#[test]
fn a_view_that_drops_most_instruments_leaves_the_rest_current() {
    let drop_others = |instrument: &Instrument| {
        let dropped = Stream::builder().with_aggregation(Aggregation::Drop).build().ok();
        dropped.filter(|_| instrument.name() != names::OUTCOMES)
    };
    let reader = Reader::new(Delta);
    let provider = reader.join(SdkMeterProvider::builder()).with_view(drop_others).build();
    let meter = builder().build_with_opentelemetry(&provider.meter("test")).unwrap();
    for _ in 0..2 {
        send(&measured(routes(1), &meter), "acme", 200);
        reader.export().has(names::OUTCOMES, "", 1).lacks(REQUESTS, "");
    }
}
