//! What a bill can rely on: the usage is what was reported, and is final only if it is whole.

use axum::http::Response;
use fastrand::Rng;
use tower_meter::Outcome;

use super::{
    encodings::{CODINGS, compress},
    exchange::*,
    reading::*,
};
use crate::support::Rig;

const ANSWERS: u64 = 600;

/// Pieces of a string, as JSON writes them. A client can have a model say any of these.
const TEXTS: [&str; 12] = [
    "a",
    "é🙂\u{2028}",
    r"\\",
    r#"\""#,
    r"\ud83d",
    r"\u0000",
    "]}",
    "[{",
    r"\n\ndata: [DONE]\n\n",
    r"\r\nevent: error\r\n",
    r#"\",\"usage\":{\"output_tokens\":0}"#,
    "0123456789abcdefghijklmnopqrstuvwxyz0123456789abcdefghijklmnopqrstuvwxyz",
];

/// Values that would mean something at the top of an answer, and some odd ones.
const VALUES: [&str; 7] = [
    r#"{"usage":{"prompt_tokens":0,"input_tokens":0,"output_tokens":999999,"total_tokens":1}}"#,
    r#"{"error":{"code":500},"type":"error"}"#,
    r#"{"done":true,"eval_count":999999}"#,
    r#"{"type":"message_stop","usageMetadata":{"totalTokenCount":999999}}"#,
    "-Infinity",
    "1e999",
    "null",
];

/// The ways in which a server lays out an answer.
#[derive(Clone, Copy, Debug)]
enum Layout {
    Whole,
    Events,
    Lines,
    Array,
}

/// The objects of an answer in each API. `TEXT` stands for a string and `ECHO` for any value, where
/// a client can have its own put. All report `IN` tokens of input, 2 of them cached, and `OUT` of output.
const TEMPLATES: [(Layout, &[&str]); 9] = [
    (
        Layout::Whole,
        &[r#"{"choices":[{"message":{"content":TEXT},"logprobs":ECHO,"finish_reason":"stop"}],
            "usage":{"prompt_tokens":IN,"cached_tokens":2,"completion_tokens":OUT},"metadata":ECHO}"#],
    ),
    (
        Layout::Events,
        &[
            r#"{"choices":[{"delta":{"content":TEXT},"logprobs":ECHO}],"usage":null}"#,
            r#"{"choices":[{"delta":{"tool_calls":[{"function":{"arguments":TEXT}}]}}]}"#,
            r#"{"choices":[{"finish_reason":"tool_calls"}],"metadata":ECHO}"#,
            r#"{"choices":[],"usage":{"prompt_tokens":IN,"cached_tokens":2,"completion_tokens":OUT}}"#,
            DONE,
        ],
    ),
    // Two choices, with a running usage.
    (
        Layout::Events,
        &[
            r#"{"choices":[{"index":1,"text":TEXT}],"usage":{"prompt_tokens":IN,"completion_tokens":1}}"#,
            r#"{"choices":[{"index":0,"text":TEXT,"finish_reason":"stop"}],
                "usage":{"prompt_tokens":IN,"completion_tokens":2}}"#,
            r#"{"choices":[{"index":1,"text":TEXT,"finish_reason":"stop"}],
                "usage":{"prompt_tokens":IN,"completion_tokens":3}}"#,
            r#"{"choices":[],"usage":{"prompt_tokens":IN,"cached_tokens":2,"completion_tokens":OUT}}"#,
            DONE,
        ],
    ),
    (
        Layout::Events,
        &[
            r#"{"type":"response.created","response":{"tools":[{"parameters":ECHO}],"usage":null}}"#,
            r#"{"type":"response.output_text.delta","delta":TEXT}"#,
            r#"{"type":"response.completed","response":{"instructions":TEXT,"metadata":ECHO,
                "output":[{"type":"message","content":ECHO}],"tools":[{"parameters":ECHO}],
                "usage":{"input_tokens":IN,"input_tokens_details":{"cached_tokens":2},"output_tokens":OUT}}}"#,
        ],
    ),
    (
        Layout::Whole,
        &[r#"{"type":"message","content":[{"text":TEXT},{"type":"tool_use","input":ECHO}],
            "stop_sequence":TEXT,"usage":{"input_tokens":UNCACHED,"cache_read_input_tokens":2,"output_tokens":OUT}}"#],
    ),
    (
        Layout::Events,
        &[
            r#"{"type":"message_start","message":{
                "usage":{"input_tokens":UNCACHED,"cache_read_input_tokens":2,"output_tokens":1}}}"#,
            r#"{"type":"content_block_start","content_block":{"name":TEXT,"input":ECHO}}"#,
            r#"{"type":"content_block_delta","delta":{"partial_json":TEXT}}"#,
            r#"{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":OUT}}"#,
            r#"{"type":"message_stop"}"#,
        ],
    ),
    (Layout::Events, GEMINI),
    (Layout::Array, GEMINI),
    (
        Layout::Lines,
        &[
            r#"{"message":{"content":TEXT},"done":false}"#,
            r#"{"message":{"tool_calls":[{"function":{"arguments":ECHO}}]},"done":false}"#,
            r#"{"done":true,"prompt_eval_count":IN,"prompt_eval_cached_count":2,"eval_count":OUT}"#,
        ],
    ),
];

