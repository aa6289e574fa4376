//! A router with the layer, mounted as a service under the same meter's layer.

#![cfg(all(feature = "axum", feature = "templates"))]

use axum::{Router, routing::any};
use tower_meter::{Metrics, MetricsBuilder, Objective, Source, names::OUTCOMES};

use crate::support::*;

const USER: &str = "/v2/users/{id}";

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
        .has(REQUESTS, "route=_UNMATCHED status=404", 1)
        .has(REQUESTS, "", 2)
        .has(OUTCOMES, "", 1)
        .has(IN_FLIGHT, "", 0);
}

#[test]
fn exclusions_go_by_the_inner_template() {
    for (excluded, counted) in [(USER, "/v2/health"), ("/v2/health", USER)] {
        let (metrics, app) =
            mounted(Metrics::builder().exclude_route(excluded).exclude_route("_UNMATCHED"));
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
    let accept = async move |request: axum::extract::Request| keep.send(request).unwrap();
    call("GET /r0").to(&measured(Router::new().fallback(accept), &metrics));
    assert_eq!(Call(kept.try_recv().unwrap()).to(&inner).status(), 200);
    Scrape::of(&metrics).lacks(IN_FLIGHT, "");
}
