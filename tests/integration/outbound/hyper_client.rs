//! Outbound calls through hyper-util's client.

use crate::support::{upstream::*, *};
use axum::{Router, body::Body, extract::Request, routing::any};
use http_body_util::BodyExt;
use tower::ServiceExt;
use tower_meter::{Metrics, Objective, Source};

#[tokio::test]
async fn a_call_has_its_client_method_route_and_status_on_either_recorder() {
    let upstream = Upstream::start().await.address;
    let builder = Metrics::builder().default_label("zone", "a").objective(Objective::new());
    for rig in Rig::both(builder.requests_started(true).body_sizes(true)) {
        let [billing, audit] = ["billing", "audit"].map(|name| hyper_client(&rig.meter, name));
        assert_eq!(read(&billing, upstream, "GET /invoices/1?full").await, "paid");
        for line in ["GET /invoices/2", "POST /status/503", "GET /unknown/1", "HEAD /invoices/3"] {
            read(&billing, upstream, line).await;
        }
        read(&audit, upstream, "GET /invoices/1").await;

        let scrape = rig.scrape();
        for name in [CALLS, CALL_COUNT] {
            scrape
                .has(name, "client=billing method=GET route=/invoices/{id} status=200 zone=a", 2)
                .has(name, "client=billing method=HEAD route=/invoices/{id} status=200", 1)
                .has(name, "client=billing method=POST route=/status/{code} status=503", 1)
                .has(name, "client=billing route=_UNMATCHED status=404", 1)
                .has(name, "client=audit", 1)
                .has(name, "", 6);
        }
        scrape.has(CALLS_IN_FLIGHT, "", 0);
        let mut names = scrape.samples.keys().map(|(name, _)| name);
        let of_served = names.find(|name| name.starts_with("http_re") && !name.contains("budget"));
        assert_eq!(of_served, None);
    }
}

#[tokio::test]
async fn a_forwarded_request_has_the_upstreams_route() {
    let upstream = Upstream::start().await.address;
    let builder = Metrics::builder().label("tenant", Source::header("x-tenant"));
    let metrics = builder.exclude_route("/invoices/{id}").build().unwrap();
    let client = hyper_client(&metrics, "billing");
    let forward = async move |mut request: Request| {
        *request.uri_mut() = format!("http://{upstream}{}", request.uri()).parse().unwrap();
        client.oneshot(request).await.unwrap().map(Body::new)
    };
    let app = Router::new().nest("/proxy", Router::new().route("/{*rest}", any(forward)));
    let proxy = serve(measured(app, &metrics)).await;

    assert_eq!(fetch(proxy, "POST /proxy/invoices/7", "{}").await.body(), "paid");
    assert_eq!(fetch(proxy, "GET /proxy/unknown", "").await.status(), 404);
    settled(&metrics, 2)
        .await
        .has(REQUESTS, "route=/proxy/{*rest}", 2)
        .has(CALLS, "method=POST route=/invoices/{id} status=200", 1)
        .has(CALLS, "route=_UNMATCHED status=404", 1)
        .has(CALLS, "", 2)
        .has(CALLS, "tenant=", 2);
}

#[tokio::test]
async fn a_refused_connection_is_an_error_of_its_client() {
    let (_socket, closed) = closed_port();
    for rig in Rig::both(Metrics::builder()) {
        let call =
            hyper_client(&rig.meter, "billing").oneshot(request_to(closed, "GET /invoices/1"));
        assert!(call.await.unwrap_err().is_connect());
        rig.scrape()
            .has(CALLS, "client=billing route=/invoices/{id} status=_ERROR", 1)
            .has(CALL_COUNT, "status=_ERROR", 1)
            .has(CALLS_IN_FLIGHT, "client=billing", 0);
    }
}

#[tokio::test]
async fn a_call_runs_until_its_body_is_dropped_and_that_is_no_failure() {
    let (upstream, metrics) = (Upstream::start().await, Metrics::builder().build().unwrap());
    let client = hyper_client(&metrics, "billing");
    for (line, route) in [("GET /invoices/1", "/invoices/{id}"), ("GET /endless", "/endless")] {
        let response = client.clone().oneshot(request_to(upstream.address, line)).await.unwrap();
        let route = format!("route={route}");
        Scrape::of(&metrics).has(CALLS_IN_FLIGHT, &route, 1).lacks(CALLS, &route);
        drop(response);
        Scrape::of(&metrics).has(CALLS, &format!("{route} status=200"), 1);
    }
    Scrape::of(&metrics).has(CALLS_IN_FLIGHT, "", 0).lacks(INCOMPLETE, "");
}

