//! Sessions, on real WebSockets.

#![cfg(all(feature = "axum", feature = "templates"))]

use std::{net::SocketAddr, time::Instant};

use crate::support::*;
use axum::{
    Router,
    extract::{Path, WebSocketUpgrade},
    response::Response,
    routing::get,
};
use futures_util::{SinkExt, StreamExt};
use tokio::net::TcpStream;
use tokio_tungstenite::{WebSocketStream, client_async, tungstenite::Message};
use tower_meter::{Meter, Metrics, MetricsBuilder, Objective, RequestMetrics};

const OPEN: &str = "http_sessions_open";
const ENDED: &str = "http_session_duration_seconds_count";
const SECONDS: &str = "http_session_duration_seconds_sum";

fn builder() -> MetricsBuilder {
    Metrics::builder().request_counter("messages_total", "Messages received.")
}

/// Counts each message, and sends it back.
async fn echo(request: RequestMetrics, Path(room): Path<String>, ws: WebSocketUpgrade) -> Response {
    request.set_signature(room);
    ws.on_upgrade(async move |mut socket| {
        let _session = request.session();
        while let Some(Ok(message @ axum::extract::ws::Message::Text(_))) = socket.recv().await {
            request.observe("messages_total", 1.0);
            request.mark_tokens(2);
            socket.send(message).await.unwrap();
        }
    })
}

async fn serve_echo(meter: &Meter) -> SocketAddr {
    serve(measured(Router::new().route("/rooms/{room}", get(echo)), meter)).await
}

/// A socket whose first message has come back, so that its session is open.
async fn join(address: SocketAddr, room: &str) -> WebSocketStream<TcpStream> {
    let stream = TcpStream::connect(address).await.unwrap();
    let (mut socket, _) =
        client_async(format!("ws://{address}/rooms/{room}"), stream).await.unwrap();
    exchange(&mut socket).await;
    socket
}

async fn exchange(socket: &mut WebSocketStream<TcpStream>) {
    socket.send(Message::text("hi")).await.unwrap();
    assert_eq!(socket.next().await.unwrap().unwrap(), Message::text("hi"));
}

async fn until_ended(rig: &Rig, sessions: u32) -> Scrape {
    let check = async || Some(rig.scrape()).filter(|found| found.sum(ENDED, "") >= sessions.into());
    eventually("sessions to end", check).await
}

#[tokio::test]
async fn a_session_is_open_until_its_socket_closes_or_breaks() {
    for rig in Rig::both(builder().objective(Objective::new())) {
        let address = serve_echo(&rig.meter).await;
        let start = Instant::now();
        let (mut first, second) = (join(address, "a").await, join(address, "b").await);
        let joined = Instant::now();
        rig.scrape()
            .has(OPEN, "route=/rooms/{room}", 2)
            .lacks(ENDED, "")
            .has(REQUESTS, "status=101", 2)
            .has("http_request_outcomes_total", "outcome=good", 2)
            .has(IN_FLIGHT, "", 0);

        let at_least = joined.elapsed().as_secs_f64();
        first.close(None).await.unwrap();
        let scrape = until_ended(&rig, 1).await;
        let (length, at_most) = (scrape.sum(SECONDS, ""), start.elapsed().as_secs_f64());
        // The layer has a clock of its own, which may differ a little from the test's.
        assert!((at_least * 0.9..at_most * 1.1).contains(&length), "{at_least} {length} {at_most}");
        scrape.has(OPEN, "", 1);

        drop(second);
        until_ended(&rig, 2).await.has(OPEN, "", 0).has(ENDED, "route=/rooms/{room}", 2);
    }
}

#[tokio::test]
async fn what_the_sockets_task_counts_shows_at_once_under_the_requests_labels() {
    for rig in Rig::both(builder()) {
        let mut socket = join(serve_echo(&rig.meter).await, "lobby").await;
        let labels = "route=/rooms/{room} status=101 signature=lobby";
        rig.scrape().has("messages_total", labels, 1);
        exchange(&mut socket).await;
        rig.scrape()
            .has("messages_total", labels, 2)
            .has("http_output_tokens_total", labels, 4)
            .has(REQUESTS, "", 1);
    }
}

#[tokio::test]
async fn an_excluded_request_has_no_session() {
    let rig = Rig::with_endpoint(builder().exclude_route("/rooms/{room}"));
    let _socket = join(serve_echo(&rig.meter).await, "a").await;
    rig.scrape().lacks(OPEN, "").lacks("messages_total", "");
}

#[test]
fn a_session_leaves_the_series_that_it_entered_when_its_route_changes() {
    for rig in Rig::both(builder()) {
        let request = rig.start(call("GET /a"));
        let early = request.session();
        request.set_route("/chat");
        let handle = request.clone();
        request.end(101);
        let late = handle.session();
        rig.scrape().has(OPEN, "route=/a", 1).has(OPEN, "route=/chat", 1);
        drop((early, late));
        rig.scrape().has(OPEN, "route=/a", 0).has(OPEN, "", 0).has(ENDED, "route=/chat", 2);
    }
}
