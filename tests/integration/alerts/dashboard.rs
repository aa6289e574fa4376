//! The dashboard's queries, in a real Prometheus.

use std::{collections::BTreeSet, future::pending, net::SocketAddr, time::Duration};

use axum::{
    Router,
    body::Body,
    extract::Request,
    http::{Response, StatusCode},
    routing::get,
};
use futures_util::future::join_all;
use serde_json::{Value, json};
use tower::{Layer, ServiceExt, service_fn};
use tower_meter::{Metrics, Objective, RequestMetrics, Source, names};

use super::shipped;
use crate::support::*;

const TRACE_ID: &str = "4bf92f3577b34da6a3ce929d0e0e4736";

fn dashboard() -> Value {
    serde_json::from_str(&shipped("dashboard.json")).unwrap()
}

/// Each query, with its panel's title.
fn targets() -> Vec<(String, Value)> {
    let mut found = Vec::new();
    for panel in dashboard()["panels"].as_array().unwrap().iter().filter(|p| p["type"] != "row") {
        let (title, targets) = (panel["title"].as_str().unwrap(), panel["targets"].as_array());
        found.extend(targets.unwrap().iter().map(|target| (title.into(), target.clone())));
    }
    found
}

/// The query with this namespace and job chosen, and `All` of the rest.
fn expand(query: &Value, namespace: &str, job: &str) -> String {
    let values = [("$namespace", namespace), ("$job", job), ("$instance", ".*"), ("$route", ".*")];
    let windows = [("$__rate_interval", "4m"), ("$period", "30d")];
    let query = query.as_str().unwrap().to_owned();
    values.iter().chain(&windows).fold(query, |query, (name, value)| query.replace(name, value))
}

#[test]
fn it_opens_on_the_objectives_and_suits_a_scrape_a_minute() {
    let targets = targets();
    let titles = Vec::from_iter(targets.iter().map(|(title, _)| title));
    assert_eq!(titles[..3], ["Budget left", "Burn rate", "Stalled requests"]);
    assert!(targets.iter().all(|(_, target)| target["interval"] == "1m"));
}

/// `/metrics` is the layer's. `/foreign` is another exporter's, with the same common names.
async fn server(metrics: &Metrics) -> SocketAddr {
    let tokens = async |request: RequestMetrics| {
        request.mark_tokens(1);
        request.mark_tokens(1);
        scripted(&[Act::Send("a")])
    };
    let app = Router::new()
        .route("/tokens", get(tokens))
        .route("/fails", get(StatusCode::BAD_GATEWAY))
        .route("/breaks", get(async || scripted(&[Act::Send("a"), Act::Fail])))
        .route("/hangs", get(pending::<()>));
    let copy = metrics.clone();
    let foreign = get(async move || {
        let own = ["http_metrics_label_sets", names::OUTCOMES, names::STALLED, names::LONGEST_WAIT];
        let text = copy.render();
        let lines = text.split_inclusive('\n');
        String::from_iter(lines.filter(|line| !own.iter().any(|name| line.contains(name))))
    });
    let app = measured(app, metrics).route("/metrics", metrics.endpoint());
    serve(app.route("/foreign", foreign)).await
}

/// Traced requests, one of them with a method that is folded.
async fn round(server: SocketAddr) {
    for line in ["GET /tokens", "GET /fails", "GET /breaks", "ODD /tokens"] {
        let request = call(line)
            .header("x-model", "m")
            .header("traceparent", format!("00-{TRACE_ID}-00f067aa0ba902b7-01"));
        let answer = Client::connect(server, Protocol::Http1).await.send(request.0).await;
        assert_eq!(answer.is_err(), line == "GET /breaks");
    }
}

/// Outbound calls, of which the one to `/down` gets no response.
async fn call_out(metrics: &Metrics) {
    let backend = service_fn(async |request: Request| match request.uri().path() {
        "/down" => Err("refused"),
        _ => Ok(Response::new(Body::empty())),
    });
    let billing = metrics.client_layer("billing", ["/v1/invoices/{id}", "/down"]).unwrap();
    for line in ["GET /v1/invoices/7", "GET /down"] {
        let answer = billing.layer(backend).oneshot(call(line).0).await;
        assert_eq!(answer.is_err(), line == "GET /down");
    }
}

