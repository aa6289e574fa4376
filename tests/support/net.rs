//! Real connections on loopback.

use std::{error::Error, net::SocketAddr};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::Request,
    http::Response,
};
use http_body_util::BodyExt;
use hyper::{body::Incoming, client::conn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
    service::TowerToHyperService,
};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinHandle,
};
use tower::{Service, ServiceExt, util::BoxCloneService};

use super::{Scrape, call};

pub type BoxError = Box<dyn Error + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    Http1,
    Http2,
}

pub const PROTOCOLS: [Protocol; 2] = [Protocol::Http1, Protocol::Http2];

pub async fn listen() -> (TcpListener, SocketAddr) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    (listener, address)
}

/// Serves both protocols with plain hyper, until the test's runtime ends.
pub async fn serve<S, B>(service: S) -> SocketAddr
where
    S: Service<Request<Incoming>, Response = Response<B>, Future: Send, Error: Into<BoxError>>
        + Clone
        + Send
        + 'static,
    B: hyper::body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    serve_boxed(boxed(service)).await
}

pub fn boxed<S, B>(service: S) -> BoxedApp
where
    S: Service<Request<Incoming>, Response = Response<B>, Future: Send, Error: Into<BoxError>>
        + Clone
        + Send
        + 'static,
    B: hyper::body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
{
    let service = service.map_response(|response| response.map(Body::new));
    BoxCloneService::new(service.map_err(axum::Error::new))
}

/// One type for every app, so that hyper's server is compiled once.
pub type BoxedApp = BoxCloneService<Request<Incoming>, Response<Body>, axum::Error>;

async fn serve_boxed(service: BoxedApp) -> SocketAddr {
    let (listener, address) = listen().await;
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            stream.set_nodelay(true).unwrap();
            let service = TowerToHyperService::new(service.clone());
            tokio::spawn(async move {
                let builder = auto::Builder::new(TokioExecutor::new());
                let _ = builder.serve_connection_with_upgrades(TokioIo::new(stream), service).await;
            });
        }
    });
    address
}

enum Sender {
    Http1(conn::http1::SendRequest<Body>),
    Http2(conn::http2::SendRequest<Body>),
}

/// One connection. Dropping it hangs up.
pub struct Client {
    sender: Sender,
    address: SocketAddr,
    connection: JoinHandle<hyper::Result<()>>,
}

impl Client {
    pub async fn connect(address: SocketAddr, protocol: Protocol) -> Self {
        Self::try_connect(address, protocol).await.unwrap()
    }

    pub async fn try_connect(address: SocketAddr, protocol: Protocol) -> Result<Self, BoxError> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        let stream = TokioIo::new(stream);
        let (sender, connection) = match protocol {
            Protocol::Http1 => {
                let (sender, connection) = conn::http1::handshake(stream).await?;
                (Sender::Http1(sender), tokio::spawn(connection))
            }
            Protocol::Http2 => {
                let (sender, connection) =
                    conn::http2::handshake(TokioExecutor::new(), stream).await?;
                (Sender::Http2(sender), tokio::spawn(connection))
            }
        };
        Ok(Self { sender, address, connection })
    }

    /// The response's head.
    pub async fn start(&mut self, mut request: Request) -> hyper::Result<Response<Incoming>> {
        match &mut self.sender {
            Sender::Http1(sender) => {
                request.headers_mut().insert("host", self.address.to_string().parse().unwrap());
                sender.ready().await?;
                sender.send_request(request).await
            }
            Sender::Http2(sender) => {
                *request.uri_mut() =
                    format!("http://{}{}", self.address, request.uri()).parse().unwrap();
                sender.send_request(request).await
            }
        }
    }

    pub async fn send(&mut self, request: Request) -> hyper::Result<Response<String>> {
        let (head, body) = self.start(request).await?.into_parts();
        let bytes: Bytes = body.collect().await?.to_bytes();
        Ok(Response::from_parts(head, String::from_utf8_lossy(&bytes).into_owned()))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.connection.abort();
    }
}

/// One request on a new HTTP/1.1 connection.
pub async fn fetch(address: SocketAddr, line: &str, body: &str) -> Response<String> {
    let mut client = Client::connect(address, Protocol::Http1).await;
    client.send(call(line).body(body.to_owned()).0).await.unwrap()
}

pub async fn scrape(address: SocketAddr) -> Scrape {
    Scrape::parse(fetch(address, "GET /metrics", "").await.into_body())
}
