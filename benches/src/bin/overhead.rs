//! The time that each layer adds to a request.
//!
//! With names as arguments, such as `get stream`, it times only those kinds of request.

use std::{env, hint::black_box, time::Instant};

use axum::{Router, body::Body, extract::Request, routing::get};
use futures_util::{FutureExt, stream};
use tower::ServiceExt;
use tower_meter::{Metrics, RequestMetrics};
use tower_meter_benches::{
    contenders::{Contender, PEERS},
    requests::{Layer, RequestKind},
    rounds::{Cost, Entry, measure, median},
    settings,
    traffic::{ROUTES, plain_app, real_calls, signature, signature_app, signature_baseline},
};

fn main() {
    let names = Vec::from_iter(env::args().skip(1));
    kinds_of_request(&RequestKind::named(&names));
    if !names.is_empty() {
        return;
    }
    for threads in [1, 2] {
        against_peers(threads);
    }
    report("Settings", settings::all(), 1);
    many_label_sets();
    tokens();
    observations();
}

/// Each kind beside the floor and the peer, in a small app and a large one.
fn kinds_of_request(kinds: &[RequestKind]) {
    println!("\nNanoseconds that each layer adds to a request, over an empty layer");
    println!(
        "{:<11}{:>8}{:>12}{:>9}{:>8}{:>8}{:>8}{:>8}{:>8}",
        "", "routes", "extensions", "threads", "empty", "floor", "peer", "ours", "share"
    );
    for kind in kinds {
        for (routes, has_extensions) in [(ROUTES, false), (ROUTES, true), (2_000, true)] {
            for threads in [1, 2] {
                let entries = [Layer::Floor, Layer::Peer, Layer::Ours].map(|layer| {
                    let contender = kind.contender(layer, routes);
                    let calls = kind.calls(routes, has_extensions);
                    Entry::new(contender.name, contender, kind.app(routes), calls)
                });
                let costs = measure(&entries, threads);
                let [floor, peer, ours] = [0, 1, 2].map(|entry| costs[entry].added);
                println!(
                    "{:<11}{routes:>8}{:>12}{threads:>9}{:>8.0}{floor:>8.0}{peer:>8.0}{ours:>8.0}\
                     {:>8.2}",
                    kind.name,
                    if has_extensions { 2 } else { 0 },
                    costs[2].baseline,
                    ours / peer,
                );
            }
        }
    }
}

fn plain(layer: fn(Router) -> Contender, routes: usize) -> Entry {
    let contender = layer(plain_app(routes));
    Entry::new(contender.name, contender, plain_app(routes), real_calls(routes, 1))
}

fn report(title: &str, entries: impl IntoIterator<Item = Entry>, threads: usize) -> Vec<f64> {
    let entries = Vec::from_iter(entries);
    println!("\n{title}");
    println!(
        "{:<32}{:>10}{:>14}{:>14}{:>13}",
        "", "added ns", "of the first", "of it upkeep", "baseline ns"
    );
    let costs = measure(&entries, threads);
    for (Entry { label, .. }, Cost { baseline, added, upkeep }) in entries.iter().zip(&costs) {
        let ratio = added / costs[0].added;
        println!("{label:<32}{added:>10.0}{ratio:>14.2}{upkeep:>14.0}{baseline:>13.0}");
    }
    costs.iter().map(|cost| cost.added).collect()
}

fn against_peers(threads: usize) {
    let ours = [settings::default(), settings::labelled()];
    let entries = ours.into_iter().chain(PEERS.map(|peer| plain(peer, ROUTES)));
    let added = report(&format!("Against the peers, on {threads} thread(s)"), entries, threads);
    let fastest = added[2..].iter().copied().fold(f64::INFINITY, f64::min);
    let (default, labelled) = (fastest / added[0], fastest / added[1]);
    println!("1/{default:.1} of the fastest peer, and 1/{labelled:.1} with labels");
}

fn many_label_sets() {
    let by_signature = |signatures| {
        let builder = Metrics::builder().allow("signature", (0..signatures).map(signature));
        let contender = Contender::tower_meter_with(signature_app::<200>(), builder);
        let label = format!("{ROUTES} routes, {signatures} signature(s)");
        Entry::new(&label, contender, signature_baseline(), real_calls(ROUTES, signatures))
    };
    let by_route = |routes| Entry {
        label: format!("{routes} routes"),
        ..plain(Contender::tower_meter, routes)
    };
    report("2,000 label sets against 20", [1, 100].map(by_signature), 1);
    report("2,000 label sets against 20", [ROUTES, 2_000].map(by_route), 1);
}

/// `mark_tokens` on an open stream, whose signature has its series or has yet to earn it.
fn tokens() {
    const ROUNDS: usize = 201;
    const TOKENS: usize = 10_000;
    let metrics = Metrics::builder().allow("signature", ["declared"]).build().unwrap();
    let endless = async |request: RequestMetrics| {
        (axum::Extension(request), Body::from_stream(stream::pending::<std::io::Result<String>>()))
    };
    let app = Router::new().route("/", get(endless)).layer(metrics.layer());
    println!("\nmark_tokens, in ns a call");
    for signature in ["declared", "new"] {
        let response =
            app.clone().oneshot(Request::<Body>::default()).now_or_never().unwrap().unwrap();
        let request = RequestMetrics::from_extensions(response.extensions());
        request.set_signature(signature);
        let round = |_| {
            let start = Instant::now();
            (0..TOKENS).for_each(|_| black_box(&request).mark_tokens(1));
            start.elapsed().as_nanos() as f64 / TOKENS as f64
        };
        println!(
            "{:<32}{:>10.0}",
            format!("a {signature} signature"),
            median((0..ROUNDS).map(round).collect())
        );
        drop(response);
        let counted = format!("signature=\"{signature}\"}} {}\n", ROUNDS * TOKENS);
        assert!(metrics.render().contains(&counted), "tokens were lost");
    }
}

/// `observe` on a running request, with one value and with values over twelve orders of magnitude.
fn observations() {
    const CALLS: usize = 1_000_000;
    let metrics = Metrics::builder().request_histogram("size", "", [1.0]).build().unwrap();
    let handler = async |request: RequestMetrics| (axum::Extension(request), "unread");
    let app = Router::new().route("/", get(handler)).layer(metrics.layer());
    println!("\nobserve, in ns a call");
    for (name, doublings) in [("one value", 0.0), ("a wide range", 40.0)] {
        let response =
            app.clone().oneshot(Request::<Body>::default()).now_or_never().unwrap().unwrap();
        let request = RequestMetrics::from_extensions(response.extensions());
        let mut rng = fastrand::Rng::with_seed(1);
        let values = Vec::from_iter((0..CALLS).map(|_| (rng.f64() * doublings).exp2()));
        let start = Instant::now();
        values.iter().for_each(|value| black_box(&request).observe("size", *value));
        println!("{name:<32}{:>10.0}", start.elapsed().as_nanos() as f64 / CALLS as f64);
    }
    assert_eq!(metrics.value("size_count", &[]), 2.0 * CALLS as f64);
}
