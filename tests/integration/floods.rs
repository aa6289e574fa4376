//! What real traffic keeps after floods, at the default limits.

#![cfg(feature = "axum")]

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
fn junk_in_extra_places_takes_no_room_from_real_values() {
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
        for family in [REQUESTS, DURATION_COUNT] {
            scrape.has(family, "model=real", 3).has(family, "model=new", 1);
            scrape.lacks(family, "method=_OTHER");
        }
        scrape.lacks(names::OVERFLOW_SERVED, "").has(names::SHARE_FULL, "reason=extra_share", 1);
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
fn errors_for_many_models_leave_room_for_one_with_none() {
    let (metrics, app) = build(models(1_251), routes(1));
    for n in 0..1_251 {
        let status = if n < 800 { 400 } else { 500 };
        call("POST /r0").header("model", format!("m{n}")).status(status).to(&app);
    }
    call("POST /r0").status(500).to(&app);
    let scrape = Scrape::of(&metrics);
    for family in [REQUESTS, DURATION_COUNT] {
        scrape.has(family, "method=POST route=/r0 status=500 model=", 1);
    }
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
    let (s, b, d) = (STATUSES.len(), tower_meter::DEFAULT_BUCKETS.len(), 3);
    let histograms = (B + B / 20 + 2 * s) * 3 * (b + 3);
    let formula = histograms + (21 * B + 2 * B / 5 + 8 * s) + (3 * B + 3) + 12 * (d + 2) + 14;
    let series = Scrape::of(&metrics).samples.len();
    assert!((formula * 3 / 4..=formula).contains(&series), "{series} of {formula}");
}
