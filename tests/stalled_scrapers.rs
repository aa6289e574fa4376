//! The memory that stalled scrapers hold. It is counted for the whole process, so there is one test.

#![cfg(feature = "axum")]

mod support;

use std::{alloc::System, net::SocketAddr, pin::pin, time::Duration};

use axum::{Router, http::HeaderMap};
use http_body_util::BodyExt;
use stats_alloc::{INSTRUMENTED_SYSTEM as ALLOCATOR, StatsAlloc};
use support::{TEXT, ask, record};
use support::{eventually, fetch, serve};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpSocket, TcpStream},
    time::timeout,
};
use tower_meter::{DEFAULT_BUCKETS, Metrics, metrics::histogram};

#[global_allocator]
static GLOBAL: &StatsAlloc<System> = &ALLOCATOR;

const MIB: usize = 1 << 20;

fn live_bytes() -> usize {
    let stats = ALLOCATOR.stats();
    stats.bytes_allocated - stats.bytes_deallocated
}

/// An endpoint whose scrape is a little over this size.
fn endpoint(mebibytes: usize) -> Metrics {
    let metrics = Metrics::builder().build().unwrap();
    // A series has a line for each bound, and three for `+Inf`, the sum and the count.
    let padding = "x".repeat(MIB / (DEFAULT_BUCKETS.len() + 3));
    record(&metrics, || {
        (0..mebibytes)
            .for_each(|n| histogram!("h_seconds", "k" => format!("{n}{padding}")).record(1.0));
    });
    metrics
}

async fn read_one_byte(address: SocketAddr) -> TcpStream {
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(64 << 10).unwrap();
    let mut stream = socket.connect(address).await.unwrap();
    stream.write_all(b"GET / HTTP/1.1\r\nhost: app\r\nconnection: close\r\n\r\n").await.unwrap();
    stream.read_u8().await.unwrap();
    stream
}

async fn rest(mut stream: TcpStream) -> usize {
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await.unwrap() as usize
}

/// The fourth scraper waits three seconds, until the first counts as stalled.
async fn stalled_scrapers_hold_bounded_memory_and_keep_nobody_out() {
    const SCRAPERS: usize = 5;
    let metrics = endpoint(11);
    let size = metrics.render().len();
    let address = serve(Router::new().route("/", metrics.endpoint())).await;
    let before = live_bytes();
    let mut stalled = Vec::new();
    for _ in 0..SCRAPERS {
        stalled.push(read_one_byte(address).await);
        let held = live_bytes().saturating_sub(before);
        assert!(held < 32 * MIB + size + SCRAPERS * MIB / 2, "{} MiB", held / MIB);
    }
    assert_eq!(fetch(address, "GET /", "").await.body().len(), size);

    assert!(rest(stalled.pop().unwrap()).await > size, "the newest was cut off");
    assert!(rest(stalled.remove(0)).await < size, "the oldest was not cut off");
    drop(stalled);
    eventually("the memory to be freed", async || (live_bytes() < before + MIB).then_some(()))
        .await;
}

async fn scrapers_that_keep_reading_are_not_cut_off_and_a_newcomer_waits() {
    let metrics = endpoint(11);
    let start = async || metrics.respond_to(&HeaderMap::new()).await.into_body();
    let mut readers = [start().await, start().await, start().await];
    let mut newcomer = pin!(start());
    for _ in 0..50 {
        let answer = timeout(Duration::from_millis(10), &mut newcomer).await;
        assert!(answer.is_err(), "the newcomer was given room that others hold");
        for reader in &mut readers {
            reader.frame().await.unwrap().unwrap();
        }
    }
    for reader in readers {
        reader.collect().await.unwrap();
    }
    assert!(newcomer.await.collect().await.unwrap().to_bytes().len() > 11 * MIB);
}

async fn scrapes_in_one_piece_get_a_503_until_there_is_room() {
    for (mebibytes, allowed) in [(5, 7), (33, 3)] {
        let metrics = endpoint(mebibytes);
        let mut held = Vec::new();
        for _ in 0..allowed {
            held.push(metrics.scrape().await);
        }
        assert!(held.iter().all(|response| response.status() == 200));
        let refused = metrics.scrape().await;
        assert_eq!((refused.status().as_u16(), refused.body().len()), (503, 0));
        assert_eq!(ask(&metrics, TEXT).await.status(), 503);
        held.pop();
        assert_eq!(metrics.scrape().await.status(), 200);
    }
}

#[tokio::test]
async fn stalled_scrapers() {
    stalled_scrapers_hold_bounded_memory_and_keep_nobody_out().await;
    scrapers_that_keep_reading_are_not_cut_off_and_a_newcomer_waits().await;
    scrapes_in_one_piece_get_a_503_until_there_is_room().await;
}
