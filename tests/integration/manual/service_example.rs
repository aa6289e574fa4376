//! `examples/service.rs`, run as a process.

#![cfg(all(feature = "axum", feature = "reqwest", feature = "metrics-024"))]

use std::{io::Read, net::SocketAddr, process::Command};

use crate::support::{health::*, upstream::*, *};
use futures_util::{SinkExt, StreamExt};
use tokio::net::TcpStream;
use tokio_tungstenite::{WebSocketStream, client_async, tungstenite::Message};
use tonic::Code;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

/// The example, and its private port.
fn start(warehouse: Option<SocketAddr>) -> (Example, SocketAddr) {
    let mut command = Command::new(build_example("service"));
    command.env("METRICS_ADDR", "127.0.0.1:0").env_remove("WAREHOUSE_URL");
    command.envs(warehouse.map(|address| ("WAREHOUSE_URL", format!("http://{address}"))));
    let mut shop = Example::run(&mut command).unwrap();
    let line = shop.next_line();
    let private = line.trim_start_matches("Metrics on http://").trim_end_matches("/metrics");
    (shop, private.parse().unwrap())
}

async fn get_item(address: SocketAddr) -> (u16, String) {
    let request = call("GET /api/items/7").header("authorization", "Bearer demo");
    let response = Client::connect(address, Protocol::Http1).await.send(request.0).await.unwrap();
    (response.status().as_u16(), response.into_body())
}

/// Makes six requests, one to each part of the service. Returns the WebSocket, which is still open.
async fn use_every_part(address: SocketAddr) -> WebSocketStream<TcpStream> {
    assert_eq!(get_item(address).await, (200, "Item 7: 12 in stock\n".into()));
    assert_eq!(fetch(address, "GET /api/items/7", "").await.status(), 401);
    assert!(fetch(address, "GET /metrics", "").await.body().contains("single-page app"));
    HealthClient::new(channel(address)).check(HealthCheckRequest::default()).await.unwrap();
    assert_eq!(call_for(&channel(address), "/junk.Shop/Get", Code::Ok).await, Code::Unknown);

    let stream = TcpStream::connect(address).await.unwrap();
    let (mut socket, _) = client_async(format!("ws://{address}/chat"), stream).await.unwrap();
    socket.send(Message::text("hi")).await.unwrap();
    assert_eq!(socket.next().await.unwrap().unwrap(), Message::text("hi"));
    socket
}

#[tokio::test]
async fn each_route_and_mount_has_its_name_amid_a_scan_and_nothing_is_logged() {
    let (mut shop, private) = start(None);
    let mut client = Client::connect(shop.address, Protocol::Http1).await;
    let real = [
        ("/api/items/7", "/api/items/{item}", 401),
        ("/admin/users/7", "/admin/users/{id}", 200),
        ("/assets/shop.css", "/assets/{*path}", 200),
        ("/", "/", 200),
        ("/orders/7", "/orders/{id}", 200),
    ];
    let junk = [
        ("/wp-admin", "_UNMATCHED", 200),
        ("/api", "_UNMATCHED", 200),
        ("/assets", "/assets/{*path}", 404),
        ("/admin", "/admin/{*path}", 404),
    ];
    for n in 0..50 {
        let scan = junk.map(|(prefix, _, status)| (format!("{prefix}/{n}.php"), status));
        for (path, status) in
            real.map(|(path, _, status)| (path.into(), status)).iter().chain(&scan)
        {
            let response = client.send(call(&format!("GET {path}")).0).await.unwrap();
            assert_eq!(response.status(), *status, "{path}");
        }
    }

    let all_counted = async || Some(scrape(private).await).filter(|s| s.sum(REQUESTS, "") == 450.0);
    let scrape = eventually("the requests to end", all_counted).await;
    for (_, route, status) in real.iter().chain(&junk) {
        let expected = if *route == "_UNMATCHED" { 100 } else { 50 };
        scrape.has(REQUESTS, &format!("route={route} status={status}"), expected);
    }
    assert!(scrape.sum("process_resident_memory_bytes", "service=shop") > 0.0);
    assert_eq!(scrape.count("process_cpu_seconds_total", "service=shop"), 1);

    shop.process.0.kill().unwrap();
    let mut log = String::new();
    shop.process.0.stderr.take().unwrap().read_to_string(&mut log).unwrap();
    assert_eq!(log, "");
}

#[tokio::test]
#[ignore = "needs prometheus on PATH"]
async fn prometheus_sees_every_part_of_the_service() {
    let (shop, private) = start(None);
    let _socket = use_every_part(shop.address).await;
    let prometheus = Prometheus::start(&scrape_config(private, &["/metrics"], "1s")).await;
    prometheus.scraped(1).await;
    prometheus.until("sum(http_requests_total) == 6").await;

    for query in [
        r#"http_requests_total{route="/api/items/{item}",status="200"}"#,
        r#"http_requests_total{route="/api/items/{item}",status="401"}"#,
        r#"http_requests_total{route="_UNMATCHED",status="200"}"#,
        r#"http_requests_total{route="/grpc.health.v1.Health/Check",grpc_status="0"}"#,
        r#"http_requests_total{route="_OTHER"}"#,
        r#"http_request_outcomes_total{route="/api/items/{item}",outcome="good"}"#,
        r#"http_client_requests_total{client="warehouse",route="/stock/{item}",status="200"}"#,
        r#"http_sessions_open{route="/chat"}"#,
        "db_pool_idle == bool 8",
        "process_resident_memory_bytes > bool 0",
        "tokio_workers_count > bool 0",
    ] {
        assert_eq!(prometheus.value(query).await, 1.0, "{query}");
    }
    let unlabelled = prometheus.query(r#"{job="/metrics",service="",__name__!~"up|scrape_.*"}"#);
    assert_eq!(unlabelled.await, []);
}

#[tokio::test]
async fn a_warehouse_that_is_down_shows_on_both_sides() {
    let (_socket, closed) = closed_port();
    let (shop, private) = start(Some(closed));
    assert_eq!(get_item(shop.address).await.0, 502);
    scrape(private).await.has(CALLS, "client=warehouse route=/stock/{item} status=_ERROR", 1).has(
        "http_request_outcomes_total",
        "route=/api/items/{item} outcome=failed",
        1,
    );
}

#[cfg(unix)]
#[tokio::test]
async fn the_private_port_answers_until_the_last_request_has_ended() {
    use std::sync::Arc;

    let release = Arc::new(tokio::sync::Notify::new());
    let released = Arc::clone(&release);
    let stock = async move || {
        released.notified().await;
        "3"
    };
    let (mut shop, private) = start(Some(serve(axum::Router::new().fallback(stock)).await));
    let request = tokio::spawn(get_item(shop.address));
    let is_calling = async || (scrape(private).await.sum(CALLS_IN_FLIGHT, "") == 1.0).then_some(());
    eventually("the call to the warehouse", is_calling).await;

    let terminate = format!("kill -TERM {}", shop.process.0.id());
    assert!(Command::new("sh").args(["-c", &terminate]).status().unwrap().success());
    let is_closed = async || TcpStream::connect(shop.address).await.err();
    eventually("the public port to close", is_closed).await;
    scrape(private).await.has(IN_FLIGHT, "", 1).has("db_pool_idle", "service=shop", 7);

    release.notify_one();
    assert_eq!(request.await.unwrap(), (200, "Item 7: 3 in stock\n".into()));
    let exit = eventually("the process to end", async || shop.process.0.try_wait().unwrap());
    assert!(exit.await.success());
}
