//! What real traffic keeps after floods, at the default limits.

#![cfg(feature = "axum")]

use super::guarantees::formula;
use crate::support::*;
use axum::{Router, routing::any};
use tower_meter::{Metrics, MetricsBuilder, Source, names};

const METHODS: [&str; 10] =
    ["GET", "POST", "PUT", "DELETE", "PATCH", "HEAD", "OPTIONS", "CONNECT", "TRACE", "QUERY"];

/// One bucket keeps the scrapes short. The budgets count label sets, whatever their buckets.
fn models(count: usize) -> MetricsBuilder {
    Metrics::builder()
        .buckets([1.0])
        .label("model", Source::header("model"))
        .label("tenant", Source::header("tenant"))
        .allow("model", (0..count).map(|n| format!("m{n}")))
}

fn flood(app: &Router, routes: usize, statuses: &[u16]) {
    for route in 0..routes {
        for method in METHODS {
            for status in statuses {
                call(&format!("{method} /r{route}")).status(*status).to(app);
            }
        }
    }
}

#[test]
fn a_served_request_keeps_every_label_on_the_counters_when_it_fails() {
    for statuses in [&[401][..], &[302], &[101, 304, 401, 404, 429, 503]] {
        let (metrics, app) = build(models(1), routes(100));
        let real = || call("POST /r7").header("model", "m0").header("tenant", "acme");
        real().to(&app);
        flood(&app, 100, statuses);
        real().status(429).to(&app);
        real().header("model", "m0").status(500).to(&app);
        let scrape = Scrape::of(&metrics);
        for status in [429, 500] {
            let labels = format!("method=POST route=/r7 status={status} model=m0 tenant=acme");
            scrape.has(REQUESTS, &labels, 1);
        }
    }
}

#[test]
fn an_error_with_an_unproven_tenant_keeps_its_served_model() {
    let (metrics, app) = build(models(1), routes(100));
    call("POST /r7").header("model", "m0").header("tenant", "acme").to(&app);
    flood(&app, 100, &[400, 401, 403, 404, 405]);
    call("POST /r7").header("model", "m0").header("tenant", "new").status(429).to(&app);
    Scrape::of(&metrics).has(REQUESTS, "method=POST status=429 model=m0 tenant=_OTHER", 1);
}

#[test]
fn junk_in_extra_places_takes_no_room_from_successes_or_their_errors() {
    for status in [302, 500] {
        let (metrics, app) = build(models(0), routes(20));
        let real = |status| call("POST /r7").header("model", "real").status(status);
        real(200).to(&app);
        for n in 0..4_000 {
            call(&format!("POST /r{}", n % 20))
                .header("model", format!("junk{}", n / 20 % 20))
                .header("tenant", format!("junk{}", n / 400))
                .status(status)
                .to(&app);
        }
        real(429).to(&app);
        real(503).header("tenant", "junk0").to(&app);
        call("POST /r7").header("model", "new").to(&app);
        let scrape = Scrape::of(&metrics);
        scrape.has(REQUESTS, "model=real", 3).lacks(REQUESTS, "method=_OTHER");
        for labels in ["model=real status=429", "model=new", "route=/r7 status=503"] {
            scrape.has(REQUESTS, labels, 1).has(DURATION_COUNT, labels, 1);
        }
        scrape.lacks(names::OVERFLOW_SERVED, "").has(names::SHARE_FULL, "reason=error_share", 1);
    }
}

#[test]
fn a_304_with_declared_values_keeps_its_labels_after_a_flood() {
    let (metrics, app) = build(models(1), routes(100));
    flood(&app, 100, &[400, 401, 403, 404, 405]);
    call("GET /r7").header("model", "m0").status(304).to(&app);
    let labels = "method=GET route=/r7 status=304 model=m0";
    Scrape::of(&metrics).has(REQUESTS, labels, 1).has(DURATION_COUNT, labels, 1);
}

#[test]
fn a_value_that_has_only_failed_has_its_name_after_a_flood_of_rejections() {
    let (metrics, app) = build(models(0), routes(100));
    flood(&app, 100, &[400, 401, 403, 404, 405]);
    call("POST /r7").header("model", "down").status(500).to(&app);
    Scrape::of(&metrics).has(REQUESTS, "model=down", 1).has(DURATION_COUNT, "model=down", 1);
}

#[test]
fn no_flood_takes_the_route_from_the_counters_and_own_traffic_still_fits() {
    let (metrics, app) = build(models(2), routes(1_000));
    flood(&app, 1_000, &[302, 401]);
    for route in 0..1_000 {
        call(&format!("GET /r{route}")).status(500).to(&app);
        for model in ["m0", "m1"] {
            call(&format!("GET /r{route}")).header("model", model).to(&app);
        }
    }
    let scrape = Scrape::of(&metrics);
    scrape.lacks(REQUESTS, "route=_OTHER").lacks(IN_FLIGHT, "route=_OTHER");
    assert_eq!(scrape.count(REQUESTS, "status=500"), 1_000);
    for family in [REQUESTS, DURATION_COUNT] {
        assert_eq!(scrape.count(family, "status=200 method=GET tenant="), 2_000);
        scrape.has(family, "status=302", 10_000).has(family, "status=500", 1_000);
    }
}

