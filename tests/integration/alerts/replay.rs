//! Scrapes of a service, one for each simulated minute, replayed through the shipped rules.

use std::{collections::BTreeMap, fs};

use serde_json::{Value, json};
use tower_meter::MetricsBuilder;

use super::replica::Replica;
use crate::support::{Scrape, monitoring_folder, promtool_output};

/// The job `app`, and whatever else its Prometheus scrapes.
pub struct Service {
    builder: fn() -> MetricsBuilder,
    /// By instance. `None` is a target that does not answer.
    targets: BTreeMap<String, Option<Replica>>,
    /// By job and instance, then by the series as a scrape spells it, then by minute.
    history: BTreeMap<[String; 2], BTreeMap<String, BTreeMap<usize, String>>>,
    /// Spell whole bounds as Prometheus stores them from protobuf: `le="1.0"`.
    pub decimal_bounds: bool,
    minutes: usize,
}

/// An alert that fired, with minutes counted from the first scrape.
#[derive(Debug)]
pub struct Fired {
    pub name: String,
    pub labels: String,
    pub first: usize,
    pub last: usize,
    pub minutes: usize,
}

impl Service {
    pub fn new(builder: fn() -> MetricsBuilder, instances: &[&str]) -> Self {
        let mut service = Self {
            builder,
            targets: BTreeMap::new(),
            history: BTreeMap::new(),
            decimal_bounds: false,
            minutes: 0,
        };
        instances.iter().for_each(|instance| service.start(instance));
        service
    }

    /// Starts a new process, in place of any that the instance had.
    pub fn start(&mut self, instance: &str) {
        self.targets.insert(instance.into(), Some(Replica::start((self.builder)())));
    }

    pub fn kill(&mut self, instance: &str) {
        self.targets.insert(instance.into(), None);
    }

    /// Takes the target out of service discovery.
    pub fn remove(&mut self, instance: &str) {
        self.targets.remove(instance).unwrap();
    }

    pub fn on(&mut self, instance: &str) -> &mut Replica {
        self.targets.get_mut(instance).unwrap().as_mut().unwrap()
    }

    pub fn replicas(&mut self) -> impl Iterator<Item = &mut Replica> {
        self.targets.values_mut().flatten()
    }

    /// The minute of the last scrape.
    pub fn now(&self) -> usize {
        self.minutes - 1
    }

    /// Calls `traffic` with 0, 1 and so on, and scrapes after each.
    pub fn run(&mut self, minutes: usize, mut traffic: impl FnMut(&mut Self, usize)) -> &mut Self {
        for minute in 0..minutes {
            traffic(self, minute);
            let scrapes: Vec<_> = (self.targets.iter_mut())
                .map(|(instance, replica)| {
                    (instance.clone(), replica.as_mut().map(Replica::scrape))
                })
                .collect();
            for (instance, scrape) in scrapes {
                self.ingest("app", &instance, scrape);
            }
            self.minutes += 1;
        }
        self
    }

    /// Stores this minute's scrape of a target, or `None` if it failed.
    pub fn ingest(&mut self, job: &str, instance: &str, scrape: Option<String>) {
        let target = self.history.entry([job.into(), instance.into()]).or_default();
        let text = scrape.map_or("up 0".into(), |text| text + "\nup 1");
        for line in text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            let (series, value) = line.rsplit_once(' ').unwrap();
            target.entry(series.into()).or_default().insert(self.minutes, value.into());
        }
    }

    /// Every alert that ever fired, in order, and promtool's account of `alert` at `minute`.
    ///
    /// promtool prints a result only if it is not the expected one, so this expects nothing and
    /// reads the complaints. The constant makes sure that there is one.
    pub fn replay(&self, alert: &str, minute: usize) -> (Vec<Fired>, String) {
        let firing = r#"timestamp(ALERTS{alertstate="firing"})"#;
        let query = [("min", 60), ("max", 60), ("count", 1)]
            .map(|(function, unit)| {
                let value = format!("{function}_over_time({firing}[1d:1m]) / {unit}");
                format!(r#"label_replace({value}, "z", "{function}", "", "")"#)
            })
            .join(" or ");
        let folder = monitoring_folder();
        let test = json!({
            "rule_files": [folder.join("recording.yml"), folder.join("alerts.yml")],
            "group_eval_order": ["tower-meter-recording", "tower-meter-burn-rates", "tower-meter-alerts"],
            "tests": [{
                "interval": "1m",
                "input_series": self.input_series(),
                "alert_rule_test": [
                    { "eval_time": format!("{minute}m"), "alertname": alert },
                    // promtool evaluates the rules only up to the last time that a test names.
                    { "eval_time": format!("{}m", self.now()), "alertname": "End" },
                ],
                "promql_expr_test": [
                    { "eval_time": format!("{}m", self.now()), "expr": query + " or vector(1)" },
                ],
            }],
        });
        let scratch = tempfile::tempdir().unwrap();
        fs::write(scratch.path().join("test.yml"), test.to_string()).unwrap();
        let (_, printed) = promtool_output(scratch.path(), &["test", "rules", "test.yml"], "");
        let (account, samples) = printed.rsplit_once("got: {").expect(&printed);
        (parse_alerts(samples), account.to_owned())
    }

    fn input_series(&self) -> Vec<Value> {
        let mut input = Vec::new();
        for (target, history) in &self.history {
            for (series, values) in history {
                let values: Vec<_> = (0..self.minutes)
                    .map(|minute| match values.get(&minute) {
                        Some(value) => value,
                        None if minute > 0 && values.contains_key(&(minute - 1)) => "stale",
                        None => "_",
                    })
                    .collect();
                input.push(
                    json!({ "series": self.stored(target, series), "values": values.join(" ") }),
                );
            }
        }
        input
    }

    /// The series as Prometheus stores it: with its target's labels, and without empty ones.
    fn stored(&self, [job, instance]: &[String; 2], series: &str) -> String {
        let (name, labels) = Scrape::parse(format!("{series} 0")).samples.pop_first().unwrap().0;
        let mut text = format!("{name}{{job={job:?},instance={instance:?}");
        for (label, mut value) in labels.into_iter().filter(|(_, value)| !value.is_empty()) {
            if self.decimal_bounds && label == "le" && value.parse::<u32>().is_ok() {
                value += ".0";
            }
            text += &format!(",{label}={value:?}");
        }
        text + "}"
    }
}

/// Reads `alertname="A", job="app", z="min"} 6.7E+01, {...`.
fn parse_alerts(samples: &str) -> Vec<Fired> {
    let mut alerts = BTreeMap::<_, BTreeMap<_, _>>::new();
    for sample in samples.trim().split(", {").filter(|sample| *sample != "} 1E+00") {
        let (labels, rest) = sample.split_once(r#", z=""#).expect(sample);
        let (function, value) = rest.split_once(r#""} "#).unwrap();
        alerts.entry(labels).or_default().insert(function, value.parse::<f64>().unwrap() as usize);
    }
    let mut fired: Vec<_> = (alerts.into_iter())
        .map(|(labels, found)| Fired {
            name: labels.split('"').nth(1).unwrap().to_owned(),
            labels: labels.to_owned(),
            first: found["min"],
            last: found["max"],
            minutes: found["count"],
        })
        .collect();
    fired.sort_by_key(|alert| alert.first);
    fired
}
