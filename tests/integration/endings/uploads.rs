//! Uploads that are cut off, malformed or too large, over real connections.

use std::{convert::Infallible, io::Write, net::SocketAddr, sync::Arc};

use crate::support::*;
use axum::body::{Body, Bytes};
use http::{Request, Response, StatusCode};
use http_body_util::{BodyExt, LengthLimitError};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    sync::Notify,
};
use tower::ServiceBuilder;
use tower_http::{decompression::RequestDecompressionLayer, limit::RequestBodyLimitLayer};
use tower_meter::{Metrics, RequestBodyLayer};

const PIECE: &[u8] = b"{\"model\":\"m\",";

/// A way to leave in the middle of an upload.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Cut {
    Close,
    /// A TCP reset.
    Abort,
    /// HTTP/2, and the connection stays.
    ResetStream,
    /// HTTP/2.
    DropConnection,
}

/// Each way, with a `Content-Length` and without.
fn cuts() -> impl Iterator<Item = (Cut, bool)> {
    let cuts = [Cut::Close, Cut::Abort, Cut::ResetStream, Cut::DropConnection];
    cuts.into_iter().flat_map(|cut| [(cut, true), (cut, false)])
}

/// A client that writes bytes, since hyper's sends nothing malformed.
struct Wire(TcpStream);

impl Wire {
    const DATA: u8 = 0;
    const HEADERS: u8 = 1;
    const RESET: u8 = 3;
    const SETTINGS: u8 = 4;

    async fn http1(address: SocketAddr, headers: &str, body: &[u8]) -> Self {
        let mut stream = TcpStream::connect(address).await.unwrap();
        let head =
            format!("POST / HTTP/1.1\r\nhost: test\r\nconnection: close\r\n{headers}\r\n\r\n");
        stream.write_all(&[head.as_bytes(), body].concat()).await.unwrap();
        Self(stream)
    }

    /// Sends the head of a `POST /` and a [`PIECE`].
    async fn http2(address: SocketAddr, has_length: bool) -> Self {
        let mut wire = Self(TcpStream::connect(address).await.unwrap());
        wire.0.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").await.unwrap();
        wire.frame(Self::SETTINGS, 0, b"").await;
        // In HPACK: POST, http, `/`, and `content-length: 1000`.
        let head: &[u8] =
            if has_length { b"\x83\x86\x84\x0f\x0d\x041000" } else { b"\x83\x86\x84" };
        let end_headers = 4;
        wire.frame(Self::HEADERS, end_headers, head).await;
        wire.frame(Self::DATA, 0, PIECE).await;
        wire
    }

    async fn frame(&mut self, kind: u8, flags: u8, payload: &[u8]) {
        let stream = u8::from(kind != Self::SETTINGS);
        let head = [0, 0, payload.len() as u8, kind, flags, 0, 0, 0, stream];
        self.0.write_all(&[&head, payload].concat()).await.unwrap();
    }

    /// Begins an upload, and leaves once the app has read from it. A connection that stays is returned.
    async fn cut(address: SocketAddr, (cut, has_length): (Cut, bool), app: &App) -> Option<Self> {
        let mut wire = match (cut, has_length) {
            (Cut::ResetStream | Cut::DropConnection, _) => Self::http2(address, has_length).await,
            (_, true) => Self::http1(address, "content-length: 1000", PIECE).await,
            (_, false) => Self::http1(address, CHUNKED, &[b"3e8\r\n", PIECE].concat()).await,
        };
        app.has_read.notified().await;
        match cut {
            Cut::Abort => wire.0.set_zero_linger().unwrap(),
            Cut::ResetStream => wire.frame(Self::RESET, 0, &8_u32.to_be_bytes()).await,
            Cut::Close | Cut::DropConnection => {}
        }
        (cut == Cut::ResetStream).then_some(wire)
    }

    /// The response, without its date.
    async fn response(mut self) -> String {
        let mut text = String::new();
        self.0.read_to_string(&mut text).await.unwrap();
        text.split_inclusive('\n').filter(|line| !line.starts_with("date:")).collect()
    }
}

const CHUNKED: &str = "transfer-encoding: chunked";

