//! The guarantees of `docs/cardinality.md`, under seeded arbitrary traffic from several threads.
//!
//! The limits are small, and what the manual promises for the default ones is scaled to them.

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
    routing::any,
};
use fastrand::Rng;
use futures_util::FutureExt;
use http_body_util::BodyExt;
use tower_meter::{Metrics, MetricsBuilder, Objective, RequestMetrics, Source, names};

const EXTRA_PLACES: usize = 10;
const BUCKETS: [f64; 2] = [0.001, 1.0];
const LABELS: [&str; 4] = ["method", "route", "signature", "tenant"];
const TENANTS: [&[u8]; 5] = [b"", b"t1", b"t2", b"\xff", b"t\t"];
const METHODS: [&str; 6] = ["GET", "POST", "DELETE", "HEAD", "X1", "GETT"];
const STATUSES: [u16; 10] = [200, 200, 204, 302, 400, 404, 429, 500, 503, 999];

const FIRST_BYTES: &str = "http_time_to_first_byte_seconds_count";
/// A counter of the app's, to which every request adds 1.
const WORK: &str = "work_total";
/// The counters that have every label. The last counts only the requests that are cut off.
const COUNTERS: [&str; 3] = [REQUESTS, WORK, INCOMPLETE];

/// What the manual's formula allows the `metric` of one of its rows, with these `letters`.
pub fn formula(metric: &str, letters: &[(char, usize)]) -> usize {
    let page = include_str!("../../../docs/architecture.md");
    let (_, row) = page.split_once(&format!("| {metric} | `")).unwrap();
    let (formula, _) = row.split_once('`').unwrap();
    // A number, a letter, or a number of times a letter.
    let value = |word: &str| match letters.iter().find(|(letter, _)| word.ends_with(*letter)) {
        Some((_, value)) if word.len() == 1 => *value as f64,
        Some((_, value)) => word[..word.len() - 1].parse::<f64>().unwrap() * *value as f64,
        None => word.parse().unwrap(),
    };
    // The sums and products that are open: a term so far, and the total of those before it.
    let mut open = vec![(1.0, 0.0)];
    for word in formula.replace('(', "( ").replace(')', " )").split(' ') {
        let (term, before) = open.pop().unwrap();
        match word {
            "(" => open.extend([(term, before), (1.0, 0.0)]),
            ")" => open.last_mut().unwrap().0 *= before + term,
            "+" => open.push((1.0, before + term)),
            "×" => open.push((term, before)),
            _ => open.push((term * value(word), before)),
        }
    }
    (open[0].0 + open[0].1).round() as usize
}

fn text(rng: &mut Rng) -> String {
    let pieces = ["a", "b", "\"", "\\", "\n", "é", "_OTHER", ",", "}", " ", "0123456789"];
    (0..rng.usize(1..4)).map(|_| rng.choice(pieces).unwrap()).collect()
}

#[derive(Clone, Debug)]
struct Sent {
    method: &'static str,
    path: String,
    status: u16,
    signature: String,
    tenant: &'static [u8],
    /// The client leaves after the first frame of the response.
    is_cut_off: bool,
}

impl Sent {
    fn new(method: &'static str, route: usize, status: u16) -> Self {
        let (path, signature) = (format!("/r{route}"), String::new());
        Self { method, path, status, signature, tenant: b"", is_cut_off: false }
    }

    fn with(self, signature: &str, tenant: &'static [u8]) -> Self {
        Self { signature: signature.into(), tenant, ..self }
    }

    fn cut_off(self) -> Self {
        Self { is_cut_off: true, ..self }
    }

    /// Anything but the app's own traffic, which is a success with a declared value or none.
    fn junk(rng: &mut Rng, routes: usize, statuses: &[u16]) -> Self {
        let (method, status) = (rng.choice(METHODS).unwrap(), *rng.choice(statuses).unwrap());
        let signature = match rng.u8(..3) {
            0 if status >= 300 => "declared".to_owned(),
            1 if status >= 300 => String::new(),
            _ => text(rng),
        };
        // The route past the last is unmatched.
        let junk = Self::new(method, rng.usize(..=routes), status);
        // The response to a `HEAD` has no body to leave.
        let is_cut_off = rng.bool() && method != "HEAD";
        Self { is_cut_off, ..junk.with(&signature, rng.choice(TENANTS).unwrap()) }
    }

    fn send(&self, app: &Router) {
        let request = call(&format!("{} {}", self.method, self.path))
            .status(self.status)
            .signature(&self.signature)
            .header("tenant", self.tenant);
        if self.is_cut_off {
            request.header("endless", "").open(app).frame().now_or_never();
        } else {
            request.to(app);
        }
    }