#[test]
fn the_reserve_holds_twenty_statuses_on_each_route_with_values_and_without() {
    let (metrics, app) = build(models(0).disable(names::DURATION), routes(1_000));
    flood(&app, 1_000, &[400]);
    for (route, status) in
        (0..1_000).flat_map(|route| (400..420).map(move |status| (route, status)))
    {
        for model in ["", "junk"] {
            call(&format!("PUT /r{route}")).header("model", model).status(status).to(&app);
        }
    }
    let text = metrics.render();
    assert!(text.matches("status=").count() > 40_000 && !text.contains(r#"route="_OTHER""#));
}

#[test]
fn each_counter_keeps_its_routes_when_every_client_leaves_without_reading() {
    let unread = async |request: axum::extract::Request| (obedient(request).await.0, "unread");
    let app = (0..1_000).fold(Router::new(), |app, n| app.route(&format!("/r{n}"), any(unread)));
    let (metrics, app) = build(models(0).disable(names::DURATION), app);
    for (route, status) in
        (0..1_000).flat_map(|route| (400..420).map(move |status| (route, status)))
    {
        for model in ["", "junk"] {
            drop(call(&format!("PUT /r{route}")).header("model", model).status(status).open(&app));
        }
    }
    let text = metrics.render();
    assert_eq!(text.matches(r#"reason="cancelled""#).count(), 40_000);
    assert!(!text.contains(r#"route="_OTHER""#));
}

#[test]
fn after_a_flood_of_rejections_failures_keep_their_routes_on_the_histogram() {
    let builder = || models(5);
    let exporter = metrics_exporter_prometheus::PrometheusBuilder::new();
    let exporter = exporter.set_buckets(&[1.0]).unwrap().build_recorder();
    let (foreign, metrics) = (exporter.handle(), builder().build().unwrap());
    let meter = builder().build_with_recorder(exporter).unwrap();
    for app in [measured(routes(700), &metrics), measured(routes(700), &meter)] {
        flood(&app, 700, &[401]);
        for n in 0..3_500 {
            let request = call(&format!("GET /r{}", n / 5)).status(503);
            request.header("model", format!("m{}", n % 5)).to(&app);
        }
    }
    for scrape in [Scrape::of(&metrics), Scrape::parse(foreign.render())] {
        scrape.has(DURATION_COUNT, "status=503", 3_500);
        scrape.lacks(DURATION_COUNT, "status=503 route=_OTHER");
    }
}

#[test]
fn errors_for_many_models_leave_room_for_one_with_none() {
    let (metrics, app) = build(models(1_251), routes(1));
    for n in 0..1_251 {
        let status = if n < 800 { 400 } else { 500 };
        call("POST /r0").header("model", format!("m{n}")).status(status).to(&app);
    }
    call("POST /r0").status(500).to(&app);
    let scrape = Scrape::of(&metrics);
    scrape.has(REQUESTS, "method=POST route=/r0 status=500 model=", 1);
    scrape.has(DURATION_COUNT, "route=/r0 status=500 model=", 1);
}

#[test]
fn undeclared_values_fold_before_declared_ones() {
    for limit in [100, 300] {
        let (metrics, app) = build(models(1).max_undeclared_values(limit), routes(10));
        for n in 0..3_000 {
            let tenant = format!("t{}", n / 10);
            call(&format!("POST /r{}", n % 10))
                .header("model", "m0")
                .header("tenant", tenant)
                .to(&app);
        }
        let scrape = Scrape::of(&metrics);
        scrape.has(REQUESTS, "model=m0", 3_000).has(DURATION_COUNT, "model=m0", 3_000);
        assert_eq!(scrape.values(OVERFLOW, "label"), ["tenant"]);
        scrape.has(names::OVERFLOW_SERVED, "label=tenant", 2_000);
    }
}

#[test]
fn junk_that_succeeds_leaves_room_on_another_route() {
    for open in [1, 50] {
        let (metrics, app) = build(models(0), routes(51));
        for n in 0..5_000 {
            let junk = call(&format!("POST /r{}", n / (5_000 / open)));
            let (model, tenant) = (format!("j{}", n % 100), format!("t{}", n / 100 % 50));
            junk.header("model", model).header("tenant", tenant).to(&app);
        }
        call("POST /r50").header("model", "real").to(&app);
        let scrape = Scrape::of(&metrics);
        assert!(scrape.sum(REQUESTS, "model=_OTHER") > 0.0);
        scrape.has(REQUESTS, "model=real", 1).has(DURATION_COUNT, "model=real", 1);
    }
}

#[test]
fn a_flood_leaves_a_served_model_its_name_in_flight() {
    let builder = models(30).max_label_sets(50).labels_for(names::IN_FLIGHT, ["route", "model"]);
    let hang = |request: axum::extract::Request| async move {
        if request.uri().query().is_some() { scripted(&[Act::Hang]) } else { Default::default() }
    };
    let (metrics, app) = build(builder, routes(10).route("/", any(hang)));
    for n in 0..300 {
        call(&format!("GET /r{}", n % 10))
            .header("model", format!("m{}", n / 10))
            .status(401)
            .to(&app);
    }
    let first = call("GET /?hang").header("model", "m0").open(&app);
    Scrape::of(&metrics).has(IN_FLIGHT, "route=/ model=_OTHER", 1);
    drop(first);
    let _open = call("GET /?hang").header("model", "m0").open(&app);
    Scrape::of(&metrics).has(IN_FLIGHT, "route=/ model=m0", 1);
}

#[test]
fn a_new_model_is_in_flight_by_name_beside_thousands_that_were_rejected() {
    let builder = models(101).labels_for(names::IN_FLIGHT, ["route", "model"]);
    let (metrics, app) =
        build(builder, routes(30).route("/", any(async || scripted(&[Act::Hang]))));
    for n in 0..3_000 {
        call(&format!("GET /r{}", n % 30))
            .header("model", format!("m{}", n / 30))
            .status(401)
            .to(&app);
    }
    let _open = call("GET /").header("model", "m100").open(&app);
    Scrape::of(&metrics).has(IN_FLIGHT, "route=/ model=m100", 1);
}

#[test]
fn successes_past_their_share_keep_their_routes_in_the_histogram() {
    let (metrics, app) = build(models(0), routes(400));
    for n in 0..1_600 {
        call(&format!("GET /r{}", n / 4)).header("model", format!("u{}", n % 4)).to(&app);
    }
    Scrape::of(&metrics).lacks(DURATION_COUNT, "route=_OTHER");
}

#[test]
fn declaring_a_value_gives_back_its_place() {
    let (metrics, app) = build(models(0).max_undeclared_values(1), routes(1));
    for model in ["a", "b"] {
        call("GET /r0").header("model", model).to(&app);
        metrics.allow("model", [model]).unwrap();
    }
    assert_eq!(Scrape::of(&metrics).values(REQUESTS, "model"), ["a", "b"]);
}

#[test]
fn served_traffic_that_folds_shows_with_the_limit_that_is_full() {
    let builder = || models(100).max_label_sets(20).max_undeclared_values(50);
    let served = |builder, statuses: &[u16], label, value: fn(usize) -> String| {
        let (metrics, app) = build(builder, routes(1));
        for status in statuses {
            for n in 0..15 {
                call("GET /r0").header(label, value(n)).status(*status).to(&app);
            }
        }
        Scrape::of(&metrics).values(names::OVERFLOW_SERVED, "reason")
    };
    let (model, tenant) = (|n| format!("m{n}"), |n| format!("t{n}"));
    assert_eq!(served(builder(), &[200, 201], "model", model), ["own_share"]);
    assert_eq!(served(builder(), &[200], "tenant", tenant), ["undeclared_share"]);
    assert_eq!(served(builder(), &[200, 429], "model", model), ["error_share"]);
    assert_eq!(
        served(builder().max_undeclared_values(2), &[200], "tenant", tenant),
        ["value_limit"]
    );
    assert_eq!(served(builder(), &[302, 401, 500], "model", model), [""; 0]);
}

/// Every family at its fullest: streams that break off, for every status, method and model.
#[test]
fn the_formula_bounds_the_worst_traffic_and_is_not_slack() {
    const B: usize = 40;
    const STATUSES: [u16; 12] = [200, 201, 202, 302, 400, 401, 403, 404, 429, 500, 502, 503];
    let broken = async |handle: tower_meter::RequestMetrics, request: axum::extract::Request| {
        handle.mark_first_token();
        (obedient(request).await.0, scripted(&[Act::Send("a"), Act::Hang]))
    };
    let app = (0..100).fold(Router::new(), |app, n| app.route(&format!("/r{n}"), any(broken)));
    let (metrics, app) =
        build(models(3).max_label_sets(B).buckets(tower_meter::DEFAULT_BUCKETS), app);
    for status in STATUSES {
        for n in 0..400 {
            let request = call(&format!("{} /r{}", METHODS[n % 3], n / 4)).status(status);
            let mut body = request.header("model", ["", "m0", "m1", "junk"][n % 4]).open(&app);
            futures_util::FutureExt::now_or_never(http_body_util::BodyExt::frame(&mut body));
        }
    }
    let letters = |endings| {
        let bounds = tower_meter::DEFAULT_BUCKETS.len();
        [('B', B), ('S', endings), ('R', 100), ('b', bounds), ('D', 3)]
    };
    let rows = [
        ("A histogram", 3),
        ("A counter", 2),
        ("A metric whose only label is `route`", 3),
        ("The layer's own, together", 1),
    ];
    let most = rows.map(|(row, metrics)| metrics * formula(row, &letters(STATUSES.len())));
    let (most, series) = (most.iter().sum::<usize>(), Scrape::of(&metrics).samples.len());
    assert!((most * 3 / 4..=most).contains(&series), "{series} of {most}");
}
