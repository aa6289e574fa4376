//! Over real sockets, the server's silence counts as a wait and the client's slowness does not.

#![cfg(all(feature = "axum", feature = "templates"))]

use std::{net::SocketAddr, time::Duration};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::Multipart,
    routing::{get, post},
};
use futures_util::{StreamExt, stream};
use http_body_util::BodyExt;
use tokio::time::sleep;
use tower_meter::{Metrics, MetricsBuilder, Objective, names};

use crate::support::{Act::*, *};

/// The objective's `within`. It leaves a busy machine room for what has to be `good`.
const WITHIN: Duration = Duration::from_millis(1_000);
const LONGER: Duration = Duration::from_millis(1_300);

fn strict() -> MetricsBuilder {
    Metrics::builder().objective(Objective::new().within(WITHIN, 0.99).stalled_after(WITHIN))
}

/// Runs `client` against `app` over both protocols at once, and checks each request's outcome.
async fn has_outcome(
    outcome: &str,
    builder: MetricsBuilder,
    app: Router,
    client: impl AsyncFn(Client, &Metrics),
) {
    let over = async |protocol| {
        let (metrics, app) = build(builder.clone(), app.clone());
        let address: SocketAddr = serve(app).await;
        client(Client::connect(address, protocol).await, &metrics).await;
        settled(&metrics, 1).await.has(names::OUTCOMES, &format!("outcome={outcome}"), 1);
    };
    futures_util::future::join_all(PROTOCOLS.map(over)).await;
}

async fn is_stalled(metrics: &Metrics) {
    let stalled = async || (Scrape::of(metrics).sum(names::STALLED, "") == 1.0).then_some(());
    eventually("a stalled request", stalled).await;
}

/// A form with one file of a megabyte, which pauses for this long after its first 64 KiB.
fn form(pause: Duration) -> axum::extract::Request {
    let head = "--b\r\nContent-Disposition: form-data; name=\"file\"\r\n\r\n";
    let mut first = Bytes::from(format!("{head}{}\r\n--b--\r\n", "x".repeat(1 << 20)));
    let rest = first.split_off(1 << 16);
    let pieces =
        stream::iter([(Duration::ZERO, first), (pause, rest)]).then(async |(pause, piece)| {
            sleep(pause).await;
            Ok::<_, BoxError>(piece)
        });
    let call = call("POST /").header("content-type", "multipart/form-data; boundary=b");
    call.body(Body::from_stream(pieces)).0
}

fn reads_form_after(work: Duration) -> Router {
    let handler = async move |mut form: Multipart| {
        let field = form.next_field().await.unwrap().unwrap();
        sleep(work).await;
        field.bytes().await.unwrap().len().to_string()
    };
    Router::new().route("/", post(handler))
}

#[tokio::test]
async fn a_handler_that_works_between_reads_of_a_form_is_slow() {
    has_outcome("slow", strict(), reads_form_after(LONGER), async |mut client, _| {
        let response = client.send(form(Duration::from_millis(50))).await.unwrap();
        assert_eq!(response.body(), "1048576");
    })
    .await;
}

#[tokio::test]
async fn a_slow_uploader_is_not_the_servers_fault() {
    has_outcome("good", strict(), reads_form_after(Duration::ZERO), async |mut client, _| {
        assert_eq!(client.send(form(LONGER)).await.unwrap().body(), "1048576");
    })
    .await;
}

#[tokio::test]
async fn a_download_that_stalls_is_stalled_and_slow() {
    for script in [&[Hang][..], &[Send("a"), Hang]] {
        let script = script.to_vec();
        let download = async move || ([("content-length", "100")], scripted(&script));
        let app = Router::new().route("/", get(download));
        has_outcome("slow", strict(), app, async |mut client, metrics| {
            let _response = client.start(call("GET /").0).await.unwrap();
            is_stalled(metrics).await;
        })
        .await;
    }
}

#[tokio::test]
async fn a_slow_reader_is_not_the_servers_fault() {
    // More than the buffers of a connection hold.
    const PIECES: usize = 512;
    let download = async || {
        let piece = Bytes::from(vec![0; 1 << 16]);
        let pieces = stream::repeat(piece).take(PIECES).map(Ok::<_, BoxError>);
        ([("content-length", (PIECES << 16).to_string())], Body::from_stream(pieces))
    };
    has_outcome(
        "good",
        strict(),
        Router::new().route("/", get(download)),
        async |mut client, metrics| {
            let response = client.start(call("GET /").0).await.unwrap();
            sleep(LONGER).await;
            Scrape::of(metrics).has(IN_FLIGHT, "", 1).has(names::STALLED, "", 0);
            response.into_body().collect().await.unwrap();
        },
    )
    .await;
}

fn idle_stream() -> Router {
    Router::new().route("/", get(async || scripted(&[Send(": hello\n\n"), Hang])))
}

#[tokio::test]
async fn an_idle_stream_is_good() {
    has_outcome("good", strict(), idle_stream(), async |mut client, metrics| {
        let _response = client.start(call("GET /").0).await.unwrap();
        sleep(LONGER).await;
        Scrape::of(metrics).has(names::STALLED, "", 0);
    })
    .await;
}

#[tokio::test]
async fn a_declared_route_of_tokens_is_slow_before_it_has_ever_given_one() {
    has_outcome(
        "slow",
        strict().token_routes(["/"]),
        idle_stream(),
        async |mut client, metrics| {
            let _response = client.start(call("GET /").0).await.unwrap();
            is_stalled(metrics).await;
        },
    )
    .await;
}

#[test]
fn a_stream_that_is_complete_without_a_token_has_waited_for_one() {
    let _clock = TestClock::stop();
    for (wait, outcome) in [(WITHIN / 2, "outcome=good"), (LONGER, "outcome=slow")] {
        let rig = Rig::with_endpoint(strict().token_routes(["/a"]));
        let mut stream = rig.start(call("GET /a")).respond(scripted(&[Hang]));
        stream.poll(1);
        TestClock::advance(wait);
        stream.mark_complete();
        drop(stream);
        rig.scrape().has(names::OUTCOMES, outcome, 1);
    }
}
