//! Each mistake that the crate can see is told once, with its fix.

#![cfg(all(feature = "axum", feature = "templates"))]

use std::{
    io::{Read, Seek},
    sync::Arc,
};

use axum::{Router, body::Body, extract::Request, routing::get};
use futures_util::FutureExt;
use tower::{Layer, ServiceBuilder, ServiceExt};
use tower_meter::{
    Metrics, MetricsBuilder, Objective, RequestMetrics, Source, metrics::NoopRecorder, names,
};

use crate::support::*;

/// Makes a mistake twice, and checks that this thread gave one warning, with all these words.
#[track_caller]
fn is_told_once(words: &[&str], mistake: impl Fn()) {
    let told = warnings_during(|| (0..2).for_each(|_| mistake()));
    assert!(told.len() == 1 && words.iter().all(|word| told[0].contains(word)), "{told:?}");
}

fn get_ok(app: &Router, path: &str) {
    assert_eq!(call(&format!("GET {path}")).to(app).status(), 200);
}

#[test]
fn a_name_that_a_handler_gets_wrong() {
    let builder = Metrics::builder()
        .label("model", Source::handler())
        .request_counter("cost_total", "")
        .request_counter("tokens_total", "")
        .measure_label("tokens_total", "kind", ["input"]);
    let rig = Rig::with_endpoint(builder);
    let request = rig.start(call("POST /a"));
    is_told_once(&["\"modle\"", "\"model\"", "`label`"], || request.set_label("modle", "secret"));
    is_told_once(&["\"route\"", "`set_route`"], || request.set_label("route", "/x"));
    is_told_once(&["\"cost\"", "\"cost_total\""], || request.observe("cost", 1.0));
    is_told_once(&[names::OUTPUT_TOKENS, "`mark_tokens`"], || {
        request.observe(names::OUTPUT_TOKENS, 1.0)
    });
    is_told_once(&["`observe_as`", "\"input\""], || request.observe("tokens_total", 1.0));
    is_told_once(&["`measure_label`"], || request.observe_as("cost_total", "input", 1.0));
    is_told_once(&["`set_trace_id`"], || request.set_trace_id("two words"));
    let late = request.clone();
    request.end(200);
    is_told_once(&["`mark_failed`", "before"], || late.mark_failed());
}

#[test]
fn buckets_that_reach_nothing() {
    let foreign = |builder: MetricsBuilder| {
        warnings_during(|| drop(builder.build_with_recorder(NoopRecorder)))
    };
    let told = foreign(Metrics::builder().buckets([1.0]));
    assert!(told.len() == 1 && told[0].contains("`histograms`"), "{told:?}");
    let builder = Metrics::builder().buckets([1.0]);
    builder.histograms().unwrap();
    assert_eq!(foreign(builder), [""; 0]);
}

#[test]
fn a_layer_around_the_whole_router() {
    let metrics = Metrics::builder().build().unwrap();
    let app = metrics.layer().layer(routes(1));
    is_told_once(&["_UNMATCHED", "`Router::layer`", "`route_templates`"], || {
        app.clone().oneshot(call("GET /r0").0).now_or_never();
    });
}

#[test]
fn a_success_with_no_route_never_advises_a_setting_that_is_in_use() {
    let (_metrics, app) = build(Metrics::builder(), Router::new().fallback(obedient));
    is_told_once(&["`Router::layer`", "`fallback_templates`"], || get_ok(&app, "/page"));

    let builder = Metrics::builder().fallback_templates(["/page"]);
    let (_metrics, app) = build(builder, Router::new().fallback(obedient));
    assert_eq!(warnings_during(|| get_ok(&app, "/wp.php")), [""; 0]);

    let metrics = Metrics::builder().route_templates(["/r0"]).build().unwrap();
    let app = metrics.layer().layer(routes(2));
    is_told_once(&["Add a template"], || _ = app.clone().oneshot(call("GET /r1").0).now_or_never());
}

#[test]
fn a_setting_for_a_route_that_a_mount_hides() {
    let naming = |route| Metrics::builder().objective(Objective::new().on_routes([route]));
    let mounted = || Router::new().nest_service("/api", routes(2));
    let (_metrics, app) = build(naming("/api/r0"), mounted());
    is_told_once(&["`nest_service`", "`fallback_templates`"], || get_ok(&app, "/api/r0"));

    let declared = naming("/api/r0").fallback_templates(["/api/r0"]);
    for builder in [declared, naming("/api/{*path}"), naming("/apis/r0")] {
        let (_metrics, app) = build(builder, mounted());
        assert_eq!(warnings_during(|| get_ok(&app, "/api/r1")), [""; 0]);
    }
}

#[test]
fn a_pattern_in_place_of_an_excluded_route_is_refused() {
    assert!(refusal(Metrics::builder().exclude_route("/internal/*")).contains("`exclude_if`"));
}

#[test]
fn a_route_that_ends_like_a_named_one_is_no_mistake() {
    let builder = Metrics::builder().objective(Objective::new().on_routes(["/search"]));
    let (_metrics, app) = build(builder, Router::new().route("/admin/search", get(obedient)));
    assert_eq!(warnings_during(|| get_ok(&app, "/admin/search")), [""; 0]);
}

#[test]
fn a_name_that_value_can_never_find() {
    let (metrics, app) = build(Metrics::builder().prefix("shop"), routes(1));
    get_ok(&app, "/r0");
    is_told_once(&["shop_http_requests_total"], || _ = metrics.value(names::REQUESTS, &[]));
    is_told_once(&["`_count`"], || _ = metrics.value("shop_http_request_duration_seconds", &[]));
}

