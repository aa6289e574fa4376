//! The guide and the README. Each other file here is one of the guide's code blocks, and each line of
//! a scrape that they show is checked against a real one.

#![cfg(all(feature = "axum", feature = "llm", feature = "reqwest"))]

mod access_log;
mod auth;
mod billing;
mod body;
mod buckets;
mod customers;
mod exclude;
#[expect(dead_code, reason = "its `main` takes fixed ports")]
mod first;
mod header;
mod objective;
mod outbound;
mod own;
mod path;
mod signature;
mod testing;
mod websocket;

use axum::{
    Router,
    routing::{any, get, post},
};
use tower_meter::{Metrics, MetricsBuilder};

use crate::support::*;

const GUIDE: &str = include_str!("../../../docs/guide.md");
const README: &str = include_str!("../../../README.md");

/// The text under a heading, up to the next.
fn section<'a>(page: &'a str, heading: &str) -> &'a str {
    let (_, rest) = page.split_once(&format!("# {heading}\n")).expect(heading);
    rest.split("\n##").next().unwrap()
}

/// Checks that the blocks of text in `section` show only lines of these scrapes, one for each.
#[track_caller]
fn shows(section: &str, scrapes: &[String]) {
    let blocks = section.split("```text\n").skip(1).map(|rest| rest.split("```").next().unwrap());
    let blocks = Vec::from_iter(blocks);
    assert_eq!(blocks.len(), scrapes.len(), "{section}");
    for (block, scrape) in blocks.into_iter().zip(scrapes) {
        for line in block.lines() {
            assert!(scrape.lines().any(|real| real == line), "{line}\nis not in\n{scrape}");
        }
    }
}

/// Checks the guide's section against the scrape after these calls.
#[track_caller]
fn gives<const N: usize>(
    heading: &str,
    builder: MetricsBuilder,
    app: Router,
    calls: [Call; N],
) -> Scrape {
    let (metrics, app) = build(builder, app);
    record(&metrics, || {
        for call in calls {
            call.to(&app);
        }
    });
    shows(section(GUIDE, heading), &[metrics.render()]);
    Scrape::of(&metrics)
}

fn obedient_at(route: &str) -> Router {
    Router::new().route(route, any(obedient))
}

#[test]
fn the_guide_has_each_file_as_it_is() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/integration/guide");
    let files = std::fs::read_dir(folder).unwrap().map(|file| file.unwrap().path());
    let files = Vec::from_iter(files.filter(|file| !file.ends_with("mod.rs")));
    for file in &files {
        assert!(GUIDE.contains(&std::fs::read_to_string(file).unwrap()), "{file:?}");
    }
    assert_eq!(GUIDE.matches("```rust").count(), files.len());
}

#[test]
fn the_readmes_lines() {
    let routes = obedient_at("/health").route("/users/{id}", get("Ada")).merge(signature::routes());
    let (metrics, app) = build(first::builder().exclude_route("/health"), routes);
    for line in ["GET /users/7", "GET /users/8", "POST /predict", "GET /health"] {
        call(line).to(&app);
    }
    let before = metrics.render();
    for n in 0..1_000 {
        call(&format!("GET /wp-admin/{n}.php")).to(&app);
    }
    let after = metrics.render();
    assert!(!after.contains("/health") && !after.contains("wp-admin"), "{after}");
    shows(section(README, "tower-meter"), &[before, after]);
}

