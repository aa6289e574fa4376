//! The app's own measures of a request: `request_histogram`, `request_counter` and `observe`.

#![cfg(feature = "axum")]

use std::time::Duration;

use crate::support::*;
use tower_meter::{Metrics, MetricsBuilder, Source, names};

fn measures() -> MetricsBuilder {
    Metrics::builder()
        .label("model", Source::header("model"))
        .request_histogram("runtime", "Time in the model.", [0.1, 1.0])
        .request_counter("cost_total", "Money spent.")
}

fn run(rig: &Rig, model: &str, status: u16) {
    let request = rig.start(call("POST /a").header("model", model));
    request.observe("runtime", 0.5);
    request.observe("cost_total", 2.0);
    request.end(status);
}

fn observed(rig: &Rig, name: &str, values: impl IntoIterator<Item = f64>) -> Scrape {
    let request = rig.start(call("POST /a"));
    values.into_iter().for_each(|value| request.observe(name, value));
    request.end(200);
    rig.scrape()
}

#[test]
fn a_measure_has_the_labels_that_a_signatures_first_request_ends_with() {
    for rig in Rig::both(measures().prefix("shop").default_label("zone", "a")) {
        let request = rig.start(call("POST /a"));
        request.observe("runtime", 0.25);
        request.observe("cost_total", 3.0);
        let stream = request.stream(200);
        stream.set_signature("first");
        stream.observe("runtime", 2.0);
        rig.scrape().lacks("runtime_count", "");
        let late = stream.clone();
        stream.end();
        late.observe("cost_total", 100.0);

        let labels = "method=POST route=/a status=200 signature=first model= zone=a";
        let scrape = rig.scrape();
        scrape.has("runtime_count", labels, 2).has("runtime_sum", labels, 2.25);
        scrape.has("cost_total", labels, 103).has("runtime_bucket", "le=1", 1);
        assert!(scrape.text.contains("# HELP runtime Time in the model.\n"));
        assert!(scrape.text.contains("# TYPE cost_total counter\n"));
    }
}

#[test]
fn a_flood_adds_no_series_past_the_budget_and_loses_no_value() {
    for rig in Rig::both(measures().max_label_sets(40).allow("model", ["real"])) {
        (0..500).for_each(|n| run(&rig, &format!("rejected{n}"), 404));
        assert_eq!(rig.scrape().values("runtime_count", "model"), ["_OTHER"]);
        (0..500).for_each(|n| run(&rig, &format!("served{n}"), 200));
        run(&rig, "real", 200);
        let scrape = rig.scrape();
        scrape.has("runtime_count", "", 1_001).has("cost_total", "", 2_002);
        scrape.has("runtime_count", "model=real", 1);
        assert!(scrape.count("runtime_count", "") <= 40, "{}", scrape.text);
    }
}

#[test]
fn measures_retire_with_their_model() {
    let rig = Rig::with_endpoint(measures().keep_retired_for(Duration::ZERO));
    ["old", "kept"].into_iter().for_each(|model| run(&rig, model, 200));
    rig.meter.retire("model", ["old"]).unwrap();
    let scrape = rig.scrape();
    scrape.has("runtime_count", "model=kept", 1).has("cost_total", "model=kept", 2);
    assert!(!scrape.text.contains("\"old\""), "{}", scrape.text);
}

#[test]
fn a_foreign_recorder_keeps_a_retired_series_but_its_place_is_free() {
    let builder = measures().keep_retired_for(Duration::ZERO).max_undeclared_values(1);
    let rig = Rig::with_foreign_recorder(builder);
    ["old", "early"].into_iter().for_each(|model| run(&rig, model, 200));
    rig.meter.retire("model", ["old"]).unwrap();
    run(&rig, "new", 200);
    assert_eq!(rig.scrape().values("runtime_count", "model"), ["_OTHER", "new", "old"]);
}

#[test]
fn labels_buckets_and_names_can_be_chosen() {
    let builder = measures()
        .labels_for("runtime", ["model", "status_class"])
        .buckets_for("runtime", [0.75])
        .labels_for("cost_total", [""; 0])
        .rename_metric("cost_total", "spent_total");
    for rig in Rig::both(builder) {
        [200, 201].into_iter().for_each(|status| run(&rig, "m", status));
        let scrape = rig.scrape();
        assert_eq!(scrape.values("runtime_bucket", "le"), ["+Inf", "0.75"]);
        for line in ["\nruntime_count{status_class=\"2xx\",model=\"m\"} 2\n", "\nspent_total 4\n"] {
            assert!(scrape.text.contains(line), "{line} in {}", scrape.text);
        }
    }
}

