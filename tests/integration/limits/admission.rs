//! Admission of dynamic values, and the budget.

#![cfg(feature = "axum")]

use crate::support::*;
use axum::{Router, extract::Request, routing::get};
use tower_meter::{Metrics, RequestMetrics, Source, names};

/// The signatures that start with `prefix` and have a series.
fn named(metrics: &Metrics, prefix: &str) -> usize {
    let signatures = Scrape::of(metrics).values(REQUESTS, "signature");
    signatures.iter().filter(|signature| signature.starts_with(prefix)).count()
}

/// Sends `prefix0`, `prefix1` and so on to `/r0`, each with this status.
fn send_many(app: &Router, prefix: &str, count: usize, status: u16) {
    for n in 0..count {
        call("GET /r0").signature(format!("{prefix}{n}")).status(status).to(app);
    }
}

#[test]
fn a_value_earns_its_series_by_succeeding() {
    let (metrics, app) = build(Metrics::builder().allow("signature", ["declared"]), routes(2));
    call("GET /r0").signature("declared").status(500).to(&app);
    for status in [401, 404, 204, 404] {
        call("GET /r0").signature("new").status(status).to(&app);
    }
    call("GET /r1").signature("new").status(404).to(&app);
    Scrape::of(&metrics)
        .has(REQUESTS, "signature=declared status=500", 1)
        .has(REQUESTS, "signature=new route=/r0", 2)
        .has(REQUESTS, "signature=new route=/r1", 1)
        .has(REQUESTS, "signature=_OTHER", 2)
        .has(OVERFLOW, "label=signature reason=unproven", 2);
}

#[test]
fn a_value_that_succeeds_on_one_route_keeps_its_name_in_errors_on_the_others() {
    for status in [403, 302, 500] {
        let (metrics, app) = build(Metrics::builder(), routes(2));
        let on_other_route = |n| call("GET /r1").signature(format!("plan{n}")).status(status);
        send_many(&app, "plan", 50, 200);
        (0..50).for_each(|n| drop(on_other_route(n).to(&app)));
        let scrape = Scrape::of(&metrics);
        for family in [REQUESTS, DURATION_COUNT] {
            assert_eq!(scrape.count(family, "route=/r1"), 50);
        }
        scrape.lacks(OVERFLOW, "");
    }
}

#[test]
fn a_value_that_is_rejected_takes_no_place_by_having_succeeded_elsewhere() {
    let (metrics, app) = build(Metrics::builder().max_undeclared_values(20), routes(2));
    let on_other_route = |prefix, count, status| {
        for n in 0..count {
            call("GET /r1").signature(format!("{prefix}{n}")).status(status).to(&app);
        }
    };
    send_many(&app, "elsewhere", 20, 200);
    on_other_route("elsewhere", 20, 403);
    on_other_route("failing", 10, 500);
    on_other_route("real", 20, 200);
    assert_eq!([named(&metrics, "failing"), named(&metrics, "real")], [10, 20]);
    Scrape::of(&metrics).lacks(OVERFLOW, "");

    // Its successes here would now be `_OTHER`, so its errors are too.
    on_other_route("elsewhere", 1, 403);
    Scrape::of(&metrics).has(REQUESTS, "route=/r1 status=403 signature=_OTHER", 1);
}

#[test]
fn a_value_that_has_only_failed_elsewhere_is_not_proven() {
    let (metrics, app) = build(Metrics::builder(), routes(2));
    call("GET /r0").signature("junk").status(500).to(&app);
    call("GET /r1").signature("junk").status(403).to(&app);
    Scrape::of(&metrics).has(REQUESTS, "route=/r1 signature=_OTHER", 1);
}

#[test]
fn a_value_that_has_only_failed_has_its_name() {
    let (metrics, app) = build(Metrics::builder(), routes(1));
    for status in [500, 503, 404] {
        call("GET /r0").signature("score").status(status).to(&app);
    }
    Scrape::of(&metrics)
        .has(REQUESTS, "signature=score", 3)
        .has(DURATION_COUNT, "signature=score", 3)
        .lacks(OVERFLOW, "");
}

#[test]
fn redirects_and_failures_have_ten_places_beside_the_hundred() {
    for (status, expected) in [(302, 10), (500, 10), (404, 0)] {
        let (metrics, app) = build(Metrics::builder(), routes(2));
        send_many(&app, "junk", 100, status);
        send_many(&app, "real", 101, 200);
        assert_eq!([named(&metrics, "junk"), named(&metrics, "real")], [expected, 100]);
        call("GET /r1").signature("elsewhere").status(500).to(&app);
        Scrape::of(&metrics)
            .has(REQUESTS, "signature=elsewhere", 1)
            .has(OVERFLOW, "reason=unproven", 100 - expected as u32)
            .has(names::OVERFLOW_SERVED, "", 1);
    }
}

