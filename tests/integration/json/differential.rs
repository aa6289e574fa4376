//! JSON sources against jiter, on generated and damaged bodies that are cut anywhere.

use std::io;

use axum::body::{Body, Bytes};
use fastrand::Rng;
use futures_util::stream;
use jiter::{Jiter, JiterError, Peek};
use tower_meter::{Metrics, Source};

use crate::support::*;

const BODIES: u64 = 800;
const MAX_VALUE_BYTES: usize = 8;

/// Each label, its field, and whether it takes a boolean or number too.
const LABELS: [(&str, &str, bool); 3] =
    [("text", "model", false), ("scalar", "model", true), ("escaped", "é🙂", true)];

const KEYS: &str = r"model model mod\u0065l é🙂 \u00e9\ud83d\uDE42 mode models a \ud83d";
const FRAGMENTS: &str = r#"a a é 你 🙂 \" \\ \/ \b \f \n \r \t \u00E9 \ud83d\ude42 \ud83d \ude42 ]},:
    0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789abcdefghijklmn"#;
const SCALARS: &str = "true false null 0 -0 7 -12 1.10 0.5e3 1E+9 0e-0 12345678901234567890 \
    -0.12345678901234567 1e0123456789 NaN -NaN Inf -Inf Infinity -Infinity";
const DAMAGE: &[u8] = b"\"\\{}[],:.-+eE019/ufx \n\x0c\0\x1f\x7f\x80\xc3\xef\xff";

/// A label's value, which is empty if there is none, or the reason that it is folded.
type Expected = Result<String, &'static str>;

#[test]
fn a_json_source_agrees_with_jiter_however_the_body_is_cut() {
    let mut all = Vec::new();
    for seed in 0..BODIES {
        let rng = &mut Rng::with_seed(seed);
        let body = body(rng);
        let max_bytes = if rng.u8(..3) == 0 { rng.usize(1..=body.len()) } else { body.len() };
        let scrape = scrape_after(in_random_pieces(&body, rng), max_bytes);
        let seen = &body[..max_bytes];
        for (label, field, scalars) in LABELS {
            let expected = reference(seen, field, scalars);
            let found = found(&scrape, label);
            let wanted = expected.as_deref().map_err(|reason| *reason);
            assert_eq!(found, wanted, "seed {seed}, {label}: {}", seen.escape_ascii());
            all.push(expected.map(|value| value.is_empty()));
        }
    }
    for kind in [Ok(true), Ok(false), Err("invalid"), Err("too_long"), Err("unreadable")] {
        let count = all.iter().filter(|outcome| **outcome == kind).count();
        assert!(count > 10, "only {count} values were {kind:?}");
    }
}

fn scrape_after(body: Body, max_json_bytes: usize) -> Scrape {
    let mut builder = Metrics::builder()
        .buckets([1.0])
        .max_value_bytes(MAX_VALUE_BYTES)
        .max_json_bytes(max_json_bytes);
    for (label, field, scalars) in LABELS {
        let source = if scalars { Source::json_scalar(field) } else { Source::json_field(field) };
        builder = builder.label(label, source.on_routes(["/r0"]));
    }
    let (metrics, app) = build(builder, routes(1));
    call("POST /r0").body(body).to(&app);
    Scrape::of(&metrics)
}

fn found<'a>(scrape: &'a Scrape, label: &str) -> Result<&'a str, &'a str> {
    if let Some((fold, _)) = scrape.select(OVERFLOW, "").find(|(fold, _)| fold["label"] == label) {
        return Err(&fold["reason"]);
    }
    let (labels, _) = scrape.select(REQUESTS, "").next().unwrap();
    Ok(labels.get(label).map_or("", String::as_str))
}

fn in_random_pieces(mut body: &[u8], rng: &mut Rng) -> Body {
    let longest = [2, 40, 1_000][rng.usize(..3)];
    let mut pieces = Vec::new();
    while !body.is_empty() {
        let piece = body.split_off(..rng.usize(..=longest).min(body.len())).unwrap();
        pieces.push(io::Result::Ok(Bytes::copy_from_slice(piece)));
    }
    Body::from_stream(stream::iter(pieces))
}

/// The last value of `field` that comes before the body ends or turns malformed.
fn reference(body: &[u8], field: &str, scalars: bool) -> Expected {
    let written = String::from_utf8_lossy(body);
    let written = written.strip_prefix('\u{feff}').unwrap_or(&written).as_bytes();
    let strict = respell(written);
    let mut json = Jiter::new(&strict).with_allow_inf_nan();
    let mut last = None;
    let mut read = || -> Result<(), JiterError> {
        let mut key = json.next_object()?.map(str::to_owned);
        while let Some(name) = key {
            if name == field {
                last = Some(Err("unreadable"));
                last = Some(next_value(&mut json, written, scalars)?);
            } else {
                json.next_skip()?;
            }
            key = json.next_key()?.map(str::to_owned);
        }
        json.finish()
    };
    let error = read().err();
    // jiter shows a key only with its colon, and the layer knows it by its closing quote.
    if error.as_ref().is_some_and(|error| ends_in_key(&strict[..error.index], field)) {
        return Err("unreadable");
    }
    last.unwrap_or(if error.is_none() { Ok(String::new()) } else { Err("unreadable") })
}

