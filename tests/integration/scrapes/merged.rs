//! Other registries on the endpoint, through `merge_text`.

#![cfg(all(feature = "axum", feature = "protobuf"))]

use fastrand::Rng;
use tower_meter::{
    Metrics, MetricsBuilder,
    metrics::{counter, histogram},
    names::{self, APP_REFUSED},
};

use crate::support::*;

const ODD: &str = "a,b=\"c\"} \\d\né";

fn builder() -> MetricsBuilder {
    Metrics::builder().exemplars(true).default_label("service", "shop")
}

fn merging(text: impl Into<String>) -> MetricsBuilder {
    let text = text.into();
    builder().merge_text(move || text.clone())
}

fn of_prometheus() -> String {
    use prometheus::*;
    let registry = Registry::new();
    let jobs = register_int_counter_vec_with_registry!("a_jobs_total", ODD, &["k"], registry);
    jobs.unwrap().with_label_values(&[ODD]).inc_by(3);
    let levels = register_gauge_vec_with_registry!("a_level", "Level.", &["k"], registry).unwrap();
    levels.with_label_values(&["nan"]).set(f64::NAN);
    levels.with_label_values(&["low"]).set(f64::NEG_INFINITY);
    let waits =
        register_histogram_with_registry!("a_wait", "Wait.", vec![0.5, 1.0], registry).unwrap();
    for wait in [0.25, 0.75, 8.0] {
        waits.observe(wait);
    }
    TextEncoder::new().encode_to_string(&registry.gather()).unwrap()
}

fn of_prometheus_client() -> String {
    use prometheus_client::{
        metrics::{counter::Counter, exemplar::HistogramWithExemplars, family::Family, info::Info},
        registry::{Registry, Unit},
    };
    let (mut registry, mut text) = (Registry::default(), String::new());
    let jobs = Family::<Vec<(&str, &str)>, Counter>::default();
    jobs.get_or_create(&vec![("k", "a,b}")]).inc_by(3);
    jobs.get_or_create(&vec![]).inc();
    registry.register("b_jobs", "Jobs", jobs);
    let waits = HistogramWithExemplars::new([0.5, 1.0].into_iter());
    for wait in [0.25, 0.75, 8.0] {
        waits.observe(wait, Some(vec![("trace_id", "t")]), None);
    }
    registry.register_with_unit("b_wait", "Wait", Unit::Seconds, waits);
    registry.register("b_build", "Build", Info::new(vec![("version", "1")]));
    prometheus_client::encoding::text::encode(&mut text, &registry).unwrap();
    text
}

fn of_metrics_023() -> String {
    use metrics_exporter_023::{Matcher, PrometheusBuilder};
    let buckets = PrometheusBuilder::new()
        .set_buckets_for_metric(Matcher::Full("c_wait".into()), &[0.5, 1.0]);
    let recorder = buckets.unwrap().build_recorder();
    metrics_023::with_local_recorder(&recorder, || {
        metrics_023::counter!("c_jobs", "k" => "a\"b\n", "service" => "own").increment(3);
        for wait in [0.25, 0.75, 8.0] {
            metrics_023::histogram!("c_wait").record(wait);
            metrics_023::histogram!("c_size").record(wait);
        }
    });
    recorder.handle().render()
}

/// An endpoint that merges the three real registries, and a text with no types.
pub(super) fn with_real_registries() -> Metrics {
    let builder = merging("d_plain 4").merge_text(of_prometheus).merge_text(of_prometheus_client);
    builder.merge_text(of_metrics_023).build().unwrap()
}

