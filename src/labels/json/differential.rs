//! The scanner against jiter, on generated and damaged bodies that are cut anywhere.

use fastrand::Rng;
use jiter::{Jiter, JiterError, Peek};

use super::{FoldReason, Scanner};

const BODIES: u64 = 6_000;
const MAX_VALUE_BYTES: usize = 8;
const WANTED: [(&str, bool); 3] = [("model", false), ("model", true), ("é🙂", true)];

const KEYS: &str = r"model model mod\u0065l é🙂 \u00e9\ud83d\uDE42 mode models a \ud83d";
const FRAGMENTS: &str = r#"a a é 你 🙂 \" \\ \/ \b \f \n \r \t \u00E9 \ud83d\ude42 \ud83d \ude42 ]},:
    0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789abcdefghijklmn"#;
const SCALARS: &str = "true false null 0 -0 7 -12 1.10 0.5e3 1E+9 0e-0 12345678901234567890 \
    -0.12345678901234567 1e0123456789 NaN -NaN Inf -Inf Infinity -Infinity";
const DAMAGE: &[u8] = b"\"\\{}[],:.-+eE019/ufx \n\x0c\0\x1f\x7f\x80\xc3\xef\xff";

type FieldValue = Option<Result<String, FoldReason>>;

#[test]
fn the_scanner_agrees_with_jiter_after_every_piece() {
    let mut outcomes = Vec::new();
    for seed in 0..BODIES {
        let rng = &mut Rng::with_seed(seed);
        let body = body(rng);
        let max_bytes = if rng.u8(..8) == 0 { rng.usize(..=body.len()) } else { usize::MAX };
        let wanted = &WANTED[rng.usize(..2)..rng.usize(2..=3)];
        let mut scanner = Scanner::new(max_bytes, MAX_VALUE_BYTES);
        for &(name, scalars) in wanted {
            scanner.want(name.into(), scalars);
        }
        let longest_piece = [2, 40, 1_000][rng.usize(..3)];
        let mut fed = 0;
        while fed < body.len() {
            let end = body.len().min(fed + rng.usize(..=longest_piece));
            scanner.feed(&&body[fed..end]);
            fed = end;
            // Rereading a long body after each of many small pieces would be slow.
            if fed < body.len() && rng.usize(..40) > longest_piece {
                continue;
            }
            let seen = &body[..fed.min(max_bytes)];
            for (field, &(name, scalars)) in wanted.iter().enumerate() {
                let answer = scanner.value(field).map(|value| value.map(str::to_owned));
                let expected = reference(seen, name, scalars);
                assert_eq!(answer, expected, "seed {seed}, {name}: {}", seen.escape_ascii());
                outcomes.push(answer.map(|value| value.map(drop)));
            }
        }
    }
    let folds = [FoldReason::Invalid, FoldReason::TooLong, FoldReason::Unreadable]
        .map(|fold| Some(Err(fold)));
    for kind in folds.into_iter().chain([None, Some(Ok(()))]) {
        let count = outcomes.iter().filter(|outcome| **outcome == kind).count();
        assert!(count > 300, "only {count} answers were {kind:?}");
    }
}

fn reference(body: &[u8], name: &str, scalars: bool) -> FieldValue {
    let written = String::from_utf8_lossy(body);
    let written = written.strip_prefix('\u{feff}').unwrap_or(&written).as_bytes();
    let strict = respell(written);
    let find = |mut json: Jiter<'_>| -> Result<FieldValue, JiterError> {
        let mut key = json.next_object()?;
        while key.is_some_and(|key| key != name) {
            json.next_skip()?;
            key = json.next_key()?;
        }
        if key.is_none() {
            return json.finish().map(|()| None);
        }
        let peek = json.peek()?;
        if peek == Peek::String {
            return json.known_str().map(label);
        }
        let start = json.current_index();
        json.known_skip(peek)?;
        let (value, rest) = written[start..].split_at(json.current_index() - start);
        Ok(match peek {
            Peek::Null => None,
            _ if !scalars || peek == Peek::Array || peek == Peek::Object => {
                Some(Err(FoldReason::Invalid))
            }
            _ if value.last().unwrap().is_ascii_digit() && !starts_with_delimiter(rest) => {
                Some(Err(FoldReason::Unreadable))
            }
            _ => label(str::from_utf8(value).unwrap()),
        })
    };
    find(Jiter::new(&strict).with_allow_inf_nan()).unwrap_or(Some(Err(FoldReason::Unreadable)))
}

fn label(text: &str) -> FieldValue {
    match text.len() {
        0 => None,
        _ if text.contains(char::REPLACEMENT_CHARACTER) => Some(Err(FoldReason::Unreadable)),
        1..=MAX_VALUE_BYTES => Some(Ok(text.to_owned())),
        _ => Some(Err(FoldReason::TooLong)),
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
            let levels = rng.usize(197..=201);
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
