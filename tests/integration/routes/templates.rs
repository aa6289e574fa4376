//! The `route` and `method` labels, and requests that are left out.

#![cfg(all(feature = "axum", feature = "templates"))]

use crate::support::*;
use axum::{
    Router,
    extract::{Path, Request},
    routing::{any, get},
};
use tower::ServiceExt;
use tower_meter::{Metrics, Source};

#[test]
fn unrouted_paths_share_one_route_in_every_family() {
    // More than the default budget has label sets.
    const JUNK: u32 = 6_000;
    let stream = || async { scripted(&[Act::Send("file")]) };
    let apps = [routes(1), routes(1).fallback(stream)];
    for app in apps {
        let (metrics, app) = build(Metrics::builder(), app);
        for n in 0..JUNK {
            call(&format!("GET /junk/{n}")).to(&app);
        }
        let scrape = Scrape::of(&metrics);
        scrape.has(REQUESTS, "route=_UNMATCHED", JUNK).has(IN_FLIGHT, "route=_UNMATCHED", 0);
        assert!(
            scrape
                .samples
                .keys()
                .filter_map(|(_, labels)| labels.get("route"))
                .all(|route| route == "_UNMATCHED")
        );
    }
}

#[test]
fn only_standard_methods_have_series() {
    let (metrics, app) = build(Metrics::builder(), routes(1));
    let standard =
        ["CONNECT", "DELETE", "GET", "HEAD", "OPTIONS", "PATCH", "POST", "PUT", "QUERY", "TRACE"];
    for method in standard.iter().chain(&["X1", "X2", "GETT", "get", "_OTHER"]) {
        call(&format!("{method} /r0")).to(&app);
    }
    let scrape = Scrape::of(&metrics);
    assert_eq!(scrape.values(REQUESTS, "method"), [&standard[..], &["_OTHER"]].concat());
    scrape.has(REQUESTS, "method=_OTHER route=/r0", 5).has(
        OVERFLOW,
        "label=method reason=invalid",
        5,
    );
}

fn users() -> Router {
    Router::new().route("/u/{id}", get(obedient))
}

#[test]
fn nested_routes_have_their_full_template() {
    let app = Router::new()
        .nest("/api", users())
        .nest_service("/mounted", users())
        .nest_service("/declared", users());
    let (metrics, app) = build(Metrics::builder().route_templates(["/declared/u/{id}"]), app);
    for prefix in ["api", "mounted", "declared"] {
        assert_eq!(call(&format!("GET /{prefix}/u/1?q=2")).to(&app).status(), 200);
    }
    assert_eq!(
        Scrape::of(&metrics).values(REQUESTS, "route"),
        ["/api/u/{id}", "/declared/u/{id}", "/mounted/{*path}"]
    );
}

#[test]
fn a_layer_inside_a_mount_sees_the_original_path() {
    let (metrics, inner) = build(Metrics::builder().route_templates(["/api/u/me"]), users());
    let app = Router::new().nest_service("/api", inner);
    for _ in 0..100 {
        call("GET /api/u/me").to(&app);
        call("GET /api/u/7").signature("s").to(&app);
    }
    Scrape::of(&metrics).has(REQUESTS, "route=/api/u/me", 100).has(
        REQUESTS,
        "route=/api/u/{id} signature=s",
        100,
    );
}

#[test]
fn a_router_mounted_twice_keeps_its_routes_apart() {
    let (metrics, inner) = build(Metrics::builder(), users());
    let app = Router::new().nest_service("/a", inner.clone()).nest_service("/b", inner);
    for _ in 0..100 {
        call("GET /a/u/1").to(&app);
        call("GET /b/u/1").to(&app);
    }
    Scrape::of(&metrics).has(REQUESTS, "route=/a/u/{id}", 100).has(
        REQUESTS,
        "route=/b/u/{id}",
        100,
    );
}

#[test]
fn a_busy_route_still_tells_its_requests_apart() {
    let (metrics, app) = build(Metrics::builder(), routes(2));
    for _ in 0..100 {
        call("GET /r0").to(&app);
        call("GET /r0").status(503).to(&app);
        call("GET /r0").signature("s").to(&app);
        call("PUT /r0").to(&app);
        call("GET /r1").to(&app);
    }
    let scrape = Scrape::of(&metrics);
    assert_eq!(scrape.select(REQUESTS, "").map(|(_, count)| count).collect::<Vec<_>>(), [100.0; 5]);
}

#[test]
fn a_layer_applied_twice_records_once() {
    let metrics = Metrics::builder().build().unwrap();
    let app = measured(Router::new().nest("/api", users().layer(metrics.layer())), &metrics);
    for _ in 0..100 {
        call("GET /api/u/1").signature("s").to(&app);
    }
    Scrape::of(&metrics).has(REQUESTS, "", 100).has(REQUESTS, "route=/api/u/{id} signature=s", 100);
}

