//! The reader against a whole parse with serde_json, on generated and damaged answers that are cut
//! anywhere.

use std::mem::discriminant;

use bytes::Buf;
use fastrand::Rng;
use http::HeaderMap;
use serde_json::{Value, json};

use super::{AnswerReader, Finding, Unreadable};

const ANSWERS: u64 = 2_500;

/// Generated text that looks like the syntax around it.
const TEXTS: [&str; 9] = [
    "",
    "a",
    "\n\ndata: [DONE]\n\n",
    "\r\revent: error\r\r",
    r#""}}],"usage":{"prompt_tokens":999},"error":{"a":1}}"#,
    "\\",
    "é你🙂\u{2028}\u{feff}",
    "error",
    "A sentence which is longer than any word that the reader keeps, so it is only checked.",
];
const TYPES: &str = "message_start content_block_delta content_block_delta message_delta \
    message_stop ping error response.created response.output_text.delta response.output_text.done \
    response.audio.delta response.completed response.incomplete response.failed";
const OUTPUT_KEYS: &str = "content text refusal audio transcript reasoning reasoning_content \
    thinking tool_calls function function_call name arguments partial_json";
const COUNTS: [&str; 6] = [
    "prompt_tokens",
    "input_tokens",
    "cache_read_input_tokens",
    "cache_creation_input_tokens",
    "completion_tokens",
    "output_tokens",
];
const DAMAGE: &[u8] = b"\"\\{}[],:x\n\r\0";

#[test]
fn the_reader_agrees_with_a_whole_parse_however_the_answer_is_cut() {
    let mut all = Vec::new();
    for seed in 0..ANSWERS {
        let rng = &mut Rng::with_seed(seed);
        let body = answer(rng);
        let expected = reference(&body);
        for longest_piece in [2, 40, 10_000] {
            let (mut reader, mut found) = (AnswerReader::new(&HeaderMap::new()), Vec::new());
            let mut rest = body.as_bytes();
            while !rest.is_empty() {
                let piece = rest.split_off(..rng.usize(..=longest_piece).min(rest.len())).unwrap();
                let (front, back) = piece.split_at(rng.usize(..=piece.len()));
                reader.read(&crate::piece::Piece::of(&front.chain(back)), &mut |finding| {
                    found.push(finding)
                });
            }
            reader.finish(&mut |finding| found.push(finding));
            assert_eq!(found, expected, "seed {seed}: {body:?}");
        }
        all.extend(expected);
    }
    use Finding::{Complete, Failed, InputTokens, OutputTokens, Token};
    for kind in [Token, InputTokens(0), OutputTokens(0), Complete, Failed] {
        let count = all.iter().filter(|found| discriminant(*found) == discriminant(&kind)).count();
        assert!(count > 100, "only {count} findings were {kind:?}");
    }
    for reason in [Unreadable::Malformed, Unreadable::OtherShape] {
        let count = all.iter().filter(|found| **found == Finding::Unreadable(reason)).count();
        assert!(count > 100, "only {count} answers were {reason:?}");
    }
}

fn reference(body: &str) -> Vec<Finding> {
    let body = body.trim_start_matches(|first: char| first.is_whitespace() || first == '\u{feff}');
    let mut parse = WholeParse::default();
    if body.starts_with('{') {
        let mut values = serde_json::Deserializer::from_str(body).into_iter::<Value>();
        if let Some(Ok(answer)) = values.next() {
            parse.object(&answer);
            parse.check_known();
        }
        if serde_json::from_str::<Value>(body).is_err() {
            parse.unreadable(Unreadable::Malformed);
        }
        return parse.found;
    }
    for event in body.replace("\r\n", "\n").replace('\r', "\n").split("\n\n") {
        let field =
            |name| event.lines().filter_map(move |line| line.trim_start().strip_prefix(name));
        let name = field("event:").next_back().unwrap_or("").trim_start();
        parse.event(name, field("data:").collect::<Vec<_>>().join("\n").trim_start());
    }
    parse.check_known();
    parse.found
}

