//! Negotiation, exemplars, native histograms, the hook, and the manual's recipes.

#![cfg(feature = "axum")]

use std::{
    io::Read,
    time::{Duration, SystemTime},
};

use crate::support::*;
use axum::{Router, extract::Request, http::HeaderMap, routing::get};
use tower_http::compression::CompressionLayer;
use tower_meter::{
    Metrics, MetricsBuilder, RequestMetrics,
    metrics::{NoopRecorder, counter, describe_counter, gauge},
    names,
};

const PROMETHEUS_2: &str = "application/openmetrics-text;version=1.0.0,\
    application/openmetrics-text;version=0.0.1;q=0.75,text/plain;version=0.0.4;q=0.5,*/*;q=0.1";
const PROMETHEUS_NATIVE: &str = "application/vnd.google.protobuf;\
    proto=io.prometheus.client.MetricFamily;encoding=delimited,\
    application/openmetrics-text;version=1.0.0;q=0.8,text/plain;version=0.0.4;q=0.5,*/*;q=0.1";

/// The content type and `Vary`, which `endpoint` and `respond_to` must agree on.
async fn answer(metrics: &Metrics, accept: &[&[u8]]) -> (String, Option<String>) {
    let request = accept.iter().fold(call("GET /"), |call, value| call.header("accept", value));
    let direct = metrics.respond_to(request.0.headers()).await;
    let routed = request.send(&Router::new().route("/", metrics.endpoint())).await;
    assert_eq!((direct.status().as_u16(), routed.status().as_u16()), (200, 200));
    let read = |headers: &HeaderMap| {
        let text = |name| Some(headers.get(name)?.to_str().unwrap().to_owned());
        (text("content-type").unwrap(), text("vary"))
    };
    let (format, vary) = read(routed.headers());
    assert_eq!(routed.body().ends_with(b"# EOF\n"), format == OPEN_METRICS);
    assert_eq!(routed.body().starts_with(b"# HELP"), format != PROTOBUF);
    assert_eq!(read(direct.headers()), (format.clone(), vary.clone()));
    (format, vary)
}

#[tokio::test]
async fn by_default_the_answer_is_text_unless_protobuf_is_preferred() {
    let metrics = Metrics::builder().body_sizes(true).build().unwrap();
    let protobuf = if cfg!(feature = "protobuf") { PROTOBUF } else { TEXT };
    for (accept, format) in [
        (PROMETHEUS_2, TEXT),
        (OPEN_METRICS, TEXT),
        ("text/plain;q=0", TEXT),
        ("*/*", TEXT),
        (&format!("{PROTOBUF};q=0.1,{PROMETHEUS_2}"), TEXT),
        (PROMETHEUS_NATIVE, protobuf),
        (PROTOBUF, protobuf),
    ] {
        let expected = (format.into(), Some("accept".into()));
        assert_eq!(answer(&metrics, &[accept.as_bytes()]).await, expected, "{accept}");
    }
}

#[tokio::test]
async fn accept_can_choose_open_metrics_once_exemplars_or_native_histograms_are_on() {
    let native = if cfg!(feature = "protobuf") { PROTOBUF } else { OPEN_METRICS };
    let cases: [(&[&[u8]], _); 9] = [
        (&[], TEXT),
        (&[b"*/*"], TEXT),
        (&[b"text/html,application/xml;q=0.9,*/*;q=0.8"], TEXT),
        (&[b"\xff;;,\"="], TEXT),
        (&[b"application/openmetrics-text;q=0.4, text/plain;q=0.5"], TEXT),
        (&[b"text/plain;q=0.4", b"\xff", b"application/openmetrics-text;q=0.5"], OPEN_METRICS),
        (&[b"application/openmetrics-text;version=1.0.0;escaping=allow-utf-8;q=0.5"], OPEN_METRICS),
        (&[PROMETHEUS_2.as_bytes()], OPEN_METRICS),
        (&[PROMETHEUS_NATIVE.as_bytes()], native),
    ];
    for builder in [
        Metrics::builder().exemplars(true),
        #[cfg(feature = "protobuf")]
        Metrics::builder().native_histograms(true),
    ] {
        let metrics = builder.build().unwrap();
        for (accept, format) in cases {
            let expected = (format.into(), Some("accept".into()));
            assert_eq!(answer(&metrics, accept).await, expected, "{accept:?}");
        }
        assert_eq!(metrics.scrape().await.headers()["content-type"], TEXT);
    }
}

