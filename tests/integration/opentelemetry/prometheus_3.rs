//! OTLP's series in Prometheus 3, with the shipped rules and dashboard.
//!
//! Debian builds Prometheus without its OTLP receiver. So vmagent takes the OTLP, gives the series
//! the names that Prometheus would, and passes them on.

use std::{fs, net::SocketAddr, process::Command};

use serde_json::json;
use tempfile::TempDir;
use tokio::net::TcpStream;

use super::receivers::example_sending_to;
use crate::support::*;

/// The shipped rules, evaluated every second and with no time to wait before an alert fires.
fn hurried_rules() -> String {
    let lines = include_str!("../../../examples/monitoring/rules.yml").lines();
    let is_wait = |line: &str| ["for:", "interval:"].iter().any(|key| line.trim().starts_with(key));
    Vec::from_iter(lines.filter(|line| !is_wait(line))).join("\n")
}

/// Prometheus with the hurried rules, and the vmagent that takes OTLP for it at `address`.
struct Receiver {
    prometheus: Prometheus,
    address: SocketAddr,
    _vmagent: (Process, TempDir),
}

impl Receiver {
    async fn start() -> Self {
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

#[tokio::test]
#[ignore = "needs Prometheus 3 and a recent vmagent on PATH"]
async fn the_examples_series_arrive_and_its_failures_fire_the_shipped_alert() {
    let Receiver { prometheus, address, _vmagent } = Receiver::start().await;
    let app = example_sending_to(address, "production");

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

#[tokio::test]
#[ignore = "needs Prometheus 3 and a recent vmagent on PATH"]
async fn a_crash_loop_pages_in_its_own_environment_alone() {
    let Receiver { prometheus, address, _vmagent } = Receiver::start().await;
    let production = example_sending_to(address, "production");
    fetch(production.address, "GET /hello/you", "").await;
    // Each life is shorter than the last, so that the rules see the count fall.
    for requests in (1..=6).rev() {
        let staging = example_sending_to(address, "staging");
        for _ in 0..requests {
            fetch(staging.address, "GET /hello/you", "").await;
        }
        prometheus
            .until(&format!(r#"instance:http_good:max{{namespace="staging"}} == {requests}"#))
            .await;
    }

    let firing = r#"ALERTS{alertname="HttpReplicasRestarting", alertstate="firing", job="ranker"}"#;
    prometheus.until(firing).await;
    let alerts = prometheus.query(firing).await;
    assert_eq!(
        Vec::from_iter(alerts.iter().map(|(alert, _)| value_of(alert, "namespace"))),
        ["staging"]
    );
    assert_eq!(prometheus.value(r#"sum(http_requests_total{namespace="production"})"#).await, 1.0);
    assert_eq!(prometheus.value("count(instance:http_replica:answers)").await, 2.0);
}

#[cfg(all(feature = "llm", feature = "reqwest", feature = "metrics-024", feature = "protobuf"))]
mod dashboard {
    use std::time::Duration;

    use axum::{Router, http::StatusCode, routing::post};
    use opentelemetry::{KeyValue, metrics::MeterProvider};
    use opentelemetry_otlp::{MetricExporter, WithExportConfig};
    use opentelemetry_sdk::{
        Resource,
        metrics::{PeriodicReader, SdkMeterProvider},
    };
    use tower::{Layer, ServiceExt};
    use tower_meter::{Meter, Metrics, Objective};

    use super::*;
    use crate::alerts::dashboard::{
        apps::backend,
        empty_queries,
        file::{expand, targets},
    };

    fn provider(receiver: SocketAddr) -> SdkMeterProvider {
        let endpoint = format!("http://{receiver}/opentelemetry/v1/metrics");
        let exporter = MetricExporter::builder().with_http().with_endpoint(endpoint).build();
        let reader =
            PeriodicReader::builder(exporter.unwrap()).with_interval(Duration::from_millis(500));
        let resource = Resource::builder_empty()
            .with_service_name("gateway")
            .with_attribute(KeyValue::new("service.instance.id", "0"));
        SdkMeterProvider::builder()
            .with_resource(resource.build())
            .with_reader(reader.build())
            .build()
    }

    /// A gateway to the model and the failing warehouse of `backend`.
    fn gateway(meter: &Meter) -> Router {
        let templates = ["/v1/{*api}", "/stock/{item}"];
        let upstream = meter.client_layer("openai", templates).unwrap().llm().layer(backend());
        let forward = async move |request: axum::extract::Request| {
            let (mut parts, body) = request.into_parts();
            parts.extensions.clear();
            let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
            let request = axum::extract::Request::from_parts(parts, axum::body::Body::from(body));
            upstream.oneshot(request).await.unwrap().map(axum::body::Body::new)
        };
        let app = Router::new()
            .route("/v1/chat/completions", post(forward.clone()))
            .route("/v1/messages", post(forward.clone()))
            .route("/stock/{item}", axum::routing::get(forward))
            .route("/stream", post(async || scripted(&[Act::Send("a"), Act::Hang])))
            .route("/wait", post(std::future::pending::<StatusCode>));
        measured(app, meter)
    }

    async fn send_traffic(app: &Router) {
        for line in ["POST /v1/chat/completions", "POST /v1/messages", "GET /stock/7"] {
            let request = call(line).header("content-type", "application/json");
            request.body(r#"{"model":"small"}"#).send(app).await;
        }
        drop(call("POST /stream").open(app));
    }

    #[tokio::test(flavor = "multi_thread")]
    #[ignore = "needs Prometheus 3 and a recent vmagent on PATH"]
    async fn every_panel_has_data() {
        let Receiver { prometheus, address, _vmagent } = Receiver::start().await;
        // The exporter's client blocks, which it may not do on the runtime's threads.
        let provider = tokio::task::spawn_blocking(move || provider(address)).await.unwrap();
        let builder = Metrics::builder()
            .objective(Objective::new())
            .llm_routes(["/v1/chat/completions", "/v1/messages"]);
        let app = gateway(&builder.build_with_opentelemetry(&provider.meter("test")).unwrap());
        let mut stream = call("POST /stream").open(&app);
        http_body_util::BodyExt::frame(&mut stream).await;
        let _waiting = [(); 2].map(|()| tokio::spawn(app.clone().oneshot(call("POST /wait").0)));

        // A rate needs a count that grows between exports, and a page needs failures that go on.
        eventually("the gateway to page", async || {
            send_traffic(&app).await;
            prometheus.query(r#"ALERTS{alertname="HttpErrorRatioHigh"}"#).await.pop()
        })
        .await;
        // Nothing is discovered where nothing is scraped. The panel's other line has data.
        let expected = ["Replicas: {{cluster}} {{namespace}} {{job}} discovered"];
        assert_eq!(empty_queries(&prometheus, "").await, expected);

        let rows = async |panel: &str, chosen: &str| {
            let (_, target) = targets().into_iter().find(|(title, _)| title == panel).unwrap();
            prometheus.query(&expand(&target["expr"], chosen)).await
        };
        for (panel, chosen, label, value) in [
            ("Latency", "route=/v1/messages", "route", "/v1/messages"),
            ("Time to first token", "model=small", "model", "small"),
            ("Outbound latency", "", "route", "/stock/{item}"),
            ("Outbound tokens", "model=large", "model", "large"),
            ("Outbound time to first token", "model=large", "client", "openai"),
        ] {
            let rows = rows(panel, chosen).await;
            let shown = Vec::from_iter(rows.iter().map(|(labels, _)| value_of(labels, label)));
            assert!(shown.contains(&value), "{panel} of {chosen}: {shown:?}");
            assert!(chosen.is_empty() || shown.len() == 1, "{panel} of {chosen}: {shown:?}");
        }
        eventually("two of the three open requests to wait", async || {
            matches!(rows("Waiting and streaming", "").await[..], [(_, 2.0)]).then_some(())
        })
        .await;
        tokio::task::spawn_blocking(move || provider.shutdown()).await.unwrap().unwrap();
    }
}
