//! A server for outbound calls to reach, and a hyper-util client that calls it.

#![cfg(all(feature = "axum", feature = "templates"))]

use std::{future::pending, net::SocketAddr, sync::Arc};

use super::{Act::*, *};
use axum::{
    Router,
    body::Body,
    extract::Path,
    http::{Request, StatusCode},
    response::Redirect,
    routing::{any, get},
};
use http_body_util::BodyExt;
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use tokio::{net::TcpSocket, sync::Notify};
use tower::{Layer, ServiceExt};
use tower_meter::{Meter, middleware::ClientService};

pub const CALLS: &str = "http_client_requests_total";
pub const CALL_COUNT: &str = "http_client_request_duration_seconds_count";
pub const CALLS_IN_FLIGHT: &str = "http_client_requests_in_flight";

pub const TEMPLATES: [&str; 6] =
    ["/invoices/{id}", "/status/{code}", "/moved", "/silent", "/endless", "/broken"];

pub struct Upstream {
    pub address: SocketAddr,
    /// Notified when a call has reached `/silent`, which never answers.
    pub reached: Arc<Notify>,
}

impl Upstream {
    pub async fn start() -> Self {
        let reached = Arc::new(Notify::new());
        let notify = Arc::clone(&reached);
        let silent = async move || {
            notify.notify_one();
            pending::<()>().await
        };
        let status = async |Path(code)| StatusCode::from_u16(code).unwrap();
        let app = Router::new()
            .route("/invoices/{id}", any(async || "paid"))
            .route("/status/{code}", any(status))
            .route("/moved", get(async || Redirect::temporary("/invoices/7?moved")))
            .route("/silent", get(silent))
            .route("/endless", get(async || scripted(&[Send("a"), Hang])))
            .route("/broken", get(async || scripted(&[Send("a"), Yield, Fail])));
        Self { address: serve(app).await, reached }
    }
}

/// An address that refuses connections. Nothing else can take it while the socket is held.
pub fn closed_port() -> (TcpSocket, SocketAddr) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}

pub type HyperClient = ClientService<Client<HttpConnector, Body>>;

/// A client of this name that knows [`TEMPLATES`].
pub fn hyper_client(meter: &Meter, name: &str) -> HyperClient {
    let client = Client::builder(TokioExecutor::new()).build_http();
    meter.client_layer(name, TEMPLATES).unwrap().layer(client)
}

/// `line` is a method and a path.
pub fn request_to(address: SocketAddr, line: &str) -> Request<Body> {
    call(&line.replacen(' ', &format!(" http://{address}"), 1)).0
}

/// Makes a call, and reads its body to the end.
pub async fn read(client: &HyperClient, address: SocketAddr, line: &str) -> String {
    let response = client.clone().oneshot(request_to(address, line)).await.unwrap();
    String::from_utf8(response.into_body().collect().await.unwrap().to_bytes().into()).unwrap()
}
