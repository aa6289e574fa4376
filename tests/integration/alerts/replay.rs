//! Runs the rules on fleets' histories with `promtool`, and compares the alerts with those expected.

use std::{collections::BTreeMap, fs, ops::RangeInclusive, panic::Location};

use serde_json::{Value, json};

use super::{
    fleet::{Fleet, ONSET, Setup},
    replica::{Budgets, Replica},
    shipped,
};
use crate::support::promtool_output;

/// Adds fleets to a replay, each with what it should raise.
pub type Story = fn(&mut Replay);

/// Replays the stories with the shipped rules. With `--nocapture`, it prints each alert's delay.
pub fn replay(setup: Setup, stories: &[Story]) {
    replay_with(&shipped("rules.yml"), setup, stories);
}

/// Each fleet is a job in one run of `promtool`, which is far quicker than a run for each.
pub fn replay_with(rules: &str, setup: Setup, stories: &[Story]) {
    let mut replay = Replay { setup, cases: Vec::new(), input_series: Vec::new() };
    for story in stories {
        story(&mut replay);
    }
    let mut fired = replay.run(rules);
    let mut faults = Vec::new();
    for case in &replay.cases {
        let alerts = fired.remove(&case.job).unwrap_or_default();
        let delays = alerts.iter().map(|alert| (&alert.title, alert.first as i64 - ONSET as i64));
        println!("{} {}: {:?}", case.written_at, case.job, Vec::from_iter(delays));
        if !case.is_met_by(&alerts) {
            faults.push(format!("{case:?}\n  got {alerts:?}"));
        }
    }
    assert!(faults.is_empty(), "with {setup:?}:\n{}", faults.join("\n"));
}

pub struct Replay {
    pub setup: Setup,
    cases: Vec<Case>,
    input_series: Vec<Value>,
}

/// What one fleet should raise.
#[derive(Debug)]
struct Case {
    written_at: String,
    job: String,
    last_minute: usize,
    titles: Vec<String>,
    expected: Expected,
}

#[derive(Debug)]
enum Expected {
    Tickets,
    Pages { delay: RangeInclusive<usize>, still_fire: bool },
}

/// An alert that fired, with minutes counted from the start of the history.
#[derive(Debug)]
struct Fired {
    /// Its name and scope, as in `HttpLatencyHigh /a`, less the setup's own cluster and namespace.
    title: String,
    is_page: bool,
    first: usize,
    last: usize,
    minutes: usize,
}

impl Replay {
    /// A fleet with the default objective, whose replicas have had `traffic` for six hours.
    pub fn fleet(&self, replicas: usize, traffic: impl FnMut(&mut Replica)) -> Fleet {
        Fleet::new(self.setup, replicas, Budgets::DEFAULT).with_history(traffic)
    }

    /// No alert ever fires.
    #[track_caller]
    pub fn quiet(&mut self, fleet: &Fleet) {
        self.expect(fleet, &[], Expected::Tickets);
    }

    /// Exactly these tickets ever fire, and no page.
    #[track_caller]
    pub fn tickets(&mut self, fleet: &Fleet, titles: &[&str]) {
        self.expect(fleet, titles, Expected::Tickets);
    }

    /// Exactly these pages ever fire. Each starts so many minutes after the [`ONSET`], and goes on
    /// to the end without a pause.
    #[track_caller]
    pub fn pages(&mut self, fleet: &Fleet, delay: RangeInclusive<usize>, titles: &[&str]) {
        self.expect(fleet, titles, Expected::Pages { delay, still_fire: true });
    }

    /// The same, for pages that have ended.
    #[track_caller]
    pub fn paged(&mut self, fleet: &Fleet, delay: RangeInclusive<usize>, titles: &[&str]) {
        self.expect(fleet, titles, Expected::Pages { delay, still_fire: false });
    }

    #[track_caller]
    fn expect(&mut self, fleet: &Fleet, titles: &[&str], expected: Expected) {
        let job = format!("job{}", self.cases.len());
        self.input_series.extend(fleet.input_series(&job));
        let mut titles = Vec::from_iter(titles.iter().map(|title| title.to_string()));
        titles.sort();
        let written_at = Location::caller().to_string();
        self.cases.push(Case { written_at, job, last_minute: fleet.now(), titles, expected });
    }

