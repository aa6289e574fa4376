//! The example gateway as a process, and the real Python clients that call it.

use std::{
    io::{BufRead, BufReader},
    net::SocketAddr,
    process::{Command, Stdio},
};

use serde::Deserialize;

use super::*;
use crate::support::*;

pub const COST: &str = "cost_usd_total";

pub struct Gateway {
    pub address: SocketAddr,
    _process: Process,
}

impl Gateway {
    pub fn start(upstream: SocketAddr) -> Self {
        let mut command = Command::new(build_example("llm_gateway"));
        command.env("ADDR", "127.0.0.1:0").env("UPSTREAM", format!("http://{upstream}"));
        let mut process = Process::spawn(command.stdout(Stdio::piped()));
        let mut line = String::new();
        BufReader::new(process.0.stdout.as_mut().unwrap()).read_line(&mut line).unwrap();
        let address = line.trim().strip_prefix("Listening on http://").unwrap().parse().unwrap();
        Self { address, _process: process }
    }

    /// The scrape once so many requests have ended.
    pub async fn scrape_after(&self, requests: u32) -> Scrape {
        let has_all = |scrape: &Scrape| scrape.sum(REQUESTS, "") == f64::from(requests);
        eventually("the requests to end", async || Some(scrape(self.address).await).filter(has_all))
            .await
    }
}

/// What a client was told in one call.
#[derive(Debug, Deserialize)]
pub struct Told {
    pub route: String,
    pub streamed: bool,
    pub text: String,
    pub input_tokens: u32,
    pub cache_read_tokens: u32,
    pub output_tokens: u32,
}

/// Calls each API of `upstream` through the gateway, streamed and whole, and checks that the
/// gateway's metrics agree with what the clients were told.
pub async fn check_against_clients(upstream: SocketAddr) -> Vec<Told> {
    let gateway = Gateway::start(upstream);
    let mut python = Command::new("python3");
    python.args(["-c", include_str!("clients.py"), &format!("http://{}", gateway.address)]);
    python.env("no_proxy", "127.0.0.1");
    let output = tokio::task::spawn_blocking(move || output_of(&mut python, b"")).await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let lines = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Told>();
    let calls = Vec::from_iter(lines.map(Result::unwrap));
    assert_eq!(calls.len(), 9);

    let scrape = gateway.scrape_after(9).await;
    for calls in calls.chunk_by(|one, next| one.route == next.route) {
        let labels = format!("route={} status=200 model=small", calls[0].route);
        let total = |count: fn(&Told) -> u32| f64::from(calls.iter().map(count).sum::<u32>());
        let streams = total(|call| call.streamed.into());
        let told =
            [total(|call| call.input_tokens), total(|call| call.output_tokens), streams, streams];
        let counted = [INPUT, OUTPUT, FIRST_TOKEN, PER_TOKEN].map(|name| scrape.sum(name, &labels));
        assert_eq!(counted, told, "{labels}");
        println!("{}: {} input and {} output tokens", calls[0].route, told[0], told[1]);
    }
    let [input, read, written, output] =
        [INPUT, CACHE_READ, CACHE_WRITE, OUTPUT].map(|name| scrape.sum(name, "tenant=acme"));
    assert_eq!(read, f64::from(calls.iter().map(|call| call.cache_read_tokens).sum::<u32>()));
    let weighted = input - 0.9 * read + 0.25 * written + 4.0 * output;
    let price = 1e6 * scrape.sum(COST, "tenant=acme") / weighted;
    assert!((price - 1.0).abs() < 1e-6, "{price}");
    assert_eq!(
        [INCOMPLETE, UNREADABLE].map(|name| scrape.sum(name, "")),
        [0.0; 2],
        "{}",
        scrape.text
    );
    calls
}
