//! The builder's settings, each of which works or is refused.

use std::{sync::mpsc, time::Duration};

use axum::http::Method;
use tower_meter::{Metrics, MetricsBuilder, Source, names};

use super::{
    clients::call_through,
    conventions::assert_follows_conventions,
    sdk::{ACTIVE, CLIENT_DURATION, DURATION, Sdk},
};
use crate::support::*;

#[test]
fn labels_routes_and_measures_work_as_with_the_endpoint() {
    let (sender, ended) = mpsc::channel();
    let builder = Metrics::builder()
        .default_label("zone", "a")
        .label("tenant", Source::header("x-tenant"))
        .exclude_route("/b")
        .request_counter("cost_usd_total", "Cost.")
        .request_histogram("rows", "Rows.", [1.0, 10.0])
        .measure_label("rows", "table", ["users", "orders"])
        .on_end(move |request| {
            request.observe("cost_usd_total", 0.25);
            sender.send(request.label("tenant").map(str::to_owned)).unwrap();
        });
    let (sdk, rig) = Sdk::with_rig(builder);
    rig.start(call("GET /b")).end(200);
    let request = rig.start(call("GET /a").header("x-tenant", "acme"));
    request.observe_as("rows", "users", 3.0);
    request.observe_as("rows", "orders", 4.0);
    request.end(200);

    sdk.export()
        .has(DURATION, "", 1)
        .has(DURATION, "http.route=/a tenant=acme zone=a", 1)
        .has("cost_usd_total", "route=/a tenant=acme zone=a", 0.25)
        .has("rows_sum", "table=users tenant=acme", 3)
        .has("rows_sum", "table=orders tenant=acme", 4);
    assert_eq!(sdk.instruments()["rows"].bounds, [1.0, 10.0]);
    assert_eq!(Vec::from_iter(ended.try_iter()), [Some("acme".to_owned())]);
}

#[test]
fn names_labels_and_buckets_that_the_app_chooses_win_over_the_conventions() {
    let builder = Metrics::builder()
        .prefix("shop")
        .body_sizes(true)
        .rename_metric(names::RESPONSE_SIZE, "sent_bytes")
        .rename_label("method", "verb")
        .labels_for(names::IN_FLIGHT, ["route"])
        .labels_for(names::DURATION, ["method", "status_class"])
        .disable(names::REQUEST_SIZE)
        .buckets([1.0, 60.0])
        .buckets_for(names::RESPONSE_SIZE, [100.0]);
    let (sdk, rig) = Sdk::with_rig(builder);
    rig.start(call("GET /a")).end(503);

    let export = sdk.export();
    let (duration, _) =
        export.select("shop.http.server.request.duration_count", "").next().unwrap();
    assert_eq!(
        Vec::from_iter(duration.keys()),
        ["error.type", "network.protocol.version", "status_class", "url.scheme", "verb"]
    );
    export
        .has("shop.http.server.active_requests", "http.route=/a verb=", 0)
        .has("sent_bytes_count", "verb=GET http.response.status_code=503", 1)
        .has("shop_http_requests_total", "verb=GET status=503", 1);
    let instruments = sdk.instruments();
    assert!(!instruments.keys().any(|name| name.contains("request.body")));
    assert_eq!(instruments["shop.http.server.request.duration"].bounds, [1.0, 60.0]);
    assert_eq!(instruments["sent_bytes"].bounds, [100.0]);
}

#[test]
fn setters_take_the_conventions_names_too() {
    let builder = Metrics::builder()
        .body_sizes(true)
        .disable("http.server.active_requests")
        .buckets_for("http.server.request.duration", [60.0])
        .labels_for("http.server.request.duration", ["route"])
        .rename_metric("http.server.response.body.size", "sent");
    let (sdk, rig) = Sdk::with_rig(builder);
    rig.start(call("GET /a")).end(200);
    sdk.export().lacks(ACTIVE, "").has(DURATION, "http.route=/a http.request.method=", 1).has(
        "sent_count",
        "",
        1,
    );
    assert_eq!(sdk.instruments()["http.server.request.duration"].bounds, [60.0]);
}

#[test]
fn a_label_can_give_served_requests_their_server_address() {
    let builder = Metrics::builder()
        .label("server.address", Source::header("host"))
        .allow("server.address", ["api.example.com"])
        .strict("server.address");
    let (sdk, rig) = Sdk::with_rig(builder);
    for host in ["api.example.com", "junk"] {
        rig.start(call("GET /a").header("host", host)).end(200);
    }
    let layer = rig.meter.client_layer("a", ["/"]).unwrap();
    call_through(&layer, call("GET http://example.com/"), Default::default());
    sdk.export()
        .has(DURATION, "server.address=api.example.com", 1)
        .has(DURATION, "server.address=_OTHER", 1)
        .has(CLIENT_DURATION, "server.address=example.com server.port=80", 1);
}

