//! The OpenMetrics parser of Python's client.

use std::process::Command;

use serde::Deserialize;

use super::{Labels, output_of};

#[derive(Debug, Deserialize)]
pub struct PythonSample {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub labels: Labels,
    pub value: String,
    pub trace_id: Option<String>,
}

/// The samples that Python's strict parser finds in each of these OpenMetrics scrapes.
pub fn python(scrapes: &[String]) -> Vec<Vec<PythonSample>> {
    let script = include_str!("open_metrics.py");
    let output = output_of(
        Command::new("python3").args(["-c", script]),
        &serde_json::to_vec(scrapes).unwrap(),
    );
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}
