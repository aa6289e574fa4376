//! The conventions themselves, as the documentation in their crate gives them where it is current.

use std::{env, fs, path::Path, process::Command, sync::LazyLock};

use opentelemetry::Value;

use super::sdk::Instrument;
use crate::support::output_of;

/// The crate has no bounds. These are from the conventions' pages on HTTP and RPC metrics.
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

type Keys = &'static [&'static str];

/// What the conventions' crate, which is of version 1.42, lacks or has in an older form. It is from
/// `model/rpc` of version 1.45, and from `model/gen-ai` of the GenAI conventions' version 0.1. A row
/// has the name, the kind, the unit, the attributes that are required, and the others.
#[rustfmt::skip]
const NEWER: [(&str, &str, &str, Keys, Keys); 11] = [
    ("rpc.server.call.duration", "histogram", "s", RPC, &["error.type"]),
    ("rpc.client.call.duration", "histogram", "s", RPC, &["error.type", "server.address", "server.port"]),
    ("gen_ai.client.inference.duration", "histogram", "s", MODEL, OF_CALL),
    ("gen_ai.client.inference.time_to_first_chunk", "histogram", "s", MODEL, OF_TOKENS),
    ("gen_ai.client.inference.usage.input_tokens", "counter", "{token}", USAGE, OF_TOKENS),
    ("gen_ai.client.inference.usage.output_tokens", "counter", "{token}", USAGE, OF_TOKENS),
    ("gen_ai.client.inference.usage.cache_read.input_tokens", "counter", "{token}", USAGE, OF_TOKENS),
    ("gen_ai.client.inference.usage.cache_write.input_tokens", "counter", "{token}", USAGE, OF_TOKENS),
    ("gen_ai.client.inference.usage.reasoning.output_tokens", "counter", "{token}", MODEL, OF_TOKENS),
    ("gen_ai.client.embeddings.duration", "histogram", "s", MODEL, OF_CALL),
    ("gen_ai.client.embeddings.operation.input_tokens", "histogram", "{token}", MODEL, OF_CALL),
];
const RPC: Keys = &["rpc.system.name", "rpc.method", "rpc.status_code"];
const MODEL: Keys = &["gen_ai.operation.name", "gen_ai.provider.name"];
const USAGE: Keys = &["gen_ai.operation.name", "gen_ai.provider.name", "gen_ai.token.modality"];
const OF_TOKENS: Keys =
    &["gen_ai.request.model", "gen_ai.response.model", "server.address", "server.port"];
const OF_CALL: Keys = &[
    "gen_ai.request.model",
    "gen_ai.response.model",
    "server.address",
    "server.port",
    "error.type",
];

/// A metric's required attributes and its others, spelled as the crate's constants are.
struct Listed {
    required: Vec<String>,
    others: Vec<String>,
}

fn constant(key: &str) -> String {
    key.replace('.', "_").to_uppercase()
}

/// Asserts that the instrument has the kind and unit that the conventions give this name. Each point
/// has their required attributes, and no dotted one that they do not list.
#[track_caller]
pub fn assert_follows_conventions(name: &str, instrument: &Instrument) {
    let Listed { required, others } = match NEWER.iter().find(|row| row.0 == name) {
        Some((_, kind, unit, required, others)) => {
            assert_eq!((instrument.kind, &*instrument.unit), (*kind, *unit), "{name}");
            let constants = |keys: &[&str]| keys.iter().map(|key| constant(key)).collect();
            Listed { required: constants(required), others: constants(others) }
        }
        None => check_against_the_crate(name, instrument),
    };
    assert!(!required.is_empty() && !instrument.points.is_empty());
    for point in &instrument.points {
        for required in &required {
            let is_there = point.attributes.keys().any(|key| constant(key) == *required);
            assert!(is_there, "{name} lacks {required}: {point:?}");
        }
        for (key, value) in point.attributes.iter().filter(|(key, _)| key.contains('.')) {
            let is_listed = required.contains(&constant(key)) || others.contains(&constant(key));
            assert!(is_listed, "{name} has {key}");
            match key.as_str() {
                "http.response.status_code" | "server.port" => {
                    assert!(matches!(value, Value::I64(_)), "{name} {key} {value:?}");
                }
                _ => assert!(matches!(value, Value::String(_)), "{name} {key} {value:?}"),
            }
        }
    }
}

/// Checks the kind, the unit and the description, and returns the attributes that the crate lists.
#[track_caller]
fn check_against_the_crate(name: &str, instrument: &Instrument) -> Listed {
    let entry = METRICS.split("\n\n").find(|entry| entry.contains(&format!("{name:?};")));
    let entry = entry.unwrap_or_else(|| panic!("the conventions have no {name}"));
    for fact in [
        format!("| Instrument: | `{}` |", instrument.kind),
        format!("| Unit: | `{}` |", instrument.unit),
        format!("/// {}", instrument.description.trim_end_matches('.')),
    ] {
        assert!(entry.contains(&fact), "{fact} is not in\n{entry}");
    }
    let mut listed = Listed { required: Vec::new(), others: Vec::new() };
    let rows = entry.lines().filter_map(|line| line.split_once("attribute::")?.1.split_once("`]"));
    for (key, level) in rows {
        let list =
            if level.contains("`Required`") { &mut listed.required } else { &mut listed.others };
        list.push(key.into());
    }
    listed
}
