//! One scrape of every family of the layer, compared with `whole.txt`.
//!
//! After a change to the scrape, rewrite that file and read its diff:
//!
//! ```sh
//! REWRITE_SCRAPE=1 cargo test --all-features --test integration scrapes::whole
//! ```

#![cfg(all(feature = "axum", feature = "templates", feature = "llm"))]

use std::{collections::BTreeSet, convert::Infallible, env, fs, time::Duration};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::Request,
    response::Response,
    routing::{any, get, post},
};
use futures_util::FutureExt;
use http_body_util::BodyExt;
use tower::{Layer, ServiceExt, service_fn};
use tower_meter::{Metrics, Objective, RequestMetrics, Source, metrics, names};

use crate::support::*;

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/integration/scrapes/whole.txt");

/// Longer than the test takes, so that no bucket and no outcome depends on the machine's speed.
const HOUR: Duration = Duration::from_secs(3_600);

const CHAT: &[Act] = &[
    Act::Send("data: {\"choices\":[{\"delta\":{\"content\":\"Good\"}}]}\n\n"),
    Act::Send("data: {\"choices\":[{\"delta\":{\"content\":\" day\"}}]}\n\n"),
    Act::Send("data: {\"choices\":[{\"delta\":{},\"finish_reason\":\"stop\"}]}\n\n"),
    Act::Send(concat!(
        r#"data: {"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":3,"#,
        r#""prompt_tokens_details":{"cached_tokens":4,"cache_write_tokens":2},"#,
        r#""completion_tokens_details":{"reasoning_tokens":1}}}"#,
        "\n\n"
    )),
    Act::Send("data: [DONE]\n\n"),
];

#[test]
fn a_scrape_of_every_family_is_as_the_file_says() {
    let scrape = without_times(&whole_scrape());
    if env::var_os("REWRITE_SCRAPE").is_some() {
        fs::write(FILE, &scrape).unwrap();
    }
    let expected = fs::read_to_string(FILE).unwrap();
    let only_in = |text: &str, other: &str| {
        let lines = text.lines().filter(|line| !other.lines().any(|found| found == *line));
        Vec::from_iter(lines).join("\n")
    };
    assert!(
        scrape == expected,
        "The scrape's lines or their order changed. If that is meant, run this test with \
         REWRITE_SCRAPE=1.\n\nOnly in whole.txt:\n{}\n\nOnly in the scrape:\n{}\n",
        only_in(&expected, &scrape),
        only_in(&scrape, &expected),
    );
}

#[test]
fn the_whole_scrape_has_every_family_in_names() {
    let scrape = whole_scrape();
    let shown = scrape.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next());
    let shown = BTreeSet::from_iter(shown.filter(|name| name.starts_with("http_")));
    let named = BTreeSet::from_iter(family_names());
    let absent = Vec::from_iter(named.difference(&shown));
    assert!(absent.is_empty(), "`whole_scrape` needs traffic for {absent:?}");
    assert_eq!(shown, named, "a family of the layer is not in `names`");
}

/// The value of each constant in [`names`].
fn family_names() -> Vec<&'static str> {
    let constants = include_str!("../../../src/names.rs").split("pub const ").skip(1);
    constants.map(|constant| constant.split('"').nth(1).unwrap()).collect()
}

