//! Recorders and callbacks that re-enter the meter, panic and block, while requests, late counts
//! and retirement interleave. The totals must come out exact.

#![cfg(feature = "axum")]

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Barrier, Mutex, OnceLock},
    thread,
    time::Duration,
};

use axum::{Router, routing::get};
use fastrand::Rng;
use tower_meter::{
    Meter, Metrics, MetricsBuilder, Objective, RequestMetrics, Source,
    metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit},
    metrics_exporter_prometheus::{PrometheusBuilder, PrometheusRecorder},
    names::{OUTCOMES, OUTPUT_TOKENS, SESSIONS_OPEN, STREAMS_ENDED, STREAMS_STARTED},
};

use crate::support::*;

/// The Prometheus exporter, with a function that it calls first on every write.
struct Meddling<F>(PrometheusRecorder, F);

impl<F: Fn(&Key)> Recorder for Meddling<F> {
    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}

    fn register_counter(&self, key: &Key, metadata: &Metadata<'_>) -> Counter {
        self.1(key);
        self.0.register_counter(key, metadata)
    }

    fn register_gauge(&self, key: &Key, metadata: &Metadata<'_>) -> Gauge {
        self.1(key);
        self.0.register_gauge(key, metadata)
    }

    fn register_histogram(&self, key: &Key, metadata: &Metadata<'_>) -> Histogram {
        self.1(key);
        self.0.register_histogram(key, metadata)
    }
}

/// `meddle` gets the meter, once that is built.
fn meddling(builder: MetricsBuilder, meddle: impl Fn(&Meter, &Key) + Send + Sync + 'static) -> Rig {
    let exporter = PrometheusBuilder::new().set_buckets(&[1.0]).unwrap().build_recorder();
    let (handle, built) = (exporter.handle(), Arc::new(OnceLock::new()));
    let meter = Arc::downgrade(&built);
    let recorder = Meddling(exporter, move |key: &Key| {
        meter
            .upgrade()
            .inspect(|meter| meter.get().into_iter().for_each(|meter| meddle(meter, key)));
    });
    let meter = built.get_or_init(|| builder.build_with_recorder(recorder).unwrap()).clone();
    Rig::new(meter, move || built.get().map(|_| handle.render()).unwrap())
}

#[test]
fn a_recorder_may_call_the_meter_and_the_request_that_it_is_recording() {
    static RUNNING: Mutex<Option<RequestMetrics>> = Mutex::new(None);
    let rig = meddling(Metrics::builder(), |meter, _| {
        meter.labels(&[("signature", "s")]).unwrap();
        let running = RUNNING.lock().unwrap().clone();
        running.inspect(|request| _ = request.labels());
    });
    let stream = rig.start(call("POST /a")).stream(200);
    *RUNNING.lock().unwrap() = Some(stream.clone());
    stream.mark_tokens(3);
    stream.end();
    rig.meter.declare_series(axum::http::Method::GET, "/b", &[200], &[]).unwrap();
    rig.scrape().has(REQUESTS, "", 1).has(OUTPUT_TOKENS, "", 3).has(IN_FLIGHT, "", 0);
}

#[test]
fn a_recorder_that_panics_while_a_handler_unwinds_leaves_the_handlers_panic() {
    let rig = meddling(Metrics::builder(), |_, key| {
        if key.name().contains("duration") {
            quiet_panic::<()>();
        }
    });
    let handler = async || std::panic::resume_unwind(Box::new(7_u8)) as ();
    let app = measured(Router::new().route("/", get(handler)), &rig.meter);
    let told = warnings_during(|| {
        let panic = catch_unwind(AssertUnwindSafe(|| call("GET /").to(&app))).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&7_u8));
    });
    assert!(told.len() == 1 && told[0].contains("recorder panicked"), "{told:?}");
    rig.scrape().has(INCOMPLETE, "reason=panic", 1).has(IN_FLIGHT, "", 0);
}

