//! Traffic that would take an instrument past the SDK's 2,000 sets of attributes. Every export
//! checks that none has overflowed.

use axum::{
    body::Body,
    http::{Response, Version},
};
use tower_meter::{Metrics, Objective, Source};

use super::{
    clients::call_through,
    sdk::{ACTIVE, CLIENT_DURATION, DURATION, Sdk},
};
use crate::support::*;

const METHODS: [&str; 8] = ["GET", "POST", "PUT", "DELETE", "PATCH", "OPTIONS", "TRACE", "BREW"];

/// A request with any method, scheme and version.
fn any_request(random: &mut fastrand::Rng, path: &str) -> Call {
    let mut request = call(&format!("{} {path}", random.choice(METHODS).unwrap()))
        .header("x-forwarded-proto", random.choice(["http", "https", "junk"]).unwrap());
    *request.0.version_mut() =
        random.choice([Version::HTTP_10, Version::HTTP_11, Version::HTTP_2]).unwrap();
    request
}

#[test]
fn under_a_flood_totals_stay_exact_and_real_routes_keep_their_attributes() {
    let builder = Metrics::builder()
        .objective(Objective::new())
        .label("tenant", Source::header("x-tenant"))
        .allow("signature", ["rank"]);
    let (sdk, meter) = Sdk::with_meter(builder);
    let (app, random) = (measured(routes(50), &meter), &mut fastrand::Rng::with_seed(1));
    for n in 0..2_000 {
        any_request(random, &format!("/{n}.php")).to(&app);
        for status in [200, random.choice([302, 400, 401, 404, 500]).unwrap()] {
            let junk = format!("junk{}", random.u32(..));
            let request = any_request(random, &format!("/r{}", n % 50));
            request.signature(&junk).header("x-tenant", &junk).status(status).to(&app);
        }
    }
    for route in 0..50 {
        call(&format!("GET /r{route}")).signature("rank").to(&app);
        call(&format!("GET /r{route}")).signature("rank").status(503).to(&app);
    }

    let export = sdk.export();
    for total in [DURATION, REQUESTS, "http_request_outcomes_total"] {
        export.has(total, "", 6_100);
    }
    export.has(ACTIVE, "", 0).has(DURATION, "http.response.status_code=503 error.type=503", 50);
    for route in 0..50 {
        let real = format!("http.request.method=GET http.route=/r{route} signature=rank");
        export.has(DURATION, &format!("{real} http.response.status_code=200"), 1);
        let real = format!("route=/r{route} signature=rank");
        export.has("http_request_outcomes_total", &format!("{real} outcome=failed"), 1);
    }
}

#[test]
fn after_a_flood_of_rejections_two_hundred_failing_routes_keep_their_names() {
    let (sdk, meter) = Sdk::with_meter(Metrics::builder());
    let (app, random) = (measured(routes(200), &meter), &mut fastrand::Rng::with_seed(4));
    for route in 0..200 {
        call(&format!("GET /r{route}")).to(&app);
        for status in 400..420 {
            any_request(random, &format!("/r{route}")).status(status).to(&app);
        }
    }
    for n in 0..1_000 {
        any_request(random, &format!("/r{}", n / 5)).status(503).to(&app);
    }
    let export = sdk.export();
    for route in 0..200 {
        export.has(DURATION, &format!("http.route=/r{route} error.type=503"), 5);
        export.has(REQUESTS, &format!("route=/r{route} status=503"), 5);
    }
}

#[test]
fn with_every_pool_full_an_instrument_does_not_overflow() {
    let (sdk, meter) = Sdk::with_meter(Metrics::builder().objective(Objective::new()));
    let (app, random) = (measured(routes(100), &meter), &mut fastrand::Rng::with_seed(5));
    for (signatures, statuses) in [(50, 200..204), (1, 400..500), (2, 500..1_000), (1, 200..204)] {
        for _ in 0..2_500 {
            let path = format!("/r{}", random.u8(..100));
            let request = any_request(random, &path).status(random.u16(statuses.clone()));
            request.signature("s".repeat(random.usize(..signatures))).to(&app);
        }
    }
    let export = sdk.export();
    export.has(DURATION, "", 10_000).has(REQUESTS, "", 10_000);
    assert!(export.count(DURATION, "") > 1_900, "{}", export.count(DURATION, ""));
}

#[test]
fn a_proxy_that_passes_on_every_status_does_not_overflow() {
    let (sdk, meter) = Sdk::with_meter(Metrics::builder());
    let (app, random) = (measured(routes(2), &meter), &mut fastrand::Rng::with_seed(2));
    for status in (200..1_000).cycle().take(8_000) {
        let request = any_request(random, "/r0").status(status);
        request.signature(random.choice(["", "junk"]).unwrap()).to(&app);
    }
    call("GET /r1").to(&app);
    let export = sdk.export();
    export.has(DURATION, "", 8_001).has(REQUESTS, "", 8_001);
    export.has(DURATION, "http.route=/r1 http.response.status_code=200", 1);
    export.has(DURATION, "error.type=", 3_001);
    assert!(export.sum(OVERFLOW, "label=status reason=budget") > 0.0);
}

#[test]
fn a_client_that_calls_any_host_does_not_overflow() {
    let (sdk, meter) = Sdk::with_meter(Metrics::builder());
    let layer = meter.client_layer("webhooks", ["/"]).unwrap();
    let random = &mut fastrand::Rng::with_seed(3);
    for n in 0..6_000 {
        let response = Response::builder().status(random.u16(200..1_000)).body(Body::empty());
        let request = any_request(random, &format!("https://host{}.example/", n % 3_000));
        call_through(&layer, request, response.unwrap());
    }
    let export = sdk.export();
    export.has(CLIENT_DURATION, "", 6_000).has("http_client_requests_total", "", 6_000);
    assert!(export.values(CLIENT_DURATION, "server.address").len() <= 101);
}
