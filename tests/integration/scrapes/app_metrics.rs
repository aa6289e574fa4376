//! Whatever the app records, the scrape is valid, consistent and in order.

#![cfg(feature = "axum")]

use std::{thread, time::Duration};

use crate::support::*;
use axum::{Router, routing::get};
use tower_meter::{
    Metrics, MetricsBuilder, RequestMetrics,
    metrics::{counter, describe_counter, gauge, histogram},
    names::{self, APP_REFUSED},
};

fn scrape_after(builder: MetricsBuilder, macros: impl FnOnce()) -> Scrape {
    let (metrics, app) = build(builder, routes(1));
    call("GET /r0").to(&app);
    record(&metrics, macros);
    Scrape::of(&metrics)
}

#[test]
fn the_first_to_use_a_name_keeps_it_and_each_refusal_is_counted() {
    let scrape = scrape_after(Metrics::builder().default_label("service", "shop"), || {
        counter!("jobs").increment(2);
        gauge!("jobs").set(9.0);
        gauge!("jobs").set(9.0);
        gauge!("queue.depth").set(3.0);
        histogram!("queue_depth").record(1.0);
        counter!("").increment(1);
    });
    scrape.has("jobs", "", 2).has("queue_depth", "", 3).lacks("queue_depth_count", "");
    scrape.has(APP_REFUSED, "reason=name service=shop", 4).has(APP_REFUSED, "", 4);
    assert!(scrape.text.contains("# TYPE jobs counter\n"));
}

#[test]
fn the_counter_of_refusals_is_absent_until_needed_and_can_be_renamed_or_disabled() {
    scrape_after(Metrics::builder(), || counter!("jobs").increment(1)).lacks(APP_REFUSED, "");
    let refuse = || counter!("").increment(1);
    let renamed = Metrics::builder().prefix("shop").rename_label("reason", "why");
    scrape_after(renamed, refuse).has("shop_http_metrics_app_refused_total", "why=name", 1);
    scrape_after(Metrics::builder().disable(APP_REFUSED), refuse).lacks(APP_REFUSED, "");
}

#[test]
fn a_name_is_refused_if_another_familys_lines_have_it() {
    let scrape = scrape_after(Metrics::builder().quantiles_for("q", [0.5]), || {
        histogram!("h").record(1.0);
        histogram!("q").record(1.0);
        for name in ["h_count", "h_sum", "h_bucket", "q_count", "g_sum"] {
            gauge!(name).set(9.0);
        }
        histogram!("g").record(1.0);
    });
    scrape.has("h_count", "", 1).has("h_sum", "", 1).has("q_count", "", 1);
    scrape.has("g_sum", "", 9).lacks("g_count", "").has(APP_REFUSED, "reason=name", 5);
}

#[test]
fn the_app_cannot_touch_the_layers_series() {
    let scrape = scrape_after(Metrics::builder(), || {
        counter!(REQUESTS, "method" => "GET", "route" => "/r0", "status" => "200").increment(9);
        counter!(REQUESTS, "empty" => "").increment(9);
        counter!(IN_FLIGHT, "pool" => "a").increment(9);
        counter!(DURATION_COUNT).increment(9);
        gauge!(names::LABEL_SETS_LIMIT).set(9.0);
        counter!(APP_REFUSED, "reason" => "name").increment(9);
    });
    scrape.has(REQUESTS, "", 1).has(DURATION_COUNT, "", 1).has(names::LABEL_SETS_LIMIT, "", 5_000);
    scrape.has(IN_FLIGHT, "", 0).has(APP_REFUSED, "reason=name", 5);
}

#[test]
fn a_second_meter_shares_the_endpoint_under_another_default_label() {
    let (metrics, public) = build(Metrics::builder().default_label("port", "public"), routes(1));
    let admin = Metrics::builder().default_label("port", "admin");
    let admin = routes(1).layer(admin.build_with_recorder(metrics.recorder()).unwrap().layer());
    for app in [&public, &admin, &admin] {
        call("GET /r0").to(app);
    }
    let scrape = Scrape::of(&metrics);
    scrape
        .has(REQUESTS, "port=public", 1)
        .has(DURATION_COUNT, "port=admin", 2)
        .lacks(APP_REFUSED, "");
}