/// Reads the body. If that fails it answers its status, or 413 for a limit.
#[derive(Clone)]
struct App {
    status: StatusCode,
    has_read: Arc<Notify>,
}

impl App {
    fn answering(status: u16) -> Self {
        Self { status: StatusCode::from_u16(status).unwrap(), has_read: Arc::default() }
    }

    async fn read<B>(self, request: Request<B>) -> Result<Response<Body>, Infallible>
    where
        B: hyper::body::Body<Data = Bytes, Error: Into<BoxError>>,
    {
        let body = request.into_body().map_frame(|frame| {
            self.has_read.notify_one();
            frame
        });
        let status = match body.collect().await.map_err(Into::into) {
            Ok(_) => StatusCode::OK,
            Err(error) if error.is::<LengthLimitError>() => StatusCode::PAYLOAD_TOO_LARGE,
            Err(_) => self.status,
        };
        Ok(Response::builder().status(status).body(Body::empty()).unwrap())
    }
}

/// Serves an [`App`] inside a stack of layers, whatever body they make.
macro_rules! serve_in {
    ($stack:expr, $app:expr) => {{
        let app = $app.clone();
        serve($stack.service_fn(move |request| app.clone().read(request))).await
    }};
}

fn metrics() -> Metrics {
    Metrics::builder().build().unwrap()
}

/// The one request's status, and the reason if it is incomplete.
async fn ending(metrics: &Metrics) -> String {
    let scrape = settled(metrics, 1).await;
    [scrape.values(REQUESTS, "status"), scrape.values(INCOMPLETE, "reason")].concat().join(" ")
}

fn truncated_gzip() -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(&PIECE.repeat(100)).unwrap();
    let whole = encoder.finish().unwrap();
    whole[..whole.len() / 2].to_vec()
}

/// Sends a whole request, and checks that the client and the metrics have `status`.
async fn keeps(status: u16, metrics: &Metrics, mut client: Client, request: Call) {
    assert_eq!(client.send(request.0).await.unwrap().status(), status);
    assert_eq!(ending(metrics).await, status.to_string());
}

fn oversized() -> Call {
    call("POST /").body(scripted(&[Act::Send("0123456789"), Act::Send("0123456789")]))
}

fn compressed() -> Call {
    call("POST /").header("content-encoding", "gzip").body(truncated_gzip())
}

mod plain_hyper {
    use super::*;

    #[tokio::test]
    async fn a_cut_upload_is_499_unless_it_is_chunked() {
        for status in [200, 400, 413, 500] {
            for cut in cuts() {
                let (metrics, app) = (metrics(), App::answering(status));
                let stack = ServiceBuilder::new().layer(metrics.layer());
                let address = serve_in!(stack.layer(RequestBodyLayer::new()), app);
                let _open = Wire::cut(address, cut, &app).await;
                let expected = match cut {
                    (Cut::Close | Cut::Abort, false) => status.to_string(),
                    _ => "499 cancelled".to_owned(),
                };
                assert_eq!(ending(&metrics).await, expected, "{cut:?}");
            }
        }
    }

    #[tokio::test]
    async fn behind_a_wrapped_body_only_the_length_tells() {
        for cut in cuts() {
            let (metrics, app) = (metrics(), App::answering(400));
            let stack = ServiceBuilder::new().layer(RequestBodyLimitLayer::new(2_000));
            let address =
                serve_in!(stack.layer(metrics.layer()).layer(RequestBodyLayer::new()), app);
            let _open = Wire::cut(address, cut, &app).await;
            let expected = if cut.1 { "499 cancelled" } else { "400" };
            assert_eq!(ending(&metrics).await, expected, "{cut:?}");
        }
    }

    #[tokio::test]
    async fn without_the_request_body_layer_the_handler_decides() {
        let (metrics, app) = (metrics(), App::answering(400));
        let address = serve_in!(ServiceBuilder::new().layer(metrics.layer()), app);
        Wire::cut(address, (Cut::Close, true), &app).await;
        assert_eq!(ending(&metrics).await, "400");
    }

