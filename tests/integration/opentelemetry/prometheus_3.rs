//! The example's series in Prometheus 3, with the shipped rules.
//!
//! Debian builds Prometheus without its OTLP receiver. So vmagent takes the OTLP, gives the series
//! the names that Prometheus would, and passes them on.

use std::{fs, net::SocketAddr, path::Path, process::Command};

use serde_json::json;
use tokio::net::TcpStream;

use super::receivers::example_sending_to;
use crate::support::*;

/// The shipped rules, evaluated every second and with no time to wait before an alert fires.
fn hurried_rules() -> String {
    let lines = include_str!("../../../examples/monitoring/rules.yml").lines();
    let is_wait = |line: &str| ["for:", "interval:"].iter().any(|key| line.trim().starts_with(key));
    Vec::from_iter(lines.filter(|line| !is_wait(line))).join("\n")
}

/// Starts vmagent in `folder`, and returns it with its address.
async fn receiver_for(prometheus: &Prometheus, folder: &Path) -> (Process, SocketAddr) {
    let relabel = json!([
        {"source_labels": ["service_name"], "target_label": "job"},
        {"source_labels": ["service_instance_id"], "target_label": "instance"},
    ]);
    fs::write(folder.join("relabel.yml"), relabel.to_string()).unwrap();
    let (_, address) = listen().await;
    let process = Process::spawn(Command::new("vmagent").current_dir(folder).args([
        &format!("-httpListenAddr={address}"),
        &format!("-remoteWrite.url=http://{}/api/v1/write", prometheus.address),
        "-remoteWrite.forcePromProto",
        "-remoteWrite.flushInterval=200ms",
        "-remoteWrite.queues=1",
        "-remoteWrite.relabelConfig=relabel.yml",
        "-opentelemetry.usePrometheusNaming",
        "-loggerLevel=ERROR",
    ]));
    eventually("vmagent to start", async || TcpStream::connect(address).await.ok()).await;
    (process, address)
}

#[tokio::test]
#[ignore = "needs Prometheus 3 and a recent vmagent on PATH"]
async fn the_examples_series_arrive_and_its_failures_fire_the_shipped_alert() {
    let config = json!({"global": {"evaluation_interval": "1s"}, "rule_files": ["rules.yml"]});
    let files = [("prometheus.yml", config.to_string()), ("rules.yml", hurried_rules())];
    let prometheus = Prometheus::start_with(&files, &["--web.enable-remote-write-receiver"]).await;
    let folder = tempfile::tempdir().unwrap();
    let (_receiver, address) = receiver_for(&prometheus, folder.path()).await;
    let app = example_sending_to(address);

    for line in ["GET /hello/you", "GET /wp-admin", "POST /predict/rank", "POST /predict/broken"] {
        fetch(app.address, line, "").await;
    }
    let count = "http_server_request_duration_seconds_count";
    prometheus.until(&format!("sum({count}) == 4 and sum(http_requests_total) == 4")).await;
    for (name, labels) in [
        (count, r#"http_route="/hello/{name}", http_request_method="GET", url_scheme="http""#),
        (count, r#"http_route="", http_response_status_code="404", error_type="""#),
        (count, r#"signature="broken", error_type="500""#),
        ("http_request_outcomes_total", r#"signature="rank", outcome="good""#),
    ] {
        assert_eq!(prometheus.value(&format!(r#"{name}{{job="ranker", {labels}}}"#)).await, 1.0);
    }
    assert_eq!(prometheus.value("sum(http_server_active_requests)").await, 0.0);

    let firing = r#"ALERTS{alertname="HttpErrorRatioHigh", alertstate="firing", job="ranker"}"#;
    assert_eq!(prometheus.query(firing).await, []);
    let signatures = eventually("the alert to fire", async || {
        for line in ["POST /predict/rank", "POST /predict/broken"] {
            fetch(app.address, line, "").await;
        }
        let alerts = prometheus.query(&format!("count by (signature) ({firing})")).await;
        let names = Vec::from_iter(alerts.iter().map(|(alert, _)| value_of(alert, "signature")));
        names.contains(&"broken").then(|| names.join(" "))
    })
    .await;
    assert!(!signatures.contains("rank"), "{signatures}");
    prometheus.assert_rules_are_healthy().await;
}
