//! The example, whose receiver is slow or down.

use std::{net::SocketAddr, process::Command};

use tokio::io::AsyncReadExt;

use crate::support::*;

/// The example in this environment, which sends to `receiver` five times a second.
pub fn example_sending_to(receiver: SocketAddr, environment: &str) -> Example {
    let mut command = Command::new(build_example("otlp"));
    command.env_clear().envs([
        ("OTEL_EXPORTER_OTLP_ENDPOINT", &*format!("http://{receiver}/opentelemetry")),
        ("OTEL_RESOURCE_ATTRIBUTES", &format!("deployment.environment.name={environment}")),
        ("OTEL_METRIC_EXPORT_INTERVAL", "200"),
        // Longer than a test waits for anything.
        ("OTEL_EXPORTER_OTLP_TIMEOUT", "600000"),
    ]);
    Example::run(&mut command).unwrap()
}

#[tokio::test]
async fn requests_are_served_while_an_export_hangs_and_while_the_receiver_is_down() {
    let (receiver, address) = listen().await;
    let app = example_sending_to(address, "test");
    let serve_some = async || {
        for signature in 0..50 {
            assert_eq!(fetch(app.address, "GET /hello/you", "").await.body(), "Hello, you!\n");
            let unknown = fetch(app.address, &format!("POST /predict/{signature}"), "").await;
            assert_eq!(unknown.status(), 404);
        }
    };

    let (mut export, _) = receiver.accept().await.unwrap();
    let mut start = [0; 30];
    export.read_exact(&mut start).await.unwrap();
    assert_eq!(&start, b"POST /opentelemetry/v1/metrics");
    let in_time = tokio::time::timeout(std::time::Duration::from_secs(60), serve_some()).await;
    in_time.expect("a request waited for the export");

    drop((export, receiver));
    serve_some().await;
}