    #[tokio::test]
    async fn bad_chunks_keep_their_400() {
        let (metrics, app) = (metrics(), App::answering(400));
        let stack = ServiceBuilder::new().layer(metrics.layer()).layer(RequestBodyLayer::new());
        let wire = Wire::http1(serve_in!(stack, app), CHUNKED, b"1\r\na\r\nzz\r\n").await;
        assert!(wire.response().await.starts_with("HTTP/1.1 400"));
        assert_eq!(ending(&metrics).await, "400");
    }

    #[tokio::test]
    async fn a_limit_or_a_decompressor_keeps_its_status_on_either_side() {
        for protocol in PROTOCOLS {
            for is_inside in [true, false] {
                for (status, request) in [(413, oversized()), (400, compressed())] {
                    let (metrics, app) = (metrics(), App::answering(400));
                    let ours = (metrics.layer(), RequestBodyLayer::new());
                    let limit = RequestBodyLimitLayer::new(if status == 413 { 15 } else { 2_000 });
                    let theirs = (limit, RequestDecompressionLayer::new());
                    let address = if is_inside {
                        serve_in!(ServiceBuilder::new().layer(ours).layer(theirs), app)
                    } else {
                        serve_in!(ServiceBuilder::new().layer(theirs).layer(ours), app)
                    };
                    keeps(status, &metrics, Client::connect(address, protocol).await, request)
                        .await;
                }
            }
        }
    }
}

#[cfg(feature = "axum")]
mod with_axum {
    use axum::{Router, extract::DefaultBodyLimit, routing::post};
    use hyper::body::Incoming;

    use super::*;

    fn router(app: &App) -> Router {
        let app = app.clone();
        Router::new().route("/", post(move |request: Request<Body>| app.read(request)))
    }

    fn extracting() -> Router {
        Router::new().route("/", post(async |_: Bytes| {}))
    }

    /// The app with `add` applied inside the layer or outside it.
    async fn beside(
        is_inside: bool,
        app: Router,
        add: impl Fn(Router) -> Router,
    ) -> (Metrics, SocketAddr) {
        let metrics = metrics();
        let app =
            if is_inside { measured(add(app), &metrics) } else { add(measured(app, &metrics)) };
        (metrics, serve(app).await)
    }

    #[tokio::test]
    async fn a_cut_upload_is_499_whatever_the_handler_answers() {
        for status in [200, 400, 413, 500] {
            for cut in cuts() {
                let (metrics, app) = (metrics(), App::answering(status));
                let address = serve(measured(router(&app), &metrics)).await;
                let _open = Wire::cut(address, cut, &app).await;
                assert_eq!(ending(&metrics).await, "499 cancelled", "{status} {cut:?}");
            }
        }
    }

    #[tokio::test]
    async fn a_cut_upload_is_499_beside_layers_that_wrap_the_body() {
        for is_inside in [true, false] {
            for cut in cuts() {
                let app = App::answering(400);
                let (metrics, address) = beside(is_inside, router(&app), |app| {
                    app.layer(RequestDecompressionLayer::new())
                        .layer(RequestBodyLimitLayer::new(2_000))
                })
                .await;
                let _open = Wire::cut(address, cut, &app).await;
                assert_eq!(ending(&metrics).await, "499 cancelled", "{is_inside} {cut:?}");
            }
        }
    }

    #[tokio::test]
    async fn plain_hyper_sees_every_cut_through_axums_body() {
        for cut in cuts() {
            let (metrics, app) = (metrics(), App::answering(400));
            let stack = ServiceBuilder::new()
                .map_request(|request: Request<Incoming>| request.map(Body::new))
                .layer(metrics.layer());
            let _open = Wire::cut(serve_in!(stack, app), cut, &app).await;
            assert_eq!(ending(&metrics).await, "499 cancelled", "{cut:?}");
        }
    }

    #[tokio::test]
    async fn a_response_that_fails_with_its_upload_is_cancelled() {
        for cut in cuts() {
            let (metrics, app) = (metrics(), App::answering(200));
            let has_read = app.has_read.clone();
            let echo = async move |body: Body| {
                Body::new(body.map_frame(move |frame| {
                    has_read.notify_one();
                    frame
                }))
            };
            let address = serve(measured(Router::new().route("/", post(echo)), &metrics)).await;
            let _open = Wire::cut(address, cut, &app).await;
            assert_eq!(ending(&metrics).await, "200 cancelled", "{cut:?}");
        }
    }