/// Whether `json` is the start of an object that lacks only a colon to give `field` a value.
fn ends_in_key(json: &[u8], field: &str) -> bool {
    let whole = [json, b":0}"].concat();
    let mut json = Jiter::new(&whole).with_allow_inf_nan();
    let mut read = || -> Result<bool, JiterError> {
        let mut is_field = json.next_object()? == Some(field);
        loop {
            json.next_skip()?;
            match json.next_key()? {
                Some(key) => is_field = key == field,
                None => return json.finish().map(|()| is_field),
            }
        }
    };
    read().unwrap_or(false)
}

fn next_value(json: &mut Jiter<'_>, written: &[u8], scalars: bool) -> Result<Expected, JiterError> {
    let peek = json.peek()?;
    if peek == Peek::String {
        return json.known_str().map(label);
    }
    let start = json.current_index();
    json.known_skip(peek)?;
    let (value, rest) = written[start..].split_at(json.current_index() - start);
    Ok(match peek {
        Peek::Null => Ok(String::new()),
        _ if !scalars || peek == Peek::Array || peek == Peek::Object => Err("invalid"),
        _ if value.last().unwrap().is_ascii_digit() && !starts_with_delimiter(rest) => {
            Err("unreadable")
        }
        _ => label(str::from_utf8(value).unwrap()),
    })
}

fn label(text: &str) -> Expected {
    if text.contains(char::REPLACEMENT_CHARACTER) {
        Err("unreadable")
    } else if text.len() > MAX_VALUE_BYTES {
        Err("too_long")
    } else if text.contains(char::is_control) {
        Err("invalid")
    } else {
        Ok(text.to_owned())
    }
}

/// Swaps what only jiter refuses for something of the same length and kind that it accepts.
fn respell(json: &[u8]) -> Vec<u8> {
    let unit = |bytes: &[u8]| {
        let digits = bytes.strip_prefix(br"\u")?.get(..4)?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let (mut strict, mut in_string) = (Vec::new(), false);
    while let rest @ [first, ..] = &json[strict.len()..] {
        strict.extend_from_slice(match (in_string, rest) {
            (true, [b'\\', _, ..]) => match (unit(rest), rest.get(6..).and_then(unit)) {
                (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => &rest[..12],
                (Some(0xd800..0xe000), _) => br"\ufffd",
                _ => &rest[..2],
            },
            (false, [b'-', b'N', b'a', b'N', ..]) => b"true",
            (false, [b'-', b'I', b'n', b'f', after @ ..]) if starts_with_delimiter(after) => {
                b"true"
            }
            (false, [b'I', b'n', b'f', after @ ..]) if starts_with_delimiter(after) => b"NaN",
            _ => &rest[..1],
        });
        in_string ^= *first == b'"';
    }
    strict
}

fn starts_with_delimiter(bytes: &[u8]) -> bool {
    bytes.first().is_some_and(|byte| b" \t\r\n,]}".contains(byte))
}

fn body(rng: &mut Rng) -> Vec<u8> {
    let mark = if rng.u8(..8) == 0 { "\u{feff}" } else { "" };
    let mut body = format!("{mark}{}{}{}", space(rng), object(rng, 3), space(rng)).into_bytes();
    for _ in 0..rng.usize(..3) {
        let (at, byte) = (rng.usize(..body.len()), DAMAGE[rng.usize(..DAMAGE.len())]);
        match rng.u8(..8) {
            0 => body.push(byte),
            1 | 2 if body.len() > 1 => _ = body.remove(at),
            3 | 4 => body.insert(at, byte),
            _ => body[at] = byte,
        }
    }
    body
}

fn object(rng: &mut Rng, depth: u8) -> String {
    let members = several(rng, ",", |rng| {
        format!("{}\"{}\"{}:{}", space(rng), pick(rng, KEYS), space(rng), value(rng, depth))
    });
    format!("{{{members}{}}}", space(rng))
}

fn value(rng: &mut Rng, depth: u8) -> String {
    let value = match rng.u8(..100) {
        0 => {
            // Past 128 levels the layer lets flaws pass that jiter finds.
            let levels = rng.usize(50..=60);
            let (open, close) = if rng.bool() { ("[", "]") } else { (r#"{"a":"#, "}") };
            format!("{}{}{}", open.repeat(levels), value(rng, 1), close.repeat(levels))
        }
        1..15 if depth > 0 => object(rng, depth - 1),
        15..35 if depth > 0 => format!("[{}]", several(rng, ",", |rng| value(rng, depth - 1))),
        35..65 => format!("\"{}\"", several(rng, "", |rng| pick(rng, FRAGMENTS))),
        _ => pick(rng, SCALARS),
    };
    format!("{}{value}{}", space(rng), space(rng))
}

fn several(rng: &mut Rng, separator: &str, item: impl Fn(&mut Rng) -> String) -> String {
    (0..rng.usize(..5)).map(|_| item(rng)).collect::<Vec<_>>().join(separator)
}

fn pick(rng: &mut Rng, words: &str) -> String {
    rng.choice(words.split_whitespace().collect::<Vec<_>>()).unwrap().to_owned()
}

fn space(rng: &mut Rng) -> &'static str {
    ["", "", "", "", " ", "\r\n\t "][rng.usize(..6)]
}
