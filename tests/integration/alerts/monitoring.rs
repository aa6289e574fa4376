//! The files in `examples/monitoring`, under a real Prometheus.

#![cfg(all(feature = "axum", feature = "protobuf"))]

use std::{collections::BTreeSet, fs, net::SocketAddr, time::Duration};

use crate::support::*;
use axum::{Router, routing::get};
use futures_util::future::join_all;
use serde_json::Value;
use tokio::time::{sleep, timeout};
use tower_meter::{Metrics, RequestMetrics, Source, names};

fn read(name: &str) -> String {
    fs::read_to_string(monitoring_folder().join(name)).unwrap()
}

#[test]
#[ignore = "needs promtool on PATH"]
fn the_configuration_is_valid_and_the_rules_pass_their_tests() {
    promtool(&monitoring_folder(), &["check", "config", "prometheus.yml"], "");
    promtool(&monitoring_folder(), &["test", "rules", "alerts_test.yml"], "");
}

const REQUESTS_PER_ROUND: u32 = 5;

async fn round(replica: SocketAddr, interval_ms: u32) {
    fetch(replica, "POST /v1/models/half_plus_two:predict", r#"{"instances":[1]}"#).await;
    fetch(replica, "POST /v1/models/junk:predict", "{}").await;
    fetch(replica, "GET /.env", "").await;
    fetch(replica, "POST /v1/generate", &format!(r#"{{"tokens":1,"interval_ms":{interval_ms}}}"#))
        .await;
    let abandoned = call("POST /v1/generate").body(r#"{"tokens":1,"interval_ms":60000}"#);
    Client::connect(replica, Protocol::Http1).await.start(abandoned.0).await.unwrap();
}

/// The shipped files, for these targets and with a scrape each second.
fn files(targets: &[SocketAddr]) -> [(&'static str, String); 3] {
    let targets: Vec<_> = targets.iter().map(SocketAddr::to_string).collect();
    let config = read("prometheus.yml").replace("127.0.0.1:3000", &targets.join(r#"", ""#));
    [
        ("prometheus.yml", config.replace("15s", "1s")),
        ("recording.yml", read("recording.yml").replace("interval: 1m", "interval: 1s")),
        ("alerts.yml", read("alerts.yml")),
    ]
}

/// Makes each minute in the rules a second, and each hour a minute.
fn hurried(rules: &str) -> String {
    let mut rules = rules.to_owned();
    for (unit, shorter) in [("m", "s"), ("h", "m")] {
        for (before, count) in ["[", "offset ", "for: "]
            .into_iter()
            .flat_map(|before| (1..60).map(move |count| (before, count)))
        {
            rules = rules
                .replace(&format!("{before}{count}{unit}"), &format!("{before}{count}{shorter}"));
        }
    }
    rules
}

/// A query with every variable matching anything, which is more than Grafana's `All` does.
fn expand(query: &Value) -> String {
    let query = query.as_str().unwrap().replace("$__rate_interval", "5m");
    ["$job", "$instance", "$route"]
        .iter()
        .fold(query, |query, variable| query.replace(variable, ".*"))
}

fn dashboard() -> Value {
    serde_json::from_str(&read("dashboard.json")).unwrap()
}

/// Each panel's title with each of its targets.
fn dashboard_targets() -> Vec<(String, Value)> {
    let dashboard = dashboard();
    let panels = dashboard["panels"].as_array().unwrap();
    assert!(panels.len() >= 8);
    let graphs = panels.iter().filter(|panel| panel["type"] != "row");
    graphs
        .flat_map(|panel| {
            let targets = panel["targets"].as_array().unwrap();
            assert!(!targets.is_empty());
            targets.iter().map(|target| (panel["title"].as_str().unwrap().into(), target.clone()))
        })
        .collect()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs prometheus and promtool on PATH"]
async fn every_dashboard_query_has_data_and_replicas_add_up() {
    let server = build_example("model_server");
    let [a, b] = [r#"{"replica":"a"}"#, r#"{"replica":"b","gpu":true}"#]
        .map(|labels| Example::start(&server, Some(labels.as_ref())).unwrap());
    let prometheus = Prometheus::start(&files(&[a.address, b.address])).await;
    prometheus.until("sum(up) == 2").await;

    // Every series needs two samples to have a rate, so each round is scraped before the next.
    for rounds in 1..=3 {
        tokio::join!(round(a.address, 0), round(b.address, 600));
        prometheus
            .until(&format!("sum(http_requests_total) == {}", 2 * rounds * REQUESTS_PER_ROUND))
            .await;
    }

    // One stream stays open.
    let mut client = Client::connect(a.address, Protocol::Http1).await;
    let endless = call("POST /v1/generate").body(r#"{"tokens":10000,"interval_ms":100}"#);
    let _stream = client.start(endless.0).await.unwrap();
    // The test of native histograms has a server that counts tokens.
    for (_, target) in dashboard_targets().iter().filter(|(title, _)| !title.ends_with(" tokens")) {
        prometheus.until(&format!("({}) >= 0", expand(&target["expr"]))).await;
    }
    for variable in &dashboard()["templating"]["list"].as_array().unwrap()[1..] {
        let query = expand(&variable["query"]);
        let (series, label) = query
            .strip_prefix("label_values(")
            .unwrap()
            .trim_end_matches(')')
            .rsplit_once(", ")
            .unwrap();
        let values = prometheus.api(&format!("label/{label}/values"), &[("match[]", series)]).await;
        assert!(!values.as_array().unwrap().is_empty(), "{query}");
    }
    for rule in [
        "job_route:http_requests_served:rate5m",
        "job_route:http_requests_failed:ratio_rate5m",
        "job_route:http_requests_cancelled:ratio_rate5m",
        "job_route:http_request_wait_seconds:p99_rate5m",
        "scope:http_error_budget:burn_rate3d",
    ] {
        prometheus.until(&format!("{rule} >= 0")).await;
    }
    prometheus.assert_rules_are_healthy().await;

    let by_replica = prometheus.query("sum by (replica) (http_requests_total)").await;
    assert_eq!(
        by_replica.iter().map(|(_, total)| *total).collect::<Vec<_>>(),
        [f64::from(3 * REQUESTS_PER_ROUND); 2]
    );
    let first_token = async |quantile, filter| {
        let buckets = format!("sum by (le) (http_time_to_first_token_seconds_bucket{{{filter}}})");
        prometheus.value(&format!("histogram_quantile({quantile}, {buckets})")).await
    };
    // Half of all first tokens came from the fast replica and half from the slow one.
    let fast = first_token(0.5, r#"replica="a""#).await;
    let slow = first_token(0.5, r#"replica="b""#).await;
    assert!(fast < 0.5 && slow > 0.5, "{fast} {slow}");
    assert_eq!([first_token(0.25, "").await, first_token(0.75, "").await], [fast, slow]);
    promtool(&monitoring_folder(), &["check", "metrics"], &scrape(b.address).await.text);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs prometheus on PATH"]
async fn a_hang_pages_once_and_the_page_ends_with_it() {
    let metrics = Metrics::builder().build().unwrap();
    let app = Router::new().route("/hang", get(std::future::pending::<()>));
    let address = serve(measured(app, &metrics).route("/metrics", metrics.endpoint())).await;
    let files = files(&[address]).map(|(name, text)| (name, hurried(&text)));
    let prometheus = Prometheus::start(&files).await;
    prometheus.until("job_instance:http_target:up == 1").await;

    let clients: Vec<_> = (0..10).map(|_| tokio::spawn(fetch(address, "GET /hang", ""))).collect();
    prometheus.until(r#"ALERTS{alertstate="firing"}"#).await;
    let alerts = prometheus.api("alerts", &[]).await;
    let [page] = &alerts["alerts"].as_array().unwrap()[..] else { panic!("{alerts}") };
    assert_eq!(page["labels"]["alertname"], "HttpRequestsHang");
    assert_eq!(page["labels"]["severity"], "page");
    let summary = format!("app: hang, instance={address}, route=/hang, state=waiting");
    assert_eq!(page["annotations"]["summary"], summary);

    clients.iter().for_each(|client| client.abort());
    prometheus.until("absent(ALERTS)").await;
    prometheus.assert_rules_are_healthy().await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs prometheus on PATH"]
async fn the_walkthrough_works_on_requests_that_came_before_the_first_scrape() {
    let server = Example::start(&build_example("model_server"), None).unwrap();
    fetch(server.address, "POST /v1/models/half_plus_two:predict", r#"{"instances":[1]}"#).await;
    let prometheus = Prometheus::start(&files(&[server.address])).await;
    prometheus.until("up == 1").await;

    let page = include_str!("../../../docs/monitoring.md");
    let query = page.split("```text\n").nth(1).unwrap().split("```").next().unwrap();
    let rows = prometheus.query(query).await;
    assert!(matches!(rows[..], [(_, seconds)] if seconds > 0.0), "{rows:?}");
}

const TRACE_ID: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

/// Routes that are `/slow` to answer, `/late` to stream, `/long` in streaming, and so on.
async fn varied_server(metrics: &Metrics) -> SocketAddr {
    let tokens = async |request: RequestMetrics| {
        request.mark_tokens(1);
        request.mark_tokens(1);
        scripted(&[Act::Send("a")])
    };
    let app = Router::new()
        .route("/tokens", get(tokens))
        .route("/slow", get(|| sleep(Duration::from_secs(3))))
        .route("/late", get(async || scripted(&[Act::Wait(3000), Act::Send("a")])))
        .route("/long", get(async || scripted(&[Act::Send("a"), Act::Wait(3000)])))
        .route("/hang", get(std::future::pending::<()>));
    // The same series, but for the one that marks a target as ours.
    let copy = metrics.clone();
    let foreign = get(async move || copy.render().replace("http_metrics_label_sets", "other"));
    let app = measured(app, metrics).route("/metrics", metrics.endpoint());
    serve(app.route("/foreign", foreign)).await
}

/// A traced request to each route of [`varied_server`], and one with a method that is folded.
async fn varied_round(server: SocketAddr) {
    let send = async |line| {
        let request = call(line)
            .header("x-model", "m")
            .header("traceparent", format!("00-{TRACE_ID}-00f067aa0ba902b7-01"));
        Client::connect(server, Protocol::Http1).await.send(request.0).await.unwrap()
    };
    let lines = ["GET /tokens", "GET /slow", "GET /late", "GET /long", "ODD /tokens"];
    let abandoned = timeout(Duration::from_millis(1500), send("GET /hang"));
    let (_, abandoned) = tokio::join!(join_all(lines.map(send)), abandoned);
    assert!(abandoned.is_err());
}

async fn rules_and_dashboard_work_over_protobuf(native: bool) {
    let metrics = Metrics::builder()
        .exemplars(true)
        .native_histograms(native)
        .label("model", Source::header("x-model"))
        .allow("model", ["m"])
        .labels_for(names::IN_FLIGHT, ["route", "model"])
        .build()
        .unwrap();
    let server = varied_server(&metrics).await;
    let mut files = files(&[server]);
    files[0].1 += &format!(
        "  - {{job_name: other, metrics_path: /foreign, static_configs: [targets: ['{server}']]}}"
    );
    let features = ["--enable-feature=native-histograms,exemplar-storage"];
    let prometheus = Prometheus::start_with(&files, &features).await;
    for rounds in 1..=2 {
        varied_round(server).await;
        prometheus.until(&format!("sum(http_requests_total) == {}", 2 * 6 * rounds)).await;
    }
    let classic = r#"http_request_duration_seconds_bucket{job="app", le="1.0"}"#;
    assert_eq!(prometheus.query(classic).await.is_empty(), native);

    for (query, routes) in [
        ("series:http_requests_slow_served:increase5m > 0.5", &["/late", "/slow"][..]),
        ("job_route:http_request_wait_seconds:p99_rate5m > 2.5", &["/late", "/slow"]),
        ("job_route:http_requests_abandoned:increase5m > 0.5", &["/hang"]),
        (r#"series:http_outcomes:increase5m{outcome="unanswered"}"#, &["/hang"]),
    ] {
        eventually(query, async || {
            let rows = prometheus.query(query).await;
            let mut found: Vec<_> = rows.iter().map(|(labels, _)| &labels["route"]).collect();
            found.sort();
            (found == routes).then_some(())
        })
        .await;
    }
    prometheus.assert_rules_are_healthy().await;
    assert_eq!(prometheus.query(r#"{__name__=~".+:.+", job="other"}"#).await, []);

    let mut with_exemplars = BTreeSet::new();
    for (title, target) in dashboard_targets() {
        let query = expand(&target["expr"]);
        let data = prometheus.api("query", &[("query", &query)]).await;
        let has_data = |row: &Value| row["histogram"].is_array() || row["value"][1] != "NaN";
        assert!(data["result"].as_array().unwrap().iter().any(has_data), "{query}");
        if ["Running requests", "Output tokens", "Time between tokens"].contains(&title.as_str()) {
            let by_model = |row: &Value| row["metric"]["model"] == "m";
            assert!(data["result"].as_array().unwrap().iter().any(by_model), "{title}: {data}");
        }
        let foreign = query.replace(r#"job=~".*""#, r#"job="other""#);
        assert_eq!(prometheus.query(&foreign).await, [], "{foreign}");
        if target["exemplar"] == true {
            let series = prometheus.api("query_exemplars", &[("query", &query)]).await;
            if series[0]["exemplars"][0]["labels"]["trace_id"] == TRACE_ID {
                with_exemplars.insert(title);
            }
        }
    }
    for title in ["Latency", "Latency heat map", "Time to first byte", "Time to first token"] {
        assert!(with_exemplars.contains(title), "{title} is not among {with_exemplars:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs prometheus on PATH"]
async fn classic_and_native_histograms_give_the_same_answers_and_other_jobs_none() {
    join_all([false, true].map(rules_and_dashboard_work_over_protobuf)).await;
}