#[test]
fn a_request_body_that_the_layer_cannot_see() {
    let strict = Objective::new().within(std::time::Duration::from_nanos(1), 0.9);
    let cases = [
        (Metrics::builder().body_sizes(true), "`body_sizes`"),
        (Metrics::builder().objective(strict), "`slow`"),
        #[cfg(feature = "json")]
        (Metrics::builder().label("m", Source::json_field("m").on_routes(["/r0"])), "JSON"),
    ];
    for (builder, setting) in cases {
        let metrics = builder.build().unwrap();
        let layers = ServiceBuilder::new()
            .map_request(|request: Request| request.map(Box::new))
            .layer(metrics.layer())
            .map_request(|request: Request<Box<Body>>| request.map(|body| *body));
        let app = routes(1).layer(layers);
        is_told_once(&[setting, "`RequestBodyLayer`"], || _ = call("POST /r0").to(&app));
    }
}

#[test]
fn a_timeout_whose_upload_the_layer_cannot_see() {
    let metrics = Metrics::builder().route_templates(["/r0"]).build().unwrap();
    let app = metrics.layer().layer(routes(1));
    is_told_once(&["timed out", "`RequestBodyLayer`"], || {
        app.clone().oneshot(call("POST /r0").status(504).0.map(Box::new)).now_or_never();
    });
}

#[cfg(feature = "json")]
#[test]
fn decompression_inside_the_layer() {
    let builder = Metrics::builder().label("m", Source::json_field("m").on_routes(["/r0"]));
    let (_metrics, app) = build(builder, routes(1));
    is_told_once(&["compressed", "outside"], || {
        call("POST /r0").header("content-encoding", "gzip").body("\x1f").to(&app);
    });
}

#[test]
fn a_cors_preflight_is_no_mistake() {
    let (_metrics, app) =
        build(Metrics::builder(), routes(1).layer(tower_http::cors::CorsLayer::permissive()));
    for line in ["OPTIONS /r0", "OPTIONS /nowhere"] {
        let preflight = || _ = call(line).header("access-control-request-method", "GET").to(&app);
        assert_eq!(warnings_during(preflight), [""; 0]);
    }
}

#[test]
fn an_error_in_place_of_a_grpc_response() {
    let metrics = Metrics::builder().grpc_routes(true).build().unwrap();
    let refusing =
        tower::service_fn(async |_: Request| Err::<axum::response::Response, _>("refused"));
    is_told_once(&["`RecoverErrorLayer`"], || {
        let request = call("POST /a.B/C").header("content-type", "application/grpc").0;
        metrics.layer().layer(refusing).oneshot(request).now_or_never().unwrap().unwrap_err();
    });
}

#[test]
fn retiring_a_template_leaves_its_counts() {
    let builder = Metrics::builder().route_callback(|_| None).keep_retired_for(Default::default());
    let (metrics, app) = build(builder, routes(1));
    get_ok(&app, "/r0");
    is_told_once(&["\"/r0\"", "template"], || metrics.retire("route", ["/r0"]).unwrap());
    get_ok(&app, "/r0");
    Scrape::of(&metrics).has(REQUESTS, "route=/r0", 2);
}

#[test]
fn the_errors_about_route_do_not_advise_each_other() {
    Metrics::builder().trusted("route").build().unwrap();
    let message = refusal(Metrics::builder().label("route", Source::handler()));
    assert!(message.contains("`route_callback`") && !message.contains("trusted"), "{message}");
}

#[test]
fn a_scanner_causes_no_warning_in_a_sound_app() {
    let builder =
        Metrics::builder().objective(Objective::new()).exclude_route("/r1").grpc_routes(true);
    let (_metrics, app) = build(builder.max_label_sets(10), routes(2));
    let told = warnings_during(|| {
        for n in 0..300 {
            let (method, path) =
                (["GET", "POST", "OPTIONS", "X"][n % 4], ["/r0", "/r1", "/x"][n % 3]);
            let request =
                call(&format!("{method} {path}")).header("content-type", "application/grpc");
            request.signature(format!("junk{n}")).status([200, 404, 500, 302, 401][n % 5]).to(&app);
        }
    });
    assert_eq!(told, [""; 0]);
}

#[test]
fn there_is_a_last_warning() {
    let rig = Rig::with_endpoint(Metrics::builder());
    let request = rig.start(call("POST /a"));
    let told = warnings_during(|| (0..1_000).for_each(|n| request.set_label(&format!("n{n}"), "")));
    assert_eq!(told.len(), 64);
}

/// Sets a label that the builder does not have, twice.
fn make_a_mistake() {
    let handler = async |request: RequestMetrics| request.set_label("colour", "red");
    let (_metrics, app) = build(Metrics::builder(), Router::new().route("/", get(handler)));
    for _ in 0..2 {
        call("GET /").to(&app);
    }
}

#[test]
fn a_warning_reaches_an_app_that_has_only_a_logger() {
    let warnings = warnings_during(make_a_mistake);
    assert!(matches!(&warnings[..], [only] if only.contains("colour")), "{warnings:?}");
}

#[test]
fn a_warning_is_one_tracing_event_and_is_not_logged_as_well() {
    in_own_process(|| {
        let mut output = Arc::new(tempfile::tempfile().unwrap());
        let subscriber = tracing_subscriber::fmt().without_time().with_writer(Arc::clone(&output));
        tracing::subscriber::set_global_default(subscriber.finish()).unwrap();

        assert_eq!(warnings_during(make_a_mistake), [""; 0]);
        let mut events = String::new();
        output.rewind().unwrap();
        output.read_to_string(&mut events).unwrap();
        assert!(events.starts_with(" WARN tower_meter: ") && events.contains("colour"), "{events}");
        assert_eq!(events.lines().count(), 1, "{events}");
    });
}
