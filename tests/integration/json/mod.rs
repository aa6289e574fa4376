//! Labels from a field of the JSON request body.

#![cfg(all(feature = "axum", feature = "json"))]

mod differential;

use std::io;

use crate::support::*;
use axum::{
    Router,
    body::{Body, Bytes},
    extract::Request,
    routing::post,
};
use futures_util::{FutureExt, stream};
use http_body_util::BodyExt;
use tower_http::limit::RequestBodyLimitLayer;
use tower_meter::{Metrics, MetricsBuilder, RequestMetrics, Source};

const DEFAULT: &str = "serving_default";

fn gateway() -> MetricsBuilder {
    let source = Source::json_field("signature_name").default_value(DEFAULT).on_routes(["/r0"]);
    Metrics::builder().label("signature", source)
}

fn in_pieces(json: &[u8], size: usize) -> Body {
    let pieces: Vec<_> =
        json.chunks(size).map(|piece| io::Result::Ok(Bytes::copy_from_slice(piece))).collect();
    Body::from_stream(stream::iter(pieces))
}

/// The body reaches the handler unchanged, and gives `expected` however it is cut.
#[track_caller]
fn check(builder: MetricsBuilder, json: impl AsRef<[u8]>, expected: &str) {
    let json = json.as_ref();
    let (metrics, app) = build(builder, routes(1));
    let smallest = 1 + json.len() / 10_000;
    for body in [
        Body::from(json.to_vec()),
        in_pieces(json, smallest),
        in_pieces(json, 7 * smallest),
        in_pieces(json, 5_000),
    ] {
        assert_eq!(call("POST /r0").body(body).to(&app).body(), json);
    }
    let start = String::from_utf8_lossy(&json[..json.len().min(80)]);
    assert_eq!(Scrape::of(&metrics).values(REQUESTS, "signature"), [expected], "{start}");
}

