//! Real programs read every format, and agree.

#![cfg(all(feature = "axum", feature = "protobuf"))]

use std::{collections::BTreeSet, net::SocketAddr};

use super::merged::{with_damaged_text, with_irregular_text, with_real_registries};
use crate::support::*;
use axum::{
    Router,
    extract::Path,
    http::header::CONTENT_TYPE,
    routing::{MethodRouter, get},
};
use tower_http::compression::CompressionLayer;
use tower_meter::{
    Metrics, RequestMetrics,
    metrics::{counter, gauge, histogram},
    names,
};

const FORMATS: [(&str, &str); 3] =
    [("/text", TEXT), ("/open-metrics", OPEN_METRICS), ("/protobuf", PROTOBUF)];
const PATH: &str = "C:\\new\\\\\"x\"\n";
const SLOW_TRACE_ID: &str = "the-slowest";

/// After 1,000 requests whose model ran for 1 to 1,000 ms. The first and the last have a trace.
fn model_server() -> Metrics {
    let run = async |request: RequestMetrics, Path(millis): Path<u32>| {
        request.observe("model_seconds", f64::from(millis) / 1e3);
        request.observe("drift", -f64::from(millis));
        if millis == 1_000 {
            request.set_trace_id(SLOW_TRACE_ID);
        }
    };
    let builder = Metrics::builder()
        .exemplars(true)
        .native_histograms(true)
        .request_histogram("model_seconds", "Time in the \"model\".", [0.1, 1.0])
        .request_histogram("drift", "", [-10.0, 0.0])
        .quantiles_for("batch", [0.5]);
    let (metrics, app) = build(builder, Router::new().route("/{millis}", get(run)));
    call("GET /1").header("traceparent", TRACEPARENT).to(&app);
    for millis in 2..=1_000 {
        call(&format!("GET /{millis}")).to(&app);
    }
    record(&metrics, || {
        counter!("jobs_total", "path" => PATH).increment(7);
        counter!("retries").increment(2);
        gauge!("temperature").set(-1.5);
        histogram!("prompt_token_count").record(3.0);
        histogram!("batch").record(8.0);
    });
    metrics
}

/// Answers with the scrape of this moment, in this format whatever is asked for.
async fn fixed(metrics: &Metrics, format: &'static str) -> MethodRouter {
    let body = body(metrics, format).await;
    get(async move || ([(CONTENT_TYPE, format)], body))
}

/// `/metrics` negotiates and compresses, and each format has a path of its own.
async fn expose(metrics: &Metrics) -> SocketAddr {
    let mut app =
        Router::new().route("/metrics", metrics.endpoint().layer(CompressionLayer::new()));
    for (path, format) in FORMATS {
        app = app.route(path, fixed(metrics, format).await);
    }
    serve(app).await
}

async fn assert_totals(database: &Database, job: &str, is_native: bool) {
    let path = serde_json::to_string(PATH).unwrap();
    let part = |part, name| match is_native {
        true => format!("histogram_{part}({name}{{JOB}})"),
        false => format!("{name}_{part}{{JOB}}"),
    };
    for (query, expected) in [
        ("http_requests_total{JOB}".into(), 1_000.0),
        (part("count", "http_request_duration_seconds"), 1_000.0),
        (part("count", "model_seconds"), 1_000.0),
        (format!("round({} * 1000)", part("sum", "model_seconds")), 500_500.0),
        (part("sum", "drift"), -500_500.0),
        (format!("jobs_total{{JOB,path={path}}}"), 7.0),
        ("retries{JOB}".into(), 2.0),
        ("temperature{JOB}".into(), -1.5),
        ("prompt_token_count_count{JOB}".into(), 1.0),
        ("batch_sum{JOB}".into(), 8.0),
    ] {
        let query = query.replace("JOB", &format!("job={job:?}"));
        assert_eq!(database.value(&query).await, expected, "{query}");
    }
}

async fn is_version_2(prometheus: &Database) -> bool {
    prometheus.api("status/buildinfo", &[]).await["version"].as_str().unwrap().starts_with("2.")
}