async fn scraping(server: SocketAddr) -> Prometheus {
    let targets = json!([{"targets": [server], "labels": {"namespace": "prod"}}]);
    let job =
        |name, path| json!({"job_name": name, "metrics_path": path, "static_configs": targets});
    let jobs = [job("app", "/metrics"), job("other", "/foreign")];
    let config = json!({"global": {"scrape_interval": "1s"}, "scrape_configs": jobs});
    let features = ["--enable-feature=native-histograms,exemplar-storage"];
    Prometheus::start_with(&[("prometheus.yml", config.to_string())], &features).await
}

async fn every_query_works(native: bool) {
    let soon = Duration::from_millis(1);
    let metrics = Metrics::builder()
        .objective(Objective::new().success(0.75))
        .objective(Objective::new().within(soon, 0.99).stalled_after(soon).on_routes(["/hangs"]))
        .exemplars(true)
        .native_histograms(native)
        .label("model", Source::header("x-model"))
        .allow("model", ["m"])
        .labels_for(names::IN_FLIGHT, ["route", "model"])
        .build()
        .unwrap();
    let server = server(&metrics).await;
    tokio::spawn(fetch(server, "GET /hangs", ""));
    let prometheus = scraping(server).await;
    // A rate needs two samples, so each round is scraped before the next.
    for rounds in 1..=2 {
        call_out(&metrics).await;
        round(server).await;
        prometheus.until(&format!("sum(http_requests_total) == {}", 2 * 4 * rounds)).await;
    }
    let classic = r#"http_request_duration_seconds_bucket{job="app", le="0.5"}"#;
    assert_eq!(prometheus.query(classic).await.is_empty(), native);

    check_variables(&prometheus).await;
    check_panels_have_data(&prometheus).await;
    check_values(&prometheus).await;
}

async fn check_variables(prometheus: &Prometheus) {
    let dashboard = dashboard();
    let variables = dashboard["templating"]["list"].as_array().unwrap();
    for (name, value) in [("namespace", "prod"), ("job", "app"), ("route", "/breaks")] {
        let variable = variables.iter().find(|variable| variable["name"] == name).unwrap();
        let query = expand(&variable["query"], "prod", "app");
        let series = query.strip_prefix("label_values(").unwrap();
        let series = series.strip_suffix(&format!(", {name})")).unwrap();
        let values = prometheus.api(&format!("label/{name}/values"), &[("match[]", series)]).await;
        assert_eq!(values[0], value, "{query}");
    }
}

/// For the chosen namespace and job, and for no other.
async fn check_panels_have_data(prometheus: &Prometheus) {
    let mut with_exemplars = BTreeSet::new();
    for (title, target) in targets() {
        let query = expand(&target["expr"], "prod", "app");
        let data = prometheus.api("query", &[("query", &query)]).await;
        let rows = data["result"].as_array().unwrap();
        let has_data = |row: &Value| row["histogram"].is_array() || row["value"][1] != "NaN";
        assert!(rows.iter().any(has_data), "{title}: {query}");
        if ["Running requests", "Output tokens", "Time between tokens"].contains(&title.as_str()) {
            assert!(rows.iter().any(|row| row["metric"]["model"] == "m"), "{title}: {data}");
        }
        for (namespace, job) in [("staging", "app"), ("prod", "other")] {
            let query = expand(&target["expr"], namespace, job);
            assert_eq!(prometheus.query(&query).await, [], "{query}");
        }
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

/// All requests to `/fails` fail, where a quarter may.
async fn check_values(prometheus: &Prometheus) {
    for (panel, route, expected) in [
        ("Budget left", "/fails", -3.0),
        ("Burn rate", "/fails", 4.0),
        ("Error ratio", "/breaks", 1.0),
        ("Error ratio", "/tokens", 0.0),
        ("Stalled requests", "/hangs", 1.0),
        ("Outbound error ratio", "/down", 1.0),
        ("Outbound error ratio", "/v1/invoices/{id}", 0.0),
    ] {
        let (_, target) = targets().into_iter().find(|(title, _)| title == panel).unwrap();
        let mut rows = prometheus.query(&expand(&target["expr"], "prod", "app")).await;
        rows.retain(|(labels, _)| labels["route"] == route);
        assert!(rows.iter().any(|(_, value)| *value == expected), "{panel}: {rows:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs prometheus on PATH"]
async fn every_query_works_with_classic_or_native_histograms() {
    join_all([false, true].map(every_query_works)).await;
}