#[tokio::test]
async fn scrapes_that_wait_together_each_get_their_own_format() {
    let metrics = Metrics::builder().exemplars(true).build().unwrap();
    let formats = [TEXT, OPEN_METRICS].repeat(20);
    let scrapes = formats.iter().map(|format| lines(&metrics, format));
    for (format, scrape) in formats.iter().zip(futures_util::future::join_all(scrapes).await) {
        assert_eq!(scrape.ends_with("# EOF\n"), *format == OPEN_METRICS);
    }
}

#[tokio::test]
async fn backslashes_quotes_and_newlines_arrive_unchanged_in_every_format() {
    const ODD: &str = "C:\\new\\\\\"x\"\n\\";
    let metrics = Metrics::builder().exemplars(true).default_label("note", ODD).build().unwrap();
    record(&metrics, || {
        describe_counter!("jobs_total", ODD);
        counter!("jobs_total", "path" => ODD).increment(3);
    });
    let labels = ["note", "path"].map(|name| (name.into(), ODD.into())).into();
    let jobs = ("jobs_total".into(), labels);
    for (format, help) in [
        (TEXT, r#"# HELP jobs_total C:\\new\\\\"x"\n\\"#),
        (OPEN_METRICS, r#"# HELP jobs C:\\new\\\\\"x\"\n\\"#),
    ] {
        let text = lines(&metrics, format).await;
        assert!(text.lines().any(|line| line == help), "{text}");
        assert_eq!(Scrape::parse(text).samples[&jobs], 3.0);
    }
    #[cfg(feature = "protobuf")]
    {
        let bytes = body(&metrics, PROTOBUF).await;
        assert_eq!(protobuf::samples(&bytes).0[&jobs], "3e0");
        assert_eq!(protobuf::families(&bytes).pop().unwrap().help, ODD);
    }
}

/// Observes each `x-observe` header into `model_seconds` and `tokens`, and sets each `x-trace`.
fn model(builder: MetricsBuilder) -> (Metrics, Router) {
    let run = async |metrics: RequestMetrics, request: Request| {
        let values = |name| request.headers().get_all(name).iter();
        for id in values("x-trace") {
            metrics.set_trace_id(str::from_utf8(id.as_bytes()).unwrap());
        }
        for value in values("x-observe").map(|value| value.to_str().unwrap().parse().unwrap()) {
            metrics.observe("model_seconds", value);
            metrics.observe("tokens", value);
        }
    };
    let builder = builder
        .request_histogram("model_seconds", "Time in the model.", [0.1, 1.0])
        .request_histogram("tokens", "Tokens.", [10.0]);
    build(builder, Router::new().route("/", get(run)))
}

/// The bound, trace id, value and time of each exemplar of a histogram.
async fn exemplars(metrics: &Metrics, name: &str) -> Vec<(String, String, f64, f64)> {
    let text = lines(metrics, OPEN_METRICS).await;
    let read = |line: &str| {
        let (bucket, exemplar) = line.split_once(" # {trace_id=\"")?;
        let bound = bucket.split_once("le=\"").unwrap().1.split_once('"').unwrap().0;
        let (id, numbers) = exemplar.split_once("\"} ").unwrap();
        let (value, time) = numbers.split_once(' ').unwrap();
        Some((bound.into(), id.into(), value.parse().unwrap(), time.parse().unwrap()))
    };
    text.lines().filter(|line| line.starts_with(name)).filter_map(read).collect()
}

#[tokio::test]
async fn each_bucket_of_seconds_keeps_its_latest_exemplar() {
    let (metrics, app) = model(Metrics::builder().exemplars(true).body_sizes(true));
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs_f64();
    let start = now();
    for (id, value) in [("old", "0.5"), ("slow", "7"), ("new", "0.25"), ("", "0.75"), ("", "0")] {
        call("GET /").header("x-trace", id).header("x-observe", value).to(&app);
        metrics.render();
    }
    let found = exemplars(&metrics, "model_seconds").await;
    let brief = Vec::from_iter(found.iter().map(|(le, id, value, _)| (&**le, &**id, *value)));
    assert_eq!(brief, [("1", "new", 0.25), ("+Inf", "slow", 7.0)]);
    assert!(found.iter().all(|(.., time)| (start - 60.0..now() + 60.0).contains(time)));
    // Prometheus would take an exemplar with another time for a new one.
    assert_eq!(exemplars(&metrics, "model_seconds").await, found);

    assert!(exemplars(&metrics, names::DURATION).await.iter().any(|(_, id, ..)| id == "new"));
    for name in ["tokens", names::RESPONSE_SIZE, REQUESTS] {
        assert_eq!(exemplars(&metrics, name).await, []);
    }
    assert!(!lines(&metrics, TEXT).await.contains("trace_id"));
    #[cfg(feature = "protobuf")]
    {
        let histogram = protobuf::histogram(&body(&metrics, PROTOBUF).await, "model_seconds");
        let exemplar = histogram.buckets[2].exemplar.as_ref().unwrap();
        assert_eq!((&*exemplar.labels[0].value, exemplar.value), ("slow", 7.0));
        assert_eq!(histogram.schema, None);
    }
}

#[tokio::test]
async fn the_handlers_trace_id_wins_over_the_header_and_junk_is_ignored() {
    let (longest, too_long) = ("a".repeat(64), "a".repeat(65));
    let unsampled = TRACEPARENT.replace("-01", "-00");
    let (quoted, huge) = (TRACEPARENT.replace("0af", "\"}\\"), TRACEPARENT.repeat(200));
    for (header, set, expected) in [
        (TRACEPARENT, "", Some(TRACE_ID)),
        (TRACEPARENT, "mine", Some("mine")),
        (&unsampled, &longest, Some(&longest)),
        (TRACEPARENT, &too_long, Some(TRACE_ID)),
        (TRACEPARENT, "a\"b", Some(TRACE_ID)),
        (&unsampled, "a\\", None),
        (&quoted, "a b", None),
        (&huge, "é", None),
        (&TRACEPARENT[1..], "", None),
        (&"é".repeat(28), "", None),
    ] {
        let (metrics, app) = model(Metrics::builder().exemplars(true));
        call("GET /").header("traceparent", header).header("x-trace", set).to(&app);
        let found = exemplars(&metrics, names::DURATION).await.pop().map(|(_, id, ..)| id);
        assert_eq!(found.as_deref(), expected, "{header} {set}");
    }
}

#[tokio::test]
async fn a_request_does_not_inherit_the_trace_of_the_one_before() {
    let (metrics, app) = model(Metrics::builder().exemplars(true));
    call("GET /").header("traceparent", TRACEPARENT).to(&app);
    call("GET /").header("x-trace", "mine").to(&app);
    call("GET /").header("x-observe", "1").to(&app);
    assert_eq!(exemplars(&metrics, "model_seconds").await, []);
}

#[cfg(feature = "protobuf")]
mod native {
    use super::*;

    async fn after(values: impl IntoIterator<Item = f64>) -> (Metrics, protobuf::Histogram) {
        let (metrics, app) = model(Metrics::builder().native_histograms(true));
        for chunk in Vec::from_iter(values).chunks(100) {
            let request = call("GET /").header("traceparent", TRACEPARENT);
            let observe = |request: Call, x: &f64| request.header("x-observe", format!("{x:e}"));
            chunk.iter().fold(request, observe).to(&app);
        }
        let histogram = protobuf::histogram(&body(&metrics, PROTOBUF).await, "tokens");
        (metrics, histogram)
    }

    #[tokio::test]
    async fn known_values_land_in_known_buckets_beside_the_classic_ones() {
        let values = [1.0, 1.01, 1.09, 2.0, 0.5, 1024.0, 0.0, 1e-7, -4.0, -0.25];
        let (metrics, found) = after(values.repeat(30)).await;
        assert_eq!((found.schema, found.zero_threshold), (Some(3), 2_f64.powi(-20)));
        assert_eq!((found.count, found.zero_count), (300, 60));
        assert_eq!(
            protobuf::native(&found.positive_spans, &found.positive_deltas),
            [(-8, 30), (0, 30), (1, 60), (8, 30), (80, 30)]
        );
        assert_eq!(
            protobuf::native(&found.negative_spans, &found.negative_deltas),
            [(-16, 30), (16, 30)]
        );
        assert_eq!(Vec::from_iter(found.buckets.iter().map(|bucket| bucket.count)), [270, 300]);
        Scrape::of(&metrics).has("tokens_bucket", "le=10", 270);

        let bytes = body(&metrics, PROTOBUF).await;
        assert_eq!(protobuf::histogram(&bytes, names::DURATION).schema, Some(3));
        assert_eq!(exemplars(&metrics, "").await, []);
    }

    #[tokio::test]
    async fn the_buckets_are_bounded_and_hold_every_sample() {
        let magnitudes = (-1_000..1_000).map(|step| (f64::from(step) / 16.0).exp2());
        let magnitudes = magnitudes.chain([2_f64.powi(62), f64::MIN_POSITIVE]);
        let (_, found) = after(magnitudes.flat_map(|value| [value, -value])).await;
        let positive = protobuf::native(&found.positive_spans, &found.positive_deltas);
        assert_eq!(positive, protobuf::native(&found.negative_spans, &found.negative_deltas));
        assert_eq!(positive.len(), 480);
        let in_buckets = positive.iter().map(|(_, count)| 2 * *count as u64).sum::<u64>();
        assert_eq!((found.count, in_buckets + found.zero_count), (4_004, 4_004));
    }

    #[tokio::test]
    async fn a_series_without_samples_is_native_too() {
        let (metrics, _app) = model(Metrics::builder().native_histograms(true));
        metrics.declare_series(axum::http::Method::GET, "/", &[200], &[]).unwrap();
        let found = protobuf::histogram(&body(&metrics, PROTOBUF).await, names::DURATION);
        // Prometheus knows an empty native histogram by its threshold.
        assert!(found.count == 0 && found.zero_threshold > 0.0);
    }
}

#[tokio::test]
async fn hooks_run_in_order_before_every_kind_of_scrape_even_after_a_panic() {
    let mut runs = 0.0;
    let builder = Metrics::builder()
        .before_scrape(move || {
            runs += 1.0;
            gauge!("runs").set(runs);
            quiet_panic()
        })
        .before_scrape(|| gauge!("runs").increment(0.5));
    let metrics = builder.build().unwrap();
    let address = serve(Router::new().route("/metrics", metrics.endpoint())).await;
    Scrape::of(&metrics).has("runs", "", 1.5);
    scrape(address).await.has("runs", "", 2.5);
    Scrape::parse(lines(&metrics, TEXT).await).has("runs", "", 3.5);
    let bytes = metrics.scrape().await.into_body();
    Scrape::parse(String::from_utf8(bytes.into()).unwrap()).has("runs", "", 4.5);

    // The panic has not left the endpoint as this thread's recorder.
    counter!("stray").increment(1);
    Scrape::of(&metrics).lacks("stray", "");
}

#[cfg(feature = "metrics-024")]
#[tokio::test]
async fn a_hook_collects_the_metrics_of_the_process() {
    let process = metrics_process::Collector::default();
    let builder = Metrics::builder().default_label("service", "shop");
    let metrics = builder.before_scrape(move || process.collect()).build().unwrap();
    let scrape = Scrape::parse(lines(&metrics, TEXT).await);
    assert!(scrape.sum("process_resident_memory_bytes", "service=shop") > 1e6, "{}", scrape.text);
}

#[test]
fn settings_of_the_endpoint_are_errors_with_a_foreign_recorder() {
    let builder = Metrics::builder;
    for (builder, setter) in [
        (builder().exemplars(true), "exemplars"),
        #[cfg(feature = "protobuf")]
        (builder().native_histograms(true), "native_histograms"),
        (builder().before_scrape(|| {}), "before_scrape"),
        (builder().before_scrape_async(async || {}), "before_scrape_async"),
        (builder().merge_text(String::new), "merge_text"),
        (builder().max_app_series(10), "max_app_series"),
        (builder().expire_idle_app_series(Duration::from_secs(1)), "expire_idle_app_series"),
    ] {
        for result in [
            builder.clone().build_with_recorder(NoopRecorder),
            builder.clone().build_with_global_recorder(),
            #[cfg(feature = "metrics-024")]
            builder.clone().build_with_global_recorder_024(),
        ] {
            let error = result.unwrap_err().to_string();
            assert!(error.contains(&format!("`{setter}` cannot configure")), "{error}");
        }
        builder.build().unwrap();
    }
    builder().exemplars(false).build_with_recorder(NoopRecorder).unwrap();
}

#[tokio::test]
async fn a_compression_layer_gzips_every_format() {
    let (metrics, app) = build(Metrics::builder().exemplars(true), routes(100));
    for n in 0..100 {
        call(&format!("GET /r{n}")).to(&app);
    }
    let app = app.route("/metrics", metrics.endpoint().layer(CompressionLayer::new()));
    for format in [
        TEXT,
        OPEN_METRICS,
        #[cfg(feature = "protobuf")]
        PROTOBUF,
    ] {
        let request = || call("GET /metrics").header("accept", format);
        let plain = request().send(&app).await.into_body();
        let packed = request().header("accept-encoding", "gzip").send(&app).await;
        assert_eq!(packed.headers()["content-type"], format);
        assert_eq!(packed.headers()["content-encoding"], "gzip");
        let vary = Vec::from_iter(packed.headers().get_all("vary"));
        assert_eq!(vary, ["accept", "accept-encoding"]);
        let mut unpacked = Vec::new();
        flate2::read::GzDecoder::new(&packed.body()[..]).read_to_end(&mut unpacked).unwrap();
        assert!(unpacked == plain && packed.body().len() < plain.len() / 5, "{format}");
    }
}