    /// Selects the series in which the request has all its labels.
    fn labels(&self) -> String {
        let Self { method, path, status, signature, .. } = self;
        let tenant = str::from_utf8(self.tenant).unwrap();
        format!(
            "method={method} route={path} status={status} signature={signature} tenant={tenant}"
        )
    }
}

async fn answer(metrics: RequestMetrics, request: Request) -> Response {
    metrics.observe(WORK, 1.0);
    let is_endless = request.headers().contains_key("endless");
    let (status, body) = obedient(request).await;
    if is_endless {
        (status, scripted(&[Act::Send("a"), Act::Hang])).into_response()
    } else {
        (status, body).into_response()
    }
}

fn limited(budget: usize, places: usize) -> MetricsBuilder {
    Metrics::builder()
        .buckets(BUCKETS)
        .max_label_sets(budget)
        .max_undeclared_values(places)
        .max_value_bytes(16)
        .label("tenant", Source::header("tenant"))
        .allow("signature", ["declared"])
}

fn app(routes: usize, budget: usize, places: usize) -> (Metrics, Router) {
    let builder = limited(budget, places).request_counter(WORK, "").objective(Objective::new());
    let app = (0..routes).fold(Router::new(), |app, n| app.route(&format!("/r{n}"), any(answer)));
    build(builder, app.fallback(answer))
}

/// The worst that a flood's requests get.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Flood {
    Rejected,
    Failed,
    Succeeded,
}

impl Flood {
    /// Twenty that are no success, and a success if the flood has any.
    fn statuses(self) -> Vec<u16> {
        let rest: &[u16] = match self {
            Self::Rejected => &[302, 429, 451],
            Self::Failed => &[302, 500, 503],
            Self::Succeeded => &[302, 500, 503, 200, 200, 200, 200, 201, 201],
        };
        (400..417).chain(rest.iter().copied()).collect()
    }
}

/// A service, and every request that it has had.
struct Trial {
    metrics: Metrics,
    app: Router,
    routes: usize,
    budget: usize,
    places: usize,
    flood: Flood,
    sent: Vec<Sent>,
}

impl Trial {
    fn new(rng: &mut Rng, flood: Flood) -> Self {
        let (routes, places) = (rng.usize(3..10), rng.usize(1..6));
        // As 5,000 is to 1,000 routes, of which `_UNMATCHED` is one.
        let budget = 5 * (routes + 1);
        let (metrics, app) = app(routes, budget, places);
        Self { metrics, app, routes, budget, places, flood, sent: Vec::new() }
    }

    fn send(&mut self, requests: impl IntoIterator<Item = Sent>) {
        for request in requests {
            request.send(&self.app);
            self.sent.push(request);
        }
    }

    fn send_from_threads(&mut self, lists: [Vec<Sent>; 3]) {
        thread::scope(|scope| {
            for list in &lists {
                scope.spawn(|| list.iter().for_each(|request| request.send(&self.app)));
            }
        });
        self.sent.extend(lists.concat());
    }

    /// Arbitrary requests, and then each status on each route, with a value and without.
    fn send_flood(&mut self, rng: &mut Rng) {
        let (routes, statuses) = (self.routes, self.flood.statuses());
        let junk = |()| (0..300).map(|_| Sent::junk(rng, routes, &statuses)).collect();
        self.send_from_threads([(); 3].map(junk));
        for route in 0..=routes {
            for &status in &statuses[..20] {
                let bare = Sent::new("OPTIONS", route, status).cut_off();
                self.send([bare.clone().with("junk", b""), bare]);
            }
        }
    }

    fn count(&self, test: impl Fn(&Sent) -> bool) -> u32 {
        self.sent.iter().filter(|sent| test(sent)).count() as u32
    }

    fn statuses(&self) -> BTreeSet<u16> {
        self.sent.iter().map(|sent| sent.status).collect()
    }

    /// Guarantee 1.
    fn check_bounds(&self, scrape: &Scrape) {
        let letters = [
            ('B', self.budget),
            ('S', self.statuses().len()),
            ('R', self.routes + 1),
            ('b', BUCKETS.len()),
            ('D', 2),
        ];
        let mut series = BTreeMap::<_, usize>::new();
        for (name, _) in scrape.samples.keys() {
            let family = match name.split_once("_seconds_") {
                Some((histogram, _)) => ("A histogram", histogram),
                None if name.starts_with("http_metrics_") => ("The layer's own, together", ""),
                None if [names::OUTCOMES].iter().chain(&COUNTERS).any(|known| known == name) => {
                    ("A counter", &**name)
                }
                None if name == IN_FLIGHT || name.starts_with("http_streams_") => {
                    ("A metric whose only label is `route`", &**name)
                }
                None => ("A gauge", &**name),
            };
            *series.entry(family).or_default() += 1;
        }
        for ((row, name), count) in series {
            assert!(count <= formula(row, &letters), "{row}: {name} has {count}");
        }
        assert!(scrape.sum(names::LABEL_SETS, "") <= self.budget as f64);
    }

