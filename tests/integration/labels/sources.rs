//! Dynamic labels from the request and the response, and on the app's own metrics.

#![cfg(all(feature = "axum", feature = "templates"))]

use crate::support::*;
use axum::{
    Router,
    extract::Request,
    http::StatusCode,
    routing::{any, get},
};
use tower_meter::{
    Metrics, RequestMetrics, Source,
    metrics::{LabelSet, counter, with_local_recorder},
};

#[test]
fn a_header_gives_the_value_or_the_default() {
    let source = Source::header("X-Tenant").default_value("anonymous");
    let (metrics, app) = build(Metrics::builder().label("tenant", source), routes(1));
    call("GET /r0").status(401).to(&app);
    for value in [&b""[..], b"acme", "müller".as_bytes(), b"\xff", b"a\tb", &[b'x'; 129]] {
        call("GET /r0").header("x-tenant", value).to(&app);
    }
    let scrape = Scrape::of(&metrics);
    assert_eq!(scrape.values(REQUESTS, "tenant"), ["_OTHER", "acme", "anonymous", "müller"]);
    scrape.has(REQUESTS, "tenant=anonymous", 2).has(OVERFLOW, "reason=invalid", 2).has(
        OVERFLOW,
        "reason=too_long",
        1,
    );
}

#[test]
fn a_path_parameter_comes_decoded_from_either_kind_of_template() {
    let builder = Metrics::builder()
        .route_templates(["/v1/{model}:predict"])
        .label("model", Source::path_param("model"));
    let nested =
        Router::new().route("/{model}", get(obedient)).route("/files/{*model}", get(obedient));
    let (metrics, app) = build(builder, routes(1).nest("/v2", nested).fallback(obedient));
    for path in ["/v1/a%20b:predict", "/v2/org%2Fc", "/v2/files/d/e", "/v2/%ff", "/r0"] {
        call(&format!("GET {path}")).to(&app);
    }
    assert_eq!(
        Scrape::of(&metrics).values(REQUESTS, "model"),
        ["", "_OTHER", "a b", "d/e", "org/c"]
    );
}

#[test]
fn the_handler_wins_and_then_the_first_source_with_a_value() {
    let builder = Metrics::builder()
        .label("signature", Source::header("first").on_routes(["/r0"]))
        .label("signature", Source::callback(|request| request.uri.query().map(Into::into)));
    let (metrics, app) = build(builder, routes(2));
    call("GET /r0?q").header("first", "h").signature("handler").to(&app);
    call("GET /r0?q").header("first", "h").signature("").to(&app);
    call("GET /r0?q").header("first", "h").to(&app);
    call("GET /r0?q").to(&app);
    call("GET /r1?q").header("first", "h").to(&app);
    let scrape = Scrape::of(&metrics);
    assert_eq!(scrape.values(REQUESTS, "signature"), ["", "h", "handler", "q"]);
    scrape.has(REQUESTS, "signature=q", 2);
}

fn shown(labels: &LabelSet) -> String {
    labels
        .iter()
        .map(|label| format!("{}={}", label.key(), label.value()))
        .collect::<Vec<_>>()
        .join(" ")
}

/// Answers with the labels that it would put on a metric of its own.
async fn labelled(request: Request) -> (StatusCode, String) {
    let handle = RequestMetrics::from_extensions(request.extensions());
    let (status, _) = obedient(request).await;
    handle.set_label("unknown", "ignored");
    (status, shown(&handle.labels()))
}

#[test]
fn the_apps_metrics_have_the_same_labels_in_and_out_of_requests() {
    let builder = Metrics::builder()
        .default_label("zone", "a")
        .label("model", Source::header("model"))
        .exclude_route("/quiet");
    let (metrics, app) =
        build(builder, Router::new().route("/", any(labelled)).route("/quiet", any(labelled)));
    let at_load = metrics.labels(&[("model", "m")]).unwrap();
    assert_eq!(shown(&at_load), "signature= model=m zone=a");
    for line in ["GET /", "GET /quiet"] {
        assert_eq!(call(line).header("model", "m").to(&app).body(), &shown(&at_load));
    }
    with_local_recorder(&metrics.recorder(), || {
        counter!("loads", &at_load, "disk" => "ssd").increment(1)
    });
    Scrape::of(&metrics).has("loads", "model=m zone=a disk=ssd", 1);

    let new = || call("GET /").header("model", "m").signature("new").to(&app).into_body();
    assert_eq!([new(), new()], ["signature=_OTHER model=m zone=a", "signature=new model=m zone=a"]);
}