#[tokio::test]
async fn a_body_that_breaks_off_is_an_error() {
    let (upstream, metrics) = (Upstream::start().await, Metrics::builder().build().unwrap());
    let request = request_to(upstream.address, "GET /broken");
    let response = hyper_client(&metrics, "billing").oneshot(request).await.unwrap();
    assert_eq!(response.status(), 200);
    response.into_body().collect().await.unwrap_err();
    Scrape::of(&metrics).has(CALLS, "route=/broken status=_ERROR", 1).has(CALLS, "", 1);
}

#[tokio::test]
async fn a_call_that_is_dropped_before_its_response_is_a_499() {
    let (upstream, metrics) = (Upstream::start().await, Metrics::builder().build().unwrap());
    let request = request_to(upstream.address, "GET /silent");
    let call = tokio::spawn(hyper_client(&metrics, "billing").oneshot(request));
    upstream.reached.notified().await;
    Scrape::of(&metrics).has(CALLS_IN_FLIGHT, "client=billing method=GET route=/silent", 1);

    call.abort();
    assert!(call.await.unwrap_err().is_cancelled());
    Scrape::of(&metrics).has(CALLS, "route=/silent status=499", 1).has(CALLS_IN_FLIGHT, "", 0);
}

#[tokio::test]
async fn a_flood_of_served_requests_takes_no_room_from_calls() {
    let upstream = Upstream::start().await.address;
    let (metrics, app) = build(Metrics::builder().max_label_sets(20), routes(100));
    for (route, status) in (0..100).flat_map(|route| [(route, 200), (route, 404), (route, 500)]) {
        call(&format!("GET /r{route}")).status(status).to(&app);
    }
    let client = hyper_client(&metrics, "billing");
    for status in [200, 404, 500] {
        read(&client, upstream, &format!("GET /status/{status}")).await;
    }
    let scrape = Scrape::of(&metrics);
    assert!(scrape.sum(DURATION_COUNT, "route=_OTHER") > 0.0);
    scrape.has(CALLS, "route=/status/{code}", 3).has(CALL_COUNT, "route=/status/{code}", 3);
}

#[tokio::test]
async fn a_flood_of_calls_keeps_its_client_and_takes_no_room_from_served_requests() {
    let upstream = Upstream::start().await.address;
    let (metrics, app) = build(Metrics::builder().max_label_sets(20), routes(1));
    let client = hyper_client(&metrics, "billing");
    for status in (200..230).chain(400..430).chain(500..530) {
        read(&client, upstream, &format!("GET /status/{status}")).await;
    }
    Scrape::of(&metrics).has("http_metrics_label_sets", "", 0);
    for status in [200, 404, 500] {
        call("GET /r0").status(status).to(&app);
    }
    let scrape = Scrape::of(&metrics);
    assert!(scrape.count(CALL_COUNT, "route=/status/{code}") <= 24);
    scrape.has(CALL_COUNT, "client=billing", 90).has(DURATION_COUNT, "method=GET route=/r0", 3);
}

#[test]
fn a_bad_name_or_template_is_an_error_that_names_it() {
    let metrics = Metrics::builder().build().unwrap();
    let long = "x".repeat(129);
    let cases: [(&str, &[&str], &[&str]); 7] = [
        ("", &[], &["client", "it needs a name"]),
        ("a\nb", &[], &["client", r"a\nb", "control character"]),
        (&long, &[], &["client", &long, "max_value_bytes"]),
        ("billing", &["invoices"], &["invoices", "starts with `/`"]),
        ("billing", &["http://billing/invoices"], &["http://billing", "starts with `/`"]),
        ("billing", &["/invoices/:id"], &["/invoices/:id", "`{name}`"]),
        ("billing", &["/invoices/{a}", "/invoices/{b}"], &["/invoices/{a}", "/invoices/{b}"]),
    ];
    for (name, templates, words) in cases {
        let error = metrics.client_layer(name, templates).unwrap_err().to_string();
        assert!(words.iter().all(|word| error.contains(word)), "{error}");
    }
}