/// An endpoint whose merged text is that of the real registries, with lines lost, repeated and
/// garbled.
pub(super) fn with_damaged_text(seed: u64) -> Metrics {
    const PIECES: &[&str] = &[
        "",
        " ",
        "\"",
        "\\",
        "{",
        "}",
        ",",
        "-",
        "1",
        "0.5",
        "NaN",
        "_sum",
        "_total",
        "le=\"1\",",
        "#",
        "__k=\"v\",",
        "quantile=\"1\",",
        "é",
        "\r",
    ];
    let (mut rng, mut text) = (Rng::with_seed(seed), String::new());
    // Two of the registries list their families in another order each time.
    let whole = [of_prometheus(), of_prometheus_client(), of_metrics_023()].concat();
    let mut lines = Vec::from_iter(whole.lines().filter(|line| !line.is_empty()));
    lines.sort_unstable();
    for line in lines {
        let mut line = Vec::from_iter(line.chars());
        match rng.u8(..30) {
            0 => continue,
            1 => text.extend(line.iter().chain(&['\n'])),
            2..6 => {
                let at = rng.usize(..line.len());
                line.splice(at..at + rng.usize(..2), rng.choice(PIECES).unwrap().chars());
            }
            _ => {}
        }
        text.extend(line.iter().chain(&['\n']));
    }
    // The count of refusals would rise from one scrape to the next.
    merging(text).disable(APP_REFUSED).build().unwrap()
}

/// Histograms and summaries that Prometheus takes, though they lack samples or their series differ.
const IRREGULAR: &str = r#"# TYPE buckets_differ histogram
buckets_differ_bucket{k="a",le="1"} 1
buckets_differ_bucket{k="a",le="+Inf"} 2
buckets_differ_sum{k="a"} 3
buckets_differ_count{k="a"} 2
buckets_differ_bucket{k="b",le="5"} 1
buckets_differ_bucket{k="b",le="10"} 1
buckets_differ_bucket{k="b",le="+Inf"} 1
buckets_differ_sum{k="b"} 4
buckets_differ_count{k="b"} 1
# TYPE ranks_differ summary
ranks_differ{k="a",quantile="0.5"} 1
ranks_differ_sum{k="a"} 1
ranks_differ_count{k="a"} 1
ranks_differ{k="b",quantile="0.99"} 2
ranks_differ_sum{k="b"} 2
ranks_differ_count{k="b"} 1
# TYPE no_sum histogram
no_sum_bucket{le="1"} 1
no_sum_bucket{le="+Inf"} 2
no_sum_count 2
# TYPE only_buckets histogram
only_buckets_bucket{le="-1"} 1
only_buckets_bucket{le="+Inf"} 2
# TYPE no_infinity histogram
no_infinity_bucket{le="1"} 1
no_infinity_sum 9
no_infinity_count 2
# TYPE read_while_written histogram
read_while_written_bucket{le="1"} 3
read_while_written_bucket{le="+Inf"} 2
read_while_written_sum 1
read_while_written_count 4
# TYPE only_quantiles summary
only_quantiles{quantile="0.5"} 7
"#;

pub(super) fn with_irregular_text() -> Metrics {
    Metrics::builder().exemplars(true).merge_text(|| IRREGULAR.into()).build().unwrap()
}

async fn assert_formats_agree(metrics: &Metrics, context: &str) {
    let text = Samples::parse(&lines(metrics, TEXT).await);
    text.assert_same(&Samples::parse(&lines(metrics, OPEN_METRICS).await), context);
    text.assert_same(&protobuf::samples(&body(metrics, PROTOBUF).await), context);
}

