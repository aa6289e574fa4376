//! `dashboard.json`, read as Grafana would read it.

use serde_json::Value;

use crate::alerts::shipped;

pub fn dashboard() -> Value {
    serde_json::from_str(&shipped("dashboard.json")).unwrap()
}

pub fn list(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

/// Each query with its panel's title, those of collapsed rows too.
pub fn targets() -> Vec<(String, Value)> {
    let (dashboard, mut found) = (dashboard(), Vec::new());
    let panels = list(&dashboard["panels"]).flat_map(|row| list(&row["panels"]).chain([row]));
    for panel in panels.filter(|panel| panel["type"] != "row") {
        let (title, targets) = (panel["title"].as_str().unwrap(), panel["targets"].as_array());
        found.extend(targets.unwrap().iter().map(|target| (title.into(), target.clone())));
    }
    found
}

/// The query with these values of variables, as in `job=shop`, and `All` of the rest.
pub fn expand(query: &Value, chosen: &str) -> String {
    let mut query = query.as_str().unwrap().to_owned();
    let all = "cluster=.* namespace=.* job=.* instance=.* route=.* model=.* signature=.*";
    for pair in format!("{chosen} {all} __rate_interval=4m period=30d").split_whitespace() {
        let (name, value) = pair.split_once('=').unwrap();
        query = query.replace(&format!("${name}"), value);
    }
    query
}

#[test]
fn the_first_screen_says_whether_since_when_and_where_and_details_are_collapsed() {
    let dashboard = dashboard();
    let titles = |keep: fn(&Value) -> bool| {
        let panels = list(&dashboard["panels"]).filter(|panel| keep(panel));
        Vec::from_iter(panels.map(|panel| panel["title"].as_str().unwrap()))
    };
    // A laptop's screen has about 18 of Grafana's units.
    let first = titles(|panel| panel["gridPos"]["y"].as_u64().unwrap() < 18);
    for title in ["Failed", "Replicas up", "Bad requests", "Bad requests by route"] {
        assert!(first.contains(&title), "{title} is not among {first:?}");
    }
    let collapsed = titles(|panel| panel["collapsed"] == true);
    assert_eq!(collapsed, ["Outbound calls", "Models", "The layer's health"]);
}

#[test]
fn it_suits_a_scrape_a_minute_and_labels_that_are_absent() {
    assert!(targets().iter().all(|(_, target)| target["interval"] == "1m"));
    let dashboard = dashboard();
    for name in ["cluster", "namespace", "instance", "route", "model", "signature"] {
        let variable = list(&dashboard["templating"]["list"]).find(|found| found["name"] == name);
        assert_eq!(variable.unwrap()["allValue"], ".*", "{name}");
    }
}

#[test]
fn each_panel_that_the_runbook_names_exists() {
    let manual = include_str!("../../../../docs/monitoring.md").replace('\n', " ");
    let runbook = manual.split_once("## Pages").unwrap().1.split_once("## Changing").unwrap().0;
    let targets = targets();
    for quoted in runbook.split('"').skip(1).step_by(2) {
        assert!(targets.iter().any(|(title, _)| title == quoted), "{quoted}");
    }
}