async fn trace_ids(prometheus: &Database, query: &str) -> BTreeSet<String> {
    let found = prometheus.api("query_exemplars", &[("query", query)]).await;
    let exemplars = found.as_array().unwrap().iter();
    let exemplars = exemplars.flat_map(|series| series["exemplars"].as_array().unwrap());
    exemplars.map(|exemplar| exemplar["labels"]["trace_id"].as_str().unwrap().into()).collect()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs prometheus on PATH"]
async fn prometheus_reads_the_same_totals_in_every_format_and_native_quantiles() {
    let jobs = ["/metrics", "/text", "/open-metrics", "/protobuf"].map(String::from);
    let target = expose(&model_server()).await;
    let prometheus =
        Database::prometheus("native-histograms,exemplar-storage", target, &jobs).await;
    prometheus.scraped(jobs.len()).await;
    for (job, is_native) in jobs.iter().zip([true, false, false, true]) {
        assert_totals(&prometheus, job, is_native).await;
    }

    let bucket = 2_f64.powf(1.0 / 8.0);
    for (rank, name, exact) in
        [(0.5, "model_seconds", 0.5), (0.99, "model_seconds", 0.99), (0.25, "drift", -750.0)]
    {
        let query = format!("histogram_quantile({rank}, {name}{{job='/metrics'}})");
        let found = prometheus.value(&query).await;
        assert!((1.0 / bucket..bucket).contains(&(found / exact)), "{query}: {found}");
    }
    let ids = trace_ids(&prometheus, "model_seconds{job='/metrics'}").await;
    assert!(ids.contains(TRACE_ID), "{ids:?}");

    let one = if is_version_2(&prometheus).await { "1" } else { "1.0" };
    for (job, bound) in [("/text", one), ("/open-metrics", one), ("/protobuf", "1.0")] {
        let query = format!("prompt_token_count_bucket{{job='{job}',le='{bound}'}}");
        assert_eq!(prometheus.value(&query).await, 0.0);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs prometheus on PATH"]
async fn prometheus_finds_the_trace_of_each_classic_bucket() {
    let target = expose(&model_server()).await;
    let prometheus = Database::prometheus("exemplar-storage", target, &["/metrics".into()]).await;
    prometheus.scraped(1).await;
    assert_totals(&prometheus, "/metrics", false).await;
    let one = if is_version_2(&prometheus).await { "1" } else { "1.0" };
    for (bound, id) in [("0.1", TRACE_ID), (one, SLOW_TRACE_ID)] {
        let ids = trace_ids(&prometheus, &format!("model_seconds_bucket{{le='{bound}'}}")).await;
        assert_eq!(ids, [id.to_owned()].into());
    }
    let ids = trace_ids(&prometheus, "http_request_duration_seconds_bucket").await;
    assert!(ids.contains(SLOW_TRACE_ID), "{ids:?}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs victoria-metrics on PATH"]
async fn victoria_metrics_scrapes_the_endpoint() {
    let jobs = ["/metrics", "/open-metrics"].map(String::from);
    let victoria = Database::victoria_metrics(expose(&model_server()).await, &jobs).await;
    victoria.scraped(jobs.len()).await;
    for job in &jobs {
        assert_totals(&victoria, job, false).await;
    }
}

#[tokio::test]
#[ignore = "needs python3 with prometheus-client on PATH"]
async fn python_reads_types_and_exemplars() {
    let samples = python(&[lines(&model_server(), OPEN_METRICS).await]).remove(0);
    let find = |name| samples.iter().find(|sample| sample.name == name).unwrap();
    for (name, kind) in [
        ("http_requests_total", "counter"),
        ("http_request_duration_seconds_count", "histogram"),
        ("http_requests_in_flight", "gauge"),
        ("jobs_total", "counter"),
        ("batch", "summary"),
        ("retries", "unknown"),
        ("drift_sum", "unknown"),
    ] {
        assert_eq!(find(name).kind, kind, "{name}");
    }
    assert_eq!(find("jobs_total").labels["path"], PATH);
    assert_eq!(find("model_seconds_bucket").trace_id.as_deref(), Some(TRACE_ID));
}

/// Endpoints of apps that record anything at all, and then of some that merge text.
fn any_endpoints(seeds: u64) -> impl Iterator<Item = Metrics> {
    let merging = (0..seeds / 3)
        .map(with_damaged_text)
        .chain([with_real_registries(), with_irregular_text()]);
    (0..seeds).map(arbitrary).chain(merging)
}

#[tokio::test]
#[ignore = "needs python3 with prometheus-client on PATH"]
async fn python_reads_whatever_the_app_records() {
    let mut scrapes = Vec::new();
    for metrics in any_endpoints(100) {
        scrapes.push(lines(&metrics, OPEN_METRICS).await);
    }
    let parsed = python(&scrapes);
    assert_eq!(parsed.len(), scrapes.len());
    for (seed, (scrape, samples)) in scrapes.iter().zip(parsed).enumerate() {
        let rows = samples.into_iter().map(|s| (s.name, s.labels, s.value.parse().unwrap()));
        Samples::parse(scrape).assert_same(&rows.collect(), &format!("seed {seed}"));
    }
}

#[test]
#[ignore = "needs promtool on PATH"]
fn promtool_reads_whatever_the_app_records() {
    for seed in 0..30 {
        assert_eq!(promtool_error(arbitrary(seed).render().as_bytes()), None, "seed {seed}");
    }
    assert_eq!(promtool_error(with_irregular_text().render().as_bytes()), None);
    assert!(promtool_error(b"# TYPE a gauge\n# TYPE a counter\n").is_some());
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs prometheus on PATH"]
async fn prometheus_stores_whatever_the_app_records_alike_in_every_format() {
    let (mut app, mut jobs, mut expected) = (Router::new(), Vec::new(), Vec::new());
    for (seed, metrics) in any_endpoints(30).enumerate() {
        for (path, format) in FORMATS {
            let job = format!("/{seed}{path}");
            app = app.route(&job, fixed(&metrics, format).await);
            jobs.push(job);
            expected.push(Samples::parse(&metrics.render()));
        }
    }
    let prometheus = Database::prometheus("native-histograms", serve(app).await, &jobs).await;
    prometheus.scraped(jobs.len()).await;
    let as_scraped = |(mut labels, value): (Labels, f64)| {
        labels.retain(|name, _| name != "job" && name != "instance");
        (labels.remove("__name__").unwrap(), labels, value)
    };
    for (job, expected) in jobs.iter().zip(expected) {
        let query = format!("last_over_time({{job='{job}',__name__!~'up|scrape_.*'}}[5m])");
        let stored = prometheus.query(&query).await.into_iter().map(as_scraped);
        expected.assert_same(&stored.collect(), job);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs prometheus on PATH"]
async fn prometheus_takes_a_native_family_with_the_apps_series_and_3_sees_first_increments() {
    let builder = Metrics::builder().native_histograms(true).quantiles_for("batch", [0.5]);
    let (metrics, app) = build(builder, routes(1));
    call("GET /r0").to(&app);
    record(&metrics, || {
        // One sorts before the layer's series, and one after.
        histogram!(names::DURATION, "database" => "a").record(1.0);
        histogram!(names::DURATION, "peer" => "b").record(1.0);
        counter!("jobs_total").increment(1);
        counter!("cpu_seconds_total").absolute(1);
        histogram!("wait").record(1.0);
        histogram!("batch").record(1.0);
    });
    let target = serve(Router::new().route("/metrics", metrics.endpoint())).await;
    let features = "native-histograms,created-timestamp-zero-ingestion";
    let prometheus = Database::prometheus(features, target, &["/metrics".into()]).await;
    prometheus.scraped(1).await;
    let native = format!("sum(histogram_count({}))", names::DURATION);
    assert_eq!(prometheus.value(&native).await, 3.0);

    // Every event came before the first scrape. Prometheus 2.42 does not read start timestamps.
    let reads_starts = !is_version_2(&prometheus).await;
    prometheus.until("count_over_time(up[5m]) >= 2").await;
    for (query, has_start) in [
        ("increase(http_requests_total[5m])", true),
        ("histogram_count(increase(http_request_duration_seconds{route='/r0'}[5m]))", true),
        ("increase(jobs_total[5m])", true),
        ("increase(wait_count[5m])", true),
        ("increase(batch_count[5m])", true),
        ("increase(cpu_seconds_total[5m])", false),
    ] {
        let increase = prometheus.value(query).await;
        assert_eq!(increase >= 1.0, has_start && reads_starts, "{query}: {increase}");
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs prometheus on PATH"]
async fn prometheus_3_sees_a_first_increment_at_the_default_settings() {
    let (metrics, app) = build(Metrics::builder(), routes(1));
    call("GET /r0").status(500).to(&app);
    let target = serve(Router::new().route("/metrics", metrics.endpoint())).await;
    let features = "created-timestamp-zero-ingestion";
    let prometheus = Database::prometheus(features, target, &["/metrics".into()]).await;
    prometheus.until("count_over_time(http_requests_total[5m]) >= 3").await;
    let increase = prometheus.value("increase(http_requests_total[5m])").await;
    assert_eq!(increase >= 1.0, !is_version_2(&prometheus).await, "{increase}");
}