    /// Each job's alerts, sorted by title.
    ///
    /// promtool prints a result only if it is not the expected one, so this expects nothing and
    /// reads the complaints.
    fn run(&self, rules: &str) -> BTreeMap<String, Vec<Fired>> {
        let test = json!({
            "rule_files": ["rules.yml"],
            "tests": [{
                "interval": format!("{}s", self.setup.interval),
                "input_series": self.input_series,
                "promql_expr_test": Vec::from_iter(self.cases.iter().map(Case::query)),
            }],
        });
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("rules.yml"), rules).unwrap();
        fs::write(folder.path().join("test.yml"), test.to_string()).unwrap();
        let (_, printed) = promtool_output(folder.path(), &["test", "rules", "test.yml"], "");
        let results = printed.lines().filter_map(|line| line.trim().strip_prefix("got: {"));
        let results = Vec::from_iter(results);
        assert!(results.len() == self.cases.len() && !printed.contains("err:"), "{printed}");
        let jobs = self.cases.iter().map(|case| case.job.clone());
        jobs.zip(results.into_iter().map(|result| self.parse(result))).collect()
    }

    /// Reads `alertname="A", job="job0", z="min"} 6.7E+01, {...`.
    fn parse(&self, samples: &str) -> Vec<Fired> {
        let mut alerts = BTreeMap::<_, BTreeMap<_, _>>::new();
        for sample in samples.split(", {").filter(|sample| *sample != "} 1E+00") {
            let (labels, rest) = sample.split_once(r#", z=""#).expect(sample);
            let (function, value) = rest.split_once(r#""} "#).unwrap();
            let value = value.parse::<f64>().unwrap() as usize;
            alerts.entry(labels).or_default().insert(function, value);
        }
        let mut fired = Vec::from_iter(alerts.into_iter().map(|(labels, found)| Fired {
            title: self.title(labels),
            is_page: labels.contains(r#"severity="page""#),
            first: found["min"],
            last: found["max"],
            minutes: found["count"],
        }));
        fired.sort_by(|a, b| a.title.cmp(&b.title));
        fired
    }

    /// Also checks that the alert has each grouping label of the setup.
    fn title(&self, labels: &str) -> String {
        let pairs = labels.split(", ").map(|pair| pair.split_once('=').unwrap());
        let mut labels = BTreeMap::from_iter(pairs.map(|(name, v)| (name, v.trim_matches('"'))));
        let Setup { target_labels, default_labels, .. } = self.setup;
        for pair in target_labels.split_whitespace().chain(default_labels.split_whitespace()) {
            let (name, usual) = pair.split_once('=').unwrap();
            if *labels.get(name).expect(name) == usual {
                labels.remove(name);
            }
        }
        let parts = "alertname cluster namespace instance route model signature client label";
        Vec::from_iter(parts.split(' ').filter_map(|name| labels.get(name).copied())).join(" ")
    }
}

impl Case {
    /// The first and last minute of each alert, and their count. The constant makes sure that there
    /// is a result.
    fn query(&self) -> Value {
        let Self { job, last_minute, .. } = self;
        let firing = format!(r#"ALERTS{{alertstate="firing", job="{job}"}}"#);
        let queries = [("min", 60), ("max", 60), ("count", 1)].map(|(function, unit)| {
            let value = format!("{function}_over_time(timestamp({firing})[{last_minute}m:1m])");
            format!(r#"label_replace({value} / {unit}, "z", "{function}", "", "")"#)
        });
        let expr = queries.join(" or ") + " or vector(1)";
        json!({ "eval_time": format!("{last_minute}m"), "expr": expr })
    }

    fn is_met_by(&self, alerts: &[Fired]) -> bool {
        match &self.expected {
            Expected::Tickets => {
                alerts.iter().map(|alert| &alert.title).eq(&self.titles)
                    && alerts.iter().all(|alert| !alert.is_page)
            }
            Expected::Pages { delay, still_fire } => {
                let mut pages = alerts.iter().filter(|alert| alert.is_page);
                pages.clone().map(|page| &page.title).eq(&self.titles)
                    && pages.all(|page| {
                        page.first.checked_sub(ONSET).is_some_and(|took| delay.contains(&took))
                            && page.minutes == page.last + 1 - page.first
                            && (page.last == self.last_minute) == *still_fire
                    })
            }
        }
    }
}