#[test]
fn a_value_on_a_bound_is_in_that_bucket_however_often_it_comes() {
    for times in [1, 19, 1_000] {
        for rig in Rig::both(measures()) {
            let above = 0.1_f64.next_up();
            let values = [0.1, above, 1.0, 1.0_f64.next_up()].map(|value| vec![value; times]);
            let times = times as f64;
            let scrape = observed(&rig, "runtime", values.concat());
            scrape
                .has("runtime_bucket", "le=0.1", times)
                .has("runtime_bucket", "le=1", 3.0 * times)
                .has("runtime_count", "", 4.0 * times);
            assert!((scrape.sum("runtime_sum", "") - 2.2 * times).abs() < 1e-6);
        }
    }
}

#[test]
fn many_values_of_one_request_keep_their_buckets_and_their_sum() {
    for rig in Rig::both(measures()) {
        let scrape = observed(&rig, "runtime", (1..=1_024).map(|n| f64::from(n) / 512.0));
        scrape.has("runtime_bucket", "le=0.1", 51).has("runtime_bucket", "le=1", 512);
        assert!((scrape.sum("runtime_sum", "") - 1_025.0).abs() < 1e-6);
    }
}

#[test]
fn a_counters_fractions_add_up() {
    for rig in Rig::both(measures()) {
        (0..7).for_each(|_| drop(observed(&rig, "cost_total", [0.25, 1.5])));
        observed(&rig, "cost_total", [0.75]).has("cost_total", "", 13);
    }
}

#[test]
fn an_unknown_name_or_a_senseless_value_changes_nothing() {
    let not_finite = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
    for rig in Rig::both(measures()) {
        for name in ["", "unknown", "runtime_count", names::REQUESTS, names::DURATION] {
            observed(&rig, name, [5.0]);
        }
        observed(&rig, "runtime", not_finite);
        let scrape = observed(&rig, "cost_total", not_finite.into_iter().chain([-1.0]));
        scrape.has(REQUESTS, "", 7).has(DURATION_COUNT, "", 7);
        assert!(scrape.samples.keys().all(|(name, _)| name.starts_with("http_")));
        observed(&rig, "runtime", [-2.0]).has("runtime_sum", "", -2);
    }
}

#[test]
fn a_cancelled_request_keeps_its_measures_and_an_excluded_one_has_none() {
    for rig in Rig::both(measures().exclude_route("/b")) {
        for line in ["POST /a", "POST /b"] {
            rig.start(call(line)).observe("cost_total", 1.0);
        }
        rig.scrape().has("cost_total", "status=499", 1).has("cost_total", "", 1);
    }
}

#[test]
fn a_bad_declaration_is_named_with_its_cause() {
    let counters = |count| {
        (0..count)
            .fold(Metrics::builder(), |builder, n| builder.request_counter(format!("c{n}"), ""))
    };
    counters(32).build().unwrap();
    let cases = [
        (counters(33), "c32", "there can be 32"),
        (measures().request_counter("a b", ""), "a b", "ASCII letters"),
        (measures().request_counter("", ""), "metric name", "\"\""),
        (measures().request_counter("cost_total", ""), "cost_total", "both"),
        (measures().request_counter("runtime_sum", ""), "runtime_sum", "both"),
        (measures().request_counter(names::REQUESTS, ""), names::REQUESTS, "both"),
        (measures().request_histogram("h", "", []), "[]", "at least one"),
        (measures().request_histogram("h", "", [2.0, 1.0]), "1 follows 2", "must increase"),
        (measures().request_histogram("h", "", [f64::NAN]), "NaN", "not a finite"),
        (measures().buckets_for("cost_total", [1.0]), "cost_total", "not a histogram"),
        (measures().quantiles_for("runtime", [0.5]), "runtime", "never quantiles"),
        (measures().labels_for("runtime", ["tenant"]), "tenant", "can have only"),
        (measures().labels_for("runtim", ["model"]), "runtim", "not one of the layer's"),
    ];
    for (builder, value, cause) in cases {
        let message = refusal(builder);
        assert!(message.contains(value) && message.contains(cause), "{message}");
    }
}