#[tokio::test]
async fn real_registries_arrive_whole_in_every_format_with_the_default_labels() {
    let metrics = with_real_registries();
    let scrape = Scrape::of(&metrics);
    scrape.lacks(APP_REFUSED, "").has("d_plain", "service=shop", 4);
    for name in ["a_wait", "b_wait_seconds", "c_wait"] {
        let bucket =
            |bound| scrape.sum(&format!("{name}_bucket"), &format!("le={bound} service=shop"));
        assert_eq!(["0.5", "1", "+Inf"].map(bucket), [1.0, 2.0, 3.0], "{name}");
        scrape.has(&format!("{name}_sum"), "", 9).has(&format!("{name}_count"), "", 3);
    }
    assert_eq!(metrics.value("a_jobs_total", &[("k", ODD)]), 3.0);
    assert!(scrape.sum("a_level", "k=nan").is_nan());
    scrape.has("a_level", "k=low", f64::NEG_INFINITY);
    scrape.has("b_jobs_total", "k=a,b}", 3).has("b_jobs_total", "", 4).has(
        "b_build_info",
        "version=1",
        1,
    );
    assert_eq!(metrics.value("c_jobs", &[("k", "a\"b\n"), ("service", "own")]), 3.0);
    assert!((scrape.sum("c_size", "quantile=0.5") - 0.75).abs() < 0.01);

    assert_formats_agree(&metrics, "real registries").await;
    let families = protobuf::families(&body(&metrics, PROTOBUF).await);
    let (counter, gauge, summary, untyped, histogram) = (0, 1, 2, 3, 4);
    for (name, kind, help) in [
        ("a_jobs_total", counter, ODD),
        ("b_jobs_total", counter, "Jobs."),
        ("b_build_info", gauge, "Build."),
        ("b_wait_seconds", histogram, "Wait."),
        ("c_size", summary, ""),
        ("d_plain", untyped, ""),
    ] {
        let family = families.iter().find(|family| family.name == name).unwrap();
        assert_eq!((family.kind, &*family.help), (kind, help), "{name}");
    }
}

#[tokio::test]
async fn irregular_histograms_and_summaries_are_kept_in_every_format_and_gain_no_sample() {
    let metrics = with_irregular_text();
    let text = metrics.render();
    let mut shown = Samples::parse(&text);
    shown.0.retain(|(name, _), _| !name.starts_with("http_metrics_label_sets"));
    shown.assert_same(&Samples::parse(IRREGULAR), "text");
    assert!(text.contains("# TYPE no_sum histogram\n"), "{text}");
    assert_formats_agree(&metrics, "irregular text").await;

    let open_metrics = lines(&metrics, OPEN_METRICS).await;
    for declared in ["buckets_differ histogram", "ranks_differ summary", "no_sum_bucket unknown"] {
        assert!(open_metrics.contains(&format!("# TYPE {declared}\n")), "{open_metrics}");
    }
}

#[tokio::test]
async fn two_sources_share_a_histogram_whatever_their_buckets() {
    let part = |source: &str| {
        format!(
            "# TYPE wait histogram\nwait_bucket{{from=\"{source}\",le=\"{source}\"}} 1\n\
             wait_bucket{{from=\"{source}\",le=\"+Inf\"}} 1\nwait_sum{{from=\"{source}\"}} 1\n\
             wait_count{{from=\"{source}\"}} 1"
        )
    };
    let metrics = merging(part("3")).merge_text(move || part("4")).build().unwrap();
    record(&metrics, || histogram!("wait", "from" => "app").record(1));
    Scrape::of(&metrics).has("wait_count", "", 3).has("wait_bucket", "from=4 le=4", 1);
    assert_formats_agree(&metrics, "shared histogram").await;
}

#[cfg(target_os = "linux")]
#[test]
fn many_small_families_take_a_small_multiple_of_their_text() {
    /// Without the program's own code, of which the kernel maps more or less from run to run.
    fn peak_bytes() -> usize {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let bytes = |field| {
            let line = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
            line.trim().strip_suffix(" kB").unwrap().parse::<usize>().unwrap() << 10
        };
        bytes("VmHWM:") - bytes("RssFile:")
    }
    const FAMILIES: usize = 50_000;
    in_own_process(|| {
        let family = |n| format!("# TYPE m{n:06} gauge\nm{n:06} 1\n");
        let text = move || (0..FAMILIES).map(family).collect();
        let metrics = builder().merge_text(text).build().unwrap();
        let before = peak_bytes();
        let scrape = metrics.render();
        let multiple = (peak_bytes() - before) / (FAMILIES * family(0).len());
        assert!(multiple < 11, "{multiple}");
        assert_eq!(scrape.matches("\nm0").count(), FAMILIES);
    });
}

