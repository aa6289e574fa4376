//! Taking values back, by the app's word or because they are idle.

#![cfg(feature = "axum")]

use std::{collections::BTreeSet, time::Duration};

use crate::support::*;
use axum::{Router, http::Method, routing::get};
use tower_meter::{
    Metrics, MetricsBuilder, RequestMetrics, Source,
    metrics_exporter_prometheus::PrometheusBuilder, names,
};

const HOUR: Duration = Duration::from_secs(3_600);

fn models(keep: Duration) -> MetricsBuilder {
    Metrics::builder().label("model", Source::header("model")).keep_retired_for(keep)
}

/// `/` streams until its body is dropped.
fn app() -> Router {
    routes(2).route("/", get(async || scripted(&[Act::Hang])))
}

fn ask(model: &str) -> Call {
    call("GET /r0").header("model", model)
}

#[test]
fn a_retired_value_stays_for_running_requests_and_allow_brings_it_back() {
    let (metrics, app) = build(models(HOUR).allow("model", ["declared"]), app());
    for model in ["declared", "admitted"] {
        ask(model).to(&app);
        let running = call("GET /").header("model", model).open(&app);
        metrics.retire("model", [model, "never seen"]).unwrap();
        ask(model).to(&app);
        drop(running);
        Scrape::of(&metrics).has(REQUESTS, &format!("model={model}"), 2);
        metrics.allow("model", [model]).unwrap();
        ask(model).status(404).to(&app);
        Scrape::of(&metrics).has(REQUESTS, &format!("model={model}"), 3);
    }
    Scrape::of(&metrics).has(REQUESTS, "model=_OTHER", 2).has(OVERFLOW, "reason=retired", 2);
}

#[test]
fn all_the_room_that_a_value_took_is_freed() {
    let builder = models(Duration::ZERO).buckets([1.0]).max_label_sets(10).max_undeclared_values(1);
    let labels = async |request: RequestMetrics| format!("{:?}", request.labels());
    let (metrics, app) = build(builder, app().route("/labels", get(labels)));
    call("GET /r0").to(&app);
    call("GET /labels").to(&app);
    let before = Scrape::of(&metrics).samples.into_keys().collect::<Vec<_>>();
    for n in 0..200 {
        let [declared, admitted, named] = ["d", "a", "n"].map(|kind| format!("{kind}{n}"));
        metrics.declare_series(Method::GET, "/r0", &[200, 500], &[("model", &declared)]).unwrap();
        ask(&admitted).to(&app);
        ask(&admitted).status(500).to(&app);
        assert!(format!("{:?}", metrics.labels(&[("model", &named)]).unwrap()).contains(&named));
        let in_request = call("GET /labels").header("model", &named).to(&app).into_body();
        assert!(str::from_utf8(&in_request).unwrap().contains(&named));
        Scrape::of(&metrics).has(DURATION_COUNT, &format!("model={admitted}"), 2);
        metrics.retire("model", [declared, admitted, named]).unwrap();
    }
    let scrape = Scrape::of(&metrics);
    scrape.has("http_metrics_label_sets", "", 2);
    assert_eq!(scrape.samples.into_keys().collect::<Vec<_>>(), before);
}

#[test]
fn retiring_a_value_that_has_only_failed_frees_its_extra_place() {
    let (metrics, app) = build(models(Duration::ZERO), app());
    for model in (0..50).map(|n| format!("m{n}")) {
        ask(&model).status(500).to(&app);
        assert_eq!(Scrape::of(&metrics).values(DURATION_COUNT, "model"), [&*model]);
        metrics.retire("model", [model]).unwrap();
    }
}

#[test]
fn series_go_only_after_they_have_been_kept() {
    let _clock = TestClock::stop();
    let (metrics, app) = build(models(HOUR), app());
    ask("m").to(&app);
    metrics.retire("model", ["m"]).unwrap();
    TestClock::advance(HOUR - Duration::from_secs(1));
    Scrape::of(&metrics).has(REQUESTS, "model=m", 1);
    TestClock::advance(Duration::from_secs(1));
    Scrape::of(&metrics).lacks(REQUESTS, "");
    TestClock::advance(Duration::from_secs(1));
    ask("m").to(&app);
    Scrape::of(&metrics).has(REQUESTS, "model=m", 1);
}

#[test]
fn a_request_that_outlives_its_value_is_counted_and_does_not_bring_it_back() {
    let (metrics, app) = build(models(Duration::ZERO).allow("model", ["m"]), app());
    let running = call("GET /").header("model", "m").open(&app);
    metrics.retire("model", ["m"]).unwrap();
    drop(running);
    Scrape::of(&metrics)
        .has(REQUESTS, "model=_OTHER", 1)
        .has(IN_FLIGHT, "", 0)
        .lacks(REQUESTS, "model=m");
}

#[test]
fn a_value_stays_while_the_gauge_shows_it_in_flight() {
    let builder =
        models(Duration::ZERO).allow("model", ["m"]).labels_for(names::IN_FLIGHT, ["model"]);
    let (metrics, app) = build(builder, app());
    let running = call("GET /").header("model", "m").open(&app);
    metrics.retire("model", ["m"]).unwrap();
    Scrape::of(&metrics).has(IN_FLIGHT, "model=m", 1);
    drop(running);
    Scrape::of(&metrics).lacks(IN_FLIGHT, "");
}

#[test]
fn a_callbacks_route_can_be_retired() {
    let builder = models(Duration::ZERO)
        .max_undeclared_values(1)
        .route_callback(|request| Some(request.uri.path().into()));
    let (metrics, app) = build(builder, Router::new().fallback(obedient));
    for route in ["/a", "/b", "/c"] {
        for _ in 0..2 {
            call(&format!("GET {route}")).header("model", route).to(&app);
        }
        assert_eq!(
            Scrape::of(&metrics)
                .has(REQUESTS, &format!("model={route}"), 2)
                .values(REQUESTS, "route"),
            [route]
        );
        metrics.retire("route", [route]).unwrap();
    }
}

