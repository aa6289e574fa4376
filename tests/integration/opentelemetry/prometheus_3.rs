//! The example's series in Prometheus 3, with the shipped rules.

use super::receivers::example_sending_to;
use crate::support::*;

#[tokio::test]
#[ignore = "needs Prometheus 3 and a recent vmagent on PATH"]
async fn the_examples_series_arrive_and_its_failures_fire_the_shipped_alert() {
    let receiver = OtlpReceiver::start().await;
    let (prometheus, address) = (&receiver.prometheus, receiver.address);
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
    let receiver = OtlpReceiver::start().await;
    let (prometheus, address) = (&receiver.prometheus, receiver.address);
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
