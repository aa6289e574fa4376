//! The whole way: from a request to the example server, to a page in a real Prometheus.

use std::net::SocketAddr;

use futures_util::future::join_all;

use super::shipped;
use crate::support::*;

/// The shipped files for these jobs. Only the intervals and the two minutes of `for` are shorter.
fn hurried_files(healthy: SocketAddr, hung: SocketAddr) -> [(&'static str, String); 2] {
    let config = shipped("prometheus.yml").replace("127.0.0.1:3000", &hung.to_string());
    let job = format!("  - {{job_name: healthy, static_configs: [targets: ['{healthy}']]}}\n");
    let rules = shipped("rules.yml").replace("interval: 1m", "interval: 1s");
    [
        ("prometheus.yml", config.replace("15s", "1s") + &job),
        ("rules.yml", rules.replace("for: 2m", "for: 2s")),
    ]
}

async fn generate(server: SocketAddr, interval_ms: u32) {
    let body = format!(r#"{{"tokens":1,"interval_ms":{interval_ms}}}"#);
    assert_eq!(fetch(server, "POST /v1/generate", &body).await.status(), 200);
}

/// A stream whose token does not come. It stays open while the result is held.
async fn hang(server: SocketAddr) -> impl Sized {
    let mut client = Client::connect(server, Protocol::Http1).await;
    let request = call("POST /v1/generate").body(r#"{"tokens":10,"interval_ms":60000}"#);
    (client.start(request.0).await.unwrap(), client)
}

/// One server hangs. The other is healthy, with a first token at 4 s.
async fn only_the_hung_server_pages(arguments: &[&str]) {
    let [healthy, hung] = [(); 2].map(|()| {
        Example::start(&build_example("model_server"), Some(r#"{"zone":"a"}"#.as_ref())).unwrap()
    });
    join_all([healthy.address, hung.address].map(|server| generate(server, 0))).await;
    let _clients = join_all((0..4).map(|_| hang(hung.address))).await;
    let files = hurried_files(healthy.address, hung.address);
    let prometheus = Prometheus::start_with(&files, arguments).await;
    prometheus.until("sum(up) == 2").await;

    let predict = "POST /v1/models/half_plus_two:predict";
    fetch(healthy.address, predict, r#"{"instances":[1]}"#).await;
    join_all((0..12).map(|_| generate(healthy.address, 4000))).await;
    prometheus.until(r#"scope:http_served:rate2m{job="healthy", route="/v1/generate"}"#).await;
    prometheus.until(r#"ALERTS{alertstate="firing"}"#).await;

    // Pending alerts are listed too.
    let alerts = prometheus.api("alerts", &[]).await;
    let [page] = &alerts["alerts"].as_array().unwrap()[..] else { panic!("{alerts}") };
    let labels = serde_json::json!({
        "alertname": "HttpRequestsHang", "severity": "page", "job": "app", "route": "/v1/generate",
    });
    assert_eq!(page["labels"], labels);
    let annotations = serde_json::json!({
        "summary": "100% of recent requests hang, with no answer or no next token, in app, \
            route /v1/generate",
        "runbook_url": "docs/monitoring.md#httprequestshang",
        "dashboard_url":
            "https://grafana.example.com/d/tower-meter?var-job=app&var-route=%2Fv1%2Fgenerate",
    });
    assert_eq!(page["annotations"], annotations);
    prometheus.assert_rules_are_healthy().await;

    let classic = prometheus.query(r#"http_request_duration_seconds_bucket{le="0.5"}"#).await;
    assert_eq!(classic.is_empty(), !arguments.is_empty());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs prometheus on PATH"]
async fn the_example_server_pages_when_it_hangs_with_classic_or_native_histograms() {
    join_all([&[][..], &["--enable-feature=native-histograms"]].map(only_the_hung_server_pages))
        .await;
}