#[test]
fn idle_values_expire_and_a_flood_gets_new_series_no_faster_than_that() {
    let _clock = TestClock::stop();
    let builder =
        models(HOUR).expire_idle_values(HOUR).max_undeclared_values(2).allow("model", ["vip"]);
    let (metrics, app) = build(builder, app());
    ask("vip").to(&app);
    let mut seen = BTreeSet::new();
    let mut quarters_with_new_series = Vec::new();
    for quarter in 0..24 {
        for n in 0..5 {
            ask(&format!("junk{quarter}.{n}")).to(&app);
        }
        let before = seen.len();
        seen.extend(Scrape::of(&metrics).values(REQUESTS, "model"));
        if seen.len() > before {
            quarters_with_new_series.push(quarter);
        }
        TestClock::advance(HOUR / 4);
    }
    // A value is idle for an hour and kept for another. Each change takes a scrape to be noticed.
    assert_eq!(quarters_with_new_series, [0, 10, 19]);
    Scrape::of(&metrics).has(REQUESTS, "model=vip", 1).lacks(REQUESTS, "model=junk0.0");
}

#[test]
fn a_value_that_is_carried_does_not_expire() {
    let _clock = TestClock::stop();
    let (metrics, app) = build(models(Duration::ZERO).expire_idle_values(HOUR), app());
    ask("idle").to(&app);
    for _ in 0..8 {
        ask("busy").to(&app);
        TestClock::advance(HOUR / 4);
        metrics.render();
    }
    Scrape::of(&metrics).has(REQUESTS, "model=busy", 8).lacks(REQUESTS, "model=idle");
}

#[test]
fn a_value_that_has_expired_comes_back_if_it_is_carried_before_it_is_freed() {
    let _clock = TestClock::stop();
    let (metrics, app) = build(models(3 * HOUR).expire_idle_values(HOUR), app());
    let wait = |hours| {
        for _ in 0..hours {
            TestClock::advance(HOUR);
            metrics.render();
        }
    };
    ask("back").to(&app);
    ask("gone").to(&app);
    wait(3);
    ask("back").status(404).to(&app);
    wait(3);
    Scrape::of(&metrics).has(REQUESTS, "model=back", 2).lacks(REQUESTS, "model=gone");
}

#[test]
fn with_a_foreign_recorder_the_budget_is_freed_and_the_series_stay() {
    let exporter = PrometheusBuilder::new().build_recorder();
    let handle = exporter.handle();
    let meter = models(Duration::ZERO).max_label_sets(5).build_with_recorder(exporter).unwrap();
    let app = measured(app(), &meter);
    for model in (0..20).map(|n| format!("m{n}")) {
        ask(&model).to(&app);
        meter.retire("model", [model]).unwrap();
    }
    let scrape = Scrape::parse(handle.render());
    assert_eq!(scrape.has("http_metrics_label_sets", "", 0).values(REQUESTS, "model").len(), 20);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs prometheus on PATH"]
async fn prometheus_sees_a_retired_models_last_requests() {
    let (metrics, app) = build(models(Duration::from_secs(4)), app());
    metrics.declare_series(Method::GET, "/r0", &[200], &[("model", "m")]).unwrap();
    let address = serve(Router::new().route("/metrics", metrics.endpoint())).await;
    let prometheus = Prometheus::start(&scrape_config(address, &["/metrics"], "1s")).await;
    prometheus.until(r#"http_requests_total{model="m"} == 0"#).await;
    for _ in 0..7 {
        ask("m").to(&app);
    }
    metrics.retire("model", ["m"]).unwrap();
    prometheus.until(r#"absent(http_requests_total{model="m"})"#).await;
    // `increase` extrapolates by up to half an interval at the end.
    let increase = prometheus.value(r#"increase(http_requests_total{model="m"}[5m])"#).await;
    assert!((7.0..=10.5).contains(&increase), "{increase}");
}

#[test]
fn a_value_that_was_named_only_beside_a_retired_one_goes_too() {
    let metrics = models(Duration::ZERO).build().unwrap();
    metrics.labels(&[("model", "m"), ("signature", "s")]).unwrap();
    let shown = async |request: RequestMetrics| {
        request.set_signature("s");
        request.labels().iter().next().unwrap().value().to_owned()
    };
    let app = measured(Router::new().route("/", get(shown)), &metrics);
    metrics.retire("model", ["m"]).unwrap();
    metrics.render();
    assert_eq!(call("GET /").to(&app).body(), "_OTHER");
}

#[test]
fn a_streams_two_counters_agree_on_a_route_that_is_retired_under_it() {
    for is_retired_first in [true, false] {
        let builder = Metrics::builder()
            .route_callback(|_| Some("/upstream".into()))
            .allow("route", ["/upstream"])
            .labels_for(tower_meter::names::IN_FLIGHT, ["method"]);
        let rig = Rig::with_endpoint(builder);
        let retire = || rig.meter.retire("route", ["/upstream"]).unwrap();
        let mut stream = rig.start(call("GET /a")).stream(200);
        if is_retired_first {
            retire();
        }
        stream.poll(2);
        retire();
        stream.set_route("/elsewhere");
        stream.end();
        let scrape = rig.scrape();
        for counter in ["http_streams_started_total", "http_streams_ended_total"] {
            scrape.has(counter, "route=/upstream", 1).has(counter, "", 1);
        }
    }
}
