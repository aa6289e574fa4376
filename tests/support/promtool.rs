//! Prometheus's `promtool`.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use super::output_of;

pub fn monitoring_folder() -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "examples", "monitoring"].iter().collect()
}

#[track_caller]
pub fn promtool(folder: &Path, arguments: &[&str], input: &str) {
    let (succeeded, printed) = promtool_output(folder, arguments, input);
    assert!(succeeded, "promtool {arguments:?}: {printed}");
}

/// Whether it succeeded, and all that it printed.
pub fn promtool_output(folder: &Path, arguments: &[&str], input: &str) -> (bool, String) {
    let (code, printed) = run(folder, arguments, input.as_bytes());
    (code == Some(0), printed)
}

/// What keeps `promtool` from parsing this text. Its advice on names does not count.
pub fn promtool_error(text: &[u8]) -> Option<String> {
    const ONLY_ADVICE: i32 = 3;
    let (code, printed) = run(Path::new("."), &["check", "metrics"], text);
    (!matches!(code, Some(0 | ONLY_ADVICE))).then_some(printed)
}

/// The exit code, and all that it printed.
fn run(folder: &Path, arguments: &[&str], input: &[u8]) -> (Option<i32>, String) {
    let mut command = Command::new("promtool");
    // Collecting garbage less often halves the time of a replay.
    let output = output_of(command.args(arguments).env("GOGC", "800").current_dir(folder), input);
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    (output.status.code(), printed)
}