    /// Guarantee 2.
    fn check_totals(&self, scrape: &Scrape) {
        for status in self.statuses() {
            let filter = format!("status={status}");
            for family in [REQUESTS, WORK, DURATION_COUNT] {
                scrape.has(family, &filter, self.count(|sent| sent.status == status));
            }
            let cut_off = self.count(|sent| sent.status == status && sent.is_cut_off);
            assert_eq!(scrape.sum(INCOMPLETE, &filter), f64::from(cut_off), "{status}");
        }
        scrape.has(names::OUTCOMES, "", self.sent.len() as u32).has(IN_FLIGHT, "", 0);
    }

    /// Guarantee 3.1.
    fn check_places(&self, scrape: &Scrape) {
        for route in scrape.values(REQUESTS, "route") {
            let filter = format!("route={route}");
            let on_route = scrape.select(REQUESTS, &filter);
            let mut named =
                BTreeSet::from_iter(on_route.map(|(labels, _)| value_of(labels, "signature")));
            named.retain(|value| !["", "_OTHER", "declared"].contains(value));
            named.retain(|value| !value.starts_with("newcomer"));
            // A value that succeeds on one route may show on the others.
            let most = match self.flood {
                Flood::Succeeded => self.places * (self.routes + 1) + EXTRA_PLACES,
                Flood::Rejected | Flood::Failed => EXTRA_PLACES,
            };
            assert!(named.len() <= most, "{named:?}");
            let successes = format!("{filter} status=200");
            let successes = scrape.select(REQUESTS, &successes);
            let mut named =
                BTreeSet::from_iter(successes.map(|(labels, _)| value_of(labels, "signature")));
            named.retain(|value| !["", "_OTHER", "declared"].contains(value));
            assert!(named.len() <= self.places + EXTRA_PLACES, "{named:?}");
        }
    }

    /// Guarantee 3.5, in any series: no label is folded to make room before those ahead of it.
    fn check_order_of_folds(&self, scrape: &Scrape) {
        for family in COUNTERS.into_iter().chain([DURATION_COUNT]) {
            for (labels, _) in scrape.select(family, "route=_OTHER") {
                let is_named = |label| !["", "_OTHER"].contains(&value_of(labels, label));
                assert!(!LABELS.into_iter().any(is_named), "{family} {labels:?}");
            }
        }
    }

    /// Guarantee 4. A request counts once for each label that any family folded.
    fn check_folds_are_counted(&self, scrape: &Scrape) {
        let methods = self.count(|sent| METHODS[4..].contains(&sent.method));
        let tenants = self.count(|sent| TENANTS[3..].contains(&sent.tenant));
        scrape.has(OVERFLOW, "label=method reason=invalid", methods);
        scrape.has(OVERFLOW, "label=tenant reason=invalid", tenants);
        let families = [REQUESTS, WORK, INCOMPLETE, names::OUTCOMES, DURATION_COUNT, FIRST_BYTES];
        for label in LABELS {
            let shown = families.map(|name| scrape.sum(name, &format!("{label}=_OTHER")));
            // A set that has lost its method shows every dynamic label as `_OTHER` if it shows one so.
            let bare = scrape.sum(DURATION_COUNT, "method=_OTHER signature=_OTHER tenant=_OTHER");
            let slack = if ["method", "route"].contains(&label) { 0.0 } else { bare };
            let least = scrape.sum(DURATION_COUNT, &format!("{label}=_OTHER")) - slack;
            let counted = scrape.sum(OVERFLOW, &format!("label={label}"));
            assert!(
                (least..=shown.iter().sum()).contains(&counted),
                "{label}: {shown:?} {counted}"
            );
        }
    }
}