#[test]
fn a_success_or_allow_frees_an_extra_place() {
    let (metrics, app) = build(Metrics::builder(), routes(1));
    send_many(&app, "early", 10, 500);
    send_many(&app, "late", 5, 500);
    assert_eq!(named(&metrics, "late"), 0);
    call("GET /r0").signature("early0").to(&app);
    send_many(&app, "late", 5, 500);
    assert_eq!(named(&metrics, "late"), 1);
    metrics.allow("signature", ["early1"]).unwrap();
    send_many(&app, "late", 5, 500);
    assert_eq!([named(&metrics, "early"), named(&metrics, "late")], [10, 2]);
}

#[test]
fn values_that_fail_before_they_succeed_use_up_no_room_for_others() {
    let (metrics, app) = build(Metrics::builder(), routes(1));
    for n in 0..100 {
        for status in [500, 503, 200] {
            call("GET /r0").signature(format!("v{n}")).status(status).to(&app);
        }
    }
    Scrape::of(&metrics).lacks(OVERFLOW, "").has("http_metrics_label_sets", "", 300);
}

#[test]
fn a_value_keeps_its_extra_place_until_a_main_one_is_free() {
    let (metrics, app) = build(Metrics::builder().max_undeclared_values(1), routes(1));
    call("GET /r0").signature("first").to(&app);
    send_many(&app, "early", 10, 500);
    send_many(&app, "early", 1, 200);
    send_many(&app, "late", 2, 500);
    Scrape::of(&metrics).has(REQUESTS, "signature=early0", 2).lacks(REQUESTS, "signature=late0");

    metrics.allow("signature", ["first"]).unwrap();
    send_many(&app, "early", 1, 200);
    send_many(&app, "late", 2, 500);
    assert_eq!(named(&metrics, "late"), 1);
}

#[test]
fn a_label_that_takes_no_undeclared_value_has_no_extra_place() {
    for builder in
        [Metrics::builder().strict("signature"), Metrics::builder().max_undeclared_values(0)]
    {
        let (metrics, app) = build(builder, routes(1));
        send_many(&app, "junk", 1, 500);
        Scrape::of(&metrics).has(REQUESTS, "signature=_OTHER", 1);
    }
}

#[test]
fn one_label_can_have_more_or_fewer_places_than_the_others() {
    let builder = Metrics::builder()
        .label("tenant", Source::header("tenant"))
        .label("plan", Source::header("plan"))
        .max_values_for("tenant", 7)
        .max_values_for("tenant", 1_000)
        .max_values_for("plan", 2);
    let (metrics, app) = build(builder, routes(1));
    for n in 0..1_010 {
        let value = format!("v{n}");
        call("GET /r0").header("tenant", &value).header("plan", &value).signature(value).to(&app);
    }
    let scrape = Scrape::of(&metrics);
    for (label, places) in [("tenant", 1_000), ("signature", 100), ("plan", 2)] {
        scrape.has(REQUESTS, &format!("{label}=_OTHER"), 1_010 - places);
    }
    let outside = |n| format!("{:?}", metrics.labels(&[("tenant", &format!("v{n}"))]).unwrap());
    assert!((0..1_000).all(|n| outside(n).contains(&format!("v{n}"))));
}

#[test]
fn the_routes_can_have_their_own_number_of_places() {
    let builder = Metrics::builder().route_callback(|request| Some(request.uri.path().into()));
    let (metrics, app) =
        build(builder.max_values_for("route", 1), Router::new().fallback(obedient));
    call("GET /a").to(&app);
    call("GET /b").to(&app);
    assert_eq!(Scrape::of(&metrics).values(REQUESTS, "route"), ["/a", "_OTHER"]);
}

#[test]
fn a_bad_number_of_places_is_refused_with_its_cause() {
    let builder = Metrics::builder;
    for (builder, value, cause) in [
        (builder().max_values_for("tenant", 5), "tenant", "signature"),
        (builder().max_values_for("status", 5), "status", "signature"),
        (builder().max_values_for("signature", 0), "0", "`strict`"),
        (builder().max_values_for("signature", 10_000_001), "10000001", "at most"),
        (builder().strict("signature").max_values_for("signature", 5), "signature", "`strict`"),
    ] {
        let error = builder.build().unwrap_err().to_string();
        assert!(error.contains(value) && error.contains(cause), "{error}");
    }
}

