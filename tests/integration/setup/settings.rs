//! Names, buckets, declared series, and the errors for bad settings.

#![cfg(all(feature = "axum", feature = "templates"))]

use std::time::Duration;

use crate::support::*;
use axum::http::Method;
use tower_meter::{
    DEFAULT_BUCKETS, Metrics, Source,
    metrics::{histogram, with_local_recorder},
    names,
};

fn bounds(scrape: &Scrape, histogram: &str) -> Vec<f64> {
    let mut bounds: Vec<f64> = scrape
        .values(&format!("{histogram}_bucket"), "le")
        .iter()
        .map(|le| le.parse().unwrap())
        .collect();
    bounds.sort_by(f64::total_cmp);
    assert_eq!(bounds.pop(), Some(f64::INFINITY));
    bounds
}

#[test]
fn by_default_a_line_has_three_labels_and_there_is_help_for_every_family() {
    let (metrics, app) = build(Metrics::builder(), routes(1));
    call("GET /r0").to(&app);
    let scrape = Scrape::of(&metrics);
    assert!(
        scrape
            .text
            .contains("http_requests_total{method=\"GET\",route=\"/r0\",status=\"200\"} 1\n")
    );
    assert!(scrape.text.contains("http_metrics_label_sets_limit 5000\n"));
    assert_eq!(scrape.text.matches("# HELP ").count(), scrape.text.matches("# TYPE ").count());
    let buckets = bounds(&scrape, names::DURATION);
    assert_eq!(buckets, DEFAULT_BUCKETS);
    assert!(buckets.starts_with(&[0.0001, 0.00025, 0.0005, 0.001]) && buckets.ends_with(&[600.0]));
    assert!(
        [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0]
            .iter()
            .all(|usual| buckets.contains(usual))
    );
}

#[test]
fn quick_handlers_are_told_apart() {
    let _clock = TestClock::stop();
    let rig = Rig::with_endpoint(Metrics::builder());
    for (line, microseconds) in [("GET /a", 50), ("GET /b", 600)] {
        let request = rig.start(call(line));
        TestClock::advance(Duration::from_micros(microseconds));
        request.end(200);
    }
    let scrape = rig.scrape();
    for histogram in [names::DURATION, names::FIRST_BYTE] {
        let buckets = format!("{histogram}_bucket");
        scrape.has(&buckets, "route=/a le=0.0001", 1);
        scrape.has(&buckets, "route=/b le=0.0005", 0).has(&buckets, "route=/b le=0.001", 1);
    }
}

