//! Services that are mounted with `nest_service`, and routers among them that have the layer too.

#![cfg(all(feature = "axum", feature = "templates"))]

use axum::{Router, extract::Request, routing::any};
use tower::Layer;
use tower_meter::{Metrics, MetricsBuilder, Objective, Source, names::OUTCOMES};

use crate::support::*;

const USER: &str = "/v2/users/{id}";

fn files() -> Router {
    Router::new().nest_service("/assets", any(obedient))
}

/// axum does not document how it joins templates, so this is the test that a new version must pass.
#[test]
fn a_mount_is_named_with_every_prefix_and_nothing_else_is() {
    type Arrangement = fn(&Metrics) -> Router;
    let cases: [(&str, &str, Arrangement); 11] = [
        ("/assets/a/b.css", "/assets/{*path}", |m| measured(files(), m)),
        ("/wp.php", "_UNMATCHED", |m| measured(files(), m)),
        ("/assets", "/assets", |m| measured(files(), m)),
        ("/s/a", "/s/{*path}", |m| measured(Router::new().nest_service("/s/", any(obedient)), m)),
        ("/t/7/assets/a", "/t/{id}/assets/{*path}", |m| {
            measured(Router::new().nest("/t/{id}", files()), m)
        }),
        ("/t/7/assets/a", "/t/{id}/assets/{*path}", |m| {
            Router::new().nest("/t/{id}", measured(files(), m))
        }),
        ("/t/none", "_UNMATCHED", |m| {
            Router::new().nest("/t", measured(files().fallback(obedient), m))
        }),
        ("/assets/a", "/assets/{*path}", |m| {
            Router::new().nest_service("/assets", m.layer().layer(any(obedient)))
        }),
        ("/v2/assets/a", "/v2/{*path}", |m| {
            measured(Router::new().nest_service("/v2", files()), m)
        }),
        ("/v2/assets/a", "/v2/assets/{*path}", |m| {
            measured(Router::new().nest_service("/v2", measured(files(), m)), m)
        }),
        ("/assets/a", "/assets/{*path}", |m| {
            measured(Router::new().fallback_service(measured(files(), m)), m)
        }),
    ];
    for (path, route, arrange) in cases {
        let metrics = Metrics::builder().build().unwrap();
        let app = arrange(&metrics);
        for _ in 0..2 {
            call(&format!("GET {path}")).to(&app);
        }
        Scrape::of(&metrics).has(REQUESTS, &format!("route={route}"), 2).has(REQUESTS, "", 2);
    }
}

#[test]
fn one_router_at_two_prefixes_and_two_mounts_in_one_router_keep_apart() {
    let metrics = Metrics::builder().build().unwrap();
    let inner = measured(files().nest_service("/media", any(obedient)), &metrics);
    let app = Router::new().nest("/a", inner.clone()).nest("/b", inner.clone()).merge(inner);
    for mount in ["/a/assets", "/b/assets", "/assets", "/media"] {
        call(&format!("GET {mount}/x")).to(&app);
        Scrape::of(&metrics).has(REQUESTS, &format!("route={mount}/{{*path}}"), 1);
    }
}

#[test]
fn a_mounted_service_gets_the_same_request_as_without_the_layer() {
    use axum::extract::{MatchedPath, NestedPath, OriginalUri, RawPathParams};

    let describe = async |params: RawPathParams, request: Request| {
        let known = request.extensions();
        let paths = (known.get::<MatchedPath>(), known.get::<NestedPath>());
        format!("{params:?} {paths:?} {:?} {}", known.get::<OriginalUri>(), request.uri())
    };
    let app = Router::new().nest_service("/t/{id}", any(describe));
    let (_metrics, with_layer) = build(Metrics::builder(), app.clone());
    assert_eq!(call("GET /t/7/a?b").to(&with_layer).body(), call("GET /t/7/a?b").to(&app).body());
}

#[test]
fn a_claim_to_speak_grpc_does_not_take_a_mounts_name() {
    let (metrics, app) =
        build(Metrics::builder(), Router::new().nest_service("/Files", any(obedient)));
    call("POST /Files/a").header("content-type", "application/grpc").to(&app);
    Scrape::of(&metrics).has(REQUESTS, "route=/Files/{*path}", 1);
}

