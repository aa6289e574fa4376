//! Served requests.

use std::time::Duration;

use axum::{
    Extension, Router,
    body::Body,
    http::{Response, StatusCode, uri::Scheme},
    routing::any,
};
use futures_util::FutureExt;
use tower::{Layer, ServiceExt, service_fn};
use tower_meter::{Metrics, Objective};

use super::{
    conventions::{HTTP_BOUNDS, assert_follows_conventions},
    sdk::{ACTIVE, DURATION, Sdk},
};
use crate::support::*;

#[tokio::test]
async fn a_servers_metrics_follow_the_conventions() {
    let (sdk, meter) = Sdk::with_meter(Metrics::builder().body_sizes(true));
    let address = serve(measured(routes(1), &meter)).await;
    for protocol in PROTOCOLS {
        let mut client = Client::connect(address, protocol).await;
        for line in ["POST /r0", "GET /wp-admin", "BREW /r0"] {
            client.send(call(line).body("hello").0).await.unwrap();
        }
    }
    let export = eventually("the requests to end", async || {
        Some(sdk.export()).filter(|export| export.sum(DURATION, "") == 6.0)
    })
    .await;
    let real = "http.request.method=POST http.route=/r0 http.response.status_code=200 \
                url.scheme=http error.type=";
    export
        .has(DURATION, &format!("{real} network.protocol.version=1.1"), 1)
        .has(DURATION, &format!("{real} network.protocol.version=2"), 1)
        .has(DURATION, "http.request.method=_OTHER http.route=/r0", 2)
        .has("http.server.request.body.size_sum", real, 10)
        .has("http.server.response.body.size_sum", real, 10)
        .has(REQUESTS, "method=GET route=_UNMATCHED status=404", 2)
        .lacks(DURATION_COUNT, "")
        .lacks(IN_FLIGHT, "");
    for (unmatched, _) in export.select(DURATION, "http.response.status_code=404") {
        assert!(!unmatched.contains_key("http.route"), "{unmatched:?}");
    }

    let instruments = sdk.instruments();
    for name in ["request.duration", "active_requests", "request.body.size", "response.body.size"] {
        let name = format!("http.server.{name}");
        assert_follows_conventions(&name, &instruments[&name]);
    }
    assert_eq!(instruments["http.server.request.duration"].bounds, HTTP_BOUNDS);
}

#[test]
fn a_request_is_active_until_its_body_ends() {
    let (sdk, rig) = Sdk::with_rig(Metrics::builder());
    let open = rig.start(call("PUT /a")).stream(200);
    sdk.export().has(ACTIVE, "http.request.method=PUT url.scheme=http", 1).lacks(DURATION, "");
    open.end();
    sdk.export().has(ACTIVE, "", 0).has(DURATION, "", 1);
}

#[test]
fn each_ending_has_its_error_type_and_only_a_status_that_was_sent() {
    fn answer(rig: &Rig, acts: &[Act]) -> Open {
        rig.start(call("GET /a")).respond(scripted(acts))
    }
    fn grpc(rig: &Rig, code: &'static str) {
        let request = call("POST /a").header("content-type", "application/grpc");
        let body = scripted(&[Act::Trailer("grpc-status", code)]);
        rig.start(request).respond(([("content-type", "application/grpc")], body)).end();
    }
    type Run = fn(&Rig);
    let cases: [(&str, &str, Run); 11] = [
        ("200", "", |rig| rig.start(call("GET /a")).end(200)),
        ("404", "", |rig| rig.start(call("GET /a")).end(404)),
        ("501", "501", |rig| rig.start(call("GET /a")).end(501)),
        ("", "cancelled", |rig| drop(rig.start(call("GET /a")))),
        ("200", "cancelled", |rig| answer(rig, &[Act::Send("a"), Act::Hang]).poll(1)),
        ("200", "error", |rig| answer(rig, &[Act::Fail]).poll(1)),
        ("500", "500", |rig| {
            let request = rig.start(call("GET /a"));
            request.mark_failed();
            request.end(500);
        }),
        ("200", "", |rig| grpc(rig, "0")),
        ("200", "", |rig| grpc(rig, "5")),
        ("200", "UNIMPLEMENTED", |rig| grpc(rig, "12")),
        ("200", "UNAVAILABLE", |rig| grpc(rig, "14")),
    ];
    for (status, error, run) in cases {
        let (sdk, rig) = Sdk::with_rig(Metrics::builder());
        run(&rig);
        let attributes = format!("http.response.status_code={status} error.type={error}");
        sdk.export().has(DURATION, &attributes, 1).has(ACTIVE, "", 0);
    }
}

