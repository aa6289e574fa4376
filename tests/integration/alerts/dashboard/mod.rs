//! The dashboard's queries, in a real Prometheus that has scraped the examples.

#![cfg(all(feature = "llm", feature = "reqwest", feature = "metrics-024"))]

mod apps;
mod file;
mod prometheus_3;

use std::collections::BTreeSet;

use serde_json::{Value, json};

use self::{apps::*, file::*};
use super::shipped;
use crate::support::*;

/// The families that only the layer has. Without them, a target stands for another library's.
const OWN_FAMILIES: &str =
    "http_(metrics_.*|request_(outcomes_total|budget_ratio|longest_wait_seconds)|requests_stalled)";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs prometheus on PATH"]
async fn every_panel_has_data_with_or_without_a_cluster_and_native_histograms() {
    let apps = Apps::start().await;
    apps.send_traffic().await;
    let labels = json!({"cluster": "eu", "namespace": "prod"});
    let native = scraping(&apps, labels, "native-histograms,exemplar-storage").await;
    let classic = scraping(&apps, json!({}), "exemplar-storage").await;
    for prometheus in [&native, &classic] {
        prometheus.scraped(apps.jobs.len() + 1).await;
    }
    // A rate needs a count that grows between scrapes, and a page needs failures that go on.
    for prometheus in [&native, &classic] {
        eventually("the shop to page", async || {
            apps.send_traffic().await;
            prometheus.query(r#"ALERTS{alertname="HttpErrorRatioHigh"}"#).await.pop()
        })
        .await;
    }

    for (prometheus, is_native) in [(&native, true), (&classic, false)] {
        let buckets = r#"http_request_duration_seconds_bucket{job="model_server", le="0.5"}"#;
        assert_eq!(prometheus.query(buckets).await.is_empty(), is_native);
        check_panels_have_data(prometheus).await;
        check_values(prometheus).await;
    }
    check_variables(&native).await;
    check_nothing_else_is_shown(&native).await;
}

/// It has the shipped rules, run each second, and a job `other` that looks like the model server
/// without the layer.
async fn scraping(apps: &Apps, labels: Value, features: &str) -> Prometheus {
    let job = |(name, address)| json!({"job_name": name, "static_configs": [{"targets": [address], "labels": labels}]});
    let mut other = job(("other", apps.jobs[0].1));
    other["metric_relabel_configs"] =
        json!([{"action": "drop", "source_labels": ["__name__"], "regex": OWN_FAMILIES}]);
    let config = json!({
        "global": {"scrape_interval": "1s"},
        "rule_files": ["rules.yml"],
        "scrape_configs": Vec::from_iter(apps.jobs.map(job).into_iter().chain([other])),
    });
    let rules = shipped("rules.yml").replace("interval: 1m", "interval: 1s");
    let files = [("prometheus.yml", config.to_string()), ("rules.yml", rules)];
    Prometheus::start_with(&files, &[&format!("--enable-feature={features}")]).await
}

/// The panels' queries, and the annotations'.
fn queries() -> Vec<(String, Value)> {
    let dashboard = dashboard();
    let annotations = list(&dashboard["annotations"]["list"]);
    let annotations = annotations.map(|found| (found["name"].to_string(), found.clone()));
    annotations.chain(targets()).collect()
}

/// The title and legend of each query that has no data for the `chosen` values of variables.
async fn empty_queries(prometheus: &Prometheus, chosen: &str) -> Vec<String> {
    let mut empty = Vec::new();
    for (title, target) in queries() {
        let data = prometheus.api("query", &[("query", &expand(&target["expr"], chosen))]).await;
        let has_data = |row: &Value| row["histogram"].is_array() || row["value"][1] != "NaN";
        if !list(&data["result"]).any(has_data) {
            empty.push(format!("{title}: {}", target["legendFormat"].as_str().unwrap_or_default()));
        }
    }
    empty
}

async fn check_panels_have_data(prometheus: &Prometheus) {
    assert_eq!(empty_queries(prometheus, "").await, [""; 0]);
    let mut with_exemplars = BTreeSet::new();
    for (title, target) in queries() {
        let query = expand(&target["expr"], "");
        if target["exemplar"] == true {
            let series = prometheus.api("query_exemplars", &[("query", &query)]).await;
            let mut exemplars = list(&series).flat_map(|series| list(&series["exemplars"]));
            if exemplars.any(|exemplar| exemplar["labels"]["trace_id"] == TRACE_ID) {
                with_exemplars.insert(title);
            }
        }
    }
    for title in ["Latency", "Latency heat map", "Time to first byte", "Time to first token"] {
        assert!(with_exemplars.contains(title), "{title} is not among {with_exemplars:?}");
    }
}

/// All of the shop's requests fail, where a thousandth may.
async fn check_values(prometheus: &Prometheus) {
    for (panel, chosen, (label, name), expected) in [
        ("Failed", "job=shop", ("", ""), 1.0),
        ("Failed", "model=half_plus_two signature=double", ("", ""), 0.0),
        ("Replicas up", "", ("", ""), 4.0),
        ("Bad requests by route", "", ("route", "/api/items/{item}"), 1.0),
        ("Burn rate", "job=shop", ("outcome", "failed"), 1000.0),
        ("Error budget left", "job=shop", ("outcome", "failed"), -999.0),
        ("Error ratio by model", "", ("model", "small"), 0.0),
        ("Outbound error ratio", "", ("client", "warehouse"), 1.0),
        ("Outbound error ratio", "", ("client", "grpc"), 1.0),
        ("Outbound error ratio", "", ("client", "dropped"), 1.0),
        ("Outbound error ratio", "", ("client", "healthy"), 0.0),
    ] {
        let (_, target) = targets().into_iter().find(|(title, _)| title == panel).unwrap();
        let mut rows = prometheus.query(&expand(&target["expr"], chosen)).await;
        rows.retain(|(labels, _)| value_of(labels, label) == name);
        let is_right = matches!(rows[..], [(_, value)] if (value - expected).abs() < 1e-6);
        assert!(is_right, "{panel} of {chosen} {name}: {rows:?}");
    }
}

async fn check_variables(prometheus: &Prometheus) {
    let dashboard = dashboard();
    for (name, chosen, expected) in [
        ("cluster", "", &["eu"][..]),
        ("namespace", "cluster=eu", &["prod"]),
        ("job", "", &["caller", "gateway", "model_server", "shop"]),
        ("route", "job=shop", &["/api/items/{item}"]),
        ("model", "job=gateway", &["small"]),
        ("signature", "model=half_plus_two", &["_OTHER", "double", "serving_default"]),
    ] {
        let variable = list(&dashboard["templating"]["list"]).find(|found| found["name"] == name);
        let query = expand(&variable.unwrap()["query"], chosen);
        let series = query.strip_prefix("label_values(").unwrap();
        let series = series.strip_suffix(&format!(", {name})")).unwrap();
        let values = prometheus.api(&format!("label/{name}/values"), &[("match[]", series)]).await;
        assert_eq!(values, json!(expected), "{query}");
    }
}

/// Not another cluster's or namespace's series, nor those of a job without the layer.
async fn check_nothing_else_is_shown(prometheus: &Prometheus) {
    for (_, target) in queries() {
        for chosen in ["cluster=us", "namespace=staging", "job=other"] {
            let query = expand(&target["expr"], chosen);
            assert_eq!(prometheus.query(&query).await, [], "{query}");
        }
    }
}
