//! The five guarantees, under seeded arbitrary traffic from several threads and small limits.

#![cfg(feature = "axum")]

use std::{
    collections::{BTreeMap, BTreeSet},
    thread,
};

use crate::support::*;
use axum::{
    Router,
    extract::Request,
    http::header::CONTENT_TYPE,
    response::{IntoResponse, Response},
};
use fastrand::Rng;
use tower_meter::{Metrics, Source};

const ROUTES: usize = 30;
const EXTRA_PLACES: usize = 10;
const BUCKETS: [f64; 2] = [0.001, 1.0];
const LABELS: [&str; 4] = ["method", "route", "signature", "tenant"];
const TENANTS: [&[u8]; 5] = [b"", b"t1", b"t2", b"\xff", b"t\\"];
const METHODS: [&str; 6] = ["GET", "POST", "DELETE", "HEAD", "X1", "GETT"];
const STATUSES: [u16; 10] = [200, 200, 204, 302, 400, 404, 429, 500, 503, 999];

fn text(rng: &mut Rng) -> String {
    let pieces = ["a", "b", "\"", "\\", "\n", "é", "_OTHER", ",", "}", " ", "0123456789"];
    (0..rng.usize(1..4)).map(|_| rng.choice(pieces).unwrap()).collect()
}

/// Anything but the app's own traffic, which is a success with a declared value or none.
struct Junk {
    method: &'static str,
    path: String,
    status: u16,
    signature: String,
    tenant: &'static [u8],
}

impl Junk {
    fn new(rng: &mut Rng, successes: bool) -> Self {
        let method = rng.choice(METHODS).unwrap();
        let path = if rng.u8(..4) == 0 {
            format!("/{}", rng.u64(..))
        } else {
            format!("/r{}", rng.usize(..ROUTES))
        };
        let status = rng.choice(&STATUSES[if successes { 0 } else { 3 }..]).copied().unwrap();
        let signature = match rng.u8(..3) {
            0 if status >= 300 => "declared".to_owned(),
            1 if status >= 300 => String::new(),
            _ => text(rng),
        };
        Self { method, path, status, signature, tenant: rng.choice(TENANTS).unwrap() }
    }

    fn send(&self, app: &Router) {
        call(&format!("{} {}", self.method, self.path))
            .status(self.status)
            .signature(&self.signature)
            .header("tenant", self.tenant)
            .to(app);
    }
}

fn flood(app: &Router, mut rng: Rng, successes: bool) -> Vec<Junk> {
    let sent = Vec::from_iter((0..400).map(|_| Junk::new(&mut rng, successes)));
    for junk in &sent {
        junk.send(app);
    }
    sent
}

fn app(budget: usize, values: usize) -> (Metrics, Router) {
    let builder = Metrics::builder()
        .buckets(BUCKETS)
        .max_label_sets(budget)
        .max_undeclared_values(values)
        .max_value_bytes(16)
        .label("tenant", Source::header("tenant"))
        .allow("signature", ["declared"]);
    build(builder, routes(ROUTES).fallback(obedient))
}

fn check(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let (budget, values, successes) = (rng.usize(2..80), rng.usize(1..6), rng.bool());
    let (metrics, app) = app(budget, values);
    let sent: Vec<_> = thread::scope(|scope| {
        let (app, seeds) = (&app, [(); 4].map(|()| rng.fork()));
        let threads = seeds.map(|rng| scope.spawn(move || flood(app, rng, successes)));
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    let mut by_status = BTreeMap::<_, u32>::new();
    for junk in &sent {
        *by_status.entry(junk.status).or_default() += 1;
    }

    // Half the budget of the app's own traffic, from threads that race to create each set.
    let own: Vec<_> = (0..budget / 2).map(|n| (n / 2 % ROUTES, ["", "declared"][n % 2])).collect();
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                for (route, signature) in &own {
                    call(&format!("PUT /r{route}")).signature(*signature).to(&app);
                }
            });
        }
    });
    call("PATCH /r0").signature("newcomer").to(&app);
    *by_status.entry(200).or_default() += 3 * own.len() as u32 + 1;

    // 5. No duplicates: parsing checks that.
    let scrape = Scrape::of(&metrics);

    // 1. Bounded, by the formula in docs/cardinality.md.
    let sets = budget + budget.div_ceil(20) + 2 * by_status.len();
    assert!(scrape.sum("http_metrics_label_sets", "") <= budget as f64);
    assert!(scrape.count(DURATION_COUNT, "") <= sets);
    assert!(scrape.count(REQUESTS, "") <= sets + 16 * budget + budget.div_ceil(5));
    // This traffic neither streams nor breaks off, so a label set is a count and one histogram.
    let of_requests = scrape.samples.keys().filter(|(name, _)| name.starts_with("http_request_"));
    assert!(of_requests.count() <= sets * (BUCKETS.len() + 3));
    assert!(scrape.count(IN_FLIGHT, "") <= ROUTES + 2);
    let of_the_rest = scrape.samples.keys().filter(|(name, _)| !name.starts_with("http_request"));
    assert!(of_the_rest.count() <= (8 + 4) * 4 + 6);
    for route in scrape.values(REQUESTS, "route") {
        let filter = format!("route={route}");
        let mut admitted: Vec<_> = scrape
            .select(REQUESTS, &filter)
            .map(|(labels, _)| value_of(labels, "signature"))
            .collect();
        admitted.retain(|value| !["", "_OTHER", "declared"].contains(value));
        admitted.sort();
        admitted.dedup();
        // Without successes, only the newcomer has a main place.
        let main_places = if successes { values } else { usize::from(route == "/r0") };
        assert!(admitted.len() <= main_places + EXTRA_PLACES, "{admitted:?}");
    }

    // 2. Nothing lost.
    for (status, count) in by_status {
        let filter = format!("status={status}");
        scrape.has(REQUESTS, &filter, count).has(
            "http_request_duration_seconds_count",
            &filter,
            count,
        );
    }
    scrape.has(IN_FLIGHT, "", 0);

    // 3. Junk cannot crowd out real traffic.
    for (route, signature) in own {
        scrape.has(
            REQUESTS,
            &format!("method=PUT route=/r{route} status=200 signature={signature}"),
            3,
        );
    }
    if !successes {
        scrape.has(REQUESTS, "method=PATCH route=/r0 signature=newcomer", 1);
    }

    // 4. Visible: a request counts once for each label that any family folded. A set that has lost
    // its method shows every dynamic label as `_OTHER` if it shows one so.
    let methods = sent.iter().filter(|junk| METHODS[4..].contains(&junk.method)).count();
    let tenants = sent.iter().filter(|junk| TENANTS[3..].contains(&junk.tenant)).count();
    scrape.has(OVERFLOW, "label=method reason=invalid", methods as u32);
    scrape.has(OVERFLOW, "label=tenant reason=invalid", tenants as u32);
    for label in LABELS {
        let filter = format!("{label}=_OTHER");
        let shown = [REQUESTS, DURATION_COUNT].map(|name| scrape.sum(name, &filter));
        let bare = scrape.sum(DURATION_COUNT, "method=_OTHER signature=_OTHER tenant=_OTHER");
        let slack = if ["method", "route"].contains(&label) { 0.0 } else { bare };
        let counted = scrape.sum(OVERFLOW, &format!("label={label}"));
        assert!(
            (shown[1] - slack..=shown[0] + shown[1]).contains(&counted),
            "{label}: {shown:?} shown, {counted} counted"
        );
    }
}

