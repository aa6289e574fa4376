//! Real requests, scanners, hang-ups, panics and scrapers, all at once over loopback. The
//! benchmarks run it too, for longer.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use axum::{
    Router,
    body::Body,
    extract::Request,
    http::StatusCode,
    middleware::{self, Next},
    routing::get,
};
use tokio::sync::watch;
use tower::ServiceExt;
use tower_meter::{Metrics, RequestMetrics};

use super::{
    Act, Client, IN_FLIGHT, INCOMPLETE, PROTOCOLS, REQUESTS, Scrape, call, eventually, fetch,
    quiet_panic, scripted, serve, settled,
};

const CLIENTS: u64 = 6;
const SCRAPERS: usize = 3;
const BUDGET: usize = 120;
/// A client calls for a round of scrapes after this many requests of its own.
const STEPS_PER_SCRAPE: u32 = 200;

#[derive(Debug)]
pub struct Soaked {
    pub requests: u32,
    pub hang_ups: u32,
    pub panics: u32,
    pub scrapes: u32,
}

#[derive(Default)]
struct Seen {
    requests: AtomicU32,
    hang_ups: AtomicU32,
    panics: AtomicU32,
}

/// Runs until each client has made `steps` requests, or `time` is up.
pub async fn soak(seed: u64, steps: u32, time: Duration) -> Soaked {
    let metrics = Metrics::builder()
        .max_label_sets(BUDGET)
        .buckets([0.001])
        .allow("signature", ["real"])
        .build()
        .unwrap();
    let seen = Arc::new(Seen::default());
    let address = serve(app(&metrics, &seen)).await;
    let (rounds, _) = watch::channel(());
    let scrapers: Vec<_> =
        (0..SCRAPERS).map(|_| tokio::spawn(scraper(address, rounds.subscribe()))).collect();
    let deadline = Instant::now() + time;
    let clients: Vec<_> = (0..CLIENTS)
        .map(|n| tokio::spawn(client(address, seed * CLIENTS + n, steps, deadline, rounds.clone())))
        .collect();
    let mut real = 0;
    for client in clients {
        real += client.await.unwrap();
    }
    drop(rounds);
    let mut scrapes = 0;
    for scraper in scrapers {
        scrapes += scraper.await.unwrap();
    }

    // A request whose client hung up may still be on its way in.
    let (scrape, soaked) = eventually("totals to equal what the server received", async || {
        let scrape = Scrape::of(&metrics);
        let [requests, hang_ups, panics] =
            [&seen.requests, &seen.hang_ups, &seen.panics].map(|n| n.load(SeqCst));
        let settled =
            scrape.sum(REQUESTS, "") == f64::from(requests) && scrape.sum(IN_FLIGHT, "") == 0.0;
        settled.then_some((scrape, Soaked { requests, hang_ups, panics, scrapes }))
    })
    .await;
    scrape
        .has("http_request_duration_seconds_count", "", soaked.requests)
        .has(REQUESTS, "route=/predict method=GET status=200 signature=real", real)
        .has(INCOMPLETE, "reason=panic status=500", soaked.panics);
    assert!(scrape.sum(INCOMPLETE, "reason=cancelled") >= soaked.hang_ups.into());
    assert!(scrape.sum("http_metrics_label_sets", "") <= BUDGET as f64);
    soaked
}

fn app(metrics: &Metrics, seen: &Arc<Seen>) -> Router {
    let (arrivals, hangs, panics, endpoint) =
        (seen.clone(), seen.clone(), seen.clone(), metrics.clone());
    Router::new()
        .route(
            "/predict",
            get(async |request: Request| {
                let signature = request.uri().query().unwrap_or_default();
                RequestMetrics::from_extensions(request.extensions()).set_signature(signature);
                if signature.starts_with("bad") { StatusCode::BAD_REQUEST } else { StatusCode::OK }
            }),
        )
        .route("/stream", get(async || scripted(&[Act::Send("a"), Act::Yield, Act::Send("b")])))
        .route("/endless", get(async || scripted(&[Act::Send("a"), Act::Hang])))
        .route(
            "/hang",
            get(async move || {
                hangs.hang_ups.fetch_add(1, SeqCst);
                std::future::pending::<()>().await
            }),
        )
        .route(
            "/panic",
            get(async move || {
                panics.panics.fetch_add(1, SeqCst);
                quiet_panic::<()>()
            }),
        )
        .layer(metrics.layer())
        .layer(middleware::from_fn(move |request: Request, next: Next| {
            arrivals.requests.fetch_add(1, SeqCst);
            next.run(request)
        }))
        .route("/metrics", get(async move || endpoint.scrape().await.map(Body::from)))
        .with_state(())
}

/// Returns how many requests with the real signature it made.
async fn client(
    address: SocketAddr,
    seed: u64,
    steps: u32,
    deadline: Instant,
    rounds: watch::Sender<()>,
) -> u32 {
    let mut rng = fastrand::Rng::with_seed(seed);
    let protocol = PROTOCOLS[seed as usize % 2];
    let mut client = Client::connect(address, protocol).await;
    let mut real = 0;
    for step in (0..steps).take_while(|_| Instant::now() < deadline) {
        // The clients take turns.
        if step % STEPS_PER_SCRAPE == (seed % CLIENTS) as u32 * STEPS_PER_SCRAPE / CLIENTS as u32 {
            rounds.send_replace(());
        }
        let junk = rng.u64(..);
        let (line, status) = match rng.u8(..200) {
            0..=2 => {
                let mut doomed = Client::connect(address, protocol).await;
                let line = rng.choice(["GET /hang", "GET /endless", "GET /panic"]).unwrap();
                let outcome =
                    tokio::time::timeout(Duration::from_millis(10), doomed.send(call(line).0))
                        .await;
                assert!(!matches!(outcome, Ok(Ok(_))));
                continue;
            }
            3..=10 => ("GET /stream".to_owned(), 200),
            11..=30 => (format!("GET /{junk}.php"), 404),
            31..=50 => (format!("X{junk} /predict"), 405),
            51..=70 => (format!("GET /predict?bad{junk}"), 400),
            71..=90 => (format!("GET /predict?{junk}"), 200),
            _ => {
                real += 1;
                ("GET /predict?real".to_owned(), 200)
            }
        };
        assert_eq!(client.send(call(&line).0).await.unwrap().status(), status);
    }
    real
}

/// Scrapes in each round, until the clients are done. Returns how many scrapes it read.
async fn scraper(address: SocketAddr, mut rounds: watch::Receiver<()>) -> u32 {
    let mut client = Client::connect(address, PROTOCOLS[0]).await;
    let mut before = BTreeMap::new();
    for scrapes in 1.. {
        let now =
            Scrape::parse(client.send(call("GET /metrics").0).await.unwrap().into_body()).samples;
        for (series @ (name, _), earlier) in &before {
            assert!(name == IN_FLIGHT || now[series] >= *earlier, "{series:?} fell");
        }
        assert!(now.values().all(|value| *value >= 0.0));
        before = now;
        if rounds.changed().await.is_err() {
            return scrapes;
        }
    }
    unreachable!()
}