#[test]
fn a_set_that_is_folded_keeps_the_attributes_that_are_required() {
    let (sdk, meter) = Sdk::with_meter(Metrics::builder().max_label_sets(2));
    let app = measured(routes(20), &meter);
    (0..20).for_each(|n| drop(call(&format!("GET /r{n}")).to(&app)));
    assert!(sdk.export().sum(DURATION, "http.request.method=_OTHER url.scheme=_OTHER") > 0.0);
    let name = "http.server.request.duration";
    assert_follows_conventions(name, &sdk.instruments()[name]);
}

#[test]
fn declared_series_start_at_zero_and_retired_ones_leave_the_counters() {
    let (sdk, rig) = Sdk::with_rig(Metrics::builder().keep_retired_for(Duration::ZERO));
    rig.meter.declare_series(Method::GET, "/a", &[500], &[("signature", "rank")]).unwrap();
    sdk.export().has(REQUESTS, "status=500 signature=rank", 0).has(names::LABEL_SETS, "", 0);
    rig.meter.retire("signature", ["rank"]).unwrap();
    sdk.export().lacks(REQUESTS, "").lacks(ACTIVE, "");
}

#[test]
fn max_label_sets_is_each_instruments_budget() {
    for (builder, limit) in [(Metrics::builder(), 1_500), (Metrics::builder().max_label_sets(9), 9)]
    {
        Sdk::with_meter(builder).0.export().has(names::LABEL_SETS_LIMIT, "", limit);
    }
}

#[test]
fn what_cannot_work_is_refused_by_name() {
    let builder = Metrics::builder;
    for (builder, word) in [
        (builder().exemplars(true), "exemplars"),
        #[cfg(feature = "protobuf")]
        (builder().native_histograms(true), "native_histograms"),
        (builder().max_app_series(1), "max_app_series"),
        (builder().expire_idle_app_series(Duration::MAX), "expire_idle_app_series"),
        (builder().before_scrape(|| {}), "before_scrape"),
        (builder().before_scrape_async(async || {}), "before_scrape_async"),
        (builder().merge_text(String::new), "merge_text"),
        (builder().quantiles_for("own_seconds", [0.5]), "own_seconds"),
        (builder().buckets_for("own_seconds", [0.5]), "own_seconds"),
        (builder().request_counter("http.server.active_requests", "Mine."), "active_requests"),
        // The SDK would make an instrument that records nothing.
        (builder().prefix("_shop"), "_shop"),
        (builder().request_counter("job:cost_total", "Cost."), "job:cost_total"),
        (builder().rename_metric(names::REQUESTS, "a".repeat(256)), "aaa"),
    ] {
        let error = Sdk::new().build(builder).unwrap_err().to_string();
        assert!(error.contains(word) && error.contains("OpenTelemetry"), "{error}");
    }
}

#[test]
fn there_can_be_fifteen_dynamic_labels() {
    let with_labels = |count| {
        let add = |builder: MetricsBuilder, n| builder.label(format!("l{n}"), Source::header("x"));
        (1..count).fold(Metrics::builder(), add)
    };
    let (sdk, rig) = Sdk::with_rig(with_labels(15));
    rig.start(call("GET /a").header("x", "v")).end(200);
    let layer = rig.meter.client_layer("a", ["/"]).unwrap();
    call_through(&layer, call("GET http://example.com/"), Default::default());
    sdk.export()
        .has(DURATION, "l14=v", 1)
        .has(CLIENT_DURATION, "server.address=example.com", 1)
        .has(names::CLIENT_REQUESTS, "server.address= model=", 1);

    let error = Sdk::new().build(with_labels(16)).unwrap_err().to_string();
    assert!(error.contains("l15") && error.contains("server.address"), "{error}");
}

#[test]
fn a_sample_that_is_refused_is_counted() {
    let builder = Metrics::builder().default_label("zone", "a").request_counter("n_total", "N.");
    let (sdk, rig) = Sdk::with_rig(builder);
    rig.start(call("GET /a")).observe("n_total", f64::NAN);
    sdk.export().has(names::APP_REFUSED, "reason=sample zone=a", 1).lacks("n_total", "");
}

#[test]
fn names_with_dots_are_taken_as_written() {
    let builder = Metrics::builder()
        .default_label("deployment.environment", "test")
        .label("tenant.id", Source::header("x-tenant"))
        .label("http.route", Source::header("x-tenant"))
        .request_histogram("shop.cart.value", "Value.", [1.0])
        .measure_label("shop.cart.value", "shop.currency", ["eur"])
        .rename_metric(names::REQUESTS, "shop.requests")
        .rename_label("signature", "model.signature");
    let (sdk, rig) = Sdk::with_rig(builder);
    let request = rig.start(call("GET /a").header("x-tenant", "acme"));
    request.set_signature("rank");
    request.observe_as("shop.cart.value", "eur", 3.0);
    request.end(200);
    let labels = "deployment.environment=test tenant.id=acme model.signature=rank";
    sdk.export()
        .has("shop.cart.value_sum", &format!("{labels} shop.currency=eur"), 3)
        .has("shop.requests", labels, 1)
        .has(DURATION, &format!("{labels} http.route=acme route=/a"), 1);
}