#[test]
fn the_five_guarantees_hold() {
    for seed in 0..12 {
        println!("seed {seed}");
        check(seed);
    }
}

/// Answers with the status of the request, and with the gRPC code in its header `code`, if any.
async fn obedient_grpc(request: Request) -> Response {
    let code = request.headers().get("code").cloned();
    let mut response = obedient(request).await.into_response();
    if let Some(code) = code {
        response.headers_mut().insert(CONTENT_TYPE, "application/grpc".parse().unwrap());
        response.headers_mut().insert("grpc-status", code);
    }
    response
}

#[test]
fn grpc_calls_that_do_not_succeed_leave_every_main_place_to_real_methods() {
    let grpc =
        |path: &str| call(&format!("POST {path}")).header("content-type", "application/grpc");
    for seed in 0..8 {
        let mut rng = Rng::with_seed(seed);
        let places = rng.usize(1..30);
        let builder = Metrics::builder().buckets(BUCKETS).max_values_for("route", places);
        let (metrics, app) = build(builder, Router::new().fallback(obedient_grpc));
        for _ in 0..400 {
            let form = ["/junk.Service/Get", "/junk.Service/Get/", "/no-method/"][rng.usize(..3)];
            let junk = grpc(&format!("{form}{}", rng.u8(..)));
            if rng.bool() {
                junk.header("code", rng.u8(1..20).to_string()).to(&app);
            } else {
                junk.status(rng.choice(STATUSES).unwrap()).to(&app);
            }
        }
        for n in 0..places {
            grpc(&format!("/real.Service/Get{n}")).header("code", "0").to(&app);
        }

        let scrape = Scrape::of(&metrics);
        for family in [REQUESTS, DURATION_COUNT] {
            scrape.has(family, "", 400 + places as u32);
            let routes = scrape.values(family, "route");
            let named = |prefix| routes.iter().filter(|route| route.starts_with(prefix)).count();
            assert_eq!(
                ["/real", "/junk", "/junk.Service/Get/", "/no-method"].map(named),
                [places, EXTRA_PLACES, 0, 0],
                "seed {seed}"
            );
        }
    }
}

/// Totals only bound the count of folds, since they do not tell whether two families folded the
/// same request. A scrape after each request does.
#[test]
fn a_request_counts_once_for_each_label_that_it_lost() {
    // For each label: the requests that show it as `_OTHER` in each family, and its counted folds.
    let totals = |metrics: &Metrics| {
        let scrape = Scrape::of(metrics);
        LABELS.map(|label| {
            let folded = |family| scrape.sum(family, &format!("{label}=_OTHER"));
            [
                folded(REQUESTS),
                folded(DURATION_COUNT),
                scrape.sum(OVERFLOW, &format!("label={label}")),
            ]
        })
    };
    let (mut rng, mut folded_in) = (Rng::with_seed(0), BTreeSet::new());
    for budget in [2, 8] {
        let (metrics, app) = app(budget, 2);
        let mut before = totals(&metrics);
        for step in 0..60 {
            let junk = Junk::new(&mut rng, true);
            let has_value = [true, true, !junk.signature.is_empty(), !junk.tenant.is_empty()];
            // The second time, the layer may answer from its cache.
            for _ in 0..2 {
                junk.send(&app);
                let after = totals(&metrics);
                for (n, label) in LABELS.into_iter().enumerate() {
                    let [counter, histogram, counted] =
                        [0, 1, 2].map(|i| after[n][i] - before[n][i]);
                    let expected = if has_value[n] { counter.max(histogram) } else { 0.0 };
                    assert_eq!(
                        counted, expected,
                        "{label}, at step {step} with a budget of {budget}"
                    );
                    folded_in.insert((label, (counter + histogram) as u8));
                }
                before = after;
            }
        }
    }
    // Each label was folded in no family, in one and in both.
    assert_eq!(folded_in.len(), 3 * LABELS.len(), "{folded_in:?}");
}