#[test]
fn each_of_sixteen_dynamic_labels_is_judged_apart() {
    let names = Vec::from_iter((1..16).map(|n| format!("l{n}")));
    let add = |builder: tower_meter::MetricsBuilder, name: &String| {
        builder.label(name, Source::query_param(name))
    };
    let (metrics, app) = build(names.iter().fold(Metrics::builder(), add), routes(1));
    for name in &names {
        for (value, status) in [("junk", 404), ("%0A", 404), ("real", 200), ("real", 404)] {
            call(&format!("GET /r0?{name}={value}")).status(status).to(&app);
        }
    }
    let scrape = Scrape::of(&metrics);
    for name in &names {
        scrape.has(REQUESTS, &format!("{name}=real"), 2);
        for reason in ["unproven", "invalid"] {
            scrape.has(OVERFLOW, &format!("label={name} reason={reason}"), 1);
        }
    }
}

#[test]
fn a_callbacks_routes_have_extra_places_too() {
    let builder = Metrics::builder().route_callback(|request| Some(request.uri.path().into()));
    let (metrics, app) = build(builder.max_undeclared_values(1), Router::new().fallback(obedient));
    for n in 0..50 {
        call(&format!("GET /down{n}")).status(502).to(&app);
    }
    call("GET /up").to(&app);
    Scrape::of(&metrics).has(REQUESTS, "route=/down9", 1).has(REQUESTS, "route=_OTHER", 40).has(
        REQUESTS,
        "route=/up",
        1,
    );
}

#[test]
fn junk_in_extra_places_leaves_the_apps_metrics_their_real_values() {
    let show_labels = async |handle: RequestMetrics, request: Request| {
        let labels = handle.labels();
        let values = Vec::from_iter(labels.iter().map(|label| label.value()));
        (request.extensions().get::<axum::http::StatusCode>().copied().unwrap(), values.join(" "))
    };
    let builder = Metrics::builder()
        .max_label_sets(60)
        .labels_for(names::REQUESTS, ["route"])
        .labels_for(names::DURATION, ["route"])
        .label("signature", Source::header("signature"))
        .label("tenant", Source::header("tenant"));
    let (_metrics, app) = build(builder, Router::new().route("/", get(show_labels)));
    let shown = |signature: &str, tenant: &str, status| {
        let request = call("GET /").header("signature", signature).header("tenant", tenant);
        request.status(status).to(&app).into_body()
    };
    shown("score", "", 500);
    assert_eq!(shown("score", "", 500), "score ");
    shown("rank", "acme", 200);
    for n in 0..200 {
        shown(&format!("junk{}", n % 10), &format!("junk{}", n / 10 % 10), 302);
    }
    assert_eq!(shown("rank", "junk9", 302), "rank _OTHER");
    assert_eq!(shown("rank", "", 404), "rank ");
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
    let invalid = ["a\nb", "a\0", "a\u{85}", "_OTHER"];
    for signature in kept.iter().chain(&invalid).chain(&[&*too_long, &*huge]) {
        call("GET /r0").signature(*signature).to(&app);
    }
    let scrape = Scrape::of(&metrics);
    assert_eq!(
        scrape.values(REQUESTS, "signature"),
        ["_OTHER", kept[0], kept[1], kept[3], kept[2]]
    );
    scrape.has(OVERFLOW, "reason=invalid", 4).has(OVERFLOW, "reason=too_long", 2);
    assert!(scrape.text.len() < 20_000);
}

#[test]
fn a_full_budget_folds_labels_but_keeps_the_status() {
    let (metrics, app) = build(Metrics::builder().max_label_sets(10), routes(11));
    for n in 0..10 {
        call(&format!("GET /r{n}")).to(&app);
    }
    Scrape::of(&metrics).lacks(OVERFLOW, "");
    call("GET /r10").status(404).to(&app);
    call("GET /r10").status(500).to(&app);
    call("GET /r0").to(&app);
    Scrape::of(&metrics)
        .has(REQUESTS, "route=/r10 method=GET signature=", 2)
        .has(DURATION_COUNT, "status=404 route=_OTHER method=_OTHER signature=", 1)
        .has(DURATION_COUNT, "status=500 route=/r10 method=_OTHER signature=", 1)
        .has(REQUESTS, "route=/r0", 2)
        .has(OVERFLOW, "label=route reason=budget", 1)
        .has(OVERFLOW, "label=method reason=budget", 2)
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
