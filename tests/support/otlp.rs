//! A Prometheus 3 that takes OTLP, with the shipped rules.
//!
//! Debian builds Prometheus without its OTLP receiver. So vmagent takes the OTLP, gives the series
//! the names that Prometheus would, and passes them on.

use std::{fs, net::SocketAddr, process::Command};

use serde_json::json;
use tempfile::TempDir;
use tokio::net::TcpStream;

use super::{Process, Prometheus, eventually, listen};

/// The shipped rules, evaluated every second and with no time to wait before an alert fires.
fn hurried_rules() -> String {
    let lines = include_str!("../../examples/monitoring/rules.yml").lines();
    let is_wait = |line: &str| ["for:", "interval:"].iter().any(|key| line.trim().starts_with(key));
    Vec::from_iter(lines.filter(|line| !is_wait(line))).join("\n")
}

/// Prometheus with the hurried rules, and the vmagent that takes OTLP for it at `address`.
pub struct OtlpReceiver {
    pub prometheus: Prometheus,
    pub address: SocketAddr,
    _vmagent: (Process, TempDir),
}

impl OtlpReceiver {
    pub async fn start() -> Self {
        let config = json!({"global": {"evaluation_interval": "1s"}, "rule_files": ["rules.yml"]});
        let files = [("prometheus.yml", config.to_string()), ("rules.yml", hurried_rules())];
        let prometheus =
            Prometheus::start_with(&files, &["--web.enable-remote-write-receiver"]).await;
        // Of a resource's attributes, Prometheus puts only these two on the series.
        let relabel = json!([
            {"source_labels": ["service_name"], "target_label": "job"},
            {"source_labels": ["service_instance_id"], "target_label": "instance"},
            {"action": "labeldrop", "regex": "(service|deployment|telemetry)_.*"},
        ]);
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("relabel.yml"), relabel.to_string()).unwrap();
        let (_, address) = listen().await;
        let vmagent = Process::spawn(Command::new("vmagent").current_dir(&folder).args([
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
        Self { prometheus, address, _vmagent: (vmagent, folder) }
    }
}
