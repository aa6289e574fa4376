//! The alerts that `promtool` raises on a fleet's history.

use std::{collections::BTreeMap, fs, ops::RangeInclusive};

use serde_json::json;

use super::fleet::{Fleet, ONSET};
use crate::support::{Labels, promtool_output};

/// An alert that fired, with minutes counted from the first scrape.
#[derive(Debug)]
pub struct Fired {
    /// Its name and place, as in `HttpLatencyHigh /r1`. The namespace is left out if it is `prod`.
    pub title: String,
    pub labels: Labels,
    pub first: usize,
    pub last: usize,
    pub minutes: usize,
}

/// Every alert that ever fired, sorted by title.
///
/// promtool prints a result only if it is not the expected one, so this expects nothing and reads
/// the complaint. The constant makes sure that there is one.
pub fn alerts(fleet: &Fleet) -> Vec<Fired> {
    let now = fleet.now();
    let firing = format!(r#"timestamp(ALERTS{{alertstate="firing"}})[{now}m:1m]"#);
    let queries = [("min", 60), ("max", 60), ("count", 1)].map(|(function, unit)| {
        let value = format!("{function}_over_time({firing}) / {unit}");
        format!(r#"label_replace({value}, "z", "{function}", "", "")"#)
    });
    let test = json!({
        "rule_files": ["rules.yml"],
        "tests": [{
            "interval": "1m",
            "input_series": fleet.input_series(),
            "promql_expr_test": [
                { "eval_time": format!("{now}m"), "expr": queries.join(" or ") + " or vector(1)" },
            ],
        }],
    });
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("rules.yml"), &fleet.rules).unwrap();
    fs::write(folder.path().join("test.yml"), test.to_string()).unwrap();
    let (_, printed) = promtool_output(folder.path(), &["test", "rules", "test.yml"], "");
    assert!(!printed.contains("err:"), "{printed}");
    parse(printed.rsplit_once("got: {").expect(&printed).1)
}

/// Reads `alertname="A", job="app", z="min"} 6.7E+01, {...`.
fn parse(samples: &str) -> Vec<Fired> {
    let mut alerts = BTreeMap::<_, BTreeMap<_, _>>::new();
    for sample in samples.trim().split(", {").filter(|sample| *sample != "} 1E+00") {
        let (labels, rest) = sample.split_once(r#", z=""#).expect(sample);
        let (function, value) = rest.split_once(r#""} "#).unwrap();
        alerts.entry(labels).or_default().insert(function, value.parse::<f64>().unwrap() as usize);
    }
    let mut fired = Vec::from_iter(alerts.into_iter().map(|(labels, found)| {
        let pairs = labels.split(", ").map(|pair| pair.split_once('=').unwrap());
        let labels = pairs.map(|(name, value)| (name.into(), value.trim_matches('"').into()));
        let labels = Labels::from_iter(labels);
        let (first, last, minutes) = (found["min"], found["max"], found["count"]);
        Fired { title: title(&labels), labels, first, last, minutes }
    }));
    fired.sort_by(|a, b| a.title.cmp(&b.title));
    fired
}

/// Also checks that the alert says which service it is about.
fn title(labels: &Labels) -> String {
    assert!(["cluster", "namespace", "job"].iter().all(|name| labels.contains_key(*name)));
    let parts = ["alertname", "namespace", "instance", "route", "model", "signature"];
    let parts = parts.iter().filter_map(|name| labels.get(*name).cloned());
    Vec::from_iter(parts.filter(|part| part != "prod")).join(" ")
}

/// Exactly these pages ever fire, each without a pause, and starting so many minutes after
/// [`ONSET`].
#[track_caller]
pub fn assert_pages(fleet: &Fleet, delay: RangeInclusive<usize>, titles: &[&str]) -> Vec<Fired> {
    let mut pages = alerts(fleet);
    pages.retain(|alert| alert.labels["severity"] == "page");
    assert_titles(&pages, titles);
    for page in &pages {
        println!("{} minutes: {}", page.first - ONSET, page.title);
        assert!(delay.contains(&(page.first - ONSET)), "{page:?}");
        assert_eq!(page.minutes, page.last + 1 - page.first, "it paused: {page:?}");
    }
    pages
}

/// Exactly these tickets ever fire, and no page.
#[track_caller]
pub fn assert_tickets(fleet: &Fleet, titles: &[&str]) -> Vec<Fired> {
    let fired = alerts(fleet);
    assert_titles(&fired, titles);
    assert!(fired.iter().all(|alert| alert.labels["severity"] == "ticket"), "{fired:#?}");
    fired
}

#[track_caller]
pub fn assert_quiet(fleet: &Fleet) {
    assert_titles(&alerts(fleet), &[]);
}

#[track_caller]
fn assert_titles(fired: &[Fired], titles: &[&str]) {
    assert_eq!(Vec::from_iter(fired.iter().map(|alert| &alert.title)), titles, "{fired:#?}");
}