#[test]
fn reserved_labels_are_refused() {
    let scrape = scrape_after(Metrics::builder().quantiles_for("q", [0.5]), || {
        histogram!("h", "le" => "x").record(1.0);
        histogram!("q", "quantile" => "x").record(1.0);
        for label in ["__name__", "__other", "名前", ""] {
            counter!("c", label => "x").increment(1);
        }
        gauge!("g", "le" => "x", "quantile" => "y").set(1.0);
    });
    scrape.lacks("h_count", "").lacks("q_count", "").lacks("c", "");
    scrape.has("g", "le=x quantile=y", 1).has(APP_REFUSED, "reason=label", 6);
}

#[test]
fn keys_that_prometheus_cannot_tell_apart_are_one_series() {
    let scrape = scrape_after(Metrics::builder().default_label("service", "shop"), || {
        counter!("c", "k" => "").increment(1);
        counter!("c").increment(2);
        counter!("c", "service" => "shop").increment(4);
        counter!("d.e", "a.b" => "1", "z" => "2").increment(1);
        counter!("d_e", "z" => "2", "a_b" => "1").increment(2);
        counter!("d_e", "z" => "overridden", "a_b" => "1", "z" => "2").increment(4);
    });
    scrape.has("c", "", 7).has("d_e", "a_b=1 z=2", 7).lacks(APP_REFUSED, "");
    assert_eq!((scrape.count("c", ""), scrape.count("d_e", "")), (1, 1));
}

#[test]
fn a_label_with_no_value_is_left_out_of_the_line_and_still_overrides_a_default() {
    let builder = Metrics::builder().default_label("service", "shop");
    let scrape = scrape_after(builder.merge_text(|| "merged{k=\"\"} 3".into()), || {
        counter!("a", "k" => "").increment(1);
        counter!("b", "service" => "").increment(2);
    });
    for line in ["a{service=\"shop\"} 1", "b 2", "merged{service=\"shop\"} 3"] {
        assert!(scrape.text.lines().any(|shown| shown == line), "{}", scrape.text);
    }
}

#[test]
fn default_bounds_go_on_to_a_billion_unless_the_name_or_unit_says_seconds() {
    let macros = || {
        tower_meter::metrics::describe_histogram!("wait", tower_meter::metrics::Unit::Seconds, "");
        for name in ["todo_rows", "took_milliseconds", "wait", "db.seconds", "cpu_seconds_per_job"]
        {
            histogram!(name).record(1_500);
        }
    };
    let scrape = scrape_after(Metrics::builder(), macros);
    for wide in ["todo_rows_bucket", "took_milliseconds_bucket"] {
        scrape.has(wide, "le=0.001", 0).has(wide, "le=1000", 0).has(wide, "le=2500", 1);
        scrape.has(wide, "le=1000000000", 1);
    }
    for of_seconds in ["wait_bucket", "db_seconds_bucket", "cpu_seconds_per_job_bucket"] {
        assert_eq!(scrape.count(of_seconds, ""), tower_meter::DEFAULT_BUCKETS.len() + 1);
    }

    let chosen = scrape_after(Metrics::builder().buckets([7.0]), macros);
    chosen.has("todo_rows_bucket", "le=1000", 0).has("todo_rows_bucket", "le=2500", 1);
    for of_seconds in ["wait_bucket", "db_seconds_bucket"] {
        assert_eq!(chosen.values(of_seconds, "le"), ["+Inf", "7"]);
    }
}

#[test]
fn a_histogram_whose_name_ends_like_a_line_has_all_its_lines() {
    for name in ["prompt_token_count", "check_sum", "token_bucket"] {
        for builder in [Metrics::builder(), Metrics::builder().quantiles_for(name, [0.5])] {
            let scrape = scrape_after(builder, || histogram!(name).record(3.0));
            scrape.has(&format!("{name}_count"), "", 1).has(&format!("{name}_sum"), "", 3);
        }
    }
}

