//! The five guarantees, under seeded arbitrary traffic from several threads and small limits.

#![cfg(feature = "axum")]

use std::{collections::BTreeMap, thread};

use crate::support::*;
use axum::Router;
use fastrand::Rng;
use tower_meter::{DEFAULT_BUCKETS, Metrics, Source};

const ROUTES: usize = 30;
const METHODS: [&str; 6] = ["GET", "POST", "DELETE", "HEAD", "X1", "GETT"];
const STATUSES: [u16; 10] = [200, 200, 204, 302, 400, 404, 429, 500, 503, 999];

fn text(rng: &mut Rng) -> String {
    let pieces = ["a", "b", "\"", "\\", "\n", "é", "_OTHER", ",", "}", " ", "0123456789"];
    (0..rng.usize(1..4)).map(|_| rng.choice(pieces).unwrap()).collect()
}

#[derive(Default)]
struct Sent {
    by_status: BTreeMap<u16, u32>,
    unusual_methods: u32,
}

/// Anything but the app's own traffic, which is a success with a declared value or none.
fn flood(app: &Router, mut rng: Rng, successes: bool) -> Sent {
    let mut sent = Sent::default();
    for _ in 0..400 {
        let method = rng.choice(METHODS).unwrap();
        let path = if rng.u8(..4) == 0 {
            format!("/{}", rng.u64(..))
        } else {
            format!("/r{}", rng.usize(..ROUTES))
        };
        let status = rng.choice(&STATUSES[if successes { 0 } else { 4 }..]).copied().unwrap();
        let signature = match rng.u8(..3) {
            0 if status >= 400 => "declared".to_owned(),
            1 if status >= 400 => String::new(),
            _ => text(&mut rng),
        };
        let tenant = rng.choice([&b""[..], b"t1", b"t2", b"\xff", b"t\\"]).unwrap();
        call(&format!("{method} {path}"))
            .status(status)
            .signature(signature)
            .header("tenant", tenant)
            .to(app);
        *sent.by_status.entry(status).or_default() += 1;
        sent.unusual_methods += u32::from(METHODS[4..].contains(&method));
    }
    sent
}

fn check(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let (budget, values, successes) = (rng.usize(2..80), rng.usize(1..6), rng.bool());
    let builder = Metrics::builder()
        .max_label_sets(budget)
        .max_undeclared_values(values)
        .max_value_bytes(16)
        .label("tenant", Source::header("tenant"))
        .allow("signature", ["declared"]);
    let (metrics, app) = build(builder, routes(ROUTES).fallback(obedient));
    let mut sent = Sent::default();
    thread::scope(|scope| {
        let (app, seeds) = (&app, [(); 4].map(|()| rng.fork()));
        for thread in seeds.map(|rng| scope.spawn(move || flood(app, rng, successes))) {
            let Sent { by_status, unusual_methods } = thread.join().unwrap();
            by_status
                .into_iter()
                .for_each(|(status, n)| *sent.by_status.entry(status).or_default() += n);
            sent.unusual_methods += unusual_methods;
        }
    });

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
    *sent.by_status.entry(200).or_default() += 3 * own.len() as u32 + 1;

    // 5. No duplicates: parsing checks that.
    let scrape = Scrape::of(&metrics);

    // 1. Bounded, by the formula in docs/cardinality.md.
    let sets = budget + 2 * sent.by_status.len();
    assert!(scrape.sum("http_metrics_label_sets", "") <= budget as f64);
    assert!(scrape.count(DURATION_COUNT, "") <= sets);
    assert!(scrape.count(REQUESTS, "") <= sets + 16 * budget);
    // This traffic neither streams nor breaks off, so a label set is a count and one histogram.
    let of_requests = scrape.samples.keys().filter(|(name, _)| name.starts_with("http_request_"));
    assert!(of_requests.count() <= sets * (DEFAULT_BUCKETS.len() + 3));
    assert!(scrape.count(IN_FLIGHT, "") <= ROUTES + 2);
    let of_the_rest = scrape.samples.keys().filter(|(name, _)| !name.starts_with("http_request"));
    assert!(of_the_rest.count() <= (8 + 4) * 4 + 2);
    for route in scrape.values(REQUESTS, "route") {
        let filter = format!("route={route}");
        let mut admitted: Vec<_> =
            scrape.select(REQUESTS, &filter).map(|(labels, _)| &*labels["signature"]).collect();
        admitted.retain(|value| !["", "_OTHER", "declared"].contains(value));
        admitted.sort();
        admitted.dedup();
        assert!(admitted.len() <= values, "{admitted:?}");
    }

    // 2. Nothing lost.
    for (status, count) in sent.by_status {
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
    scrape.has(OVERFLOW, "label=method reason=invalid", sent.unusual_methods);
    for label in ["method", "route", "signature", "tenant"] {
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
    for seed in 0..40 {
        println!("seed {seed}");
        check(seed);
    }
}