#[test]
fn a_service_that_fails_or_panics_has_sent_no_status() {
    let (sdk, meter) = Sdk::with_meter(Metrics::builder());
    let service = meter.layer().layer(service_fn(async |request: axum::extract::Request| {
        if request.uri() == "/panic" { quiet_panic() } else { Err::<Response<Body>, _>("broken") }
    }));
    for line in ["GET /error", "GET /panic"] {
        let response = std::panic::AssertUnwindSafe(service.clone().oneshot(call(line).0));
        assert!(!matches!(response.catch_unwind().now_or_never().unwrap(), Ok(Ok(_))));
    }
    sdk.export()
        .has(DURATION, "http.response.status_code= error.type=error", 1)
        .has(DURATION, "http.response.status_code= error.type=panic", 1)
        .has(REQUESTS, "status=500", 2);
}

#[test]
fn the_scheme_is_that_of_the_clients_own_request() {
    let forwarded = |name, value| call("GET /r0").header(name, value);
    for (request, scheme) in [
        (call("GET /r0"), "http"),
        (call("GET https://example.com/r0"), "https"),
        (call("GET gopher://example.com/r0"), "http"),
        (forwarded("x-forwarded-proto", "HTTPS"), "https"),
        (forwarded("x-forwarded-proto", "https, http"), "https"),
        (forwarded("x-forwarded-proto", "wss"), "https"),
        (forwarded("x-forwarded-proto", "ws"), "http"),
        (forwarded("forwarded", "proto=wss"), "https"),
        (forwarded("x-forwarded-proto", "junk"), "http"),
        (call("GET https://example.com/r0").header("x-forwarded-proto", "http"), "http"),
        (forwarded("forwarded", r#"for=192.0.2.1; Proto="https", for=b;proto=http"#), "https"),
        (forwarded("forwarded", "for=192.0.2.1"), "http"),
    ] {
        let (sdk, meter) = Sdk::with_meter(Metrics::builder());
        request.to(&measured(routes(1), &meter));
        let scheme = format!("url.scheme={scheme}");
        sdk.export().has(DURATION, &scheme, 1).has(ACTIVE, &scheme, 0);
    }

    let (sdk, meter) = Sdk::with_meter(Metrics::builder());
    call("GET /r0").to(&measured(routes(1), &meter).layer(Extension(Scheme::HTTPS)));
    sdk.export().has(DURATION, "url.scheme=https", 1);
}

#[test]
fn an_objectives_series_keep_their_names_and_are_current_at_each_export() {
    let objective = Objective::new().within(Duration::from_millis(10), 0.99);
    let builder = Metrics::builder().objective(objective.stalled_after(Duration::from_millis(20)));
    let (sdk, rig) = Sdk::with_rig(builder);
    let _clock = TestClock::stop();
    let waiting = rig.start(call("GET /a"));
    waiting.set_signature("rank");
    TestClock::advance(Duration::from_millis(50));
    sdk.export().has("http_requests_stalled", "route=/a", 1);
    waiting.end(200);

    let outcomes = "http_request_outcomes_total";
    let export = sdk.export();
    export
        .has("http_requests_stalled", "route=/a", 0)
        .has(outcomes, "route=/a signature=rank outcome=slow", 1)
        .has(outcomes, "route=/a signature=rank outcome=failed", 0)
        .has(DURATION, "http.route=/a signature=rank", 1);
    assert_eq!(export.values("http_request_budget_ratio", "outcome"), ["failed", "slow"]);
    let instruments = sdk.instruments();
    assert_eq!(instruments[outcomes].kind, "counter");
    assert_eq!(instruments["http_requests_stalled"].kind, "gauge");
    assert_eq!(instruments["http_time_to_first_byte_seconds"].unit, "s");
}

#[test]
fn counts_outlive_the_meter_until_the_last_export() {
    let (sdk, meter) = Sdk::with_meter(Metrics::builder());
    call("GET /").to(&measured(Router::new().route("/", any(StatusCode::OK)), &meter));
    drop(meter);
    sdk.export().has(REQUESTS, "", 1).has(DURATION, "", 1);
}
