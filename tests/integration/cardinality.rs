//! Admission of dynamic values, and the budget.

#![cfg(feature = "axum")]

use crate::support::*;
use tower_meter::{Metrics, Source};

#[test]
fn a_value_earns_its_series_by_succeeding() {
    let (metrics, app) = build(Metrics::builder().allow("signature", ["declared"]), routes(2));
    call("GET /r0").signature("declared").status(500).to(&app);
    for status in [500, 404, 302, 404] {
        call("GET /r0").signature("new").status(status).to(&app);
    }
    call("GET /r1").signature("new").status(404).to(&app);
    Scrape::of(&metrics)
        .has(REQUESTS, "signature=declared status=500", 1)
        .has(REQUESTS, "signature=new route=/r0", 2)
        .has(REQUESTS, "signature=_OTHER", 3)
        .has(OVERFLOW, "label=signature reason=unproven", 3);
}

#[test]
fn a_label_with_no_value_is_left_out_of_the_line() {
    for rig in Rig::both(Metrics::builder().label("model", Source::header("model"))) {
        rig.start(call("GET /a")).end(200);
        rig.start(call("GET /a").header("model", "m")).end(200);
        let text = rig.scrape().text;
        assert!(text.contains(r#"http_requests_total{method="GET",route="/a",status="200"} 1"#));
        assert!(text.contains(r#"route="/a",status="200",model="m"} 1"#));
        assert!(!text.contains(r#"="""#), "{text}");
    }
}

#[test]
fn to_value_an_empty_label_is_an_absent_one() {
    let (metrics, app) = build(Metrics::builder(), routes(1));
    call("GET /r0").to(&app);
    call("GET /r0").signature("s").to(&app);
    assert_eq!(metrics.value(REQUESTS, &[("signature", "")]), 1.0);
}

#[test]
fn rejected_junk_leaves_room_for_a_real_value() {
    let (metrics, app) =
        build(Metrics::builder().label("model", Source::header("model")), routes(1));
    for n in 0..10_000 {
        call("POST /r0").header("model", format!("junk{n}")).status(404).to(&app);
    }
    call("POST /r0").header("model", "real").to(&app);
    Scrape::of(&metrics).has(REQUESTS, "model=real", 1).has(REQUESTS, "model=_OTHER", 10_000);
}

#[test]
fn each_route_admits_a_hundred_values_and_never_recycles_them() {
    let (metrics, app) = build(Metrics::builder(), routes(2));
    for n in (0..300).chain([0]) {
        call("GET /r0").signature(format!("v{n}")).to(&app);
    }
    call("GET /r1").signature("v299").to(&app);
    metrics.allow("signature", ["v298"]).unwrap();
    call("GET /r0").signature("v298").to(&app);
    let scrape = Scrape::of(&metrics);
    assert_eq!(scrape.count(REQUESTS, "route=/r0"), 102);
    scrape
        .has(REQUESTS, "signature=v0", 2)
        .has(REQUESTS, "signature=v298", 1)
        .has(REQUESTS, "signature=v299 route=/r1", 1)
        .has(OVERFLOW, "label=signature reason=value_limit", 200);
}

#[test]
fn a_strict_label_has_only_declared_values() {
    let (metrics, app) = build(Metrics::builder().strict("signature"), routes(1));
    call("GET /r0").signature("late").to(&app);
    metrics.allow("signature", ["late"]).unwrap();
    call("GET /r0").signature("late").to(&app);
    call("GET /r0").to(&app);
    let scrape = Scrape::of(&metrics);
    assert_eq!(scrape.values(REQUESTS, "signature"), ["", "_OTHER", "late"]);
    scrape.has(OVERFLOW, "reason=undeclared", 1);
}

#[test]
fn hostile_values_give_a_small_valid_scrape() {
    let (metrics, app) = build(Metrics::builder(), routes(1));
    let (longest, too_long, huge) = ("é".repeat(64), "x".repeat(129), "x".repeat(1 << 20));
    let kept = [r#"a""#, r#"a"} 1"#, "模型 v2", &longest];
    let invalid = [r#"a\""#, r"a\b", r"a\\b", "a\nb", "a\0", "a\u{85}", "_OTHER"];
    for signature in kept.iter().chain(&invalid).chain(&[&*too_long, &*huge]) {
        call("GET /r0").signature(*signature).to(&app);
    }
    let scrape = Scrape::of(&metrics);
    assert_eq!(
        scrape.values(REQUESTS, "signature"),
        ["_OTHER", kept[0], kept[1], kept[3], kept[2]]
    );
    scrape.has(OVERFLOW, "reason=invalid", 7).has(OVERFLOW, "reason=too_long", 2);
    assert!(scrape.text.len() < 20_000);
}

#[test]
fn a_full_budget_folds_labels_but_keeps_the_status() {
    let (metrics, app) = build(Metrics::builder().max_label_sets(10), routes(11));
    for n in 0..10 {
        call(&format!("GET /r{n}")).to(&app);
    }
    Scrape::of(&metrics).lacks(OVERFLOW, "");
    call("GET /r10").status(500).to(&app);
    call("GET /r0").to(&app);
    Scrape::of(&metrics)
        .has(REQUESTS, "status=500 route=/r10 method=GET signature=", 1)
        .has(DURATION_COUNT, "status=500 route=_OTHER method=_OTHER signature=", 1)
        .has(REQUESTS, "route=/r0", 2)
        .has(OVERFLOW, "label=route reason=budget", 1)
        .has(OVERFLOW, "label=method reason=budget", 1)
        .has("http_metrics_label_sets", "", 10)
        .has("http_metrics_label_sets_limit", "", 10);
}

#[test]
fn values_are_folded_before_the_route() {
    let (metrics, app) = build(Metrics::builder().max_label_sets(20), routes(1));
    for n in 0..50 {
        call("GET /r0").signature(format!("v{n}")).to(&app);
    }
    Scrape::of(&metrics)
        .has(REQUESTS, "route=/r0 method=GET", 50)
        .has(OVERFLOW, "label=signature reason=budget", 46)
        .lacks(OVERFLOW, "label=route");
}

#[test]
fn a_flood_of_rejections_leaves_room_for_errors_and_new_values() {
    let (metrics, app) = build(Metrics::builder().max_label_sets(40), routes(50));
    for n in 0..50 {
        for status in 400..420 {
            call(&format!("GET /r{n}")).status(status).to(&app);
        }
    }
    call("GET /r49").status(503).to(&app);
    call("GET /r49").signature("new").to(&app);
    Scrape::of(&metrics).has(REQUESTS, "route=/r49 status=503", 1).has(
        REQUESTS,
        "route=/r49 signature=new",
        1,
    );
}