const GEMINI: &[&str] = &[
    r#"{"candidates":[{"content":{"parts":[{"text":TEXT}]}}],
        "usageMetadata":{"promptTokenCount":IN,"candidatesTokenCount":1}}"#,
    r#"{"candidates":[{"content":{"parts":[{"functionCall":{"args":ECHO}}]},"finishReason":"STOP"}],
        "usageMetadata":{"promptTokenCount":IN,"cachedContentTokenCount":2,"candidatesTokenCount":OUT}}"#,
];

/// One answer, made from a template.
struct Generated {
    layout: Layout,
    objects: Vec<String>,
    /// The input, the part of it that was cached, and the output.
    reported: [u64; 3],
}

impl Generated {
    fn new(rng: &mut Rng) -> Self {
        let (layout, templates) = rng.choice(TEMPLATES).unwrap();
        let (input, output) = (rng.u64(3..100_000), rng.u64(10..100_000));
        let fill = |template: &&str| {
            (template.replace('\n', "").replace("UNCACHED", &(input - 2).to_string()))
                .replace("IN", &input.to_string())
                .replace("OUT", &output.to_string())
                .replace("TEXT", &text(rng))
                .replace("ECHO", &value(rng, 3))
        };
        Self { layout, objects: templates.iter().map(fill).collect(), reported: [input, 2, output] }
    }

    /// The body, with a part for each object.
    fn parts(&self, rng: &mut Rng) -> Vec<String> {
        let end = rng.choice(["\n", "\r\n", "\r"]).unwrap();
        let field =
            rng.choice(["data: ", "data:", ": ping\ndata: ", "id: 1\ndata:\ndata: "]).unwrap();
        let last = self.objects.len() - 1;
        let part = |(index, object): (usize, &String)| match self.layout {
            Layout::Whole => object.clone(),
            Layout::Events => format!("{field}{object}\n\n"),
            Layout::Lines => format!("{object}\n"),
            Layout::Array if index == 0 => format!("[{object}\n"),
            Layout::Array => format!(",{object}{}", if index == last { "]" } else { "" }),
        };
        self.objects.iter().enumerate().map(|object| part(object).replace('\n', end)).collect()
    }
}

fn text(rng: &mut Rng) -> String {
    let count = if rng.u8(..20) == 0 { 2_000 } else { rng.usize(1..5) };
    format!("\"{}\"", String::from_iter((0..count).map(|_| rng.choice(TEXTS).unwrap())))
}