#[test]
fn a_recorder_that_blocks_holds_up_no_other_request() {
    let gates = Arc::new([Barrier::new(2), Barrier::new(2)]);
    let (of_recorder, once) = (Arc::clone(&gates), std::sync::Once::new());
    let rig = meddling(Metrics::builder(), move |_, key| {
        if key.labels().any(|label| label.value() == "blocks") {
            once.call_once(|| of_recorder.iter().for_each(|gate| _ = gate.wait()));
        }
    });
    thread::scope(|scope| {
        scope.spawn(|| {
            let request = rig.start(call("POST /a"));
            request.set_signature("blocks");
            request.end(200);
        });
        gates[0].wait();
        rig.start(call("POST /b")).end(500);
        rig.meter.retire("signature", ["unknown"]).unwrap();
        rig.scrape().has(REQUESTS, "route=/b", 1);
        gates[1].wait();
    });
    rig.scrape().has(REQUESTS, "", 2);
}

/// What one thread has sent: requests, tokens and cost.
fn run_requests(rig: &Rig, mut rng: Rng) -> [u32; 3] {
    let (mut sent, mut tasks) = ([0; 3], Vec::new());
    for _ in 0..150 {
        let trick = rng.choice(["", "", "", "re-enter", "panic", "block"]).unwrap();
        let call =
            call("POST /a").header("model", format!("m{}", rng.u8(..12))).header("trick", trick);
        sent[0] += 1;
        let Ok(request) = catch_unwind(AssertUnwindSafe(|| rig.start(call))) else { continue };
        tasks.push((request.clone(), rng.bool().then(|| request.session())));
        let mut stream =
            rng.bool().then(|| request.stream(rng.choice([200, 200, 404, 500]).unwrap()));
        stream.iter_mut().for_each(|stream| stream.poll(1));
        for _ in 0..3 {
            let (task, _) = &tasks[rng.usize(..tasks.len())];
            task.mark_tokens(2);
            task.observe("cost_total", 3.0);
            (sent[1], sent[2]) = (sent[1] + 2, sent[2] + 3);
        }
        stream.filter(|_| rng.bool()).into_iter().for_each(Open::end);
        if tasks.len() > 8 {
            tasks.swap_remove(rng.usize(..tasks.len()));
        }
        if rng.u8(..10) == 0 {
            rig.meter.retire("model", [format!("m{}", rng.u8(..12))]).unwrap();
            rig.meter.allow("model", [format!("m{}", rng.u8(..12))]).unwrap();
        }
    }
    sent
}

#[test]
fn nothing_is_lost_whatever_the_apps_code_does_meanwhile() {
    for seed in 0..4 {
        let meter = Arc::new(OnceLock::<Meter>::new());
        let of_callback = Arc::downgrade(&meter);
        let tricks = Source::callback(move |request| {
            match request.headers["trick"].as_bytes() {
                b"re-enter" => of_callback.upgrade()?.get()?.retire("model", ["m0"]).unwrap(),
                b"panic" => quiet_panic(),
                b"block" => thread::yield_now(),
                _ => {}
            }
            None
        });
        let builder = Metrics::builder()
            .max_label_sets(20)
            .keep_retired_for(Duration::MAX)
            .objective(Objective::new())
            .label("model", Source::header("model"))
            .label("trick", tricks)
            .request_counter("cost_total", "");
        let rig = match seed % 2 {
            0 => Rig::with_endpoint(builder),
            _ => meddling(builder, |meter, _| {
                meter.labels(&[("model", "m1")]).unwrap();
                thread::yield_now();
            }),
        };
        meter.set(rig.meter.clone()).unwrap();
        let mut rng = Rng::with_seed(seed);
        let sent = thread::scope(|scope| {
            let threads =
                [(); 3].map(|()| rng.fork()).map(|rng| scope.spawn(|| run_requests(&rig, rng)));
            (0..5).for_each(|_| _ = rig.scrape());
            threads.map(|thread| thread.join().unwrap())
        });
        let total = |what: usize| sent.iter().map(|sent| sent[what]).sum::<u32>();
        let scrape = rig.scrape();
        scrape.has(REQUESTS, "", total(0)).has(OUTPUT_TOKENS, "", total(1)).has(
            "cost_total",
            "",
            total(2),
        );
        scrape.has(OUTCOMES, "", total(0)).has(IN_FLIGHT, "", 0).has(SESSIONS_OPEN, "", 0);
        scrape.has(STREAMS_ENDED, "route=/a", scrape.sum(STREAMS_STARTED, ""));
    }
}
