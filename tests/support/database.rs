//! Real servers that scrape an app: Prometheus and VictoriaMetrics.

use std::{fs, net::SocketAddr, ops::Deref, process::Command};

use serde::Deserialize;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Client, Labels, Process, Protocol, call, eventually, listen};

/// A server that scrapes, and answers Prometheus's query API. It ends with the test.
pub struct Database {
    pub address: SocketAddr,
    process: Process,
    folder: TempDir,
}

/// A [`Database`] that also evaluates rules.
pub struct Prometheus(Database);

impl Prometheus {
    /// `files` holds `prometheus.yml` and whatever that refers to.
    pub async fn start(files: &[(&str, String)]) -> Self {
        Self::start_with(files, &[]).await
    }

    /// The same with more arguments, such as `--enable-feature=native-histograms`.
    pub async fn start_with(files: &[(&str, String)], arguments: &[&str]) -> Self {
        let mut command = Command::new("prometheus");
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        command.arg("--log.level=error").args(arguments);
        Self(Database::start(command, "--web.listen-address", files).await)
    }

    /// No rule's last evaluation failed.
    pub async fn assert_rules_are_healthy(&self) {
        for group in self.api("rules", &[]).await["groups"].as_array().unwrap() {
            for rule in group["rules"].as_array().unwrap() {
                assert_eq!(rule["health"], "ok", "{rule}");
            }
        }
    }
}

impl Deref for Prometheus {
    type Target = Database;

    fn deref(&self) -> &Database {
        &self.0
    }
}

/// A configuration in which each of `paths` on `target` is a job of that name.
pub fn scrape_config(
    target: SocketAddr,
    paths: &[impl AsRef<str>],
    interval: &str,
) -> [(&'static str, String); 1] {
    let targets = json!([{"targets": [target]}]);
    let job = |path| json!({"job_name": path, "metrics_path": path, "static_configs": targets});
    let jobs = Vec::from_iter(paths.iter().map(AsRef::as_ref).map(job));
    let config = json!({"global": {"scrape_interval": interval}, "scrape_configs": jobs});
    [("prometheus.yml", config.to_string())]
}

impl Database {
    /// A Prometheus with these feature flags, and the jobs of [`scrape_config`].
    pub async fn prometheus(features: &str, target: SocketAddr, paths: &[String]) -> Self {
        let features = format!("--enable-feature={features}");
        Prometheus::start_with(&scrape_config(target, paths, "2s"), &[&features]).await.0
    }

    pub async fn victoria_metrics(target: SocketAddr, paths: &[String]) -> Self {
        let mut command = Command::new("victoria-metrics");
        command.args(["-promscrape.config=prometheus.yml", "-storageDataPath=data"]);
        command.args(["-search.latencyOffset=1s", "-search.disableCache", "-loggerLevel=ERROR"]);
        Self::start(command, "-httpListenAddr", &scrape_config(target, paths, "2s")).await
    }

    /// Runs the command in a new folder that holds `files`, on a free port.
    async fn start(mut command: Command, address_flag: &str, files: &[(&str, String)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in files {
            fs::write(folder.path().join(name), text).unwrap();
        }
        let (_, address) = listen().await;
        command.arg(format!("{address_flag}={address}")).current_dir(&folder);
        let database = Self { address, process: Process::spawn(&mut command), folder };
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

    /// Waits until the query has a result.
    pub async fn until(&self, query: &str) {
        eventually(query, async || self.query(query).await.pop()).await;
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
