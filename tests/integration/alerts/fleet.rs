//! The simulated replicas of one job, and what a Prometheus would store of them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::replica::{Budgets, GOOD, Replica, Series};

/// The last minute of a fleet's history. With less than six hours, the long windows page early.
pub const ONSET: usize = 360;

/// How a Prometheus gets a fleet's series.
#[derive(Clone, Copy, Debug)]
pub struct Setup {
    /// The seconds between samples.
    pub interval: usize,
    /// The labels of each target, besides `job` and `instance`.
    pub target_labels: &'static str,
    /// The labels that the app gives its series, and that `up` therefore lacks.
    pub default_labels: &'static str,
    /// As through the OTLP receiver: there is no `up`, and nothing marks the end of a series.
    pub is_pushed: bool,
    /// What the app puts before each metric's name.
    pub prefix: &'static str,
}

impl Setup {
    pub const KUBERNETES: Self = Self {
        interval: 60,
        target_labels: "cluster=eu namespace=prod",
        default_labels: "",
        is_pushed: false,
        prefix: "",
    };
}

/// Thirty good requests a minute.
pub fn steady(replica: &mut Replica) {
    replica.send(30, "/a", GOOD);
}

/// A seeded count of independent arrivals, with this mean.
pub fn about(mean: usize, random: &mut fastrand::Rng) -> usize {
    (0..20 * mean).filter(|_| random.u8(0..20) == 0).count()
}

/// A target is an instance and any labels of its own, as in `0` or `0 cluster=us`.
pub struct Fleet {
    pub setup: Setup,
    /// Those of each replica that starts from now on.
    pub budgets: Budgets,
    /// `None` is a target that does not answer.
    targets: BTreeMap<String, Option<Replica>>,
    /// The targets whose scrapes fail in this minute, though they run.
    unreachable: Vec<String>,
    /// For each target and series, the value of each scrape by its number.
    history: BTreeMap<String, BTreeMap<Series, BTreeMap<usize, f64>>>,
    /// The minutes in which Prometheus was down.
    missed: Vec<usize>,
    minute: usize,
}

impl Fleet {
    /// Its instances are `0`, `1` and so on.
    pub fn new(setup: Setup, replicas: usize, budgets: Budgets) -> Self {
        let start = |n: usize| (n.to_string(), Some(Replica::start(budgets)));
        Self {
            setup,
            budgets,
            targets: (0..replicas).map(start).collect(),
            unreachable: Vec::new(),
            history: BTreeMap::new(),
            missed: Vec::new(),
            minute: 0,
        }
    }

    /// Each replica has had `traffic` in each minute up to the [`ONSET`].
    pub fn with_history(mut self, traffic: impl FnMut(&mut Replica)) -> Self {
        self.serve(ONSET, traffic);
        self
    }

    /// Starts a new process, in place of any that the target had.
    pub fn start(&mut self, target: &str) -> &mut Self {
        self.targets.insert(target.into(), Some(Replica::start(self.budgets)));
        self
    }

    /// The target is discovered, and does not answer.
    pub fn kill(&mut self, target: &str) -> &mut Self {
        self.targets.insert(target.into(), None);
        self
    }

    /// Takes the target out of service discovery.
    pub fn remove(&mut self, target: &str) -> &mut Self {
        self.targets.remove(target).unwrap();
        self
    }

    /// The target's scrapes fail in this minute, and its process goes on.
    pub fn cut_off(&mut self, target: &str) {
        self.unreachable.push(target.into());
    }

    /// Prometheus was down for the last `minutes`, and stored nothing.
    pub fn miss_scrapes(&mut self, minutes: usize) -> &mut Self {
        self.missed.extend(self.minute - minutes + 1..=self.minute);
        self
    }

    pub fn on(&mut self, target: &str) -> &mut Replica {
        self.targets.get_mut(target).unwrap().as_mut().unwrap()
    }

    pub fn replicas(&mut self) -> impl Iterator<Item = &mut Replica> {
        self.targets.values_mut().flatten()
    }

    /// The minutes that have passed.
    pub fn now(&self) -> usize {
        self.minute
    }

    /// Each replica gets `traffic` in each minute.
    pub fn serve(&mut self, minutes: usize, mut traffic: impl FnMut(&mut Replica)) -> &mut Self {
        self.run(minutes, |fleet, _| fleet.replicas().for_each(&mut traffic))
    }

    /// Calls `events` for each minute, with 0, 1 and so on.
    pub fn run(&mut self, minutes: usize, mut events: impl FnMut(&mut Self, usize)) -> &mut Self {
        for minute in 0..minutes {
            events(self, minute);
            self.end_minute();
        }
        self
    }

    fn end_minute(&mut self) {
        let (start, interval) = (60 * self.minute, self.setup.interval);
        let seconds = Vec::from_iter((1..=60).filter(|second| (start + second) % interval == 0));
        for (target, replica) in &mut self.targets {
            let scrapes = replica.as_mut().map(|replica| replica.end_minute(&seconds));
            let scrapes = scrapes.filter(|_| !self.unreachable.contains(target));
            let is_up = scrapes.is_some();
            let scrapes = scrapes.unwrap_or_else(|| vec![BTreeMap::new(); seconds.len()]);
            let history = self.history.entry(target.clone()).or_default();
            for (second, mut samples) in seconds.iter().zip(scrapes) {
                if !self.setup.is_pushed {
                    samples.insert(("up".into(), String::new()), is_up.into());
                }
                for (series, value) in samples {
                    history.entry(series).or_default().insert((start + second) / interval, value);
                }
            }
        }
        self.unreachable.clear();
        self.minute += 1;
    }

    /// The history, as the `input_series` of a `promtool` test.
    pub fn input_series(&self, job: &str) -> Vec<Value> {
        let mut input = Vec::new();
        for (target, history) in &self.history {
            for (series, values) in history {
                let name = self.stored_name(job, target, series);
                input.push(json!({ "series": name, "values": self.stored_values(values) }));
            }
        }
        input
    }

    fn stored_name(&self, job: &str, target: &str, (name, labels): &Series) -> String {
        let Setup { target_labels, default_labels, prefix, .. } = self.setup;
        let (prefix, default_labels) =
            if name == "up" { ("", "") } else { (prefix, default_labels) };
        let all = format!("job={job} {target_labels} {default_labels} instance={target} {labels}");
        // A target's own labels replace the setup's.
        let all = BTreeMap::from_iter(all.split_whitespace().map(|l| l.split_once('=').unwrap()));
        let all = Vec::from_iter(all.iter().map(|(label, value)| format!("{label}={value:?}")));
        format!("{prefix}{name}{{{}}}", all.join(","))
    }

    fn stored_values(&self, values: &BTreeMap<usize, f64>) -> String {
        let Setup { interval, is_pushed, .. } = self.setup;
        let stored = (0..=60 * self.minute / interval).map(|scrape| match values.get(&scrape) {
            _ if self.missed.contains(&(scrape * interval).div_ceil(60)) => "_".into(),
            Some(value) => value.to_string(),
            None if !is_pushed && scrape > 0 && values.contains_key(&(scrape - 1)) => {
                "stale".into()
            }
            None => "_".into(),
        });
        Vec::from_iter(stored).join(" ")
    }
}
