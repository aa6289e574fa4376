//! A real Prometheus, and its `promtool`.

use std::{
    fs::{self, File},
    io::Write,
    net::SocketAddr,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use serde_json::Value;
use tempfile::TempDir;

use super::{Client, Labels, Process, Protocol, call, eventually, listen};

pub struct Prometheus {
    address: SocketAddr,
    process: Process,
    folder: TempDir,
}

impl Prometheus {
    /// `files` holds `prometheus.yml` and whatever that refers to.
    pub async fn start(files: &[(&str, String)]) -> Self {
        Self::start_with(files, &[]).await
    }

    /// The same with more arguments, such as `--enable-feature=native-histograms`.
    pub async fn start_with(files: &[(&str, String)], arguments: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let (_, address) = listen().await;
        let child = Command::new("prometheus")
            .args(["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=error"])
            .arg(format!("--web.listen-address={address}"))
            .args(arguments)
            .current_dir(folder.path())
            .spawn()
            .expect("prometheus is not on PATH");
        let prometheus = Self { address, process: Process(child), folder };
        eventually("Prometheus to start", async || {
            let mut client = Client::try_connect(address, Protocol::Http1).await.ok()?;
            client.send(call("GET /-/ready").0).await.ok().filter(|ready| ready.status() == 200)
        })
        .await;
        prometheus
    }

    pub async fn api(&self, path: &str, parameters: &[(&str, &str)]) -> Value {
        let line =
            format!("GET /api/v1/{path}?{}", serde_urlencoded::to_string(parameters).unwrap());
        let mut answer: Value =
            serde_json::from_str(super::fetch(self.address, &line, "").await.body()).unwrap();
        assert_eq!(answer["status"], "success", "{parameters:?}: {answer}");
        answer["data"].take()
    }

    pub async fn query(&self, query: &str) -> Vec<(Labels, f64)> {
        let data = self.api("query", &[("query", query)]).await;
        let read = |row: &Value| {
            (
                serde_json::from_value(row["metric"].clone()).unwrap(),
                row["value"][1].as_str().unwrap().parse().unwrap(),
            )
        };
        data["result"].as_array().unwrap().iter().map(read).collect()
    }

    pub async fn value(&self, query: &str) -> f64 {
        let rows = self.query(query).await;
        assert_eq!(rows.len(), 1, "{query}: {rows:?}");
        rows[0].1
    }

    /// No rule's last evaluation failed.
    pub async fn assert_rules_are_healthy(&self) {
        for group in self.api("rules", &[]).await["groups"].as_array().unwrap() {
            for rule in group["rules"].as_array().unwrap() {
                assert_eq!(rule["health"], "ok", "{rule}");
            }
        }
    }

    /// Waits until the query has a result.
    pub async fn until(&self, query: &str) {
        eventually(query, async || self.query(query).await.pop()).await;
    }
}

pub fn monitoring_folder() -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "examples", "monitoring"].iter().collect()
}

#[track_caller]
pub fn promtool(folder: &Path, arguments: &[&str], input: &str) {
    let (succeeded, printed) = promtool_output(folder, arguments, input);
    assert!(succeeded, "promtool {arguments:?}: {printed}");
}

/// Whether it succeeded, and all that it printed.
pub fn promtool_output(folder: &Path, arguments: &[&str], input: &str) -> (bool, String) {
    let mut child = Command::new("promtool")
        .args(arguments)
        // Collecting garbage less often halves the time of a replay.
        .env("GOGC", "800")
        .current_dir(folder)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("promtool is not on PATH");
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    (output.status.success(), printed)
}
