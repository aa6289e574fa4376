#![cfg(feature = "axum")]

use std::ffi::OsStr;

use crate::support::*;
use tower_meter::{
    Metrics,
    metrics::{counter, describe_counter, gauge, histogram, with_local_recorder},
    metrics_exporter_prometheus::PrometheusBuilder,
};

#[test]
fn they_are_on_every_series_and_the_later_or_nearer_one_wins() {
    let builder = Metrics::builder()
        .default_label("zone", "old")
        .default_label("zone", "a")
        .default_label("service", "s");
    let (metrics, app) = build(builder, routes(1));
    call("X /r0").to(&app);
    with_local_recorder(&metrics.recorder(), || {
        gauge!("queue").set(1);
        histogram!("work").record(1);
        counter!("jobs").increment(1);
        counter!("jobs", "zone" => "a").increment(1);
        counter!("moved", "zone" => "b").increment(1);
    });
    let scrape = Scrape::of(&metrics);
    scrape.has("jobs", "", 2).has("moved", "zone=b service=s", 1);
    for (name, labels) in scrape.samples.keys().filter(|(name, _)| name != "moved") {
        assert_eq!((&*labels["zone"], &*labels["service"]), ("a", "s"), "{name}");
    }
}

const AWKWARD: [&str; 8] = [r"a\b", r"a\\b", r#"a""#, r#"a\""#, "a\nb", r"a\nb", "a\\\nb", r"a\"];

#[test]
fn any_text_is_exposed_exactly() {
    for text in AWKWARD {
        let metrics = Metrics::builder().default_label("note", text).build().unwrap();
        with_local_recorder(&metrics.recorder(), || {
            describe_counter!("seen", r"C:\\x");
            AWKWARD.iter().for_each(|value| counter!("seen", "value" => *value).increment(1));
        });
        let scrape = Scrape::of(&metrics);
        assert!(scrape.samples.keys().all(|(_, labels)| labels["note"] == text));
        let mut expected = AWKWARD;
        expected.sort();
        assert_eq!(scrape.values("seen", "value"), expected);
        assert!(scrape.text.contains(r"# HELP seen C:\\\\x"));
    }
}

/// The crate doubles backslashes because of this. If it fails, the exporter has changed.
#[test]
fn the_exporter_still_conflates_backslashes() {
    let exporter = PrometheusBuilder::new().build_recorder();
    with_local_recorder(&exporter, || {
        AWKWARD[..4].iter().for_each(|value| counter!("c", "v" => *value).increment(1))
    });
    let text = exporter.handle().render();
    assert_eq!(
        [r#"c{v="a\\b"} 1"#, r#"c{v="a\""} 1"#].map(|line| text.matches(line).count()),
        [2, 2]
    );
}

#[test]
fn keys_that_print_alike_are_one_series() {
    let metrics = Metrics::builder().default_label("a_b", "default").build().unwrap();
    with_local_recorder(&metrics.recorder(), || {
        counter!("x.y", "a.b" => "1", "c" => "2").increment(1);
        counter!("x_y", "c" => "2", "a_b" => "1").increment(1);
        counter!("x_y", "c" => "0", "c" => "2", "a-b" => "1").increment(1);
    });
    Scrape::of(&metrics).has("x_y", "a_b=1 c=2", 3);
}

async fn labels_from(executable: &str, variable: Option<&str>) -> Vec<String> {
    let example = Example::start(executable, variable.map(OsStr::new)).unwrap();
    let scrape = scrape(example.address).await;
    let (labels, _) = scrape.select("http_metrics_label_sets", "").next().unwrap();
    labels.iter().map(|(name, value)| format!("{name}={value}")).collect()
}

#[tokio::test]
async fn the_environment_gives_text_numbers_and_booleans() {
    let server = build_example("model_server");
    for nothing in [None, Some(""), Some(" \r\n"), Some("{}")] {
        assert_eq!(labels_from(&server, nothing).await, [""; 0]);
    }
    let compact = r#"{"id":"qwen \"é\"","gpu":true,"v":1.10,"n":12345678901234567890123}"#;
    let saved = format!("\u{feff}{}\r\n", compact.replace(',', " ,\r\n\t").replace('é', r"\u00e9"));
    for json in [compact, &saved] {
        assert_eq!(
            labels_from(&server, Some(json)).await,
            ["gpu=true", "id=qwen \"é\"", "n=12345678901234567890123", "v=1.10"]
        );
    }
    // The quickstart sets `service` in code first.
    assert_eq!(
        labels_from(&build_example("quickstart"), Some(r#"{"service":"x"}"#)).await,
        ["service=x"]
    );
}

#[test]
fn a_bad_variable_is_named_with_its_cause() {
    let server = build_example("model_server");
    let mut cases: Vec<(&OsStr, &str)> = [
        ("a=b", "write a JSON object"),
        ("{'a':'b'}", "key must be a string"),
        (r#"{"a":"b",}"#, "trailing comma"),
        (r#"["a"]"#, "expected an object"),
        (r#"{"a":null}"#, r#""a" is not a string, number or boolean"#),
        (r#"{"a":{"b":1}}"#, r#""a" is not a string, number or boolean"#),
        (r#"{"a":1,"a":2}"#, "two different values"),
        (r#"{"model-id":"x"}"#, r#""model-id": use ASCII letters"#),
        (r#"{"route":"x"}"#, r#""route": it is reserved"#),
    ]
    .map(|(value, cause)| (OsStr::new(value), cause))
    .into();
    #[cfg(unix)]
    cases.push((std::os::unix::ffi::OsStrExt::from_bytes(b"\xff"), "UTF-8"));
    for (value, cause) in cases {
        let message = Example::start(&server, Some(value)).err().unwrap();
        assert!(message.contains("METRIC_DEFAULT_LABELS") && message.contains(cause), "{message}");
    }
}