#[test]
fn a_sample_that_is_not_a_number_is_left_out() {
    let scrape = scrape_after(Metrics::builder().quantiles_for("q", [0.5]), || {
        for name in ["h", "q"] {
            histogram!(name).record(f64::NAN);
            histogram!(name).record(2.0);
        }
    });
    scrape.has("h_sum", "", 2).has("h_count", "", 1).has("q_sum", "", 2).has("q_count", "", 1);
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let macros = || {
        for value in values {
            histogram!("q").record(value);
        }
    };
    scrape_after(Metrics::builder().quantiles_for("q", [0.5]), macros).sum("q", "quantile=0.5")
}

#[test]
fn a_summarys_median_is_the_middle_sample_whatever_the_outliers() {
    let ramp = || (1..=1_000).map(f64::from);
    for (found, exact) in [
        (median(ramp()), 500.0),
        (median(ramp().rev()), 500.0),
        (median(ramp().map(|value| -value)), -501.0),
        (median([0.001; 99].into_iter().chain([60.0])), 0.001),
        (median([1e-6, 1e-6, 1e12]), 1e-6),
    ] {
        assert!((found / exact - 1.0).abs() < 0.002, "{found} for {exact}");
    }
}

#[test]
fn a_summary_has_each_sample_for_a_minute() {
    let _clock = TestClock::stop();
    let metrics = Metrics::builder().quantiles_for("q", [0.0]).build().unwrap();
    let least_after = |seconds| {
        TestClock::advance(Duration::from_secs(seconds));
        Scrape::of(&metrics).sum("q", "quantile=0").round()
    };
    record(&metrics, || histogram!("q").record(1));
    assert_eq!(least_after(19), 1.0);
    record(&metrics, || histogram!("q").record(2));
    assert_eq!([least_after(41), least_after(18)], [2.0, 2.0]);
    assert!(least_after(1).is_nan());
}

#[test]
fn the_layers_families_agree_within_a_scrape_while_every_request_fails() {
    let fail = async |request: RequestMetrics| request.mark_failed();
    let (metrics, app) = build(Metrics::builder(), Router::new().route("/", get(fail)));
    thread::scope(|scope| {
        let send = || {
            for _ in 0..10_000 {
                call("GET /").to(&app);
            }
        };
        let threads = [(); 4].map(|()| scope.spawn(send));
        while !threads.iter().all(|thread| thread.is_finished()) {
            let scrape = Scrape::of(&metrics);
            let [requests, incomplete, timed] =
                [REQUESTS, INCOMPLETE, DURATION_COUNT].map(|name| scrape.sum(name, ""));
            assert_eq!((incomplete, timed), (requests, requests));
            assert!((0.0..=4.0).contains(&scrape.sum(names::IN_FLIGHT, "")));
        }
    });
    Scrape::of(&metrics).has(INCOMPLETE, "reason=error", 40_000);
}

#[test]
fn the_order_of_a_scrape_does_not_depend_on_the_order_of_recording() {
    let series_in_order = |seed| {
        let (metrics, app) = build(Metrics::builder(), routes(20));
        let mut numbers = Vec::from_iter(0..20);
        fastrand::Rng::with_seed(seed).shuffle(&mut numbers);
        for n in numbers {
            call(&format!("GET /r{n}")).to(&app);
            record(&metrics, || counter!(format!("c{}", n % 4), "n" => n.to_string()).increment(1));
        }
        let text = metrics.render();
        Vec::from_iter(text.lines().filter_map(|line| Some(line.rsplit_once(' ')?.0.to_owned())))
    };
    let first = series_in_order(1);
    assert!(first.len() > 400);
    assert_eq!(first, series_in_order(2));
}

#[cfg(feature = "templates")]
#[test]
fn a_template_with_too_many_parameters_is_an_error() {
    let template = |count, end| (0..count).map(|n| format!("/{{p{n}}}")).collect::<String>() + end;
    for set in [MetricsBuilder::route_templates, MetricsBuilder::fallback_templates] {
        let finish = |template| set(Metrics::builder(), [template]).build();
        for end in ["", "/{*rest}", "/{{literal}}"] {
            finish(template(25, end)).unwrap();
            for count in [26, 27, 300] {
                let error = finish(template(count, end)).unwrap_err().to_string();
                assert!(error.contains("at most 25 parameters"), "{error}");
            }
        }
    }
}

