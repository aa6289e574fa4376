//! What a scrape shows of any merged text is sound: merged once more, it comes out the same.
//!
//! With `PROMTOOL=1`, promtool must parse it too. That is slow, so use it on a finished corpus.

#![no_main]

use std::{
    env,
    io::Write,
    process::{Command, Stdio},
    sync::{LazyLock, Mutex},
};

use libfuzzer_sys::fuzz_target;
use tower_meter::Metrics;

static TEXT: Mutex<String> = Mutex::new(String::new());
static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    Metrics::builder().merge_text(|| TEXT.lock().unwrap().clone()).build().unwrap()
});

fuzz_target!(|text: &str| {
    let shown = merge(text);
    assert_eq!(merge(&shown), shown);
    if env::var_os("PROMTOOL").is_some() && !shown.is_empty() {
        assert_promtool_parses(&shown);
    }
});

/// The families that `text` adds to a scrape. The layer's own are left out, since they count each
/// refusal.
fn merge(text: &str) -> String {
    text.clone_into(&mut TEXT.lock().unwrap());
    METRICS.render().split_inclusive("\n\n").filter(|family| !family.contains("http_")).collect()
}

fn assert_promtool_parses(text: &str) {
    let mut command = Command::new("promtool");
    command.args(["check", "metrics"]).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut promtool = command.spawn().expect("promtool is on the PATH");
    promtool.stdin.take().unwrap().write_all(text.as_bytes()).unwrap();
    let output = promtool.wait_with_output().unwrap();
    // With 3 it only finds fault with the style, such as a metric without help.
    let is_parsed = matches!(output.status.code(), Some(0 | 3));
    assert!(is_parsed, "{}\n{text}", String::from_utf8_lossy(&output.stderr));
}
