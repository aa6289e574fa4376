//! Which requests are read, and where their `model` comes from.

use axum::{Router, body::Bytes, routing::any};
use tower_meter::{Metrics, MetricsBuilder, RequestMetrics, names};

use super::{exchange::*, reading::USAGE, *};
use crate::support::*;

/// Answers each call on `route` with 9 input tokens, and renames the route if a header asks for it.
fn scrape_after(
    builder: MetricsBuilder,
    route: &str,
    calls: impl IntoIterator<Item = Call>,
) -> Scrape {
    let answer = async |handle: RequestMetrics, headers: axum::http::HeaderMap, _: Bytes| {
        if let Some(route) = headers.get("x-route") {
            handle.set_route(route.to_str().unwrap());
        }
        USAGE
    };
    let (metrics, app) = build(builder, Router::new().route(route, any(answer)));
    for call in calls {
        let body = axum::body::to_bytes(call.open(&app), usize::MAX);
        futures_util::FutureExt::now_or_never(body).unwrap().unwrap();
    }
    Scrape::of(&metrics)
}

#[test]
fn a_stored_answer_that_is_fetched_again_counts_once() {
    let route = "/v1/{*rest}";
    let calls = [
        asking("/v1/responses", "small"),
        call("GET /v1/responses/1"),
        call("DELETE /v1/responses/1"),
    ];
    let scrape = scrape_after(Metrics::builder().llm_routes([route]), route, calls);
    scrape.has(INPUT, "", 9).has(REQUESTS, "model=small", 1).has(REQUESTS, "model=", 2);
}

#[test]
fn a_request_that_its_handler_renames_is_read_under_the_new_route() {
    let calls = [asking("/llm", "small").header("x-route", "chat")];
    scrape_after(reading().trusted("route"), "/llm", calls).has(INPUT, "route=chat model=small", 9);
}

#[test]
fn a_model_in_the_template_comes_before_the_one_in_the_body() {
    let template = "/models/{model}:generateContent";
    for (builder, route, path) in [
        (Metrics::builder().llm_routes(["/m/{model}"]), "/m/{model}", "/m/large"),
        (
            Metrics::builder().route_templates([template]).llm_routes([template]),
            "/{*rest}",
            "/models/large:generateContent",
        ),
    ] {
        scrape_after(builder, route, [asking(path, "small")]).has(INPUT, "model=large", 9);
    }
}

#[test]
fn served_requests_have_no_model_unless_the_app_asks_for_it() {
    let error = refusal(Metrics::builder().labels_for(names::REQUESTS, ["model"]));
    assert!(error.contains("model"), "{error}");
}

#[test]
fn a_declared_series_starts_each_finish_reason_at_zero() {
    let metrics = reading().build().unwrap();
    metrics
        .declare_series(axum::http::Method::POST, "/llm", &[200], &[("model", "small")])
        .unwrap();
    let scrape = Scrape::of(&metrics);
    assert_eq!(scrape.count(ANSWERS, LABELS), 5);
    scrape.has(ANSWERS, "finish_reason=length", 0).has(CACHE_READ, LABELS, 0);
}