#[test]
fn made_up_paths_below_a_mount_add_no_series() {
    let (metrics, app) = build(Metrics::builder(), files());
    let series_after = |paths: std::ops::Range<u32>| {
        paths.for_each(|n| _ = call(&format!("GET /assets/{n}/{n}.js")).to(&app));
        Scrape::of(&metrics).samples.len()
    };
    assert_eq!(series_after(0..1), series_after(1..10_001));
    Scrape::of(&metrics).has(REQUESTS, "route=/assets/{*path}", 10_001);
}

#[test]
fn settings_take_a_mounts_name_as_any_template() {
    const MOUNT: &str = "/t/{id}/{*path}";
    let builder = Metrics::builder()
        .exclude_route("/assets/{*path}")
        .exclude_route("/t/7/health")
        .objective(Objective::new().on_routes([MOUNT]))
        .label("id", Source::path_param("id").on_routes([MOUNT]));
    let (metrics, app) = build(builder, files().nest_service("/t/{id}", any(obedient)));
    for path in ["/assets/a.css", "/t/7/health", "/t/7/a"] {
        call(&format!("GET {path}")).to(&app);
    }
    Scrape::of(&metrics).has(REQUESTS, "id=7", 1).has(REQUESTS, "", 1).has(OUTCOMES, "", 1);
}

fn mounted(builder: MetricsBuilder) -> (Metrics, Router) {
    let metrics = builder.build().unwrap();
    let inner = Router::new().route("/users/{id}", any(obedient)).route("/health", any(obedient));
    let app = measured(Router::new().nest_service("/v2", inner.layer(metrics.layer())), &metrics);
    (metrics, app)
}

#[test]
fn a_request_has_the_inner_template_and_counts_once() {
    let builder = Metrics::builder()
        .objective(Objective::new().on_routes([USER]))
        .label("id", Source::path_param("id"))
        .label("plan", Source::header("plan").on_routes([USER]))
        .label("zone", Source::header("zone"));
    #[cfg(feature = "json")]
    let builder = builder.label("signature", Source::json_field("s").on_routes([USER]));
    let (metrics, app) = mounted(builder);
    let body = call("POST /v2/users/7")
        .header("plan", "pro")
        .header("zone", "z")
        .body(r#"{"s":"x"}"#)
        .open(&app);
    Scrape::of(&metrics).has(IN_FLIGHT, &format!("route={USER}"), 1).has(IN_FLIGHT, "", 1);
    drop(body);
    call("GET /v2/missing").to(&app);
    let signature = if cfg!(feature = "json") { "x" } else { "" };
    Scrape::of(&metrics)
        .has(REQUESTS, &format!("route={USER} id=7 plan=pro zone=z signature={signature}"), 1)
        .has(REQUESTS, "route=/v2/{*path} status=404", 1)
        .has(REQUESTS, "", 2)
        .has(OUTCOMES, "", 1)
        .has(IN_FLIGHT, "", 0);
}

#[test]
fn exclusions_go_by_the_inner_template() {
    for (excluded, counted) in [(USER, "/v2/health"), ("/v2/health", USER)] {
        let (metrics, app) =
            mounted(Metrics::builder().exclude_route(excluded).exclude_route("/v2/{*path}"));
        for path in ["/v2/users/7", "/v2/health", "/v2/missing"] {
            call(&format!("GET {path}")).to(&app);
        }
        let scrape = Scrape::of(&metrics);
        assert_eq!(scrape.values(REQUESTS, "route"), [counted]);
        scrape.has(IN_FLIGHT, "", 0);
    }
    let (metrics, app) = mounted(Metrics::builder().exclude_route(USER));
    call("GET /v2/users/7").to(&app);
    Scrape::of(&metrics).lacks(REQUESTS, "").has(IN_FLIGHT, "", 0);
}

#[test]
fn an_excluded_request_that_reaches_a_mounted_router_after_its_end_is_not_left_in_flight() {
    let (metrics, inner) = build(Metrics::builder().exclude_route("_UNMATCHED"), routes(1));
    let (keep, kept) = std::sync::mpsc::channel();
    let accept = async move |request: Request| keep.send(request).unwrap();
    call("GET /r0").to(&measured(Router::new().fallback(accept), &metrics));
    assert_eq!(Call(kept.try_recv().unwrap()).to(&inner).status(), 200);
    Scrape::of(&metrics).lacks(IN_FLIGHT, "");
}
