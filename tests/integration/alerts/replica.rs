//! A simulated process: the series that the layer exposes, on a clock that a test can hurry.

use std::collections::BTreeMap;

use tower_meter::names::{BUDGET_RATIO, LABEL_SETS_LIMIT, LONGEST_WAIT, OUTCOMES, STALLED};

pub const GOOD: &str = "good";
pub const FAILED: &str = "failed";
pub const SLOW: &str = "slow";
pub const ABANDONED: &str = "abandoned";
pub const REJECTED: &str = "rejected";

/// A wait that outlasts every test.
pub const FOREVER: usize = 1_000_000;

/// The seconds after which the default objective counts a request as stalled.
const STALLED_AFTER: usize = 30;

/// A metric's name, and its labels as in `route=/a outcome=good`.
pub type Series = (String, String);

/// The ratios of requests that may fail, and be slow.
#[derive(Clone, Copy)]
pub struct Budgets {
    pub failed: f64,
    pub slow: f64,
}

impl Budgets {
    /// Those of `Objective::new()`.
    pub const DEFAULT: Self = Self { failed: 0.001, slow: 0.01 };
}

/// A request that waits. Times are seconds since the process started.
struct Open {
    route: &'static str,
    start: usize,
    end: usize,
    outcome: &'static str,
}

pub struct Replica {
    budgets: Budgets,
    /// Each series's value when this minute began.
    values: BTreeMap<Series, f64>,
    /// What each counter gains, evenly, during this minute.
    gains: BTreeMap<Series, f64>,
    open: Vec<Open>,
    /// The second at which this minute began.
    clock: usize,
}

impl Replica {
    pub fn start(budgets: Budgets) -> Self {
        let values = BTreeMap::from([(series(LABEL_SETS_LIMIT, ""), 1000.0)]);
        Self { budgets, values, gains: BTreeMap::new(), open: Vec::new(), clock: 0 }
    }

    /// Another program, which exposes only what a test counts on it.
    pub fn without_the_layer() -> Self {
        Self { values: BTreeMap::new(), ..Self::start(Budgets::DEFAULT) }
    }

    /// So many requests end in this minute. `request` is a route and any labels, as in
    /// `/a signature=s`.
    pub fn send(&mut self, count: usize, request: &str, outcome: &str) -> &mut Self {
        if count > 0 {
            self.know_route(request.split(' ').next().unwrap());
            let labels = |outcome| format!("route={request} outcome={outcome}");
            self.count(count, OUTCOMES, &labels(outcome));
            if outcome != REJECTED {
                self.count(0, OUTCOMES, &labels(FAILED)).count(0, OUTCOMES, &labels(SLOW));
            }
        }
        self
    }

    /// So many requests arrive during this minute, wait so many seconds, and then end.
    pub fn hold(
        &mut self,
        count: usize,
        route: &'static str,
        seconds: usize,
        outcome: &'static str,
    ) -> &mut Self {
        self.know_route(route);
        for start in (0..count).map(|n| self.clock + 60 * n / count) {
            self.open.push(Open { route, start, end: start + seconds, outcome });
        }
        self
    }

    /// Any counter gains so much in this minute.
    pub fn count(&mut self, gain: usize, name: &str, labels: &str) -> &mut Self {
        self.values.entry(series(name, labels)).or_default();
        *self.gains.entry(series(name, labels)).or_default() += gain as f64;
        self
    }

    pub fn set(&mut self, name: &str, labels: &str, value: f64) {
        self.values.insert(series(name, labels), value);
    }

    fn know_route(&mut self, route: &str) {
        let Budgets { failed, slow } = self.budgets;
        for (outcome, budget) in [(FAILED, failed), (SLOW, slow)] {
            let labels = format!("route={route} outcome={outcome}");
            self.set(BUDGET_RATIO, &labels, budget);
        }
        self.set(STALLED, &format!("route={route}"), 0.0);
        self.set(LONGEST_WAIT, &format!("route={route}"), 0.0);
    }

    /// Ends the minute, and returns a scrape at each of these seconds of it.
    pub fn end_minute(&mut self, seconds: &[usize]) -> Vec<BTreeMap<Series, f64>> {
        let end = self.clock + 60;
        let ending = self.open.iter().filter(|open| open.end <= end);
        for (route, outcome) in Vec::from_iter(ending.map(|open| (open.route, open.outcome))) {
            self.send(1, route, outcome);
        }
        let scrapes = Vec::from_iter(seconds.iter().map(|second| self.scrape(*second)));
        for (series, gain) in std::mem::take(&mut self.gains) {
            *self.values.get_mut(&series).unwrap() += gain;
        }
        self.open.retain(|open| open.end > end);
        self.clock = end;
        scrapes
    }

    fn scrape(&self, second: usize) -> BTreeMap<Series, f64> {
        let mut samples = self.values.clone();
        for (series, gain) in &self.gains {
            *samples.get_mut(series).unwrap() += (gain * second as f64 / 60.0).floor();
        }
        let now = self.clock + second;
        for open in self.open.iter().filter(|open| (open.start..open.end).contains(&now)) {
            let (route, wait) = (format!("route={}", open.route), now - open.start);
            *samples.get_mut(&series(STALLED, &route)).unwrap() += f64::from(wait > STALLED_AFTER);
            let longest = samples.get_mut(&series(LONGEST_WAIT, &route)).unwrap();
            *longest = longest.max(wait as f64);
        }
        samples
    }
}

fn series(name: &str, labels: &str) -> Series {
    (name.into(), labels.into())
}
