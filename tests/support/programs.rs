//! Programs that read scrapes: Prometheus, VictoriaMetrics, `promtool` and Python's client.

use std::{
    fs,
    io::{Seek, Write},
    net::SocketAddr,
    process::{Command, Output},
};

use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{Client, Labels, Process, Protocol, call, eventually, listen};

/// A server that scrapes, and answers Prometheus's query API.
pub struct Database {
    address: SocketAddr,
    process: Process,
    folder: TempDir,
}

impl Database {
    /// Each of `paths` on `target` is a job of that name.
    pub async fn prometheus(features: &str, target: SocketAddr, paths: &[String]) -> Self {
        let mut command = Command::new("prometheus");
        command.args(["--config.file=config.yml", "--storage.tsdb.path=data", "--log.level=error"]);
        command.arg(format!("--enable-feature={features}"));
        Self::start(command, "--web.listen-address", target, paths).await
    }

    pub async fn victoria_metrics(target: SocketAddr, paths: &[String]) -> Self {
        let mut command = Command::new("victoria-metrics");
        command.args(["-promscrape.config=config.yml", "-storageDataPath=data"]);
        command.args(["-search.latencyOffset=1s", "-search.disableCache", "-loggerLevel=ERROR"]);
        Self::start(command, "-httpListenAddr", target, paths).await
    }

    async fn start(mut command: Command, flag: &str, target: SocketAddr, paths: &[String]) -> Self {
        let job = |path| json!({"job_name": path, "metrics_path": path, "static_configs": [{"targets": [target]}]});
        let jobs = Vec::from_iter(paths.iter().map(job));
        let config = json!({"global": {"scrape_interval": "2s"}, "scrape_configs": jobs});
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("config.yml"), config.to_string()).unwrap();
        let (_, address) = listen().await;
        let child = command.arg(format!("{flag}={address}")).current_dir(&folder).spawn();
        let process = Process(child.unwrap_or_else(|error| panic!("{command:?}: {error}")));
        let database = Self { address, process, folder };
        eventually("the server to start", async || {
            database.try_api("query", &[("query", "1")]).await.ok()
        })
        .await;
        database
    }

    async fn try_api(&self, path: &str, query: &[(&str, &str)]) -> Result<Value, String> {
        let line = format!("GET /api/v1/{path}?{}", serde_urlencoded::to_string(query).unwrap());
        let client = Client::try_connect(self.address, Protocol::Http1).await;
        let response = client.map_err(|error| error.to_string())?.send(call(&line).0).await;
        let body = response.map_err(|error| error.to_string())?.into_body();
        match serde_json::from_str::<Value>(&body) {
            Ok(mut answer) if answer["status"] == "success" => Ok(answer["data"].take()),
            _ => Err(body),
        }
    }

    pub async fn api(&self, path: &str, query: &[(&str, &str)]) -> Value {
        self.try_api(path, query).await.unwrap_or_else(|error| panic!("{query:?}: {error}"))
    }

    pub async fn query(&self, query: &str) -> Vec<(Labels, f64)> {
        let read = |row: &Value| {
            let value = row["value"][1].as_str().unwrap().parse().unwrap();
            (Labels::deserialize(&row["metric"]).unwrap(), value)
        };
        let data = self.api("query", &[("query", query)]).await;
        data["result"].as_array().unwrap().iter().map(read).collect()
    }

    /// Waits until the query has a result, which must be a single one.
    pub async fn value(&self, query: &str) -> f64 {
        let found = async || Some(self.query(query).await).filter(|rows| !rows.is_empty());
        let rows = eventually(query, found).await;
        assert_eq!(rows.len(), 1, "{query}: {rows:?}");
        rows[0].1
    }

    /// Waits until this many jobs have been scraped without an error.
    pub async fn scraped(&self, jobs: usize) {
        eventually("every job to be scraped", async || {
            let targets = self.api("targets", &[]).await;
            for target in targets["activeTargets"].as_array().unwrap() {
                let error = target["lastError"].as_str().unwrap();
                // A busy machine is no fault of the scrape.
                let is_late = error.contains("deadline exceeded") || error.contains("timeout");
                assert!(error.is_empty() || is_late, "{}: {error}", target["scrapeUrl"]);
            }
            (self.query("max_over_time(up[5m]) == 1").await.len() == jobs).then_some(())
        })
        .await;
    }
}

fn run(command: &mut Command, input: &[u8]) -> Output {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input).unwrap();
    file.rewind().unwrap();
    command.stdin(file).output().unwrap_or_else(|error| panic!("{command:?}: {error}"))
}

/// What keeps `promtool` from parsing this text. Its advice on names does not count.
pub fn promtool_error(text: &[u8]) -> Option<String> {
    const ONLY_ADVICE: i32 = 3;
    let output = run(Command::new("promtool").args(["check", "metrics"]), text);
    let is_parsed = matches!(output.status.code(), Some(0 | ONLY_ADVICE));
    (!is_parsed).then(|| String::from_utf8_lossy(&output.stderr).into_owned())
}

#[derive(Debug, Deserialize)]
pub struct PythonSample {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub labels: Labels,
    pub value: String,
    pub trace_id: Option<String>,
}

/// The samples that Python's strict parser finds in each of these OpenMetrics scrapes.
pub fn python(scrapes: &[String]) -> Vec<Vec<PythonSample>> {
    let script = include_str!("open_metrics.py");
    let output =
        run(Command::new("python3").args(["-c", script]), &serde_json::to_vec(scrapes).unwrap());
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}