#[test]
fn a_thousand_real_routes_each_have_their_series() {
    let (metrics, app) = build(Metrics::builder().buckets([1.0]), routes(1_000));
    for n in 0..1_000 {
        for status in [200, 404] {
            call(&format!("GET /r{n}")).status(status).to(&app);
        }
    }
    let scrape = Scrape::of(&metrics);
    assert_eq!(scrape.lacks(OVERFLOW, "").count(REQUESTS, ""), 2_000);
    assert_eq!(scrape.count(IN_FLIGHT, ""), 1_000);
}

#[test]
fn a_declared_template_wins_and_can_hold_a_verb() {
    let builder = Metrics::builder()
        .route_templates(["/v1/models/{model}:predict", "/v1/models/{model}:classify"]);
    let (metrics, app) = build(builder, Router::new().route("/v1/models/{call}", any(obedient)));
    for path in ["a:predict", "b:predict", "a:classify", "a"] {
        call(&format!("POST /v1/models/{path}")).to(&app);
    }
    Scrape::of(&metrics)
        .has(REQUESTS, "route=/v1/models/{model}:predict", 2)
        .has(REQUESTS, "route=/v1/models/{model}:classify", 1)
        .has(REQUESTS, "route=/v1/models/{call}", 1);
}

fn by_path() -> tower_meter::MetricsBuilder {
    Metrics::builder()
        .route_callback(|request| request.uri.path().strip_prefix("/proxy/").map(Into::into))
}

#[test]
fn a_callbacks_route_is_bounded_as_a_dynamic_value() {
    let (metrics, app) = build(
        by_path().max_undeclared_values(2).allow("route", ["vip"]),
        routes(1).fallback(obedient),
    );
    for n in 0..100 {
        call(&format!("GET /proxy/junk{n}")).status(404).to(&app);
    }
    for path in
        ["/proxy/a", "/proxy/a", "/proxy/b", "/proxy/c", "/proxy/_OTHER", "/r0", "/proxy//r0"]
    {
        call(&format!("GET {path}")).signature("s").to(&app);
    }
    call("GET /proxy/vip").status(404).to(&app);
    let scrape = Scrape::of(&metrics);
    assert_eq!(scrape.values(REQUESTS, "route"), ["/r0", "_OTHER", "a", "b", "vip"]);
    assert_eq!(scrape.values(IN_FLIGHT, "route"), ["/r0", "_OTHER", "a", "vip"]);
    scrape
        .has(REQUESTS, "route=a signature=s", 2)
        .has(REQUESTS, "route=/r0", 2)
        .has(OVERFLOW, "label=route reason=unproven", 100)
        .has(OVERFLOW, "label=route reason=value_limit", 1)
        .has(OVERFLOW, "label=route reason=invalid", 1);
}

#[test]
fn a_callback_that_returns_the_path_cannot_crowd_out_a_real_route() {
    let builder = Metrics::builder().route_callback(|request| Some(request.uri.path().into()));
    let (metrics, app) = build(builder, routes(1).merge(users()));
    (0..200).for_each(|n| drop(call(&format!("GET /u/{n}")).to(&app)));
    call("GET /r0").to(&app);
    Scrape::of(&metrics).has(REQUESTS, "route=/r0", 1).has(REQUESTS, "route=_OTHER", 100);
}

#[test]
fn strict_routes_admit_only_the_declared() {
    let (metrics, app) = build(by_path().strict("route"), Router::new().fallback(obedient));
    call("GET /proxy/late").to(&app);
    metrics.allow("route", ["late"]).unwrap();
    call("GET /proxy/late").to(&app);
    Scrape::of(&metrics).has(REQUESTS, "route=late", 1).has(
        OVERFLOW,
        "label=route reason=undeclared",
        1,
    );
}

#[test]
fn excluded_requests_are_served_and_leave_no_trace() {
    let builder = Metrics::builder()
        .exclude_route("/u/{id}")
        .exclude_route("/ping")
        .exclude_if(|request| request.headers.contains_key("x-probe"));
    let (metrics, app) = build(builder, routes(1).merge(users()).fallback(obedient));
    for excluded in [call("GET /u/1"), call("GET /ping"), call("GET /r0").header("x-probe", "1")] {
        assert_eq!(excluded.signature("s").body("echo").to(&app).body(), "echo");
    }
    Scrape::of(&metrics).lacks(REQUESTS, "").lacks(IN_FLIGHT, "");
    call("GET /r0").to(&app);
    call("GET /ping/more").to(&app);
    Scrape::of(&metrics).has(REQUESTS, "signature=", 2);
}

