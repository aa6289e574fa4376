//! Routes that a handler names with `set_route`.

#![cfg(all(feature = "axum", feature = "templates"))]

use std::time::Duration;

use crate::support::*;
use axum::{Router, http::StatusCode, routing::post};
use tower_meter::{Metrics, MetricsBuilder, Objective, RequestMetrics};

/// Serves one endpoint for many methods. The body is a status, a space and the route to set.
async fn scrape_after(builder: MetricsBuilder, bodies: &[&str]) -> Scrape {
    let dispatch = async |request: RequestMetrics, body: String| {
        let (status, route) = body.split_once(' ').unwrap();
        request.set_route(route);
        status.parse::<StatusCode>().unwrap()
    };
    let (metrics, app) = build(builder, Router::new().route("/rpc", post(dispatch)));
    let address = serve(app).await;
    for body in bodies {
        fetch(address, "POST /rpc", body).await;
    }
    settled(&metrics, bodies.len() as u32).await
}

#[tokio::test]
async fn a_name_has_to_earn_a_free_place() {
    let bodies = ["500 add", "200 add", "500 add", "404 junk", "200 sub", "200 mul", "200 "];
    let scrape = scrape_after(Metrics::builder().max_undeclared_values(2), &bodies).await;
    assert_eq!(scrape.values(REQUESTS, "route"), ["/rpc", "_OTHER", "add", "sub"]);
    scrape
        .has(REQUESTS, "route=add status=500", 2)
        .has(REQUESTS, "route=/rpc", 1)
        .has(OVERFLOW, "label=route reason=unproven", 1)
        .has(OVERFLOW, "label=route reason=value_limit", 1);
    assert!(!scrape.text.contains("junk") && !scrape.text.contains("mul"), "{}", scrape.text);
}

#[tokio::test]
async fn a_trusted_name_needs_no_success_but_still_a_free_place() {
    let builder = Metrics::builder().trusted("route").max_undeclared_values(2);
    scrape_after(builder, &["500 add", "404 sub", "200 mul"])
        .await
        .has(REQUESTS, "route=add status=500", 1)
        .has(REQUESTS, "route=sub status=404", 1)
        .has(REQUESTS, "route=_OTHER status=200", 1);
}

#[tokio::test]
async fn a_name_that_no_label_can_hold_is_folded_even_if_trusted() {
    let long = format!("200 {}", "x".repeat(129));
    for builder in [Metrics::builder(), Metrics::builder().trusted("route")] {
        let scrape = scrape_after(builder, &[&long, "200 a\nb", "200 a\tb", "200 _OTHER"]).await;
        scrape.has(REQUESTS, "route=_OTHER", 4);
    }
}

#[test]
fn a_running_request_moves_to_its_new_route_and_takes_its_objective() {
    let objective = Objective::new().on_routes(["add"]).within(Duration::from_nanos(1), 0.99);
    for rig in Rig::both(Metrics::builder().trusted("route").objective(objective)) {
        let request = rig.start(call("POST /a"));
        request.set_route("add");
        rig.scrape().has(IN_FLIGHT, "route=/a", 0).has(IN_FLIGHT, "route=add", 1);
        request.end(200);
        let scrape = rig.scrape();
        scrape.has(IN_FLIGHT, "", 0).has(
            "http_request_outcomes_total",
            "route=add outcome=slow",
            1,
        );
    }
}

#[test]
fn the_first_request_of_an_untrusted_name_is_held_to_its_objective() {
    let objective = Objective::new().on_routes(["/rpc/add"]);
    let rig = Rig::with_endpoint(Metrics::builder().objective(objective));
    let request = rig.start(call("POST /a"));
    request.set_route("/rpc/add");
    request.end(200);
    rig.scrape().has("http_request_outcomes_total", "route=/rpc/add outcome=good", 1);
}