#[derive(Default)]
struct WholeParse {
    found: Vec<Finding>,
    known: bool,
    counts: [Option<u64>; 6],
    totals: [u64; 2],
}

impl WholeParse {
    fn event(&mut self, name: &str, data: &str) {
        if name == "error" {
            self.known = true;
            self.once(Finding::Failed);
        } else if name == "ping" || data.is_empty() {
        } else if data.starts_with("[DONE]") {
            self.check_known();
            self.once(Finding::Complete);
        } else if let Ok(event @ Value::Object(_)) = serde_json::from_str(data) {
            let kind = event["type"].as_str().unwrap_or("");
            let is_delta = kind == "content_block_delta"
                || kind.starts_with("response.")
                    && kind.ends_with(".delta")
                    && kind != "response.audio.delta";
            if choices(&event).any(|it| has_output(&it["delta"]) || has_output(&it["text"]))
                || is_delta && has_output(&event["delta"])
            {
                self.found.push(Finding::Token);
            }
            self.object(&event);
            if ["message_stop", "response.completed", "response.incomplete"].contains(&kind) {
                self.once(Finding::Complete);
            }
        } else {
            self.unreadable(Unreadable::Malformed);
        }
    }

    fn object(&mut self, object: &Value) {
        let kind = object["type"].as_str().unwrap_or("");
        let usages = [object, &object["message"], &object["response"]].map(|it| &it["usage"]);
        let usage = usages.into_iter().find(|usage| usage.is_object()).unwrap_or(&Value::Null);
        let given = COUNTS.map(|name| usage[name].as_u64());
        self.counts = std::array::from_fn(|index| given[index].or(self.counts[index]));
        let input = self.counts[0].unwrap_or(self.counts[1..4].iter().flatten().sum());
        let output = given[4].or(given[5]).filter(|_| kind != "message_start").unwrap_or(0);
        let findings = [Finding::InputTokens(input), Finding::OutputTokens(output)];
        for ((total, count), finding) in self.totals.iter_mut().zip([input, output]).zip(findings) {
            if count > *total {
                *total = count;
                self.found.push(finding);
            }
        }
        if COUNTS.iter().any(|name| !usage[name].is_null() && !usage[name].is_u64()) {
            self.unreadable(Unreadable::OtherShape);
        }
        let failed = ["error", "response.failed"].contains(&kind)
            || object["error"].as_object().is_some_and(|error| !error.is_empty())
            || object["error"].as_str().is_some_and(|error| !error.is_empty());
        if failed {
            self.once(Finding::Failed);
        }
        self.known |= failed
            || object.get("choices").is_some()
            || given.iter().any(Option::is_some)
            || kind.starts_with("response.")
            || ["message_start", "content_block_delta", "message_stop"].contains(&kind);
    }

    fn check_known(&mut self) {
        if !self.known {
            self.unreadable(Unreadable::OtherShape);
        }
    }

    fn unreadable(&mut self, reason: Unreadable) {
        self.once(Finding::Unreadable(reason));
    }

    fn once(&mut self, finding: Finding) {
        if !self.found.iter().any(|found| discriminant(found) == discriminant(&finding)) {
            self.found.push(finding);
        }
    }
}

fn choices(event: &Value) -> impl Iterator<Item = &Value> {
    event["choices"].as_array().into_iter().flatten()
}

fn has_output(delta: &Value) -> bool {
    match delta {
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => items.iter().any(has_output),
        Value::Object(_) => OUTPUT_KEYS.split_whitespace().any(|key| has_output(&delta[key])),
        _ => false,
    }
}