#[test]
fn unmatched_requests_can_be_excluded() {
    let (metrics, app) = build(Metrics::builder().exclude_route("_UNMATCHED"), routes(1));
    call("GET /junk").to(&app);
    call("GET /r0").to(&app);
    Scrape::of(&metrics).has(REQUESTS, "", 1).has(REQUESTS, "route=/r0", 1);
}

#[test]
fn a_fallback_template_names_only_what_has_no_route() {
    let builder = by_path()
        .route_templates(["/declared/{id}"])
        .fallback_templates(["/{*spa}", "/assets/{*file}"]);
    let app = users().nest_service("/assets", any(obedient)).fallback(obedient);
    let (metrics, app) = build(builder, app);
    for path in ["/u/1", "/declared/1", "/proxy/named", "/assets/a.js", "/a", "/b/c", "/"] {
        call(&format!("GET {path}")).to(&app);
    }
    let scrape = Scrape::of(&metrics);
    for route in ["/u/{id}", "/declared/{id}", "named", "/assets/{*file}"] {
        scrape.has(REQUESTS, &format!("route={route}"), 1);
    }
    scrape.has(REQUESTS, "route=/{*spa}", 3).has(REQUESTS, "", 7);
}

#[test]
fn a_wildcard_also_matches_nothing_unless_another_template_has_that_path() {
    let templates = ["/{*all}", "/files/{*rest}", "/docs/{*rest}", "/docs/", "/m/{model}/{*rest}"];
    for (path, route) in [
        ("/", "/{*all}"),
        ("/files/", "/files/{*rest}"),
        ("/files", "/{*all}"),
        ("/docs/", "/docs/"),
        ("/m/a/", "/m/{model}/{*rest}"),
    ] {
        for builder in [
            Metrics::builder().route_templates(templates),
            Metrics::builder().fallback_templates(templates),
        ] {
            let (metrics, app) = build(builder, Router::new().fallback(obedient));
            assert_eq!(warnings_during(|| _ = call(&format!("GET {path}")).to(&app)), [""; 0]);
            assert_eq!(Scrape::of(&metrics).values(REQUESTS, "route"), [route]);
        }
    }
}

#[test]
fn a_fallback_template_gives_parameters_and_can_be_excluded() {
    let builder = Metrics::builder()
        .fallback_templates(["/m/{model}", "/assets/{*file}"])
        .label("model", Source::path_param("model").on_routes(["/m/{model}"]))
        .exclude_route("/assets/{*file}")
        .exclude_route("/m/probe");
    let (metrics, app) = build(builder, Router::new().fallback(obedient));
    for path in ["/m/a%2Fb", "/m/probe", "/assets/a.js"] {
        call(&format!("GET {path}")).to(&app);
    }
    Scrape::of(&metrics).has(REQUESTS, "route=/m/{model} model=a/b", 1).has(REQUESTS, "", 1);
}

#[test]
fn a_bad_fallback_template_is_a_build_error() {
    let crowded = String::from_iter((0..27).map(|n| format!("/{{p{n}}}")));
    for template in ["spa", "/*spa", "/{*spa}/more", &crowded] {
        let error = Metrics::builder().fallback_templates([template]).build().unwrap_err();
        assert!(error.to_string().contains(template), "{error}");
    }
}

fn by_model() -> tower_meter::MetricsBuilder {
    Metrics::builder().label("model", Source::path_param("model"))
}

#[test]
fn a_path_parameter_is_what_the_handler_sees_after_a_rewrite() {
    let echo = get(async |Path(model): Path<String>| model);
    let (metrics, inner) = build(by_model(), Router::new().route("/m/{model}", echo));
    let rewritten = inner.map_request(|mut request: Request| {
        let path = request.uri().path().replace("/legacy/v0/", "/m/").replace("latest", "v%37");
        *request.uri_mut() = path.parse().unwrap();
        request
    });
    let app = Router::new().fallback_service(rewritten);
    for (path, model) in [("/legacy/v0/a", "a"), ("/m/latest", "v7")] {
        assert_eq!(call(&format!("GET {path}")).to(&app).body(), model);
        Scrape::of(&metrics).has(REQUESTS, &format!("route=/m/{{model}} model={model}"), 1);
    }
}

#[test]
fn a_path_parameter_may_be_a_mounts_and_the_inner_one_wins() {
    let inner = Router::new().route("/info", get(obedient)).route("/as/{model}", get(obedient));
    let (metrics, inner) = build(by_model(), inner);
    let app = Router::new().nest_service("/m/{model}", inner);
    for path in ["/m/a/info", "/m/a/as/b", "/m/%FF/info"] {
        call(&format!("GET {path}")).to(&app);
    }
    let scrape = Scrape::of(&metrics);
    assert_eq!(scrape.values(REQUESTS, "model"), ["_OTHER", "a", "b"]);
    scrape.has(OVERFLOW, "label=model reason=invalid", 1);
}