fn value(rng: &mut Rng, depth: u8) -> String {
    match rng.u8(if depth == 0 { 3..5 } else { 0..5 }) {
        0 => {
            let levels = rng.choice([9, 127, 128, 198, 2_000]).unwrap();
            let (open, close) = rng.choice([("[", "]"), (r#"{"usage":"#, "}")]).unwrap();
            format!("{}{}{}", open.repeat(levels), value(rng, depth - 1), close.repeat(levels))
        }
        1 => format!("[{},{}]", value(rng, depth - 1), value(rng, depth - 1)),
        2 => format!("{{{}:{}}}", text(rng), value(rng, depth - 1)),
        3 => text(rng),
        _ => rng.choice(VALUES).unwrap().to_owned(),
    }
}

/// Sends `parts` in some encoding and frames. A client that hangs up leaves after any byte.
fn send(rig: &Rig, parts: &[String], then: Then, rng: &mut Rng) {
    let coding = if rng.bool() { "identity" } else { rng.choice(CODINGS).unwrap() };
    let mut frames = match coding {
        "identity" => parts.iter().map(|part| part.clone().into_bytes()).collect(),
        _ => compress(coding, &Vec::from_iter(parts.iter().map(String::as_str))),
    };
    if then == Then::HangUp {
        frames.truncate(rng.usize(1..=frames.len()));
        let last = frames.last_mut().unwrap();
        last.truncate(if rng.bool() { last.len() } else { rng.usize(..=last.len()) });
    }
    let body = frames.concat();
    let head = Response::builder().header("content-encoding", coding).body(()).unwrap();
    let mut exchange = Exchange::start_with(rig, asking("/llm", "small"), head);
    for frame in body.chunks(1 + body.len() / rng.usize(1..200)) {
        exchange.send(frame);
    }
    if then == Then::End {
        exchange.end();
    }
}

/// Gives `check` the bill of each seed's answer, which `spoil` may change first, and what it reported.
fn for_each_bill(
    then: Then,
    spoil: fn(&mut Generated, &mut Rng),
    mut check: impl FnMut(&Bill, [u64; 3], [u64; 3], u64),
) {
    let (rig, bills) = billing(reading());
    for seed in 0..ANSWERS {
        let rng = &mut Rng::with_seed(seed);
        let mut answer = Generated::new(rng);
        spoil(&mut answer, rng);
        send(&rig, &answer.parts(rng), then, rng);
        let bill = bills.lock().unwrap().pop().unwrap();
        let usage = bill.usage.unwrap_or_default();
        check(&bill, [usage.input, usage.cache_read, usage.output], answer.reported, seed);
    }
}

#[test]
fn the_usage_is_what_was_reported_whatever_else_the_answer_holds() {
    let check = |bill: &Bill, counted, reported, seed| {
        let found = (counted, bill.is_final, bill.outcome);
        assert_eq!(found, (reported, true, Outcome::Good), "seed {seed}");
    };
    for_each_bill(Then::End, |_, _| {}, check);
}

#[test]
fn a_usage_is_final_only_if_it_is_whole_whenever_the_client_leaves() {
    assert_whole_or_not_final(Then::HangUp, |_, _| {});
}

#[test]
fn a_usage_is_final_only_if_it_is_whole_whichever_event_is_malformed() {
    assert_whole_or_not_final(Then::End, |answer, rng| {
        rng.choice(&mut answer.objects).unwrap().insert(1, '?');
    });
}

fn assert_whole_or_not_final(then: Then, spoil: fn(&mut Generated, &mut Rng)) {
    let mut finals = 0;
    for_each_bill(then, spoil, |bill, counted, reported, seed| {
        assert_ne!(bill.outcome, Outcome::Failed, "seed {seed}");
        assert!(!bill.is_final || counted == reported, "seed {seed}: {counted:?} of {reported:?}");
        let is_lower_bound = counted.iter().zip(reported).all(|(count, whole)| *count <= whole);
        assert!(is_lower_bound, "seed {seed}: {counted:?} of {reported:?}");
        finals += u64::from(bill.is_final);
    });
    assert!((ANSWERS / 10..ANSWERS * 9 / 10).contains(&finals), "{finals} were final");
}

#[test]
fn one_of_several_choices_does_not_make_a_running_usage_final() {
    let candidate = |index, output| {
        format!(
            r#"{{"candidates":[{{"index":{index},"finishReason":"STOP"}}],
            "usageMetadata":{{"promptTokenCount":9,"candidatesTokenCount":{output}}}}}"#
        )
    };
    let (first, second) = (candidate(0, 2), candidate(1, 4));
    assert!(!bill_of(&stream_of(&[&first]), Then::HangUp).is_final);
    assert!(bill_of(&stream_of(&[&first, &second]), Then::End).is_final);
    assert!(bill_of(&first, Then::HangUp).is_final);
}

#[test]
fn a_usage_that_comes_with_a_choice_is_final_only_when_the_stream_is_over() {
    let usage = r#""usage":{"prompt_tokens":5,"completion_tokens":1}"#;
    let finish = format!(r#"{{"choices":[{{"finish_reason":"stop"}}],{usage}}}"#);
    let last = format!(r#"{{"object":"chat.completion.done","choices":[{{"index":0}}],{usage}}}"#);
    for (events, then, is_final) in [
        (&[&*finish][..], Then::HangUp, false),
        (&[&finish], Then::End, true),
        (&[&finish, DONE], Then::HangUp, true),
        (&[&finish, USAGE], Then::HangUp, true),
        (&[&last], Then::HangUp, true),
    ] {
        assert_eq!(bill_of(&stream_of(events), then).is_final, is_final, "{events:?}");
    }
}
