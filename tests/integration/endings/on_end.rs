//! The app's hook at the end of each request.

#![cfg(all(feature = "axum", feature = "templates"))]

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, Mutex, OnceLock, mpsc},
};

use axum::{Router, routing::get};
use tower_meter::{Ended, Metrics, MetricsBuilder, RequestMetrics, Source, metrics, names};

use crate::support::*;

/// Adds a hook, and returns what it has made of each request so far.
fn logging<T: Send + 'static>(
    builder: MetricsBuilder,
    entry: impl Fn(&Ended) -> T + Send + Sync + 'static,
) -> (MetricsBuilder, impl Fn() -> Vec<T>) {
    let (log, entries) = mpsc::channel();
    let builder = builder.on_end(move |ended| log.send(entry(ended)).unwrap());
    (builder, move || entries.try_iter().collect())
}

fn line(ended: &Ended) -> String {
    let head = if ended.time_to_head().is_some() { "head" } else { "no head" };
    let status = ended.status().as_u16();
    format!("{} {} {status} {}, {head}", ended.method(), ended.route(), ended.outcome())
}

async fn panics() {
    quiet_panic::<()>();
}

#[test]
fn it_runs_once_for_each_ending() {
    let _clock = TestClock::stop();
    let (builder, log) = logging(Metrics::builder(), line);
    let rig = Rig::with_endpoint(builder);
    rig.start(call("GET /a")).end(200);
    rig.start(call("PROPFIND /a")).end(404);
    rig.start(call("POST /b")).end(503);
    drop(rig.start(call("GET /b")).stream(200));
    let failing = rig.start(call("GET /b")).stream(200);
    failing.mark_failed();
    failing.end();
    let unanswered = rig.start(call("PUT /b"));
    TestClock::advance(std::time::Duration::from_millis(110));
    drop(unanswered);
    assert_eq!(
        log(),
        [
            "GET /a 200 good, head",
            "PROPFIND /a 404 rejected, head",
            "POST /b 503 failed, head",
            "GET /b 200 good, head",
            "GET /b 200 failed, head",
            "PUT /b 499 abandoned, no head",
        ]
    );
    rig.scrape().has(REQUESTS, "", 6);
}

#[test]
fn it_is_not_told_of_an_excluded_request_and_is_told_once_under_two_layers() {
    let (builder, log) = logging(Metrics::builder().exclude_route("/r1"), line);
    let (metrics, app) = build(builder, routes(2));
    let app = measured(app, &metrics);
    for line in ["GET /r0", "GET /r1", "GET /nowhere"] {
        call(line).to(&app);
    }
    assert_eq!(log(), ["GET /r0 200 good, head", "GET _UNMATCHED 404 rejected, head"]);
}

#[tokio::test]
async fn a_client_that_hangs_up_is_logged_once() {
    for protocol in PROTOCOLS {
        let (builder, log) = logging(Metrics::builder(), |ended| {
            (line(ended), ended.duration(), ended.time_to_head())
        });
        let endless = async || scripted(&[Act::Wait(30), Act::Send("a"), Act::Hang]);
        let (metrics, app) = build(builder, Router::new().route("/", get(endless)));
        let mut client = Client::connect(serve(app).await, protocol).await;
        let mut body = client.start(call("GET /").0).await.unwrap().into_body();
        http_body_util::BodyExt::frame(&mut body).await.unwrap().unwrap();
        drop((body, client));

        settled(&metrics, 1).await.has(INCOMPLETE, "reason=cancelled", 1);
        let [(line, duration, time_to_head)] = &log()[..] else { panic!("not logged once") };
        assert_eq!(line, "GET / 200 good, head");
        assert!((*duration - time_to_head.unwrap()).as_millis() >= 29, "{duration:?}");
    }
}

#[test]
fn a_hook_that_panics_while_the_handler_unwinds_is_counted_and_the_next_hook_runs() {
    let builder = Metrics::builder().on_end(|_| panic!("the hook's own panic"));
    let (builder, log) = logging(builder, line);
    let (metrics, app) = build(builder, routes(1).route("/panics", get(panics)));
    let told = warnings_during(|| {
        catch_unwind(AssertUnwindSafe(|| call("GET /panics").to(&app))).unwrap_err();
        assert_eq!(call("GET /r0").to(&app).status(), 200);
    });
    assert!(told.len() == 1 && told[0].contains("on_end.rs"), "{told:?}");
    assert_eq!(log(), ["GET /panics 500 failed, no head", "GET /r0 200 good, head"]);
    Scrape::of(&metrics)
        .has(REQUESTS, "", 2)
        .has(INCOMPLETE, "reason=panic", 1)
        .has(names::HOOK_FAILURES, "reason=panic", 2)
        .has(IN_FLIGHT, "", 0);
}

