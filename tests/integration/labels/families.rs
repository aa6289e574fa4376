//! Choosing each family's labels, and the labels that need no success.

#![cfg(feature = "axum")]

use std::time::Duration;

use crate::support::*;
use axum::{Router, http::Method, routing::get};
use tower_meter::{
    Metrics, RequestMetrics, Source,
    metrics::{gauge, with_local_recorder},
    names,
};

fn names_of(scrape: &Scrape, family: &str) -> Vec<String> {
    scrape.select(family, "").next().unwrap().0.keys().cloned().collect()
}

#[test]
fn a_label_can_be_on_the_counter_alone() {
    let tenants = || (0..300).map(|n| format!("t{n}"));
    let builder = Metrics::builder()
        .label("tenant", Source::header("tenant"))
        .labels_for(names::DURATION, ["method", "route", "status"]);
    for builder in [builder.clone().allow("tenant", tenants()), builder.max_undeclared_values(300)]
    {
        let (metrics, app) = build(builder, routes(10));
        for tenant in tenants() {
            (0..10)
                .for_each(|n| drop(call(&format!("GET /r{n}")).header("tenant", &tenant).to(&app)));
        }
        let scrape = Scrape::of(&metrics);
        scrape.lacks(OVERFLOW, "").has(DURATION_COUNT, "", 3_000).has(
            "http_metrics_label_sets",
            "",
            10,
        );
        assert_eq!((scrape.count(REQUESTS, ""), scrape.samples.len()), (3_000, 3_262));
    }
}

#[test]
fn a_family_has_the_chosen_labels_and_a_disabled_one_is_gone() {
    let builder = Metrics::builder()
        .prefix("shop")
        .rename_label("route", "path")
        .default_label("zone", "a")
        .labels_for("shop_http_requests_total", ["status_class", "path"])
        .labels_for(names::DURATION, [""; 0])
        .labels_for(names::INCOMPLETE, ["route"])
        .disable(names::FIRST_BYTE)
        .disable(names::LABEL_SETS);
    let stream = get(async || scripted(&[Act::Send("a"), Act::Hang]));
    let (metrics, app) = build(builder, routes(1).route("/", stream));
    for status in [200, 500, 503, 999] {
        call("GET /r0").signature("junk\n").status(status).to(&app);
    }
    let mut body = call("GET /").open(&app);
    futures_util::FutureExt::now_or_never(http_body_util::BodyExt::frame(&mut body)).unwrap();
    drop(body);
    let scrape = Scrape::of(&metrics);
    assert_eq!(scrape.values("shop_http_requests_total", "status_class"), ["2xx", "5xx", "9xx"]);
    scrape.has("shop_http_requests_total", "path=/r0 status_class=5xx", 2);
    assert_eq!(names_of(&scrape, "shop_http_request_duration_seconds_count"), ["zone"]);
    assert_eq!(
        names_of(&scrape, "shop_http_requests_incomplete_total"),
        ["path", "reason", "zone"]
    );
    for gone in ["first_byte", "streams", "label_sets{", "signature"] {
        assert!(!scrape.text.contains(gone), "{gone}");
    }
}

#[test]
fn the_name_status_class_is_still_the_apps_to_use() {
    let (metrics, app) = build(Metrics::builder().default_label("status_class", "gold"), routes(1));
    call("GET /r0").to(&app);
    Scrape::of(&metrics).has(REQUESTS, "status_class=gold", 1);
}

#[test]
fn a_trusted_label_needs_no_success_and_is_still_bounded() {
    let builder =
        Metrics::builder().trusted("signature").max_undeclared_values(3).max_label_sets(40);
    let (metrics, app) = build(builder, routes(50));
    call("GET /r0").to(&app);
    (1..50).for_each(|n| {
        (400..405).for_each(|status| drop(call(&format!("GET /r{n}")).status(status).to(&app)))
    });
    for error in ["timeout", "oom", "timeout", "a\nb", "third", "fourth"] {
        call("GET /r0").signature(error).status(500).to(&app);
    }
    let scrape = Scrape::of(&metrics);
    assert_eq!(scrape.values(REQUESTS, "signature"), ["", "_OTHER", "oom", "third", "timeout"]);
    scrape.has(REQUESTS, "method=GET signature=timeout", 2).has(OVERFLOW, "reason=value_limit", 1);
}