    #[tokio::test]
    async fn a_client_that_still_listens_gets_the_same_response() {
        let (plain, too_long) = (b"1\r\na\r\n".as_slice(), b"fffffffffffffffff\r\n".as_slice());
        for (headers, body, expected) in [
            ("content-length: 1000", PIECE, "499 cancelled"),
            (CHUNKED, plain, "499 cancelled"),
            (CHUNKED, b"1\r\na\r\nzz\r\n", "400"),
            (CHUNKED, b"1\r\nabc\r\n", "400"),
            (CHUNKED, too_long, "400"),
        ] {
            let (metrics, mut responses) = (metrics(), Vec::new());
            for app in [extracting(), measured(extracting(), &metrics)] {
                let mut wire = Wire::http1(serve(app).await, headers, body).await;
                wire.0.shutdown().await.unwrap();
                responses.push(wire.response().await);
            }
            assert!(responses[0].starts_with("HTTP/1.1 400"), "{responses:?}");
            assert_eq!(responses[0], responses[1]);
            assert_eq!(ending(&metrics).await, expected, "{responses:?}");
        }
    }

    #[tokio::test]
    async fn a_stream_that_ends_short_of_its_length_is_malformed() {
        let (metrics, app) = (metrics(), App::answering(400));
        let mut wire = Wire::http2(serve(measured(router(&app), &metrics)).await, true).await;
        app.has_read.notified().await;
        let end_stream = 1;
        wire.frame(Wire::DATA, end_stream, b"").await;
        assert_eq!(ending(&metrics).await, "400");
    }

    #[tokio::test]
    async fn truncated_gzip_keeps_its_400() {
        for protocol in PROTOCOLS {
            for is_inside in [true, false] {
                let add = |app: Router| app.layer(RequestDecompressionLayer::new());
                let (metrics, address) = beside(is_inside, extracting(), add).await;
                keeps(400, &metrics, Client::connect(address, protocol).await, compressed()).await;
            }
        }
    }

    #[tokio::test]
    async fn an_oversized_body_keeps_its_413() {
        let limits: [fn(Router) -> Router; 2] = [
            |app| app.layer(DefaultBodyLimit::max(15)),
            |app| app.layer(RequestBodyLimitLayer::new(15)),
        ];
        for protocol in PROTOCOLS {
            for is_inside in [true, false] {
                for add in limits {
                    let (metrics, address) = beside(is_inside, extracting(), add).await;
                    keeps(413, &metrics, Client::connect(address, protocol).await, oversized())
                        .await;
                }
            }
            for add in limits {
                let (metrics, address) = beside(true, extracting(), add).await;
                let announced = call("POST /").body("a".repeat(20));
                keeps(413, &metrics, Client::connect(address, protocol).await, announced).await;
            }
        }
    }
}

/// hyper up to 1.9 ends a cancelled HTTP/2 upload in this way.
#[cfg(feature = "axum")]
#[test]
fn a_body_that_ends_cleanly_short_of_its_length_was_cut() {
    use std::task::{Context, Poll};

    use hyper::body::{Frame, SizeHint};

    /// Announces so many bytes, and has five.
    struct Announcing(u64, Option<Bytes>);

    impl hyper::body::Body for Announcing {
        type Data = Bytes;
        type Error = Infallible;

        fn poll_frame(
            mut self: std::pin::Pin<&mut Self>,
            _: &mut Context<'_>,
        ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
            Poll::Ready(self.1.take().map(|bytes| Ok(Frame::data(bytes))))
        }

        fn size_hint(&self) -> SizeHint {
            SizeHint::with_exact(self.0)
        }
    }

    for (announced, status) in [(100, 499), (5, 200)] {
        let (metrics, app) = build(Metrics::builder(), routes(1));
        let response =
            call("POST /r0").body(Body::new(Announcing(announced, Some("12345".into())))).to(&app);
        assert_eq!(response.status(), 200);
        Scrape::of(&metrics).has(REQUESTS, &format!("status={status}"), 1);
    }
}