#[test]
fn no_client_can_multiply_the_apps_label_sets() {
    let builder = Metrics::builder().max_label_sets(100).label("model", Source::header("model"));
    let (_, app) = build(builder, Router::new().route("/", any(labelled)));
    let ask = |model, signature, status| {
        call("GET /")
            .header("model", format!("m{model}"))
            .signature(format!("s{signature}"))
            .status(status)
            .to(&app)
            .into_body()
    };
    (0..20).for_each(|n| drop(ask(n, n, 200)));
    let seen: std::collections::BTreeSet<_> =
        (0..2_500).map(|n| ask(n / 50, n % 50, 400)).collect();
    assert!((100..=121).contains(&seen.len()), "{}", seen.len());
    assert_eq!(ask(19, 19, 200), "signature=s19 model=m19");
}

#[test]
fn labels_outside_requests_are_bounded_too() {
    let builder = Metrics::builder()
        .max_undeclared_values(2)
        .label("model", Source::handler())
        .strict("signature")
        .allow("model", ["vip"]);
    let metrics = builder.build().unwrap();
    let model =
        |name| shown(&metrics.labels(&[("model", name)]).unwrap()).replace("signature= model=", "");
    assert_eq!(
        ["a", "a\n", "a", "b", "c", "vip", "b"].map(model),
        ["a", "_OTHER", "a", "b", "_OTHER", "vip", "b"]
    );
    assert_eq!(shown(&metrics.labels(&[("signature", "x")]).unwrap()), "signature=_OTHER model=");
}

#[test]
fn a_query_parameter_comes_decoded_and_the_first_counts() {
    let cases = [
        ("", "none"),
        ("?", "none"),
        ("?model", "none"),
        ("?model=&model=b", "none"),
        ("?Model=a&models=a&x=model=a", "none"),
        ("?x=1&model=a&model=b", "a"),
        ("?m%6Fdel=a+b%20c%2Bd%26", "a b c+d&"),
        ("?model=m%C3%BCller", "müller"),
        ("?model=100%", "100%"),
        ("?model=%ff", "_OTHER"),
        ("?model=a%0Ab", "_OTHER"),
    ];
    for (query, value) in cases {
        let source = Source::query_param("model").default_value("none");
        let (metrics, app) = build(Metrics::builder().label("model", source), routes(1));
        call(&format!("GET /r0{query}")).to(&app);
        assert_eq!(Scrape::of(&metrics).values(REQUESTS, "model"), [value], "{query}");
    }
}

#[test]
fn a_response_header_gives_the_value_on_its_routes_and_is_still_sent() {
    let source =
        Source::response_header("X-Cache").default_value("miss").on_routes(["/hit", "/r0"]);
    let hit = get(async || [("x-cache", "hit")]);
    let app = routes(1).route("/hit", hit.clone()).route("/elsewhere", hit);
    let (metrics, app) = build(Metrics::builder().label("cache", source), app);
    assert_eq!(call("GET /hit").to(&app).headers()["x-cache"], "hit");
    call("GET /elsewhere").to(&app);
    call("GET /r0").header("x-cache", "forged").to(&app);
    Scrape::of(&metrics)
        .has(REQUESTS, "route=/hit cache=hit", 1)
        .has(REQUESTS, "route=/elsewhere cache=", 1)
        .has(REQUESTS, "route=/r0 cache=miss", 1);
}

#[test]
fn an_error_type_from_the_response_needs_trust_and_stays_bounded() {
    let source =
        Source::response_callback(|response| response.extensions.get::<String>().map(Into::into));
    let builder = Metrics::builder().label("error", source).max_undeclared_values(2);
    for (builder, expected) in [
        (builder.clone(), &["", "_OTHER"][..]),
        (builder.trusted("error"), &["", "_OTHER", "oom", "timeout"]),
    ] {
        for rig in Rig::both(builder) {
            for error in ["oom", "timeout", "one too many"] {
                let response = (StatusCode::CONFLICT, axum::Extension(error.to_owned()));
                rig.start(call("GET /a")).respond(response).end();
            }
            drop(rig.start(call("GET /a")));
            assert_eq!(rig.scrape().values(REQUESTS, "error"), expected);
        }
    }
}

#[test]
fn a_response_callback_that_panics_is_counted_as_a_panic() {
    let source = Source::response_callback(|_| quiet_panic());
    let (metrics, app) = build(Metrics::builder().label("error", source), routes(1));
    let request = std::panic::AssertUnwindSafe(|| call("GET /r0").to(&app));
    assert!(std::panic::catch_unwind(request).is_err());
    Scrape::of(&metrics).has(INCOMPLETE, "reason=panic status=500", 1).has(IN_FLIGHT, "", 0);
}