#[test]
fn a_declared_method_has_series() {
    let (metrics, app) = build(Metrics::builder().allow("method", ["PROPFIND", "GET"]), routes(1));
    for method in ["PROPFIND", "MKCOL", "propfind"] {
        call(&format!("{method} /r0")).status(405).to(&app);
    }
    metrics.allow("method", ["MKCOL"]).unwrap();
    metrics.declare_series(Method::from_bytes(b"MKCOL").unwrap(), "/r0", &[500], &[]).unwrap();
    call("MKCOL /r0").to(&app);
    Scrape::of(&metrics).has(REQUESTS, "method=PROPFIND", 1).has(REQUESTS, "method=MKCOL", 1).has(
        REQUESTS,
        "method=_OTHER",
        2,
    );
}

#[test]
fn a_requests_labels_change_only_with_its_own_values() {
    let (keep, kept) = std::sync::mpsc::channel();
    let handler = async move |request: RequestMetrics| {
        keep.send(request).unwrap();
        scripted(&[Act::Hang])
    };
    let builder =
        Metrics::builder().label("tenant", Source::header("tenant")).allow("signature", ["s"]);
    let (metrics, app) = build(builder, Router::new().route("/", get(handler)));
    let change = |request: &RequestMetrics, by| {
        with_local_recorder(&metrics.recorder(), || {
            gauge!("active", request.labels()).increment(by)
        });
    };
    let running =
        [(); 2].map(|()| (call("GET /").header("tenant", "new").open(&app), kept.recv().unwrap()));
    running.iter().for_each(|(_, request)| change(request, 1));
    for (body, request) in running {
        request.set_label("tenant", "new");
        change(&request, -1);
        drop(body);
        Scrape::of(&metrics).lacks("active", "tenant=new");
        request.set_signature("s");
        assert_eq!(request.labels().iter().next().unwrap().value(), "s");
    }
    Scrape::of(&metrics).has("active", "tenant=_OTHER", 0).has(REQUESTS, "tenant=new", 2);
}

#[test]
#[rustfmt::skip]
fn bad_settings_name_the_value_and_the_cause() {
    let b = Metrics::builder;
    let metrics = b().build().unwrap();
    let cases = [
        (b().labels_for("requests", ["route"]), "requests", names::REQUESTS),
        (b().labels_for(names::DURATION, ["model"]), "model", "\"signature\""),
        (b().labels_for(names::DURATION, ["reason"]), "reason", "can have only"),
        (b().grpc_status(false).labels_for(names::DURATION, ["grpc_status"]), "grpc_status", "can have only"),
        (b().labels_for(names::IN_FLIGHT, ["status"]), "status", "can have only"),
        (b().labels_for(names::OVERFLOW, ["label"]), names::OVERFLOW, "fixed"),
        (b().labels_for(names::DURATION, ["status_class"]).default_label("status_class", "x"), "status_class", "reserved"),
        (b().disable("first_byte"), "first_byte", names::FIRST_BYTE),
        (b().trusted("error_type"), "error_type", "add it with `label`"),
        (b().trusted("signature").strict("signature"), "signature", "both"),
        (b().allow("method", ["propfind"]), "propfind", "PROPFIND"),
        (b().allow("method", ["A B"]), "A B", "not an HTTP method"),
        (b().allow("method", (0..101).map(|n| format!("M{n}"))), "M100", "at most 100"),
        (b().expire_idle_values(Duration::ZERO), "expire_idle_values", "longer"),
        (b().max_app_series(0), "max_app_series", "at least 1"),
    ];
    let at_run_time = [
        (metrics.retire("model", ["m"]), "model", "dynamic labels"),
        (metrics.retire("method", ["PROPFIND"]), "method", "cannot be retired"),
    ];
    let built = cases.map(|(builder, value, cause)| (builder.build().map(drop), value, cause));
    for (result, value, cause) in built.into_iter().chain(at_run_time) {
        let message = result.expect_err(value).to_string();
        assert!(message.contains(value) && message.contains(cause), "{message}");
    }
    b().keep_retired_for(Duration::MAX).expire_idle_values(Duration::MAX).build().unwrap();
}
