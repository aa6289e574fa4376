//! The guide and the README. Each other file here is one of the guide's code blocks, and each line of
//! a scrape that they show is checked against a real one.

#![cfg(all(feature = "axum", feature = "llm", feature = "metrics-024", feature = "reqwest"))]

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
mod listeners;
mod mounts;
mod objective;
mod outbound;
mod own;
mod path;
mod process;
mod signature;
mod single_page;
mod some_routes;
mod testing;
mod websocket;

use std::path::Path;

use axum::{
    Router,
    routing::{any, get, post},
};
use tower_meter::{DEFAULT_BUCKETS, Metrics, MetricsBuilder};

use crate::support::*;

const GUIDE: &str = include_str!("../../../docs/guide.md");
const README: &str = include_str!("../../../README.md");
const PUBLIC: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/public");

/// The text under a heading, up to the next.
fn section<'a>(page: &'a str, heading: &str) -> &'a str {
    let (_, rest) = page.split_once(&format!("# {heading}\n")).expect(heading);
    rest.split("\n##").next().unwrap()
}

fn text_blocks(section: &str) -> Vec<&str> {
    section.split("```text\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect()
}

/// Checks that the blocks of text in `section` show only lines of these scrapes, one for each.
#[track_caller]
fn shows(section: &str, scrapes: &[String]) {
    let blocks = text_blocks(section);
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

/// The scrape after a GET of each path.
fn after_gets(metrics: &Metrics, app: &Router, paths: &[&str]) -> Scrape {
    for path in paths {
        call(&format!("GET {path}")).to(app);
    }
    Scrape::of(metrics)
}

/// The same over a socket, for an app that reads files.
async fn after_fetches(metrics: &Metrics, app: Router, paths: &[&str]) -> Scrape {
    let address = serve(app).await;
    for path in paths {
        fetch(address, &format!("GET {path}"), "").await;
    }
    settled(metrics, paths.len() as u32).await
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

#[tokio::test]
async fn mounts() {
    let metrics = Metrics::builder().build().unwrap();
    let app = mounts::app(Path::new(PUBLIC), &metrics);
    let paths =
        ["/assets/shop.css", "/assets/none.css", "/admin/users/7", "/admin/none", "/wp-login.php"];
    let scrape = after_fetches(&metrics, app, &paths).await;
    shows(section(GUIDE, "Name static files and mounted routers"), &[scrape.text]);

    let metrics = Metrics::builder().exclude_route("/assets/{*path}").build().unwrap();
    let app = mounts::app(Path::new(PUBLIC), &metrics);
    for path in ["/assets/shop.css", "/assets", "/assets/"] {
        call(&format!("GET {path}")).send(&app).await;
    }
    assert_eq!(Scrape::of(&metrics).values(REQUESTS, "route"), ["/assets", "/assets/"]);
}

#[tokio::test]
async fn a_single_page_app() {
    let (metrics, app) = build(single_page::builder(), single_page::routes(Path::new(PUBLIC)));
    let paths = ["/", "/orders/7", "/api/orders/7", "/wp-login.php"];
    let scrape = after_fetches(&metrics, app, &paths).await;
    shows(section(GUIDE, "Name the pages of a single-page app"), &[scrape.text]);
}

#[test]
fn a_catch_all_takes_a_mount_unless_that_is_listed_too() {
    for templates in [&["/{*path}"][..], &["/assets/{*path}", "/{*path}"]] {
        let builder = Metrics::builder().fallback_templates(templates.iter().copied());
        let routes = Router::new().nest_service("/assets", get("a file")).fallback("a page");
        let (metrics, app) = build(builder, routes);
        let scrape = after_gets(&metrics, &app, &["/", "/orders/7", "/assets/shop.css"]);
        assert_eq!(scrape.values(REQUESTS, "route"), templates);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn the_process_and_its_runtime() {
    in_own_process(|| {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
        let scrape = runtime.unwrap().block_on(async {
            let metrics = process::install().unwrap();
            // The figures differ from run to run, so only the names are compared.
            let shown = text_blocks(section(GUIDE, "Add CPU, memory and the Tokio runtime"))[0];
            let names = Vec::from_iter(shown.lines().map(|line| line.split_once(' ').unwrap().0));
            let has_all = |scrape: &Scrape| names.iter().all(|name| scrape.count(name, "") == 1);
            eventually("each line", async || Some(Scrape::of(&metrics)).filter(has_all)).await
        });
        scrape.has("tokio_workers_count", "", 2);
        assert!(scrape.sum("process_resident_memory_bytes", "") > 1e6, "{}", scrape.text);
    });
}

#[tokio::test]
async fn two_listeners() {
    let metrics = listeners::builder().build().unwrap();
    for listener in ["public", "internal"] {
        let address = serve(listeners::measure(obedient_at("/health"), listener, &metrics)).await;
        fetch(address, "GET /health", "").await;
    }
    shows(section(GUIDE, "Serve two listeners"), &[settled(&metrics, 2).await.text]);
}

#[test]
fn only_some_routes() {
    let paths = ["/api/users/7", "/about", "/api/none"];
    let metrics = Metrics::builder().build().unwrap();
    let scrape = after_gets(&metrics, &some_routes::app(&metrics), &paths);
    scrape.has(REQUESTS, "", 1);
    shows(section(GUIDE, "Measure only some routes"), &[scrape.text]);
}

#[test]
fn exclude_if_sees_the_path_as_it_reaches_the_layer() {
    let api = || obedient_at("/debug/heap");
    let counted = |builder: MetricsBuilder, app: &dyn Fn(&Metrics) -> Router| {
        let metrics = builder.build().unwrap();
        after_gets(&metrics, &app(&metrics), &["/api/debug/heap"]).count(REQUESTS, "") == 1
    };
    let nested = |metrics: &Metrics| Router::new().nest("/api", measured(api(), metrics));
    let mounted = |metrics: &Metrics| Router::new().nest_service("/api", measured(api(), metrics));
    let both = |metrics: &Metrics| measured(mounted(metrics), metrics);
    let whole = |metrics: &Metrics| measured(Router::new().nest("/api", api()), metrics);

    assert!(!counted(exclude::builder(), &nested) && !counted(exclude::builder(), &mounted));
    assert!(counted(exclude::builder(), &whole) && counted(exclude::builder(), &both));
    assert!(!counted(Metrics::builder().exclude_route("/api/debug/heap"), &nested));
}

#[test]
fn hundreds_of_values() {
    let known = Vec::from_iter((1..=400).map(|n| format!("c{n}")));
    let (metrics, app) =
        build(customers::builder(&known), routes(25).merge(obedient_at("/orders")));
    customers::sign_up(&metrics, "c401").unwrap();
    call("GET /orders").header("x-customer", "c401").to(&app);
    shows(section(GUIDE, "With hundreds of values"), &[metrics.render()]);

    // Undeclared customers and errors first take all the room that they can.
    let (metrics, app) = build(customers::builder(&known), routes(50));
    for (route, stranger) in (0..50).flat_map(|route| (0..100).map(move |id| (route, id))) {
        for status in [200, 404, 500] {
            let request = call(&format!("GET /r{route}")).status(status);
            request.header("x-customer", format!("stranger{stranger}")).to(&app);
        }
    }
    for (route, customer) in (0..25).flat_map(|route| known.iter().map(move |id| (route, id))) {
        call(&format!("GET /r{route}")).header("x-customer", customer).to(&app);
    }
    let scrape = Scrape::of(&metrics);
    let is_known = |labels: &Labels| value_of(labels, "customer").starts_with('c');
    assert_eq!(scrape.select(REQUESTS, "").filter(|(labels, _)| is_known(labels)).count(), 10_000);
}

#[test]
fn a_customers_id_may_have_a_backslash_but_no_control_character() {
    let metrics = customers::builder(&["c1".into()]).build().unwrap();
    assert!(customers::sign_up(&metrics, r"corp\ada").is_ok());
    assert!(customers::sign_up(&metrics, "corp\tada").is_err());
}

#[test]
fn exclusions_buckets_and_own_metrics() {
    let routes = obedient_at("/health").merge(obedient_at("/debug/heap")).merge(first::routes());
    let calls = ["GET /health", "GET /debug/heap", "GET /users/7"].map(call);
    gives("Leave routes out", exclude::builder(), routes, calls).has(REQUESTS, "", 1);
    assert!(GUIDE.contains(&format!("{} buckets from 100 µs", DEFAULT_BUCKETS.len())));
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
fn a_bill_has_room_for_8000_pairs_of_a_tenant_and_a_model() {
    let answer = r#"{"object":"chat.completion","choices":[{"finish_reason":"stop"}],
        "usage":{"prompt_tokens":1,"completion_tokens":1}}"#;
    let routes = Router::new().route("/v1/chat/completions", post(async move |_: String| answer));
    let (metrics, app) = build(billing::builder(), routes);
    for (tenant, model) in (0..1_000).flat_map(|tenant| (0..8).map(move |model| (tenant, model))) {
        let chat = call("POST /v1/chat/completions").header("x-tenant", format!("t{tenant}"));
        chat.body(format!(r#"{{"model":"m{model}"}}"#)).to(&app);
    }
    let scrape = Scrape::of(&metrics);
    for counter in ["cost_usd_total", "http_input_tokens_total"] {
        scrape.lacks(counter, "tenant=_OTHER").lacks(counter, "model=_OTHER");
        assert_eq!(scrape.count(counter, ""), 8_000);
    }
}

#[test]
fn an_access_log() {
    in_own_process(|| {
        let (_metrics, app) =
            build(access_log::builder(), first::routes().merge(obedient_at("/echo")));
        let log = tempfile::NamedTempFile::new().unwrap();
        let subscriber = tracing_subscriber::fmt().with_writer(log.reopen().unwrap()).finish();
        tracing::subscriber::with_default(subscriber, || {
            call("GET /users/7?token=secret").to(&app);
            call("POST /echo").body("twelve bytes").to(&app);
        });
        let shown = text_blocks(section(GUIDE, "Write an access log"))[0];
        let (shown, _seconds) = shown.rsplit_once('=').unwrap();
        let logged = std::fs::read_to_string(log).unwrap();
        assert!(logged.contains(shown) && logged.contains("received=12 sent=12"), "{logged}");
        assert!(!logged.contains("secret"), "{logged}");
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
    let (metrics, app) =
        build(header::builder(), obedient_at("/orders").merge(obedient_at("/reports")));
    let send = |tenant: &str, status| {
        call("GET /orders").header("x-tenant", tenant).status(status).to(&app);
        metrics.render()
    };
    let unproven = send("acme", 401);
    send("acme", 200);
    call("GET /reports").header("x-tenant", "acme").status(403).to(&app);
    let proven = metrics.render();
    for n in 1..100 {
        send(&format!("tenant{n}"), 200);
    }
    let full = send("globex", 200);
    metrics.allow("tenant", ["globex"]).unwrap();
    let declared = send("globex", 200);
    shows(section(GUIDE, "Why a value shows as `_OTHER`"), &[unproven, proven, full, declared]);
}