#[tokio::test]
async fn damaged_text_gives_a_valid_scrape_in_every_format() {
    for seed in 0..60 {
        assert_formats_agree(&with_damaged_text(seed), &format!("seed {seed}")).await;
    }
}

#[test]
fn a_flawed_family_is_left_out_and_counted_and_the_rest_stands() {
    let histogram =
        |lines: &str| format!("# TYPE x histogram\n{}", lines.replace("LE", "x_bucket{le="));
    for (text, reason) in [
        ("x{k=\"1\"} 1\nx{k=\"2} 1".into(), "text"),
        ("x one".into(), "text"),
        ("<html>".into(), "text"),
        ("x{a=\"1\",b=\"2\"} 1\nx{b=\"2\",c=\"\",a=\"1\"} 2".into(), "text"),
        ("x 1\nx{service=\"shop\"} 2".into(), "text"),
        ("# TYPE x gauge\n# TYPE x counter\nx 1".into(), "text"),
        ("# TYPE x meter\nx 1".into(), "text"),
        ("# TYPE x summary\nx{quantile=\"2\"} 1\nx_sum 1\nx_count 1".into(), "text"),
        ("# TYPE x summary\nx_sum 1\nx_count -1".into(), "text"),
        (histogram("x 1"), "text"),
        (histogram("LE\"+Inf\"} NaN"), "text"),
        (histogram("LE\"1\"} 1\nLE\"1.0\"} 1\nLE\"+Inf\"} 1\nx_sum 1\nx_count 1"), "text"),
        (histogram("LE\"NaN\"} 1\nLE\"+Inf\"} 1\nx_sum 1\nx_count 1"), "text"),
        ("x{__name__=\"y\"} 1".into(), "label"),
    ] {
        let scrape = Scrape::of(&merging(format!("before 1\n{text}\nrest 2")).build().unwrap());
        scrape.has("before", "", 1).has("rest", "", 2).has(names::LABEL_SETS, "", 0);
        scrape.has(APP_REFUSED, &format!("reason={reason}"), 1).has(APP_REFUSED, "", 1);
        assert!(!scrape.text.contains("\nx"), "{text}");
    }
}

#[test]
fn a_flaw_is_told_once_by_its_line_and_never_quoted() {
    warnings_about("");
    let text = "fine 1\nx{user=\"a\nsecret b\"} 1";
    let (builder, line) = (builder().merge_text(|| text.into()), line!());
    let metrics = builder.build().unwrap();
    metrics.render();
    Scrape::of(&metrics).has(APP_REFUSED, "reason=text", 4);
    let [warning] = warnings_about(&format!("{}:{line}:", file!())).try_into().unwrap();
    assert!(warning.contains("line 3") && !warning.contains("secret"), "{warning}");
}

#[test]
fn a_name_that_the_layer_the_app_or_an_earlier_text_has_is_left_out() {
    let first = "# TYPE http_requests_total counter\nhttp_requests_total{handler=\"/\"} 9\nhttp_request_duration_seconds_count 9\n\
        jobs 9\nengine_busy{engine=\"a\"} 1\nshared 1";
    let second = || "engine_busy{engine=\"b\"} 2\nshared 9".to_owned();
    let (metrics, app) = build(merging(first).merge_text(second), routes(1));
    record(&metrics, || counter!("jobs").increment(1));
    warnings_about("");
    call("GET /r0").to(&app);
    let scrape = Scrape::of(&metrics);
    scrape.has(REQUESTS, "", 1).has(DURATION_COUNT, "", 1).has("jobs", "", 1).has("shared", "", 1);
    scrape.has("engine_busy", "", 3).has(APP_REFUSED, "reason=name", 4);
    assert_eq!(warnings_about("the metric shared is left out").len(), 1);
}

