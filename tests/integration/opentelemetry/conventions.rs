//! The conventions themselves, as the documentation in their crate gives them.

use std::{env, fs, path::Path, process::Command, sync::LazyLock};

use opentelemetry::Value;

use super::sdk::Instrument;
use crate::support::output_of;

/// The crate has no bounds. These are from the conventions' pages on HTTP and GenAI metrics.
pub const HTTP_BOUNDS: &[f64] =
    &[0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1.0, 2.5, 5.0, 7.5, 10.0];

/// The source of the module `metric`, which has a table of facts above each name.
static METRICS: LazyLock<String> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "metadata",
        "--format-version=1",
        "--filter-platform=host-tuple",
        "--all-features",
    ]);
    let output = output_of(cargo.current_dir(env!("CARGO_MANIFEST_DIR")), b"");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let mut packages = metadata["packages"].as_array().unwrap().iter();
    let package = packages.find(|package| package["name"] == "opentelemetry-semantic-conventions");
    let manifest = Path::new(package.unwrap()["manifest_path"].as_str().unwrap());
    fs::read_to_string(manifest.with_file_name("src/metric.rs")).unwrap()
});

/// Asserts that the instrument has the kind, unit and description that the conventions give this
/// name. Each point has their required attributes, and no dotted one that they do not list.
#[track_caller]
pub fn assert_follows_conventions(name: &str, instrument: &Instrument) {
    let entry = METRICS.split("\n\n").find(|entry| entry.contains(&format!("{name:?};")));
    let entry = entry.unwrap_or_else(|| panic!("the conventions have no {name}"));
    for fact in [
        format!("| Instrument: | `{}` |", instrument.kind),
        format!("| Unit: | `{}` |", instrument.unit),
        format!("/// {}", instrument.description.trim_end_matches('.')),
    ] {
        assert!(entry.contains(&fact), "{fact} is not in\n{entry}");
    }

    let rows = entry.lines().filter_map(|line| line.split_once("attribute::")?.1.split_once("`]"));
    let listed = Vec::from_iter(rows);
    let constant = |key: &str| key.replace('.', "_").to_uppercase();
    assert!(!listed.is_empty() && !instrument.points.is_empty());
    for point in &instrument.points {
        for (required, _) in listed.iter().filter(|(_, level)| level.contains("`Required`")) {
            let is_there = point.attributes.keys().any(|key| constant(key) == *required);
            assert!(is_there, "{name} lacks {required}: {point:?}");
        }
        for (key, value) in point.attributes.iter().filter(|(key, _)| key.contains('.')) {
            assert!(listed.iter().any(|(known, _)| *known == constant(key)), "{name} has {key}");
            match key.as_str() {
                "http.response.status_code" | "server.port" => {
                    assert!(matches!(value, Value::I64(_)), "{name} {key} {value:?}");
                }
                _ => assert!(matches!(value, Value::String(_)), "{name} {key} {value:?}"),
            }
        }
    }
}
