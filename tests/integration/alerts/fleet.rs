//! The replicas of a service, and what a Prometheus would store of them, minute by minute.

use std::{collections::BTreeMap, time::Duration};

use serde_json::{Value, json};
use tower_meter::{Metrics, MetricsBuilder, Objective, Source};

use super::{
    replica::{Answer, Replica},
    shipped,
};
use crate::support::Labels;

/// The minute of the last scrape of [`Fleet::after_an_hour`].
pub const ONSET: usize = 60;

pub const OK: Answer = Answer::Status(200);
pub const ERROR: Answer = Answer::Status(500);

/// Real milliseconds that make a request to `/r1` slow, and one to `/r2` stalled.
pub const TOO_LONG: u64 = 40;

/// The default objective, with short times on `/r1` and `/r2` so that tests need not wait long.
pub fn usual_builder() -> MetricsBuilder {
    let limit = Duration::from_millis(TOO_LONG - 10);
    Metrics::builder()
        .default_label("service", "shop")
        .label("model", Source::handler())
        .objective(Objective::new())
        .objective(Objective::new().within(limit, 0.99).on_routes(["/r1"]))
        .objective(Objective::new().within(limit, 0.99).stalled_after(limit).on_routes(["/r2"]))
}

pub fn steady(replica: &mut Replica) {
    replica.send(30, "/r0", OK);
}

/// The job `app`. A target is an instance such as `a`, in the namespace `prod` unless it is written
/// as `staging/a`.
pub struct Fleet {
    builder: MetricsBuilder,
    /// `None` is a target that does not answer.
    targets: BTreeMap<String, Option<Replica>>,
    /// Each series's value by minute.
    history: BTreeMap<String, BTreeMap<usize, f64>>,
    /// The minutes in which Prometheus was down.
    missed: Vec<usize>,
    minutes: usize,
    pub rules: String,
}

impl Fleet {
    pub fn new(builder: MetricsBuilder, targets: &[&str]) -> Self {
        let mut fleet = Self {
            builder,
            targets: BTreeMap::new(),
            history: BTreeMap::new(),
            missed: Vec::new(),
            minutes: 0,
            rules: shipped("rules.yml"),
        };
        targets.iter().for_each(|target| fleet.start(target));
        fleet
    }

    /// A fleet of the [`usual_builder`], in which each replica has had `traffic` each minute.
    pub fn after_an_hour(targets: &[&str], traffic: impl Fn(&mut Replica)) -> Self {
        let mut fleet = Self::new(usual_builder(), targets);
        fleet.serve(ONSET + 1, traffic);
        fleet
    }

    /// Starts a new process, in place of any that the target had.
    pub fn start(&mut self, target: &str) {
        self.targets.insert(target.into(), Some(Replica::start(self.builder.clone())));
    }

    /// The target is discovered, and does not answer.
    pub fn kill(&mut self, target: &str) {
        self.targets.insert(target.into(), None);
    }

    /// Takes the target out of service discovery.
    pub fn remove(&mut self, target: &str) {
        self.targets.remove(target).unwrap();
    }

    pub fn on(&mut self, target: &str) -> &mut Replica {
        self.targets.get_mut(target).unwrap().as_mut().unwrap()
    }

    pub fn replicas(&mut self) -> impl Iterator<Item = &mut Replica> {
        self.targets.values_mut().flatten()
    }

    /// The minute of the last scrape.
    pub fn now(&self) -> usize {
        self.minutes - 1
    }

    /// Each replica gets `traffic` each minute.
    pub fn serve(&mut self, minutes: usize, traffic: impl Fn(&mut Replica)) -> &mut Self {
        self.run(minutes, |fleet, _| fleet.replicas().for_each(&traffic))
    }

    /// Calls `events` with 0, 1 and so on, and scrapes after each.
    pub fn run(&mut self, minutes: usize, mut events: impl FnMut(&mut Self, usize)) -> &mut Self {
        for minute in 0..minutes {
            events(self, minute);
            self.scrape();
        }
        self
    }

    /// Prometheus was down for the last `minutes`, and stored nothing.
    pub fn miss_scrapes(&mut self, minutes: usize) -> &mut Self {
        self.missed.extend(self.minutes - minutes..self.minutes);
        self
    }

    fn scrape(&mut self) {
        for (target, replica) in &mut self.targets {
            let mut samples = replica.as_mut().map(Replica::scrape).unwrap_or_default();
            samples.push(("up".into(), Labels::new(), replica.is_some().into()));
            // What the rules do not name would only slow the replay down.
            for (name, labels, value) in samples {
                if self.rules.contains(&name) {
                    let values = self.history.entry(stored(target, &name, labels)).or_default();
                    values.insert(self.minutes, value);
                }
            }
        }
        self.minutes += 1;
    }

    /// The history, as the `input_series` of a `promtool` test.
    pub fn input_series(&self) -> Vec<Value> {
        let input = |(series, values): (_, &BTreeMap<_, f64>)| {
            let values = (0..self.minutes).map(|minute| match values.get(&minute) {
                _ if self.missed.contains(&minute) => "_".into(),
                Some(value) => value.to_string(),
                None if minute > 0 && values.contains_key(&(minute - 1)) => "stale".into(),
                None => "_".into(),
            });
            json!({ "series": series, "values": Vec::from_iter(values).join(" ") })
        };
        self.history.iter().map(input).collect()
    }
}

/// The series as Prometheus stores it: with its target's labels, and without empty ones.
fn stored(target: &str, name: &str, labels: Labels) -> String {
    let (namespace, instance) = target.split_once('/').unwrap_or(("prod", target));
    let own = labels.iter().filter(|(_, value)| !value.is_empty());
    let own = String::from_iter(own.map(|(label, value)| format!(",{label}={value:?}")));
    format!(
        r#"{name}{{cluster="eu",namespace="{namespace}",job="app",instance="{instance}"{own}}}"#
    )
}