#[test]
fn a_label_that_either_of_two_names_could_mean_is_an_error() {
    let builder = Metrics::builder().label("rpc", Source::header("rpc"));
    let ambiguous = builder.rename_label("rpc", "method").labels_for(REQUESTS, ["method", "route"]);
    for builder in [ambiguous.clone(), ambiguous.rename_label("method", "verb")] {
        let message = refusal(builder);
        assert!(message.contains(r#""method""#) && message.contains(r#""rpc""#), "{message}");
    }
}

#[test]
fn a_metric_that_may_never_be_used_leaves_a_labels_name_to_the_app() {
    let builder = Metrics::builder()
        .label("rpc", Source::header("rpc"))
        .rename_label("rpc", "method")
        .labels_for(REQUESTS, ["rpc", "route"]);
    assert!(refusal(builder.clone()).contains(names::DURATION));
    let others = [names::DURATION, names::FIRST_BYTE, INCOMPLETE];
    let builder = others.into_iter().fold(builder, |builder, metric| builder.disable(metric));
    for rig in Rig::both(builder.clone()) {
        let stream = rig.start(call("GET /a").header("rpc", "Predict")).stream(200);
        stream.mark_tokens(3);
        stream.end();
        let scrape = rig.scrape();
        scrape.has(REQUESTS, "method=Predict", 1).has(names::OUTPUT_TOKENS, "method=Predict", 3);
    }
}

#[test]
fn a_setter_takes_a_metrics_own_name_before_the_one_that_another_was_given() {
    let builder = Metrics::builder()
        .rename_metric(REQUESTS, "ended_total")
        .rename_metric(IN_FLIGHT, REQUESTS)
        .disable(REQUESTS);
    let (metrics, app) = build(builder, routes(1));
    call("GET /r0").to(&app);
    Scrape::of(&metrics).lacks("ended_total", "").has(REQUESTS, "route=/r0", 0);
}

#[test]
fn the_apps_recorder_gets_no_histogram_whose_lines_it_would_misname() {
    for name in ["retry_count", "discount", "checksum", "token_bucket"] {
        let builder = Metrics::builder().request_histogram(name, "", [1.0]);
        let error = builder.clone().build_with_global_recorder().unwrap_err();
        names_value_and_cause(error, name, "cannot end in");

        let rig = Rig::with_endpoint(builder.clone());
        let request = rig.start(call("GET /a"));
        request.observe(name, 3.0);
        request.end(200);
        rig.scrape().has(&format!("{name}_count"), "", 1).has(&format!("{name}_sum"), "", 3);
        builder.rename_metric(name, "retries").build_with_global_recorder().unwrap();
    }
}

#[test]
fn two_builds_count_independently() {
    let [(first, one), (second, other)] = [(); 2].map(|()| build(Metrics::builder(), routes(1)));
    for _ in 0..100 {
        call("GET /r0").signature("a").to(&one);
        call("GET /r0").to(&other);
        call("GET /r0").to(&other);
    }
    Scrape::of(&first).has(REQUESTS, "", 100).has(REQUESTS, "signature=a", 100);
    Scrape::of(&second).has(REQUESTS, "", 200).has(REQUESTS, "signature=", 200);
}

#[test]
fn prefixed_and_renamed_histograms_keep_their_buckets() {
    for prefix in ["shop", "shop_"] {
        let (metrics, app) = build(Metrics::builder().prefix(prefix), routes(1));
        call("GET /r0").to(&app);
        let scrape = Scrape::of(&metrics);
        assert_eq!(bounds(&scrape, "shop_http_request_duration_seconds"), DEFAULT_BUCKETS);
        assert!(scrape.samples.keys().all(|(name, _)| name.starts_with("shop_http_")));
    }
    for either_name in [names::DURATION, "latency"] {
        let builder = Metrics::builder()
            .prefix("shop")
            .buckets_for(either_name, [0.5, 2.0])
            .rename_metric(names::DURATION, "latency");
        let (metrics, app) = build(builder, routes(1));
        call("GET /r0").to(&app);
        assert_eq!(bounds(&Scrape::of(&metrics), "latency"), [0.5, 2.0]);
    }
}

#[test]
fn a_renamed_label_is_renamed_everywhere() {
    let builder = Metrics::builder()
        .rename_label("route", "path")
        .rename_label("signature", "op")
        .default_label("route", "free now")
        .strict("signature")
        .allow("signature", ["s"]);
    let (metrics, app) = build(builder, routes(1));
    call("GET /r0").signature("s").to(&app);
    call("GET /r0").signature("junk").to(&app);
    Scrape::of(&metrics)
        .has(REQUESTS, "path=/r0 op=s", 1)
        .has(IN_FLIGHT, "path=/r0", 0)
        .has(OVERFLOW, "label=op", 1);
    assert_eq!(metrics.labels(&[("signature", "s")]).unwrap().iter().next().unwrap().key(), "op");
}

#[test]
fn the_apps_histograms_have_buckets_unless_it_asks_otherwise() {
    let metrics = Metrics::builder()
        .default_label("service", "a")
        .buckets([1.0, 2.0, f64::INFINITY])
        .buckets_for("batch.size", [8.0, 64.0])
        .quantiles_for("wait_seconds", [0.99, 0.5])
        .build()
        .unwrap();
    with_local_recorder(&metrics.recorder(), || {
        for name in ["work_seconds", "batch.size", "wait_seconds"] {
            histogram!(name).record(1.5);
        }
    });
    let scrape = Scrape::of(&metrics);
    assert_eq!(bounds(&scrape, "work_seconds"), [1.0, 2.0]);
    assert_eq!(bounds(&scrape, "batch_size"), [8.0, 64.0]);
    assert_eq!(scrape.values("wait_seconds", "quantile"), ["0.5", "0.99"]);
    assert!((scrape.sum("wait_seconds", "quantile=0.5 service=a") - 1.5).abs() < 0.01);
    assert!(scrape.text.contains("# TYPE wait_seconds summary"));
}

#[test]
fn a_declared_series_is_at_zero_before_its_first_request() {
    let (metrics, app) = build(Metrics::builder(), routes(1));
    metrics.declare_series(Method::GET, "/r0", &[200, 500], &[("signature", "s")]).unwrap();
    let series = "method=GET route=/r0 status=500 signature=s";
    Scrape::of(&metrics).has(REQUESTS, series, 0).has(INCOMPLETE, series, 0).has(
        "http_request_duration_seconds_count",
        series,
        0,
    );
    call("GET /r0").signature("s").status(500).to(&app);
    Scrape::of(&metrics).has(REQUESTS, series, 1).has("http_metrics_label_sets", "", 2);
}

#[track_caller]
fn names_value_and_cause(error: tower_meter::BuildError, value: &str, cause: &str) {
    let message = error.to_string();
    assert!(message.contains(value) && message.contains(cause), "{message}");
}

#[test]
#[rustfmt::skip]
fn bad_settings_name_the_value_and_the_cause() {
    let b = Metrics::builder;
    let header = || Source::header("x");
    let cases = [
        (b().default_label("model-id", "x"), "model-id", "ASCII letters"),
        (b().default_label("", "x"), "\"\"", "ASCII letters"),
        (b().default_label("1st", "x"), "1st", "digit"),
        (b().default_label("__x", "x"), "__x", "Prometheus reserves"),
        (b().default_label("le", "x"), "le", "Prometheus reserves"),
        (b().default_label("route", "x"), "route", "reserved"),
        (b().default_label("reason", "x"), "reason", "reserved"),
        (b().default_label("model", "x").label("model", header()), "model", "reserved"),
        (b().label("status", header()), "status", "reserved"),
        (b().label("a b", header()), "a b", "ASCII letters"),
        ((0..16).fold(b(), |b, n| b.label(format!("l{n}"), header())), "l15", "16 dynamic labels"),
        (b().quantiles_for(names::CLIENT_DURATION, [0.5]), names::CLIENT_DURATION, "never quantiles"),
        (b().buckets_for(names::OUTCOMES, [1.0]), names::OUTCOMES, "not a histogram"),
        (b().keep_off_histograms("tenant"), "tenant", "add it with `label`"),
        (b().label("reason", header()), "reason", names::INCOMPLETE),
        (b().label("t", Source::header("x tenant")), "x tenant", "header name"),
        (b().label("t", header().on_routes(["r0"])), "r0", "starts with `/`"),
        (b().label("t", header().on_routes([""; 0])), "\"t\"", "no route"),
        (b().label("t", header().default_value("a\n")), "a\\n", "control character"),
        (b().label("t", Source::path_param("{id}")), "{id}", "without braces"),
        (b().label("t", Source::path_param("id").on_routes(["/u/{user}"])), "/u/{user}", "no parameter"),
        (b().label("t", header().default_value("d")).label("t", header()), "\"t\"", "never be read"),
        (b().allow("model", ["m"]), "model", "add it with `label`"),
        (b().strict("sigature"), "sigature", "\"signature\""),
        (b().allow("signature", ["a\tb"]), r"a\tb", "control character"),
        (b().allow("signature", ["_OTHER"]), "_OTHER", "placeholder"),
        (b().allow("signature", ["long"]).max_value_bytes(3), "long", "max_value_bytes (3)"),
        (b().buckets([]), "[]", "at least one"),
        (b().buckets([2.0, 1.0]), "[2.0, 1.0]", "1 follows 2"),
        (b().buckets([1.0, 1.0]), "[1.0, 1.0]", "must increase"),
        (b().buckets_for("x", [f64::NAN]), "NaN", "finite"),
        (b().buckets_for(names::REQUESTS, [1.0]), names::REQUESTS, "not a histogram"),
        (b().quantiles_for(names::DURATION, [0.5]), names::DURATION, "never quantiles"),
        (b().quantiles_for("x", [99.0]), "99", "from 0 to 1"),
        (b().max_label_sets(0), "max_label_sets", "at least 1"),
        (b().max_label_sets(usize::MAX), "max_label_sets", "at most"),
        (b().max_value_bytes(0), "max_value_bytes", "at least 1"),
        (b().prefix("my-app"), "my-app", "ASCII letters"),
        (b().rename_metric("requests", "x"), "requests", names::REQUESTS),
        (b().rename_metric(names::REQUESTS, "a.b"), "a.b", "ASCII letters"),
        (b().rename_metric(names::REQUESTS, names::IN_FLIGHT), names::IN_FLIGHT, "both"),
        (b().rename_metric(names::REQUESTS, "http_request_duration_seconds_count"), "_count", "both"),
        (b().rename_metric(names::DURATION, "latency_sum"), "latency_sum", "cannot end in"),
        (b().rename_label("path", "x"), "path", "\"route\""),
        (b().rename_label("route", "method"), "method", "reserved"),
        (b().route_templates(["users"]), "users", "starts with `/`"),
        (b().route_templates(["/u/:id"]), "/u/:id", "{name}"),
        (b().route_templates(["/u/{id"]), "/u/{id", "braces"),
        (b().route_templates(["/u/{a}", "/u/{b}"]), "/u/{b}", "/u/{a}"),
        (b().route_templates(["/{*rest}/x"]), "/{*rest}/x", "end"),
        (b().exclude_route("/health "), "/health ", "white space"),
        (b().exclude_route("/health?x=1"), "/health?x=1", "query"),
    ];
    for (builder, value, cause) in cases {
        names_value_and_cause(builder.clone().build().expect_err(value), value, cause);
        names_value_and_cause(builder.build_with_global_recorder().expect_err(value), value, cause);
    }
}

#[test]
fn quantiles_need_our_own_recorder() {
    let builder = Metrics::builder().quantiles_for("wait", [0.5]);
    names_value_and_cause(
        builder.build_with_global_recorder().unwrap_err(),
        "wait",
        "own recorder",
    );
}

#[test]
#[rustfmt::skip]
fn bad_declarations_name_the_value_and_the_cause() {
    let metrics = Metrics::builder().max_label_sets(2).build().unwrap();
    let cases = [
        (metrics.allow("model", ["m"]), "model", "dynamic labels"),
        (metrics.labels(&[("model", "m")]).map(drop), "model", "dynamic labels"),
        (metrics.declare_series("GETT".parse().unwrap(), "/", &[200], &[]), "GETT", "standard"),
        (metrics.declare_series(Method::GET, "r0", &[200], &[]), "r0", "starts with"),
        (metrics.declare_series(Method::GET, "/", &[42], &[]), "42", "100 to 999"),
        (metrics.declare_series(Method::GET, "/", &[200], &[("x", "y")]), "\"x\"", "dynamic labels"),
        (metrics.declare_series(Method::GET, "/", &[200, 404, 500], &[]), "GET / 500", "max_label_sets (2)"),
    ];
    for (result, value, cause) in cases {
        names_value_and_cause(result.expect_err(value), value, cause);
    }
}
