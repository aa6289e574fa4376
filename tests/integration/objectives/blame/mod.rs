//! Whose fault a request is. No client can make a healthy server `failed` or `slow`, or earn a place
//! for a value that the server refuses, and a server that fails is still `failed`.
//!
//! hyper and tonic serve pipes in memory, so that the test's clock can jump over every pause.

#![cfg(all(feature = "axum", feature = "llm"))]

mod client;
mod servers;

use std::time::Duration;

use fastrand::Rng;

use self::{
    client::{Framing, Plan},
    servers::{Server, Stack, TIMEOUT},
};
use crate::support::*;

#[test]
fn no_client_counts_against_a_healthy_server_or_earns_a_place_for_junk() {
    for stack in Stack::ALL {
        on_paused_clock(async {
            let server = Server::start(stack);
            let mut outcomes = Vec::new();
            for seed in 0..1_500 {
                let plan = Plan::random(&mut Rng::with_seed(seed), stack == Stack::Tonic);
                plan.play(server.connect()).await;
                for (status, outcome) in server.endings() {
                    let is_blamed = outcome == "failed" || outcome == "slow";
                    assert!(!is_blamed, "{stack:?} {seed}: {status} {outcome} for {plan:?}");
                    outcomes.push(outcome);
                }
            }
            for outcome in ["good", "rejected"] {
                let count = outcomes.iter().filter(|found| *found == outcome).count();
                assert!(count > 20, "{stack:?} had {count} that were {outcome}");
            }
            let scrape = Scrape::of(&server.metrics);
            scrape.has(IN_FLIGHT, "", 0);
            let junk = Vec::from_iter(scrape.text.lines().filter(|line| line.contains("junk")));
            // A made-up gRPC method that its client cuts off may take an extra place, but no value.
            assert!(junk.iter().all(|line| !line.contains("model=\"junk")), "{stack:?}: {junk:#?}");
            let routes = scrape.values(REQUESTS, "route");
            assert!(routes.iter().filter(|route| route.contains("junk")).count() <= 10);
        });
    }
}

/// A whole and valid request, whose body comes in two pieces with a pause between them.
fn upload(path: &str, pause: Duration) -> Plan {
    let pieces = vec![(Duration::ZERO, br#"{"model":"#.to_vec()), (pause, br#""real"}"#.to_vec())];
    Plan { path: path.into(), pieces, ..Plan::default() }
}

#[test]
fn a_stalled_upload_that_meets_the_timeout_is_rejected() {
    for (stack, status) in
        [(Stack::Axum, 504), (Stack::AxumWithBodyTimeout, 408), (Stack::HyperWith503, 503)]
    {
        on_paused_clock(async {
            let server = Server::start(stack);
            upload("/predict", 2 * TIMEOUT).play(server.connect()).await;
            assert_eq!(server.endings(), [(status, "rejected".into())], "{stack:?}");
        });
    }
    on_paused_clock(async {
        let server = Server::start(Stack::Tonic);
        Plan { framing: Framing::Endless, ..Plan::grpc(b"") }.play(server.connect()).await;
        Scrape::of(&server.metrics).has(REQUESTS, "grpc_status=4", 1);
        assert_eq!(server.endings(), [(200, "rejected".into())]);
    });
}

#[test]
fn a_server_that_hangs_or_fails_is_failed_however_slow_the_upload() {
    for stack in [Stack::Axum, Stack::Hyper] {
        for path in ["/hang", "/hang-unread", "/unavailable", "/proxy-fails", "/proxy-hangs"] {
            for pause in [Duration::ZERO, Duration::from_secs(1), TIMEOUT * 2 / 3] {
                on_paused_clock(async {
                    let server = Server::start(stack);
                    upload(path, pause).play(server.connect()).await;
                    assert_eq!(server.endings()[0].1, "failed", "{stack:?} {path} {pause:?}");
                });
            }
        }
    }
    on_paused_clock(async {
        let server = Server::start(Stack::Axum);
        upload("/gateway-timeout", Duration::from_secs(1)).play(server.connect()).await;
        assert_eq!(server.endings(), [(504, "failed".into())]);
    });
    // The health service never answers for an empty name, and answers `Internal` for 13.
    for message in [&b"\0\0\0\0\0"[..], b"\0\0\0\0\x04\x0a\x0213"] {
        on_paused_clock(async {
            let server = Server::start(Stack::Tonic);
            Plan::grpc(message).play(server.connect()).await;
            assert_eq!(server.endings(), [(200, "failed".into())]);
        });
    }
}

#[test]
fn leaving_a_models_stream_before_its_first_token_earns_nothing() {
    on_paused_clock(async {
        let server = Server::start(Stack::AxumWithoutObjective);
        let chat = |model: &str, leaves| Plan {
            path: "/chat".into(),
            pieces: vec![(Duration::ZERO, format!(r#"{{"model":"{model}"}}"#).into())],
            leaves,
            ..Plan::default()
        };
        for n in 0..110 {
            chat(&format!("junk{n}"), Duration::from_millis(200)).play(server.connect()).await;
        }
        chat("real", TIMEOUT).play(server.connect()).await;
        let scrape = Scrape::of(&server.metrics);
        scrape.has(REQUESTS, "status=200 model=_OTHER", 110).has(REQUESTS, "model=real", 1);
    });
}
