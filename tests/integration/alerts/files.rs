//! The shipped files as text, and the manual's commands that adapt them.

use std::{fs, path::Path, process::Command};

use tempfile::TempDir;

use super::{failures::*, fleet::Setup, outages::*, replay::*, shipped};
use crate::support::{monitoring_folder, output_of, promtool};

const MANUAL: &str = include_str!("../../../docs/monitoring.md");

#[test]
fn the_rules_read_neither_alerts_nor_histograms() {
    let rules = shipped("rules.yml");
    for unwanted in ["ALERTS", "histogram_", "_bucket", "le=", "duration_seconds"] {
        assert!(!rules.contains(unwanted), "{unwanted}");
    }
}

#[test]
fn each_alert_links_to_the_dashboard_and_to_its_entry_under_its_severity() {
    let (pages, tickets) = MANUAL.split_once("\n## Tickets\n").unwrap();
    let rules = shipped("rules.yml");
    let alerts = Vec::from_iter(rules.split("- alert: ").skip(1));
    assert_eq!(alerts.len(), MANUAL.matches("\n### Http").count());
    for alert in alerts {
        let name = alert.lines().next().unwrap();
        assert!(alert.contains(&format!("docs/monitoring.md#{}", name.to_lowercase())), "{name}");
        assert!(alert.contains("dashboard_url: "), "{name}");
        let section = if alert.contains("severity: page") { pages } else { tickets };
        assert!(section.contains(&format!("\n### {name}\n")), "{name}");
    }
}

#[test]
#[ignore = "needs promtool on PATH"]
fn prometheus_accepts_the_configuration_and_the_rules() {
    promtool(&monitoring_folder(), &["check", "config", "prometheus.yml"], "");
}

#[test]
#[ignore = "needs amtool on PATH"]
fn alertmanager_sends_pages_and_tickets_apart_and_groups_them_by_service() {
    let folder = monitoring_folder();
    run(&folder, "amtool check-config alertmanager.yml");
    for (severity, receiver) in [("page", "pager"), ("ticket", "tickets")] {
        let test = "amtool config routes test --config.file=alertmanager.yml";
        assert_eq!(run(&folder, &format!("{test} severity={severity}")).trim(), receiver);
    }
    assert!(shipped("alertmanager.yml").contains("\n  group_by: [cluster, namespace, job]\n"));
}

/// The grouping label is a default label here, which `up` lacks.
#[test]
#[ignore = "needs promtool on PATH"]
fn one_command_adds_a_prefix_and_one_a_grouping_label() {
    let folder = adapted_by(&["acme_&", "namespace, team"]);
    let rules = read(&folder, "rules.yml");
    let setup = Setup { prefix: "acme_", default_labels: "team=search", ..Setup::KUBERNETES };
    let stories = [a_short_outage_pages_and_the_page_ends, a_third_of_the_replicas_stay_dead];
    replay_with(&rules, setup, &stories);
    assert_eq!(rules.matches("cluster,").count(), rules.matches("team,").count());
    assert!(read(&folder, "alertmanager.yml").contains("[cluster, namespace, team, job]"));
    let dashboard = read(&folder, "dashboard.json");
    assert_eq!(dashboard.replace("acme_", ""), shipped("dashboard.json"));
    // A metric's name is followed by its selector, and a label's is not.
    for before_selector in dashboard.split("{cluster=") {
        let name =
            before_selector.rsplit([' ', '(', '"', '\\']).next().unwrap().trim_start_matches('n');
        assert!(!name.starts_with("http_") && !name.starts_with("gen_ai_"), "{name}");
    }
    for label in ["http_route", "gen_ai_request_model", "gen_ai_provider_name"] {
        assert!(dashboard.contains(label) && !dashboard.contains(&format!("acme_{label}")));
    }
}

#[test]
fn two_commands_point_the_links_elsewhere() {
    let rules = read(&adapted_by(&["wiki.example.com", "grafana.acme.example"]), "rules.yml");
    let links = rules.matches("https://wiki.example.com/alerts#http").count();
    assert_eq!(links, rules.matches("- alert: ").count());
    assert!(rules.contains("https://grafana.acme.example/d/tower-meter?"));
}

#[test]
fn one_command_wraps_the_rules_as_a_prometheus_rule() {
    let resource = read(&adapted_by(&["kind: PrometheusRule"]), "resource.yml");
    let (head, spec) = resource.split_once("spec:\n").unwrap();
    assert!(head.starts_with("apiVersion: monitoring.coreos.com/v1\nkind: PrometheusRule\n"));
    let unindented = spec.lines().map(|line| line.strip_prefix("  ").unwrap());
    assert!(unindented.eq(shipped("rules.yml").lines()));
}

/// A copy of the shipped files, after the manual's commands that have these phrases in them.
fn adapted_by(phrases: &[&str]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for name in ["rules.yml", "alertmanager.yml", "dashboard.json"] {
        fs::write(folder.path().join(name), shipped(name)).unwrap();
    }
    let blocks = MANUAL.split("```").filter_map(|block| block.strip_prefix("sh\n"));
    let commands = blocks.flat_map(|block| block.split("\n#"));
    for phrase in phrases {
        let command = commands.clone().find(|command| command.contains(phrase)).expect(phrase);
        // Each command follows a line of comment.
        run(folder.path(), command.split_once('\n').unwrap().1);
    }
    folder
}

fn read(folder: &TempDir, name: &str) -> String {
    fs::read_to_string(folder.path().join(name)).unwrap()
}

/// What the shell command prints. It must succeed.
fn run(folder: &Path, command: &str) -> String {
    let output = output_of(Command::new("sh").args(["-ec", command]).current_dir(folder), b"");
    assert!(output.status.success(), "{command}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}