#[test]
fn a_hooks_panic_is_counted_in_a_foreign_recorder_too() {
    let rig = Rig::with_foreign_recorder(Metrics::builder().on_end(|_| quiet_panic()));
    rig.start(call("GET /a")).end(200);
    rig.scrape().has(REQUESTS, "", 1).has(names::HOOK_FAILURES, "reason=panic", 1);
}

#[test]
fn a_hook_may_use_the_meter_and_its_requests_handle_before_the_request_counts() {
    let shared = Arc::new((OnceLock::<Metrics>::new(), Mutex::new(RequestMetrics::default())));
    let of_hook = Arc::clone(&shared);
    let builder = Metrics::builder().request_counter("cost_total", "").on_end(move |ended| {
        let (metrics, handle) = (of_hook.0.get().unwrap(), of_hook.1.lock().unwrap());
        Scrape::of(metrics).lacks(REQUESTS, "");
        metrics.allow("signature", ["late"]).unwrap();
        metrics::with_local_recorder(&metrics.recorder(), || metrics::counter!("own").increment(1));
        ended.observe("cost_total", 0.25);
        handle.observe("cost_total", 2.0);
        handle.mark_tokens(3);
    });
    let metrics = shared.0.get_or_init(|| builder.build().unwrap()).clone();
    let rig = Rig::new((*metrics).clone(), move || metrics.render());
    let request = rig.start(call("GET /a"));
    request.set_signature("late");
    *shared.1.lock().unwrap() = request.clone();
    request.end(404);
    rig.scrape()
        .lacks(names::HOOK_FAILURES, "")
        .has(REQUESTS, "signature=late", 1)
        .has("cost_total", "signature=late status=404", 2.25)
        .has(names::OUTPUT_TOKENS, "signature=late status=404", 3)
        .has("own", "", 1);
}

#[test]
fn a_label_is_as_the_request_had_it_though_the_scrape_folds_it() {
    let builder = Metrics::builder().label("tenant", Source::header("x-tenant")).strict("tenant");
    let (builder, log) = logging(builder, |ended| ended.label("tenant").map(str::to_owned));
    let (metrics, app) = build(builder, routes(1));
    let long = "x".repeat(1_024);
    for tenant in ["acme", "a\\b", "_OTHER", &long] {
        call("GET /r0").header("x-tenant", tenant).to(&app);
        assert_eq!(log(), [Some(tenant.to_owned())]);
    }
    for unusable in [&b""[..], b"\xff", &[b'x'; 1_025]] {
        call("GET /r0").header("x-tenant", unusable).to(&app);
        assert_eq!(log(), [None]);
    }
    Scrape::of(&metrics).has(REQUESTS, "tenant=_OTHER", 6).has(OVERFLOW, "reason=too_long", 2);
}

#[test]
fn a_default_label_has_its_value_and_an_unknown_name_one_warning() {
    let builder = Metrics::builder().default_label("model", "small");
    let (builder, log) = logging(builder, |ended| {
        ended.observe("cots_total", 1.0);
        ["model", "signature", "modle"].map(|name| ended.label(name).map(str::to_owned))
    });
    let (_metrics, app) = build(builder, routes(1));
    let told = warnings_during(|| (0..2).for_each(|_| _ = call("GET /r0").to(&app)));
    assert_eq!(log()[0], [Some("small".into()), None, None]);
    assert!(
        told.len() == 2 && told[0].contains("cots_total") && told[1].contains("modle"),
        "{told:?}"
    );
}

#[test]
fn the_usage_of_marked_tokens_is_what_the_counter_gets() {
    let (builder, log) =
        logging(Metrics::builder(), |ended| ended.usage().map(|usage| usage.output));
    let rig = Rig::with_endpoint(builder);
    rig.start(call("GET /a")).end(200);
    let stream = rig.start(call("GET /a")).stream(200);
    stream.mark_tokens(2);
    stream.mark_tokens(5);
    drop(stream);
    assert_eq!(log(), [None, Some(7)]);
    rig.scrape().has(names::OUTPUT_TOKENS, "", 7);
}

#[test]
fn any_metric_can_have_an_outcome_without_an_objective() {
    let (metrics, app) = build(Metrics::builder().labels_for(REQUESTS, ["outcome"]), routes(1));
    for status in [200, 404, 500] {
        call("GET /r0").status(status).to(&app);
    }
    let scrape = Scrape::of(&metrics);
    assert_eq!(scrape.values(REQUESTS, "outcome"), ["failed", "good", "rejected"]);
    scrape.lacks(names::OUTCOMES, "");
}