#[test]
fn the_field_is_found_wherever_and_however_it_is_written() {
    let tensor = "[1.5,-2e3],".repeat(2_000);
    for json in [
        r#"{"signature_name":"é","instances":[1]}"#,
        r#"{"instances":[[NaN,Infinity,-Infinity]],"signature_name":"é"}"#,
        r#"{"inputs":{"signature_name":"nested"},"note":"\"signature_name\":\"x\"","signature_name":"é"}"#,
        r#"{"signature\u005fname":"\u00e9"}"#,
        "\u{feff}{\r\n\t\"signature_name\" : \"é\"\r\n}\r\n",
        r#"{"signature_name":"é", and then nonsense"#,
        &format!(r#"{{"instances":[{tensor}0],"signature_name":"é"}}"#),
    ] {
        check(gateway(), json, "é");
    }
}

#[test]
fn of_a_field_given_twice_the_last_counts() {
    let tensor = "1.5,".repeat(2_000);
    for (last, expected) in
        [(r#""b"}"#, "b"), ("null}", DEFAULT), ("7}", "_OTHER"), (r#""b"#, "_OTHER")]
    {
        let json = format!(r#"{{"signature_name":"a","x":[{tensor}0],"signature_name":{last}"#);
        check(gateway(), json, expected);
    }
}

#[test]
fn an_absent_or_empty_field_means_the_default() {
    for json in [
        "{}",
        r#"{"signature_name":""}"#,
        r#"{"signature_name":null}"#,
        r#"{"inputs":[{"signature_name":"nested"}]} "#,
    ] {
        check(gateway(), json, DEFAULT);
    }
    let no_default = Source::json_field("signature_name").on_routes(["/r0"]);
    check(Metrics::builder().label("signature", no_default), "{}", "");
}

#[test]
fn a_body_that_cannot_be_read_is_other_and_never_the_default() {
    for json in [
        &b""[..],
        b"hello",
        b"[]",
        b"{} {}",
        br#"{"instances":[1,2"#,
        br#"{"signature_name":"unfinished"#,
        br#"{"a":oops,"signature_name":"s"}"#,
        br#"{"signature_name":7}"#,
        br#"{"signature_name":["s"]}"#,
        b"{\"signature_name\":\"\xff\"}",
    ] {
        check(gateway(), json, "_OTHER");
    }
}

#[test]
fn a_value_of_any_depth_does_not_hide_the_field() {
    let core = r#"1,"]}\"[\\",{"signature_name":"nested"}"#;
    for (open, close) in [("[", "]"), (r#"{"]":"#, "}"), (r#"[0,{"a":"#, r#","b":[]},0]"#)] {
        for levels in [63, 64, 126, 127, 128, 129, 201, 10_000] {
            let value = format!("{}[{core}]{}", open.repeat(levels), close.repeat(levels));
            check(gateway(), format!(r#"{{"a":{value},"signature_name":"s"}}"#), "s");
            check(gateway(), format!(r#"{{"a":[{value},"signature_name":"s"}}"#), "_OTHER");
        }
    }
}

#[test]
fn the_field_must_end_within_the_size_limit() {
    let ending_at = |size: usize| {
        let tail = r#"","signature_name":"s""#;
        format!(
            r#"{{"b64":"{}{tail},"more":"{}"}}"#,
            "A".repeat(size - 8 - tail.len()),
            "A".repeat(100)
        )
    };
    // An image of 4.2 MB may come before the field.
    check(gateway(), ending_at(4_400_000), "s");
    check(gateway().max_json_bytes(64), ending_at(64), "s");
    check(gateway().max_json_bytes(64), ending_at(65), "_OTHER");
}

#[test]
fn only_chosen_routes_are_read_and_an_unread_body_is_other() {
    let app = Router::new().route("/r0", post(|| async {})).route("/r1", post(obedient));
    let (metrics, app) = build(gateway(), app);
    for line in ["POST /r0", "POST /r1"] {
        call(line).body(r#"{"signature_name":"s"}"#).to(&app);
    }
    Scrape::of(&metrics)
        .has(REQUESTS, "route=/r0 signature=_OTHER", 1)
        .has(REQUESTS, "route=/r1 signature=", 1)
        .has(OVERFLOW, "reason=unreadable", 1);
}

#[test]
fn several_labels_share_one_body_and_the_handler_wins() {
    let builder = gateway()
        .label("model", Source::json_field("model").on_routes(["/r0"]))
        .label("model", Source::header("model"));
    let (metrics, app) = build(builder, routes(1));
    let json = r#"{"model":"m","signature_name":"s"}"#;
    call("POST /r0").header("model", "h").body(json).to(&app);
    call("POST /r0").signature("mine").body(json).to(&app);
    call("POST /r0").header("model", "h").body("{}").to(&app);
    Scrape::of(&metrics)
        .has(REQUESTS, "model=m signature=s", 1)
        .has(REQUESTS, "model=m signature=mine", 1)
        .has(REQUESTS, "model=h signature=serving_default", 1);
}

#[test]
fn the_body_is_not_held_back() {
    let two_frames = async |handle: RequestMetrics, request: Request| {
        let mut body = request.into_body();
        for _ in 0..2 {
            body.frame().await.unwrap().unwrap();
        }
        handle.labels().iter().next().unwrap().value().to_owned()
    };
    let (metrics, app) =
        build(gateway().allow("signature", ["s"]), Router::new().route("/r0", post(two_frames)));
    let endless = scripted(&[
        Act::Send(r#"{"signature_"#),
        Act::Send(r#"name":"s","instances":["#),
        Act::Hang,
    ]);
    assert_eq!(call("POST /r0").body(endless).send(&app).now_or_never().unwrap().body(), "s");
    Scrape::of(&metrics).has(REQUESTS, "signature=s", 1);
}

#[test]
fn a_body_limit_still_answers_413() {
    let (metrics, app) = build(gateway(), Router::new().route("/r0", post(|_: Bytes| async {})));
    let app = app.layer(RequestBodyLimitLayer::new(4));
    assert_eq!(call("POST /r0").body(in_pieces(b"{\"a\":1}", 1)).to(&app).status(), 413);
    Scrape::of(&metrics).has(REQUESTS, "status=413 signature=_OTHER", 1);
}

#[test]
fn a_json_source_needs_its_routes() {
    let error = Metrics::builder().label("model", Source::json_field("model")).build().unwrap_err();
    assert!(error.to_string().contains("on_routes"), "{error}");
}

#[test]
fn what_backends_read_before_the_field_does_not_hide_it() {
    let huge = format!(r#""seed":{}"#, "9".repeat(5_000));
    for before in [
        &br#""messages":[{"content":"cut \ud83d"}]"#[..],
        br#""prompt":"\ude00\ud83d\n""#,
        br#""\ud83d":{"\udead":1}"#,
        b"\"caf\xe9\":\"caf\xe9\"",
        br#""instances":[Inf,-Inf,-NaN],"limit":Inf"#,
        huge.as_bytes(),
    ] {
        check(gateway(), [b"{", before, br#","signature_name":"s"}"#].concat(), "s");
        check(gateway(), [b"{", before, b"}"].concat(), DEFAULT);
    }
}

#[test]
fn a_field_that_is_not_unicode_does_not_hide_another() {
    let builder = gateway().label("model", Source::json_field("model").on_routes(["/r0"]));
    let (metrics, app) = build(builder, routes(1));
    call("POST /r0").body(r#"{"model":"\ud83d","signature_name":"s"}"#).to(&app);
    Scrape::of(&metrics).has(REQUESTS, "model=_OTHER signature=s", 1);
}