#[test]
fn a_family_joins_an_earlier_one_only_with_the_same_type_and_help_and_other_labels() {
    let joins = |later: &'static str| {
        let earlier = merging("# TYPE g gauge\ng{a=\"1\",b=\"2\"} 1");
        let metrics = earlier.merge_text(|| later.into()).build().unwrap();
        Scrape::of(&metrics).count("g", "") == 2
    };
    assert!(joins("# TYPE g gauge\ng{a=\"1\"} 1"));
    assert!(!joins("# TYPE g gauge\ng{b=\"2\",c=\"\",a=\"1\"} 1"));
    assert!(!joins("# TYPE g gauge\n# HELP g Another.\ng 1"));
    assert!(!joins("# TYPE g counter\ng 1"));
}

#[test]
fn a_text_past_its_size_and_series_past_their_limit_are_left_out() {
    let padded = |bytes: usize| format!("x 1\n#{}", "-".repeat(bytes - 5));
    let scrape = |builder: MetricsBuilder| Scrape::of(&builder.build().unwrap());
    scrape(merging(padded(16 << 20))).has("x", "", 1);
    scrape(merging(padded((16 << 20) + 1))).lacks("x", "").has(APP_REFUSED, "reason=text", 1);

    let limited = scrape(merging("x{k=\"c\"} 1\nx{k=\"a\"} 1\nx{k=\"b\"} 1").max_app_series(2));
    assert_eq!(limited.has(APP_REFUSED, "reason=series_limit", 1).values("x", "k"), ["a", "b"]);
}

#[test]
fn open_metrics_start_timestamps_are_no_series() {
    let text = "# TYPE jobs counter\njobs_total 2\njobs_created 17\nusers_created 3\n# EOF\n";
    let scrape = Scrape::of(&merging(text).build().unwrap());
    scrape.has("jobs_total", "", 2).has("users_created", "", 3).lacks("jobs_created", "");
}

#[tokio::test]
async fn names_in_quotes_arrive_with_underscores_in_every_format() {
    let text = r#"# HELP "queue.depth" Jobs that wait.
# TYPE "queue.depth" gauge
{"queue.depth","queue.name"="mail"} 3
{"queue.name"="sms","queue.depth"} 4
# TYPE "jobs.done" counter
{"jobs.done_total"} 5
{"jobs.done_created"} 17
# TYPE "durée" histogram
{"durée_bucket",le="+Inf"} 2
{"durée_sum"} 6
{"durée_count"} 2
plain{"http.route"="/a"} 7
{"plain"} 8
"#;
    let metrics = merging(text).build().unwrap();
    let scrape = Scrape::of(&metrics);
    scrape.lacks(APP_REFUSED, "").has("queue_depth", "queue_name=mail service=shop", 3);
    scrape.has("queue_depth", "queue_name=sms", 4).has("jobs_done_total", "", 5);
    scrape.lacks("jobs_done_created", "").has("dur_e_bucket", "le=+Inf", 2).has("dur_e_sum", "", 6);
    scrape.has("plain", "http_route=/a", 7).has("plain", "http_route=", 8);
    for comment in ["HELP queue_depth Jobs that wait.", "TYPE jobs_done_total counter"] {
        assert!(scrape.text.contains(comment), "{}", scrape.text);
    }
    assert_formats_agree(&metrics, "quoted names").await;
}

#[test]
fn names_in_quotes_that_come_out_alike_are_not_merged() {
    let text = "{\"a.b\",k=\"1\"} 1\na_b{k=\"2\"} 2\n{\"x延\",k=\"1\"} 4\n{\"x错\",k=\"2\"} 8";
    let scrape = Scrape::of(&merging(text).build().unwrap());
    scrape.has("a_b", "", 2).has("x_", "", 4).has(APP_REFUSED, "reason=name", 2);
}