fn check(seed: u64, flood: Flood) {
    let rng = &mut Rng::with_seed(seed);
    let mut trial = Trial::new(rng, flood);
    let Trial { routes, budget, places, .. } = trial;
    let real = |route, status| Sent::new("QUERY", route, status).with("declared", b"acme");

    // Before the flood: real successes, and a label set for each of the first two steps of folding.
    let served_routes = 0..routes / 2;
    trial.send(served_routes.clone().map(|route| real(route, 200)));
    let stepping = |status| Sent::new("PATCH", 0, status).cut_off();
    trial.send([stepping(421).with("declared", b"\xff"), stepping(422).with("\n", b"\xff")]);

    trial.send_flood(rng);

    // Half the budget of the app's own successes, from threads that race to create each set.
    let own = Vec::from_iter((0..budget / 2).map(|n| {
        let method = ["PUT", "TRACE"][n / 2 / routes];
        Sent::new(method, n / 2 % routes, 202).with(["", "declared"][n % 2], b"").cut_off()
    }));
    trial.send_from_threads([(); 3].map(|()| own.clone()));
    let newcomers = Vec::from_iter(
        (0..places).map(|n| Sent::new("PATCH", 1, 200).with(&format!("newcomer{n}"), b"")),
    );
    let errors_on = |route| flood.statuses().into_iter().take(20).map(move |s| real(route, s));
    let errors = Vec::from_iter(served_routes.flat_map(errors_on).map(Sent::cut_off));
    let steps = [421, 422].map(|status| stepping(status).with("declared", b"acme"));
    trial.send([&newcomers[..], &errors, &steps].concat());
    // As 700 is to 5,000. The first route's many failures must not cost the others theirs.
    let failing_routes = 0..budget * 14 / 100;
    if flood == Flood::Rejected {
        for route in failing_routes.clone() {
            let failure = |n| Sent::new("GET", route, 500).with(&format!("newcomer{n}"), b"");
            trial.send((0..EXTRA_PLACES).map(failure));
        }
    }

    // Guarantee 5: parsing refuses a duplicate.
    let scrape = &Scrape::of(&trial.metrics);
    trial.check_bounds(scrape);
    trial.check_totals(scrape);
    trial.check_places(scrape);
    trial.check_order_of_folds(scrape);
    trial.check_folds_are_counted(scrape);

    // Guarantee 3.3 holds even if junk succeeds.
    for family in COUNTERS.into_iter().chain([DURATION_COUNT, FIRST_BYTES]) {
        for success in &own {
            scrape.has(family, &success.labels(), 3);
        }
    }
    // Guarantee 3.5: a label set that has no room folds only as far as one that exists.
    for family in COUNTERS.into_iter().chain([DURATION_COUNT]) {
        scrape.has(family, "method=PATCH route=/r0 status=421 signature=declared", 2);
        scrape.has(family, "method=PATCH route=/r0 status=422", 2);
    }
    if flood == Flood::Succeeded {
        return;
    }
    // Guarantee 3.1.
    for newcomer in &newcomers {
        scrape.has(REQUESTS, &newcomer.labels(), 1);
    }
    // Guarantee 3.2.
    let streams = [names::STREAMS_STARTED, names::STREAMS_ENDED];
    for counter in COUNTERS.into_iter().chain(streams).chain([names::OUTCOMES]) {
        scrape.lacks(counter, "route=_OTHER");
    }
    // Guarantee 3.4.
    for counter in COUNTERS {
        for error in &errors {
            scrape.has(counter, &error.labels(), 1);
        }
    }
    // Guarantee 3.6.
    if flood == Flood::Rejected {
        for route in failing_routes {
            scrape.has(DURATION_COUNT, &format!("route=/r{route} status=500"), EXTRA_PLACES as u32);
        }
    }
}

#[test]
fn the_guarantees_hold() {
    let floods = [Flood::Rejected, Flood::Failed, Flood::Succeeded];
    for (seed, flood) in (0..12).zip(floods.into_iter().cycle()) {
        println!("seed {seed}: {flood:?}");
        check(seed, flood);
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
fn the_formula_holds_for_any_pair_of_a_status_and_a_grpc_code() {
    const BUDGET: usize = 10;
    let statuses = [200, 429, 503];
    let app =
        (0..20).fold(Router::new(), |app, n| app.route(&format!("/r{n}"), any(obedient_grpc)));
    let (metrics, app) = build(limited(BUDGET, 1), app);
    let rng = &mut Rng::with_seed(0);
    for _ in 0..3_000 {
        call(&format!("POST /r{}", rng.u8(..20)))
            .header("content-type", "application/grpc")
            .header("code", rng.u8(..17).to_string())
            .status(rng.choice(statuses).unwrap())
            .signature(rng.choice(["", "junk"]).unwrap())
            .to(&app);
    }
    let scrape = Scrape::of(&metrics);
    let letters = [('B', BUDGET), ('S', 17 * statuses.len()), ('b', BUCKETS.len())];
    let histogram = scrape.count(DURATION_COUNT, "") * (BUCKETS.len() + 3);
    for (row, series) in [("A histogram", histogram), ("A counter", scrape.count(REQUESTS, ""))] {
        let most = formula(row, &letters);
        assert!((most * 3 / 4..=most).contains(&series), "{row}: {series} of {most}");
    }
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
        let (metrics, app) = build(limited(budget, 2), routes(30).fallback(obedient));
        let mut before = totals(&metrics);
        for step in 0..60 {
            let junk = Sent { is_cut_off: false, ..Sent::junk(&mut rng, 30, &STATUSES) };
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