#[test]
fn a_service_and_its_labels() {
    let plain = Metrics::builder;
    gives("Measure a service", first::builder(), first::routes(), [call("GET /users/7")]);
    gives("Name a signature", plain(), signature::routes(), [call("POST /predict")]);
    let tenants = [call("GET /orders").header("x-tenant", "acme"), call("GET /orders")];
    gives("From a header", header::builder(), obedient_at("/orders"), tenants);
    gives("From the path", path::builder(), path::routes(), [call("GET /shops/berlin/items/7")]);
    let payment = call("POST /pay").header("content-type", "application/json");
    let payment = payment.body(r#"{"amount":12,"currency":"EUR"}"#);
    gives("From the body", body::builder(), body::routes(), [payment]);
    let keys = ["secret", "wrong"].map(|key| call("GET /orders").header("x-api-key", key));
    gives("From an auth middleware", auth::builder(), auth::routes(), keys);
}

#[test]
fn hundreds_of_values() {
    let known = Vec::from_iter((1..=400).map(|n| format!("c{n}")));
    let (metrics, app) =
        build(customers::builder(&known), routes(45).merge(obedient_at("/orders")));
    customers::sign_up(&metrics, "c401").unwrap();
    call("GET /orders").header("x-customer", "c401").to(&app);
    shows(section(GUIDE, "With hundreds of values"), &[metrics.render()]);

    let (metrics, app) = build(customers::builder(&known), routes(45));
    for (route, customer) in (0..45).flat_map(|route| known.iter().map(move |id| (route, id))) {
        call(&format!("GET /r{route}")).header("x-customer", customer).to(&app);
    }
    assert_eq!(Scrape::of(&metrics).count(REQUESTS, ""), 18_000);
}

#[test]
fn exclusions_buckets_and_own_metrics() {
    let routes =
        obedient_at("/health").merge(obedient_at("/assets/{*file}")).merge(first::routes());
    let calls = ["GET /health", "GET /assets/a.css", "GET /users/7"].map(call);
    gives("Leave routes out", exclude::builder(), routes, calls).has(REQUESTS, "", 1);
    gives("Set buckets", buckets::builder(), first::routes(), [call("GET /users/7")]);
    gives("Record a metric of your own", own::builder(), own::routes(), [call("POST /checkout")]);
}

#[test]
fn an_objective() {
    let calls = [200, 404, 500].map(|status| call("GET /reports").status(status));
    gives("Set an objective, and get paged", objective::builder(), obedient_at("/reports"), calls);
}

#[test]
fn a_bill() {
    let answer = r#"{"object":"chat.completion","model":"small",
        "choices":[{"message":{"content":"Hi"},"finish_reason":"stop"}],
        "usage":{"prompt_tokens":1200,"completion_tokens":300,"prompt_tokens_details":{"cached_tokens":1000}}}"#;
    let app = Router::new().route("/v1/chat/completions", post(async move |_: String| answer));
    let chat = call("POST /v1/chat/completions").header("x-tenant", "acme");
    let scrape =
        gives("Bill by tokens", billing::builder(), app, [chat.body(r#"{"model":"small"}"#)]);
    shows(section(README, "A gateway for language models"), &[scrape.text]);
}

#[test]
fn an_access_log() {
    in_own_process(|| {
        let (_metrics, app) = build(access_log::builder(), first::routes());
        let log = tempfile::NamedTempFile::new().unwrap();
        let subscriber = tracing_subscriber::fmt().with_writer(log.reopen().unwrap()).finish();
        tracing::subscriber::with_default(subscriber, || call("GET /users/7").to(&app));
        let shown = r#"method=GET route="/users/{id}" status=200 outcome=good seconds="#;
        let logged = std::fs::read_to_string(log).unwrap();
        assert!(logged.contains(shown) && GUIDE.contains(shown), "{logged}");
    });
}

#[tokio::test]
async fn outbound_calls() {
    let metrics = Metrics::builder().build().unwrap();
    let client = outbound::client(&metrics).unwrap();
    let upstream = serve(obedient_at("/stock/{item}")).await;
    client.get(format!("http://{upstream}/stock/7")).send().await.unwrap().text().await.unwrap();
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let refused = client.get(format!("http://{}/stock/8", closed.local_addr().unwrap()));
    refused.send().await.unwrap_err();
    shows(section(GUIDE, "Measure outbound calls"), &[metrics.render()]);
}

#[tokio::test]
async fn a_websocket() {
    let (metrics, app) = build(Metrics::builder(), websocket::routes());
    let url = format!("ws://{}/chat", serve(app).await);
    let _socket = tokio_tungstenite::connect_async(url).await.unwrap();
    let is_open =
        async || Some(metrics.render()).filter(|text| text.contains("http_sessions_open"));
    shows(section(GUIDE, "Measure WebSockets"), &[eventually("the session", is_open).await]);
}

#[test]
fn why_a_value_is_other() {
    let (metrics, app) = build(header::builder(), obedient_at("/orders"));
    let send = |tenant: &str, status| {
        call("GET /orders").header("x-tenant", tenant).status(status).to(&app);
        metrics.render()
    };
    let unproven = send("acme", 401);
    send("acme", 200);
    let proven = send("acme", 401);
    for n in 1..100 {
        send(&format!("tenant{n}"), 200);
    }
    let full = send("globex", 200);
    metrics.allow("tenant", ["globex"]).unwrap();
    let declared = send("globex", 200);
    shows(section(GUIDE, "Why a value shows as `_OTHER`"), &[unproven, proven, full, declared]);
}
