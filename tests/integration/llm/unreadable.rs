//! The syntax of a body, and answers that cannot be read.

use fastrand::Rng;

use super::{answers::*, encodings::compress, reading::*};

#[test]
fn every_part_of_the_event_syntax_is_understood() {
    let body = "\u{feff}data:{\"choices\":\n: comment\nid: 1\ndata\ndata: [{\"text\":\"a\"}]}\n\n\n\
        : data: [DONE]\n\nretry: 5\ndatabase: {\n\ndata:\n\nevent: ping\ndata: 12:00\n\n\
        event: error\nevent: errors\n\ndata:[DONE]";
    assert_body(body, "output=1 events=1 no_usage");
    assert_body(&format!("\u{feff}\n\n {USAGE}\n"), "input=9 output=4");
}

#[test]
fn a_malformed_event_spoils_no_other() {
    let cut = r#"{"choices":[{"text":"a","logprobs":[[{"a":"#;
    assert_events(&[cut, TEXT, "words", TEXT, USAGE, DONE], "input=9 output=4 events=2 malformed");
    assert_body(&format!("data: {TEXT}\n\ndata: {cut}"), "output=1 events=1 failed malformed");
    assert_events(&["one", "two"], "malformed");
}

#[test]
fn a_malformed_line_spoils_no_other() {
    let text = r#"{"response":"a","done":false}"#;
    let last = r#"{"done":true,"prompt_eval_count":9,"eval_count":4}"#;
    for bad in ["words", r#"{"response":"#, r#"{"response":"a"#, r#"{"a":[[oops]]}"#] {
        let body = format!("{text}\n{bad}\n{text}\n{last}\n");
        assert_body(&body, "input=9 output=4 events=2 malformed");
        assert!(bill_of(&body, Then::End).is_final);
    }
}

#[test]
fn a_stream_has_not_failed_if_a_malformed_event_may_have_been_its_last() {
    let bad = r#"{"type":oops}"#;
    let line = r#"{"response":"a","done":false}"#;
    for body in [stream_of(&[TEXT, bad]), format!("{line}\n{bad}\n"), format!("[{TEXT},{bad}]")] {
        assert_body(&body, "output=1 events=1 malformed");
    }
    assert_body(&format!("[{TEXT},7,{TEXT}]"), "output=1 events=1 other_shape");
    assert_events(&[TEXT, bad, TEXT], "output=2 events=2 failed malformed");
}

#[test]
fn a_usage_of_an_unknown_shape_is_never_final() {
    for (usage, expected) in [
        (r#"{"total_input_tokens":7,"total_output_tokens":200,"total_tokens":1000}"#, ""),
        (r#"{"total_tokens":9}"#, ""),
        (r#"{"in":9,"out":4}"#, ""),
        (r#"{"prompt_tokens":9,"out":4}"#, "input=9 "),
        (r#"{"in":9,"completion_tokens":4,"total_tokens":13}"#, "output=4 "),
        (r#"{"prompt_tokens":"9","completion_tokens":4}"#, "output=4 "),
        (r#"{"prompt_tokens":9,"completion_tokens":4,"cached_tokens":-1}"#, "input=9 output=4 "),
    ] {
        let chat = format!(r#"{{"choices":[],"usage":{usage}}}"#);
        let unknown = format!(r#"{{"object":"interaction","usage":{usage}}}"#);
        for body in [stream_of(&[&chat, DONE]), chat, unknown] {
            assert_body(&body, &format!("{expected}other_shape"));
            assert!(!bill_of(&body, Then::End).is_final, "{body}");
        }
    }
    let derived = r#"{"choices":[],"usage":{"prompt_tokens":9,"out":4,"total_tokens":13}}"#;
    assert_body(derived, "input=9 output=4");
}

#[test]
fn a_whole_answer_may_be_cut_short_or_run_on() {
    assert_body(&USAGE[..USAGE.len() - 1], "malformed");
    assert_body(&format!("{USAGE}\n{USAGE}\n"), "input=9 output=4 malformed");
}

#[test]
fn an_answer_of_another_shape_has_not_failed() {
    for body in [
        "<html>\n\n</html>",
        "OK",
        "[[0.5]]",
        "[]",
        r#"[{"score":0.5}]"#,
        r#"{"predictions":[2.5],"status":"completed"}"#,
        "data: {\"delta\":\"a\"}\n\n",
        "data: {\"token\":{\"text\":\"a\"}}\n\ndata: [DONE]\n\n",
    ] {
        assert_body(body, "other_shape");
    }
}

#[test]
fn a_count_that_is_no_count_is_left_out() {
    for count in ["-1", "1.5", "1e10", "NaN", "true", "\"4\"", "[4]"] {
        let body = format!(r#"{{"usage":{{"prompt_tokens":9,"completion_tokens":{count}}}}}"#);
        assert_body(&body, "input=9 other_shape");
    }
}

#[test]
fn a_damaged_answer_gives_the_same_in_any_frames() {
    const DAMAGE: &[u8] = b"\"\\{}[],:x\n\r\0\xff";
    let answers = APIS.map(|api| [api.whole().to_string(), api.events().all()]).concat();
    for seed in 0..300 {
        let mut rng = Rng::with_seed(seed);
        let coding = rng.choice(["identity", "identity", "zstd"]).unwrap();
        let answer = &answers[rng.usize(..answers.len())];
        let mut body = match coding {
            "identity" => answer.clone().into_bytes(),
            _ => compress(coding, &[answer]).concat(),
        };
        let at = rng.usize(9..body.len() - 3);
        match rng.u8(..4) {
            0 => body.truncate(at),
            _ => body[at] = DAMAGE[rng.usize(..DAMAGE.len())],
        }
        let in_frames = describe(coding, body.chunks(rng.usize(1..40)), Then::End);
        assert_eq!(in_frames, describe(coding, [&body[..]], Then::End), "seed {seed}");
    }
}
