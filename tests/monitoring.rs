//! The files in `examples/monitoring`, under a real Prometheus.

mod support;

use std::{fs, net::SocketAddr};

use axum::{Router, routing::get};
use serde_json::Value;
use support::*;
use tower_meter::Metrics;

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
    for (_, target) in dashboard_targets() {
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

    let page = include_str!("../docs/monitoring.md");
    let query = page.split("```text\n").nth(1).unwrap().split("```").next().unwrap();
    let rows = prometheus.query(query).await;
    assert!(matches!(rows[..], [(_, seconds)] if seconds > 0.0), "{rows:?}");
}