fn answer(rng: &mut Rng) -> String {
    let mut body = ["", "", "\u{feff}", "\n"][rng.usize(..4)].to_owned();
    if rng.u8(..4) == 0 {
        body += &written(rng);
    } else {
        let line_ends = [&["\n"][..], &["\r"], &["\r\n"], &["\n", "\r", "\r\n"]][rng.usize(..4)];
        for line in (0..rng.usize(1..6)).flat_map(|_| event(rng)).collect::<Vec<_>>() {
            body += &line;
            body += line_ends[rng.usize(..line_ends.len())];
        }
    }
    let at = rng.usize(1..body.len().max(2));
    match rng.u8(..8) {
        _ if !body.is_char_boundary(at)
            || body[..at].trim_matches(['\u{feff}', '\n']).is_empty() => {}
        0 => body.truncate(at),
        1 => body.insert(at, DAMAGE[rng.usize(..DAMAGE.len())].into()),
        _ => {}
    }
    body
}

fn event(rng: &mut Rng) -> Vec<String> {
    let others = ["event: delta", "event:ping", "event: error", ": data: {", "id: 7", "data"];
    let mut lines = Vec::from_iter(others.get(rng.usize(..20)).map(|line| line.to_string()));
    let data = if rng.u8(..12) == 0 { "[DONE]".into() } else { written(rng) };
    let field = if rng.bool() { "data: " } else { "data:" };
    lines.extend(data.lines().map(|line| format!("{field}{line}")));
    lines.push(String::new());
    lines
}

/// An object as text, with its members in any order, on one line or several.
fn written(rng: &mut Rng) -> String {
    let mut members = vec![
        ("type", json!(pick(rng, TYPES))),
        ("delta", delta(rng, 1)),
        ("choices", several(rng, choice)),
        (
            "error",
            [json!(null), json!({}), json!(""), json!({ "code": 1 })][rng.usize(..4)].clone(),
        ),
        // The keys that have a meaning elsewhere have none here.
        ("metadata", json!({ "usage": usage(rng), "error": "a", "choices": [choice(rng)] })),
        match pick(rng, "usage message response") {
            "usage" => ("usage", usage(rng)),
            envelope => (envelope, json!({ "usage": usage(rng), "content": text(rng) })),
        },
    ];
    members.retain(|_| rng.bool());
    rng.shuffle(&mut members);
    let pretty = rng.u8(..4) == 0;
    let members = members.iter().map(|(key, value)| match pretty {
        true => format!("\n  \"{key}\" : {value:#}"),
        false => format!("\"{key}\":{value}"),
    });
    format!("{{{}}}", members.collect::<Vec<_>>().join(","))
}

fn choice(rng: &mut Rng) -> Value {
    json!({ "index": 0, pick(rng, "delta delta text message logprobs"): delta(rng, 2) })
}

fn delta(rng: &mut Rng, depth: u8) -> Value {
    match rng.u8(..6) {
        0 => Value::Null,
        1 if depth > 0 => several(rng, |rng| delta(rng, depth - 1)),
        2..5 if depth > 0 => {
            let other = pick(rng, "role id signature usage error");
            json!({ other: text(rng), pick(rng, OUTPUT_KEYS): delta(rng, depth - 1) })
        }
        _ => text(rng),
    }
}

fn usage(rng: &mut Rng) -> Value {
    let mut usage = json!({ "details": { "input_tokens": 999 } });
    for name in COUNTS {
        usage[name] = match rng.u8(..60) {
            0 => json!(-1),
            1..5 => Value::Null,
            5..25 => json!(rng.u16(..)),
            _ => continue,
        };
    }
    usage
}

fn text(rng: &mut Rng) -> Value {
    TEXTS[rng.usize(..TEXTS.len())].into()
}

fn several(rng: &mut Rng, item: impl Fn(&mut Rng) -> Value) -> Value {
    (0..rng.usize(..3)).map(|_| item(rng)).collect()
}

fn pick(rng: &mut Rng, words: &'static str) -> &'static str {
    rng.choice(words.split_whitespace().collect::<Vec<_>>()).unwrap()
}
