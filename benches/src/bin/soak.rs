//! The tests' soak for a minute, then request latency with and without scrapers at a full budget.

#[path = "../../tests/support/mod.rs"]
mod support;

use std::{
    net::SocketAddr,
    time::{Duration, Instant},
};

use http_body_util::BodyExt;
use support::{Client, Protocol, Scrape, build, call, routes, serve, soak::soak};
use tokio::task::JoinSet;
use tower_meter::Metrics;

const SCRAPERS: usize = 3;

#[tokio::main]
async fn main() {
    println!("\nA minute's soak held: {:?}", soak(1, u32::MAX, Duration::from_secs(60)).await);

    let (metrics, app) = build(Metrics::builder(), routes(1_000));
    for route in 0..1_000 {
        for status in 200..205 {
            call(&format!("GET /r{route}")).status(status).to(&app);
        }
    }
    Scrape::of(&metrics).has("http_metrics_label_sets", "", 5_000);
    let address = serve(app.route("/metrics", metrics.endpoint())).await;

    let mut latencies = [Vec::new(), Vec::new()];
    let mut scrapes = 0;
    for round in 0..10 {
        let deadline = Instant::now() + Duration::from_secs(2);
        let scrapers: JoinSet<_> =
            (0..round % 2 * SCRAPERS).map(|_| scraper(address, deadline)).collect();
        latencies[round % 2].extend(tokio::spawn(requests(address, deadline)).await.unwrap());
        scrapes += scrapers.join_all().await.iter().sum::<usize>();
    }
    println!("\nRequest latency in µs at 5,000 label sets ({scrapes} scrapes in 10 s)");
    for (name, mut micros) in ["no scraper", "3 scrapers, back to back"].into_iter().zip(latencies)
    {
        micros.sort_by(f64::total_cmp);
        let [p50, p99, p999] = [500, 990, 999].map(|mille| micros[micros.len() * mille / 1_000]);
        println!("{name:<28}p50 {p50:>6.0}   p99 {p99:>6.0}   p99.9 {p999:>6.0}");
    }
}

async fn requests(address: SocketAddr, deadline: Instant) -> Vec<f64> {
    let mut client = Client::connect(address, Protocol::Http1).await;
    let mut micros = Vec::new();
    while Instant::now() < deadline {
        let start = Instant::now();
        client.send(call(&format!("GET /r{}", micros.len() % 1_000)).0).await.unwrap();
        micros.push(start.elapsed().as_secs_f64() * 1e6);
    }
    micros
}

async fn scraper(address: SocketAddr, deadline: Instant) -> usize {
    let mut client = Client::connect(address, Protocol::Http1).await;
    let mut scrapes = 0;
    while Instant::now() < deadline {
        let mut body = client.start(call("GET /metrics").0).await.unwrap().into_body();
        while body.frame().await.transpose().unwrap().is_some() {}
        scrapes += 1;
    }
    scrapes
}
