//! The five parts of the guarantee on real traffic, against a plain model, while floods, an outage
//! and an operator who loads and retires adapters all run at once. The limits are the default ones
//! divided by 25.

#![cfg(feature = "axum")]

use std::{collections::BTreeMap, thread, time::Duration};

use crate::support::*;
use axum::Router;
use fastrand::Rng;
use tower_meter::{Metrics, Source};

const BUDGET: usize = 200;
const ROUTES: usize = 40;
const MODELS: [&str; 4] = ["m0", "m1", "m2", "m3"];
const METHODS: [&str; 8] = ["GET", "POST", "PUT", "DELETE", "HEAD", "OPTIONS", "TRACE", "X1"];
const FLOOD: [u16; 8] = [301, 302, 308, 400, 401, 404, 429, 503];
/// Only the outage has these, so its counts can be told from the floods'.
const OUTAGE: [u16; 2] = [409, 500];
/// Only requests with a value for every label have this.
const FULLY_LABELLED: u16 = 307;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Request {
    method: &'static str,
    route: usize,
    status: u16,
    model: String,
    tenant: String,
}

impl Request {
    fn new(method: &'static str, route: usize, model: &str) -> Self {
        Self { method, route, status: 200, model: model.into(), tenant: String::new() }
    }

    fn labels(&self) -> String {
        let Self { method, route, status, model, tenant } = self;
        format!("method={method} route=/r{route} status={status} model={model} tenant={tenant}")
    }
}

/// The model: what was sent, and how often.
#[derive(Default)]
struct Sent(BTreeMap<Request, u32>);

impl Sent {
    fn send(&mut self, app: &Router, request: Request) {
        call(&format!("{} /r{}", request.method, request.route))
            .status(request.status)
            .header("model", &request.model)
            .header("tenant", &request.tenant)
            .to(app);
        *self.0.entry(request).or_default() += 1;
    }
}

fn flood(app: &Router, mut rng: Rng) -> Sent {
    let mut sent = Sent::default();
    for n in 0..1_200 {
        let junk = format!("junk{}", rng.u32(..));
        let model = rng.choice([&MODELS[..], &["", &junk]].concat()).unwrap();
        let mut request = Request::new(rng.choice(METHODS).unwrap(), rng.usize(..ROUTES), model);
        request.status = rng.choice(FLOOD).unwrap();
        request.tenant = if rng.bool() { junk.clone() } else { String::new() };
        if n % 8 == 0 {
            let labelled = Request::new("PATCH", request.route, rng.choice(MODELS).unwrap());
            request = Request { status: FULLY_LABELLED, tenant: junk, ..labelled };
        }
        sent.send(app, request);
    }
    sent
}

/// Successes that take most of the app's half, and after each a chance of failures for one of those
/// served so far.
fn real_traffic(app: &Router, mut rng: Rng) -> Sent {
    let (mut sent, mut served) = (Sent::default(), Vec::new());
    for _ in 0..BUDGET * 9 / 20 {
        let model = rng.choice([&MODELS[..], &[""]].concat()).unwrap();
        served.push(Request::new("POST", rng.usize(..ROUTES), model));
        sent.send(app, served[served.len() - 1].clone());
        for _ in 0..rng.usize(..3) {
            let victim = served[rng.usize(..served.len())].clone();
            sent.send(app, Request { status: rng.choice(OUTAGE).unwrap(), ..victim });
        }
    }
    sent
}

/// More adapters than the budget could hold. Their counts go with them, so they are checked here.
fn operate(metrics: &Metrics, app: &Router, mut rng: Rng) {
    for n in 0..BUDGET + 20 {
        let (adapter, mut sent) = (format!("lora{}", n % 150), Sent::default());
        metrics.allow("model", [&adapter]).unwrap();
        let request = Request::new("POST", rng.usize(..ROUTES), &adapter);
        sent.send(app, request.clone());
        sent.send(app, Request { status: 500, ..request });
        if n % 70 == 0 {
            check_real_traffic(&Scrape::of(metrics), &sent);
        }
        metrics.retire("model", [adapter]).unwrap();
    }
}

fn check_real_traffic(scrape: &Scrape, sent: &Sent) {
    for (request, count) in &sent.0 {
        let kept = |family| scrape.sum(family, &request.labels()) == f64::from(*count);
        if request.status == 200 {
            assert!(kept(REQUESTS) && kept(DURATION_COUNT), "part 2: {request:?}");
        } else {
            assert!(kept(REQUESTS), "part 3: {request:?}");
        }
    }
}

fn check(seed: u64) {
    let mut rng = Rng::with_seed(seed);
    let builder = Metrics::builder()
        .max_label_sets(BUDGET)
        .buckets([1.0])
        .keep_retired_for(Duration::ZERO)
        .label("model", Source::header("model"))
        .label("tenant", Source::header("tenant"))
        .allow("model", MODELS);
    let (metrics, app) = &build(builder, routes(ROUTES));
    let [a, b, c, d, e] = [(); 5].map(|()| rng.fork());
    // One flood is over before the rest begins, so that every run has full shares.
    let earlier = flood(app, a);
    let [first, second, real] = thread::scope(|scope| {
        scope.spawn(|| operate(metrics, app, b));
        let floods = [c, d].map(|rng| scope.spawn(|| flood(app, rng)));
        let real = real_traffic(app, e);
        let [first, second] = floods.map(|thread| thread.join().unwrap());
        [first, second, real]
    });
    let scrape = Scrape::of(metrics);
    check_real_traffic(&scrape, &real);

    let mut expected = BTreeMap::new();
    for (request, count) in [earlier, first, second, real].into_iter().flat_map(|sent| sent.0) {
        let key = (format!("/r{}", request.route), request.status.to_string());
        *expected.entry(key).or_default() += f64::from(count);
    }
    let mut found = BTreeMap::<_, f64>::new();
    for (labels, count) in scrape.select(REQUESTS, "") {
        *found.entry((labels["route"].clone(), labels["status"].clone())).or_default() += count;
    }
    assert!(found == expected, "part 1");

    for family in [REQUESTS, DURATION_COUNT] {
        for (labels, _) in scrape.select(family, &format!("status={FULLY_LABELLED}")) {
            let kept = ["tenant", "model", "method", "route"]
                .map(|name| value_of(labels, name) != "_OTHER");
            assert!(kept.is_sorted(), "part 4: {labels:?}");
        }
    }

    let open = rng.usize(1..ROUTES);
    let mut junk = Sent::default();
    for n in 0..600 {
        let tenant = format!("t{}", n % 60);
        junk.send(app, Request { tenant, ..Request::new(METHODS[n / 60 % 4], n % open, "m0") });
    }
    let newcomer = Request::new("GET", ROUTES - 1, "new");
    junk.send(app, newcomer.clone());
    let scrape = Scrape::of(metrics);
    assert!(scrape.sum(REQUESTS, "status=200 model=m0 tenant=_OTHER") > 0.0, "part 4: no step");
    assert!(scrape.sum(REQUESTS, &newcomer.labels()) == 1.0, "part 5");
    scrape.has(IN_FLIGHT, "", 0);
}

#[test]
fn real_traffic_keeps_its_labels() {
    for seed in 0..3 {
        println!("seed {seed}");
        check(seed);
    }
}