/// Turns everything on, gives each family a series, and scrapes while some requests are open.
fn whole_scrape() -> String {
    let (metrics, app) = (meter(), routes());
    let app = measured(app, &metrics);

    call("POST /predict").signature("rank").body("four").to(&app);
    call("POST /predict").signature("rank").status(500).to(&app);
    // One value is too long, and one has had no success.
    call("POST /predict").signature("x".repeat(200)).to(&app);
    call("POST /predict").signature("junk").status(400).to(&app);
    // The first takes the route's only place, so the second is lost to a limit.
    call("POST /predict").header("x-tenant", "acme").to(&app);
    call("POST /predict").header("x-tenant", "globex").to(&app);
    // The second is the fourth kind of error, and a histogram's share has room for three.
    call("GET /wp-admin").to(&app);
    call("PUT /wp-admin").to(&app);

    call("POST /chat").body(r#"{"model":"small"}"#).to(&app);
    call("POST /garbled").body(r#"{"model":"small"}"#).to(&app);
    call("GET /session").to(&app);

    let mut hung_up = call("GET /events").open(&app);
    hung_up.frame().now_or_never().unwrap();
    drop(hung_up);
    let mut stalled = Box::pin(app.clone().oneshot(call("GET /stalled").0));
    assert!((&mut stalled).now_or_never().is_none());

    call_upstream(&metrics);
    metrics::with_local_recorder(&metrics.recorder(), || {
        metrics::describe_counter!("jobs_total", "Jobs that the app has run.");
        metrics::counter!("jobs_total").increment(1);
        // It is refused, since the name is a counter's.
        metrics::gauge!("jobs_total").set(1);
    });
    let _clock = TestClock::stop();
    TestClock::advance(Duration::from_millis(20));
    Scrape::of(&metrics).text
}

fn meter() -> Metrics {
    let hour = [HOUR.as_secs_f64()];
    let objective = Objective::new().within(HOUR, 0.99).stalled_after(HOUR);
    let mut builder = Metrics::builder()
        .label("tenant", Source::header("x-tenant"))
        .allow("signature", ["rank"])
        .allow("model", ["small"])
        .max_label_sets(15)
        .max_undeclared_values(1)
        .objective(objective.clone().on_routes(["/predict", "/chat"]))
        .objective(objective.stalled_after(Duration::from_millis(1)).on_routes(["/stalled"]))
        .llm_routes(["/chat", "/garbled"])
        .requests_started(true)
        .body_sizes(true)
        .request_counter("rows_total", "Rows that were ranked.")
        .before_scrape(quiet_panic::<()>)
        .buckets_for(names::REQUEST_SIZE, [16.0])
        .buckets_for(names::RESPONSE_SIZE, [16.0]);
    for name in family_names() {
        if name.ends_with("_seconds") && name != names::LONGEST_WAIT {
            builder = builder.buckets_for(name, hour);
        }
    }
    builder.build().unwrap()
}

fn routes() -> Router {
    let predict = async |handle: RequestMetrics, request: Request| {
        handle.observe("rows_total", 2.0);
        obedient(request).await
    };
    let events = |acts| ([("content-type", "text/event-stream")], scripted(acts));
    Router::new()
        .route("/predict", any(predict))
        .route("/chat", post(async move |_: Bytes| events(CHAT)))
        .route("/garbled", post(async move |_: Bytes| events(&[Act::Send("data: {]\n\n")])))
        .route("/events", get(async move || events(&[Act::Send("data: 1\n\n"), Act::Hang])))
        .route("/session", get(async |handle: RequestMetrics| drop(handle.session())))
        .route("/stalled", get(std::future::pending::<()>))
}

fn call_upstream(metrics: &Metrics) {
    let upstream = service_fn(async |_| Ok::<_, Infallible>(Response::new(Body::from("ok"))));
    let client = metrics.client_layer("billing", ["/invoices/{id}"]).unwrap().layer(upstream);
    let response = client.oneshot(call("GET /invoices/7").0).now_or_never().unwrap().unwrap();
    response.into_body().collect().now_or_never().unwrap().unwrap();

    let model = service_fn(async |_| Ok::<_, Infallible>(Response::new(scripted(CHAT))));
    let client = metrics.client_layer("models", ["/{model}"]).unwrap().llm().layer(model);
    let response = client.oneshot(call("POST /small").0).now_or_never().unwrap().unwrap();
    response.into_body().collect().now_or_never().unwrap().unwrap();
}

/// Puts `<seconds>` in place of each value that is a measured time.
fn without_times(scrape: &str) -> String {
    let mut masked = String::new();
    for line in scrape.lines() {
        let name = line.split(['{', ' ']).next().unwrap();
        let is_time = name.ends_with("_seconds_sum") || name == names::LONGEST_WAIT;
        match line.rsplit_once(' ') {
            Some((series, value)) if is_time && value != "0" => {
                masked += &format!("{series} <seconds>\n");
            }
            _ => masked += &format!("{line}\n"),
        }
    }
    masked
}