#[cfg(feature = "json")]
#[test]
fn a_json_scalar_is_taken_as_written_and_a_json_field_only_if_a_string() {
    let cases = [
        ("true", "true", "_OTHER"),
        ("false ", "false", "_OTHER"),
        ("-1.50e3", "-1.50e3", "_OTHER"),
        (r#""\u0061""#, "a", "a"),
        ("null", "none", "none"),
        (r#""""#, "none", "none"),
        ("[true]", "_OTHER", "_OTHER"),
        ("{}", "_OTHER", "_OTHER"),
        ("tru", "_OTHER", "_OTHER"),
        (&"1".repeat(129), "_OTHER", "_OTHER"),
    ];
    let configured = |source: Source| source.on_routes(["/r0"]).default_value("none");
    let builder = Metrics::builder()
        .label("scalar", configured(Source::json_scalar("stream")))
        .label("field", configured(Source::json_field("stream")));
    for (json, scalar, field) in cases {
        let (metrics, app) = build(builder.clone(), routes(1));
        let body = format!(r#"{{"x":[Inf,"\ud800",{{"stream":0}}],"stream":{json}}}"#);
        let bytes = Vec::from_iter(body.bytes().map(|byte| std::io::Result::Ok(vec![byte])));
        call("POST /r0")
            .body(axum::body::Body::from_stream(futures_util::stream::iter(bytes)))
            .to(&app);
        call("POST /r0").body(body).to(&app);
        Scrape::of(&metrics).has(REQUESTS, &format!("scalar={scalar} field={field}"), 2);
    }
}

#[cfg(feature = "json")]
#[test]
fn the_order_of_the_sources_decides_and_not_the_order_in_which_they_speak() {
    let mut sources = [
        ("query", Source::query_param("v")),
        ("body", Source::json_scalar("v").on_routes(["/a"])),
        ("header", Source::response_header("v")),
        (
            "callback",
            Source::response_callback(|head| head.extensions.get::<&str>().map(|v| (*v).into())),
        ),
    ];
    for turn in 0..8 {
        if turn == 4 {
            sources.reverse()
        } else {
            sources.rotate_left(1)
        }
        let add = |builder: tower_meter::MetricsBuilder, (_, source): &(_, Source)| {
            builder.label("v", source.clone())
        };
        let names = sources.each_ref().map(|(name, _)| *name);
        // Each request has an empty value for one more of the first sources.
        for rig in Rig::both(sources.iter().fold(Metrics::builder(), add)) {
            let send = |silent: usize, handler: Option<&str>| {
                let value = |name| if names[..silent].contains(&name) { "" } else { name };
                let body = format!(r#"{{"v":"{}"}}"#, value("body"));
                let mut request =
                    rig.start(call(&format!("POST /a?v={}", value("query"))).body(body));
                handler.inspect(|value| request.set_label("v", value));
                request.read();
                request
                    .respond(([("v", value("header"))], axum::Extension(value("callback"))))
                    .end();
            };
            for (silent, winner) in names.into_iter().chain([""]).enumerate() {
                send(silent, None);
                rig.scrape().has(REQUESTS, &format!("v={winner}"), 1);
            }
            send(0, Some("handler"));
            rig.scrape().has(REQUESTS, "v=handler", 1);
        }
    }
}

#[test]
fn a_source_behind_a_default_value_is_refused() {
    let builder = Metrics::builder()
        .label("v", Source::response_header("v").default_value("default"))
        .label("v", Source::query_param("v"));
    assert!(refusal(builder).contains("would never be read"));
}

#[test]
fn a_bad_source_is_named_with_its_cause() {
    let cases = [
        (Source::query_param(""), "not a query parameter's name"),
        (Source::query_param("?model"), "without `?` or `=`"),
        (Source::query_param("model="), "without `?` or `=`"),
        (Source::response_header("x y"), r#""x y" is not a valid header name"#),
        (Source::response_callback(|_| None).on_routes([""; 0]), "given no route"),
        #[cfg(feature = "json")]
        (Source::json_scalar("stream"), r#"hold "stream" with `on_routes`"#),
    ];
    for (source, cause) in cases {
        let message = refusal(Metrics::builder().label("tenant", source));
        assert!(message.contains("tenant") && message.contains(cause), "{message}");
    }
}

#[tokio::test]
async fn the_host_is_there_over_both_protocols() {
    let (metrics, app) = build(Metrics::builder().label("host", Source::header("Host")), routes(1));
    let address = serve(app).await;
    for protocol in PROTOCOLS {
        Client::connect(address, protocol).await.send(call("GET /r0").0).await.unwrap();
    }
    settled(&metrics, 2).await.has(REQUESTS, &format!("host={address}"), 2);
}