#[test]
fn past_max_app_series_labels_fold_and_totals_stay() {
    let builder = Metrics::builder().default_label("service", "shop").max_app_series(3);
    let scrape = scrape_after(builder, || {
        for user in (0..100).chain([0]) {
            counter!("logins", "user" => user.to_string()).increment(1);
            histogram!("waits", "user" => user.to_string()).record(1.0);
        }
    });
    for name in ["logins", "waits_count"] {
        assert_eq!(scrape.values(name, "user"), ["0", "1", "2", "_OTHER"]);
        scrape.has(name, "service=shop", 101).has(name, "user=0", 2).has(name, "user=_OTHER", 97);
    }
    scrape.has(APP_REFUSED, "reason=series_limit", 2 * 97);
}

#[test]
fn in_a_full_metric_a_kept_label_set_is_found_however_it_is_written() {
    let builder = Metrics::builder().default_label("service", "shop").max_app_series(1);
    let scrape = scrape_after(builder, || {
        counter!("c", "a_b" => "1", "z" => "2").increment(1);
        for _ in 0..2 {
            counter!("c", "a_b" => "2", "z" => "1").increment(100);
            counter!("c", "z" => "2", "a.b" => "1").increment(1);
            counter!("c", "z" => "9", "a_b" => "1", "z" => "2", "none" => "").increment(1);
            counter!("c", "service" => "shop", "a_b" => "1", "z" => "2").increment(1);
            counter!("c", "__reserved" => "1").increment(1_000);
        }
    });
    scrape.has("c", "a_b=1 z=2", 7).has("c", "z=_OTHER", 200).has("c", "", 207);
    scrape.has(APP_REFUSED, "reason=series_limit", 2).has(APP_REFUSED, "reason=label", 2);
}

#[test]
fn threads_that_fold_into_one_series_lose_nothing_beside_scrapes() {
    let metrics =
        Metrics::builder().max_app_series(2).expire_idle_app_series(IDLE).build().unwrap();
    let send = || {
        for user in 0..2_000 {
            record(&metrics, || histogram!("waits", "user" => user.to_string()).record(0.5));
        }
    };
    thread::scope(|scope| {
        let threads = [(); 3].map(|()| scope.spawn(send));
        while !threads.iter().all(|thread| thread.is_finished()) {
            let scrape = Scrape::of(&metrics);
            assert_eq!(scrape.sum("waits_count", ""), 2.0 * scrape.sum("waits_sum", ""));
        }
    });
    let scrape = Scrape::of(&metrics);
    scrape.has("waits_count", "user=_OTHER", 5_994).has(APP_REFUSED, "reason=series_limit", 5_994);
}

#[test]
fn folded_series_never_land_on_the_one_without_labels() {
    let scrape = scrape_after(Metrics::builder().max_app_series(1), || {
        counter!("logins", "user" => "a").increment(1);
        counter!("logins").increment(2);
        counter!("logins", "user" => "b").increment(4);
        counter!("logins", "team" => "c").increment(8);
    });
    scrape.has("logins", "", 15).has("logins", "user=_OTHER", 12);
    assert_eq!(scrape.count("logins", ""), 3);
}

const IDLE: Duration = Duration::from_secs(3_600);

/// The scrape after a time in which no series is used.
fn after_idling(metrics: &Metrics) -> Scrape {
    TestClock::advance(IDLE);
    Scrape::of(metrics)
}

#[test]
fn an_idle_series_expires_unless_its_handle_is_held_and_comes_back_from_zero() {
    let _clock = TestClock::stop();
    let builder = Metrics::builder().expire_idle_app_series(IDLE);
    let (metrics, app) = build(builder, routes(1));
    call("GET /r0").to(&app);
    let held = record(&metrics, || {
        describe_counter!("jobs", "Jobs done.");
        let held = gauge!("held");
        held.set(1.0);
        histogram!("waits").record(1.0);
        counter!("jobs").increment(5);
        held
    });
    let scrape = after_idling(&metrics);
    scrape.lacks("jobs", "").has("held", "", 1).has(REQUESTS, "", 1).lacks("waits_count", "");

    let (jobs, waits) = record(&metrics, || (counter!("jobs"), gauge!("waits")));
    jobs.increment(1);
    waits.set(2.0);
    drop(held);
    let scrape = after_idling(&metrics);
    scrape.lacks("held", "").has("jobs", "", 1).has("waits", "", 2).lacks(APP_REFUSED, "");
    assert!(scrape.text.contains("# HELP jobs Jobs done.\n"));
}

#[test]
fn a_series_that_was_just_used_does_not_expire() {
    let builder = Metrics::builder().expire_idle_app_series(IDLE);
    scrape_after(builder, || counter!("jobs").increment(1)).has("jobs", "", 1);
}

#[test]
fn an_expired_series_gives_its_place_to_the_next() {
    let _clock = TestClock::stop();
    let builder = Metrics::builder().max_app_series(1);
    let metrics = builder.expire_idle_app_series(IDLE).build().unwrap();
    let login = |user| record(&metrics, || counter!("logins", "user" => user));
    let (first, folded) = (login("a"), login("b"));
    folded.increment(1);
    drop(first);
    after_idling(&metrics).lacks("logins", "user=a");
    let next = login("c");
    next.increment(2);
    Scrape::of(&metrics).has("logins", "user=c", 2).has("logins", "user=_OTHER", 1);
}

#[tokio::test]
async fn every_format_has_the_same_samples_whatever_the_app_records() {
    for seed in 0..200 {
        let (metrics, context) = (arbitrary(seed), format!("seed {seed}"));
        let text = Samples::parse(&lines(&metrics, TEXT).await);
        text.assert_same(&Samples::parse(&lines(&metrics, OPEN_METRICS).await), &context);
        #[cfg(feature = "protobuf")]
        text.assert_same(&protobuf::samples(&body(&metrics, PROTOBUF).await), &context);

        let request = [("method", "GET"), ("route", "/r0"), ("status", "200"), ("service", "shop")];
        let labels = request.map(|(name, value)| (name.into(), value.into())).into();
        assert_eq!(text.0[&(REQUESTS.into(), labels)], "1e0", "{context}");
    }
}

#[test]
fn extreme_samples_are_ignored_counted_and_told_once() {
    warnings_about("");
    let builder = Metrics::builder().quantiles_for("spiky_q", [0.5]).buckets_for("flops", [1e24]);
    let scrape = scrape_after(builder, || {
        for sample in [f64::INFINITY, f64::MIN, f64::NAN, 1e30, u64::MAX as f64, 0.1, 0.1] {
            histogram!("spiky_h").record(sample);
            histogram!("spiky_q").record(sample);
        }
        histogram!("flops").record(1e21);
    });
    for name in ["spiky_h", "spiky_q"] {
        scrape.has(&format!("{name}_sum"), "", 0.2).has(&format!("{name}_count"), "", 2);
        assert_eq!(warnings_about(name).len(), 1);
    }
    assert!((scrape.sum("spiky_q", "quantile=0.5") - 0.1).abs() < 2e-4);
    scrape.has("flops_sum", "", 1e21).has(APP_REFUSED, "reason=sample", 10);
}

#[test]
fn an_amount_that_would_spoil_a_counter_or_a_gauge_is_ignored_counted_and_told_once() {
    warnings_about("");
    let scrape = scrape_after(Metrics::builder().max_app_series(1), || {
        // The second disk is folded.
        for disk in ["a", "b"] {
            let wrapping = counter!("wrapping", "disk" => disk);
            wrapping.increment(u64::MAX);
            wrapping.increment(-7_i64 as u64);
            wrapping.absolute(u64::MAX);
            wrapping.absolute(2);
            wrapping.increment(1);
        }
        counter!("flops_total").increment(1 << 60);
        gauge!("level").increment(f64::NAN);
        gauge!("level").decrement(f64::INFINITY);
        gauge!("level").increment(4);
        gauge!("limit").set(f64::INFINITY);
    });
    scrape.has("wrapping", "disk=a", 3).has("wrapping", "disk=_OTHER", 3).has("level", "", 4);
    scrape.has("flops_total", "", 2_f64.powi(60)).has("limit", "", f64::INFINITY);
    scrape.has(APP_REFUSED, "reason=sample", 8);
    assert_eq!(warnings_about("wrapping ignores").len(), 1);
}

#[test]
fn the_largest_sample_leaves_the_median_alone_and_an_empty_summary_has_none() {
    assert!((median([2e-9, 2e-9, 9e18]) / 2e-9 - 1.0).abs() < 0.002);
    assert!(median([f64::NAN]).is_nan());
}

#[test]
fn names_that_differ_only_in_what_prometheus_cannot_spell_are_not_merged() {
    warnings_about("");
    let scrape = scrape_after(Metrics::builder(), || {
        describe_counter!("错误", "Errors.");
        for (name, count) in [("延迟", 1), ("错误", 2), ("延迟", 4), ("2xx", 8), ("5xx", 16)]
        {
            counter!(name).increment(count);
        }
        counter!("c", "k名" => "v").increment(1);
        counter!("c", "k前" => "v").increment(2);
        counter!("d", "k名" => "v", "k前" => "w").increment(1);
    });
    scrape.has("__", "", 5).has("_xx", "", 8).has("c", "k_=v", 1).lacks("d", "");
    scrape.has(APP_REFUSED, "reason=name", 2).has(APP_REFUSED, "reason=label", 2);
    assert!(!scrape.text.contains("Errors."));
    assert_eq!(warnings_about("错误").len(), 1);
}

#[test]
fn folded_absolute_counters_add_up() {
    let metrics = Metrics::builder().max_app_series(1).build().unwrap();
    for (total, expected) in [(100, 400), (100, 400), (90, 400), (150, 600)] {
        for disk in ["a", "b", "c", "d"] {
            record(&metrics, || counter!("reads", "disk" => disk).absolute(total));
        }
        Scrape::of(&metrics).has("reads", "", expected).has("reads", "disk=a", expected / 4);
    }
}

#[test]
fn refusals_are_told_once_without_label_values_and_leave_room_for_other_warnings() {
    warnings_about("");
    scrape_after(Metrics::builder().max_app_series(1), || {
        for n in 0..9 {
            counter!("crowded", "user" => format!("client{n}")).increment(1);
        }
        for n in 0..99 {
            counter!(format!("made_up_{n}"), "__k" => "v").increment(1);
        }
    });
    let [warning] = warnings_about("crowded").try_into().unwrap();
    assert!(warning.contains("max_app_series") && !warning.contains("client"), "{warning}");
    assert_eq!(warnings_about("made_up_").len(), 23);
}

#[cfg(feature = "protobuf")]
#[tokio::test]
async fn a_series_that_joins_a_native_family_is_native() {
    let (metrics, app) = build(Metrics::builder().native_histograms(true), routes(1));
    call("GET /r0").to(&app);
    record(&metrics, || histogram!(names::DURATION, "peer" => "db").record(1.0));
    let families = protobuf::families(&body(&metrics, PROTOBUF).await);
    let family = families.into_iter().find(|family| family.name == names::DURATION).unwrap();
    let histograms = family.metrics.into_iter().map(|metric| metric.histogram.unwrap());
    assert_eq!(
        Vec::from_iter(histograms.map(|h| (h.schema, h.positive_deltas))),
        vec![(Some(3), vec![1]); 2]
    );
}

#[test]
fn value_sums_the_samples_that_have_the_labels() {
    let (metrics, app) = build(Metrics::builder().prefix("shop").buckets([600.0]), routes(2));
    for (line, status) in [("GET /r0", 200), ("GET /r0", 500), ("GET /r1", 200)] {
        call(line).status(status).to(&app);
    }
    let requests = |labels| metrics.value("shop_http_requests_total", labels);
    assert_eq!(requests(&[]), 3.0);
    assert_eq!(requests(&[("route", "/r0")]), 2.0);
    assert_eq!(requests(&[("status", "200"), ("route", "/r0"), ("absent", "")]), 1.0);
    assert_eq!(requests(&[("route", "/r")]), 0.0);
    let duration =
        |ending, labels| metrics.value(&format!("shop_{}{ending}", names::DURATION), labels);
    assert_eq!((duration("_count", &[]), duration("_bucket", &[("le", "600")])), (3.0, 3.0));
    assert_eq!(duration("", &[]), 0.0);
}
