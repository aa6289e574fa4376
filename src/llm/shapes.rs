//! What the reader finds in each form of answer that servers send.

use bytes::Buf;
use http::{HeaderMap, HeaderValue, header::CONTENT_ENCODING};

use super::{
    AnswerReader,
    Finding::{self, Complete, Failed, InputTokens, OutputTokens, Token},
    Unreadable,
};

const MALFORMED: Finding = Finding::Unreadable(Unreadable::Malformed);
const OTHER_SHAPE: Finding = Finding::Unreadable(Unreadable::OtherShape);
const TEXT: &str = r#"{"choices":[{"delta":{"content":"a"}}]}"#;

/// The findings before the body's end, and with it.
fn read(headers: &HeaderMap, body: &str, piece_len: usize) -> [Vec<Finding>; 2] {
    let (mut reader, mut found) = (AnswerReader::new(headers), Vec::new());
    for piece in body.as_bytes().chunks(piece_len) {
        reader.read(&crate::piece::Piece::of(&piece), &mut |finding| found.push(finding));
    }
    let before_end = found.clone();
    reader.finish(&mut |finding| found.push(finding));
    [before_end, found]
}

#[track_caller]
fn assert_body(body: &str, expected: &[Finding]) {
    for line_end in ["\n", "\r", "\r\n"] {
        for piece_len in [1, 2, 7, usize::MAX] {
            let body = body.replace('\n', line_end);
            let [_, found] = read(&HeaderMap::new(), &body, piece_len);
            assert_eq!(found, expected, "{body:?} in pieces of {piece_len}");
        }
    }
}

#[track_caller]
fn assert_events(data: &[&str], expected: &[Finding]) {
    assert_body(&data.iter().map(|data| format!("data: {data}\n\n")).collect::<String>(), expected);
}

#[test]
fn a_chat_delta_is_a_token_if_it_holds_text_reasoning_or_a_tool_call() {
    let chunk = |delta| format!(r#"{{"choices":[{{"delta":{delta}}}],"usage":null,"error":null}}"#);
    for delta in [
        r#"{"role":"assistant","content":" "}"#,
        r#"{"content":"\ud83d"}"#,
        r#"{"content":null,"reasoning_content":"a"}"#,
        r#"{"reasoning":"a","content":""}"#,
        r#"{"refusal":"a"}"#,
        r#"{"audio":{"transcript":"a"}}"#,
        r#"{"tool_calls":[{"index":0,"function":{"name":"f","arguments":""}}]}"#,
        r#"{"tool_calls":[{"index":0},{"index":1,"function":{"arguments":"{"}}]}"#,
        r#"{"function_call":{"arguments":"{"}}"#,
        r#"{"content":[{"type":"thinking","thinking":[{"type":"text","text":"a"}]}]}"#,
    ] {
        assert_events(&[&chunk(delta)], &[Token]);
    }
    for delta in [
        "{}",
        "null",
        r#"{"role":"assistant","content":"","refusal":null}"#,
        r#"{"content":null,"tool_calls":[],"function_call":null}"#,
        r#"{"tool_calls":[{"id":"1","type":"function","function":{"arguments":""}}]}"#,
        r#"{},"logprobs":{"content":[{"token":"a"}]},"finish_reason":"stop""#,
    ] {
        assert_events(&[&chunk(delta)], &[]);
    }
}

#[test]
fn an_event_with_several_choices_is_one_token() {
    assert_events(&[r#"{"choices":[{"text":""},{"text":"a"},{"text":"b"}]}"#], &[Token]);
}

#[test]
fn usage_may_come_last_or_with_every_chunk() {
    let last = r#"{"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":4}}"#;
    assert_events(&[TEXT, last, "[DONE]"], &[Token, InputTokens(9), OutputTokens(4), Complete]);

    let [first, second] = [1, 3].map(|n| {
        format!(r#"{{"usage":{{"prompt_tokens":9,"completion_tokens":{n}}},"choices":[{{"text":"a"}}]}}"#)
    });
    let expected = [Token, InputTokens(9), OutputTokens(1), Token, OutputTokens(3)];
    assert_events(&[&first, &second], &expected);
}

#[test]
fn only_the_deltas_of_a_response_are_tokens() {
    let events = [
        r#"{"type":"response.created","response":{"error":null,"usage":null}}"#,
        r#"{"type":"response.output_item.added","item":{"type":"function_call","name":"f"}}"#,
        r#"{"type":"response.reasoning_summary_text.delta","delta":"a"}"#,
        r#"{"delta":"a","type":"response.output_text.delta"}"#,
        r#"{"type":"response.function_call_arguments.delta","delta":"{"}"#,
        r#"{"type":"response.output_text.delta","delta":""}"#,
        r#"{"type":"response.audio.delta","delta":"AAAA"}"#,
        r#"{"type":"response.shell_call_output_content.delta","delta":{"stdout":"a"}}"#,
        r#"{"type":"response.mcp_call.failed"}"#,
        r#"{"type":"response.output_text.done","text":"a"}"#,
        r#"{"type":"keepalive"}"#,
    ];
    assert_events(&events, &[Token; 3]);
}

#[test]
fn a_response_ends_in_one_of_three_ways() {
    let usage =
        r#"{"input_tokens":9,"input_tokens_details":{"cached_tokens":8},"output_tokens":4}"#;
    for (end, finding) in [("completed", Complete), ("incomplete", Complete), ("failed", Failed)] {
        let event = format!(r#"{{"type":"response.{end}","response":{{"usage":{usage}}}}}"#);
        assert_events(&[&event], &[InputTokens(9), OutputTokens(4), finding]);
    }
}

#[test]
fn a_message_adds_its_cache_to_the_input_and_gives_running_totals() {
    let events = [
        concat!(
            r#"{"type":"message_start","message":{"content":[],"usage":{"input_tokens":1,"#,
            r#""cache_read_input_tokens":20,"cache_creation_input_tokens":300,"output_tokens":1}}}"#
        ),
        r#"{"type":"content_block_start","content_block":{"type":"tool_use","name":"f"}}"#,
        r#"{"type":"ping"}"#,
        r#"{"type":"content_block_delta","delta":{"type":"thinking_delta","thinking":"a"}}"#,
        r#"{"type":"content_block_delta","delta":{"type":"signature_delta","signature":"a"}}"#,
        r#"{"type":"content_block_delta","delta":{"type":"text_delta","text":"a"}}"#,
        r#"{"type":"content_block_delta","delta":{"type":"input_json_delta","partial_json":""}}"#,
        r#"{"type":"content_block_delta","delta":{"type":"input_json_delta","partial_json":"{"}}"#,
        r#"{"type":"message_delta","delta":{"stop_sequence":"a"},"usage":{"output_tokens":5}}"#,
        concat!(
            r#"{"type":"message_delta","usage":{"input_tokens":2,"cache_read_input_tokens":null,"#,
            r#""output_tokens":7}}"#
        ),
        r#"{"type":"message_stop"}"#,
        "[DONE]",
    ];
    let (start, end) = (InputTokens(321), InputTokens(322));
    let expected = [start, Token, Token, Token, OutputTokens(5), end, OutputTokens(7), Complete];
    assert_events(&events, &expected);
}

#[test]
fn a_whole_answer_gives_counts_and_no_token() {
    for body in [
        r#"{"choices":[{"text":"a"}],"usage":{"prompt_tokens":9,"completion_tokens":4}}"#,
        r#"{"object":"response","error":null,"usage":{"input_tokens":9,"output_tokens":4.0}}"#,
        r#"{"usage":{"input_tokens":1,"cache_read_input_tokens":8,"output_tokens":4}}"#,
        r#"{"usage":{"prompt_tokens":9,"cache_read_input_tokens":8,"completion_tokens":4}}"#,
    ] {
        assert_body(&format!("\u{feff}\n\n {body}\n"), &[InputTokens(9), OutputTokens(4)]);
    }
    assert_body(r#"{"data":[{"embedding":[0.5]}],"usage":{"prompt_tokens":9}}"#, &[InputTokens(9)]);
    assert_body(r#"{"object":"response","status":"queued","usage":null}"#, &[]);
    assert_body("", &[]);
}

#[test]
fn an_error_is_a_failure_in_each_of_its_forms() {
    for error in [
        r#"{"error":{"message":"a"}}"#,
        r#"{"error":"a"}"#,
        r#"{"type":"error","message":"a"}"#,
        r#"{"object":"error","message":"a"}"#,
        r#"{"choices":[{"finish_reason":"error"}]}"#,
    ] {
        assert_events(&[TEXT, error, error], &[Token, Failed]);
        assert_body(error, &[Failed]);
    }
    assert_body("event: error\ndata: overloaded\n\n", &[Failed]);
    for nothing in ["null", "false", "{}", r#""""#] {
        assert_events(&[&format!(r#"{{"choices":[],"error":{nothing}}}"#)], &[]);
    }
}

#[test]
fn every_part_of_the_event_syntax_is_understood() {
    let body = "\u{feff}data:{\"choices\":\n: comment\nid: 1\ndata\ndata: [{\"text\":\"a\"}]}\n\n\n\
        : data: [DONE]\n\nretry: 5\ndatabase: {\n\ndata:\n\nevent: ping\ndata: 12:00\n\n\
        event: error\nevent: errors\n\ndata:[DONE]";
    assert_body(body, &[Token, Complete]);
}

#[test]
fn an_event_is_reported_with_the_byte_that_ends_it() {
    for (body, expected) in [
        ("data: {\"type\":\"error\"}\n", &[][..]),
        ("data: {\"type\":\"error\"}\r\n\r", &[Failed]),
        ("{\"type\":\"error\"}", &[Failed]),
        ("data: {}\n\ndata: [DONE]\n\n", &[OTHER_SHAPE, Complete]),
    ] {
        assert_eq!(read(&HeaderMap::new(), body, 1)[0], expected, "{body:?}");
    }
}

#[test]
fn a_malformed_event_is_reported_once_and_spoils_no_other() {
    let cut = r#"{"choices":[{"text":"a","logprobs":[[{"a":"#;
    let skips = r#"{"other":[1],"choices":[{"text":"a"}]}"#;
    assert_events(&[cut, skips, "words", TEXT], &[MALFORMED, Token, Token]);
    assert_body(&format!("data: {TEXT}\n\ndata: {cut}"), &[Token, MALFORMED]);
    assert_body(cut, &[MALFORMED]);
    assert_body(&format!("{TEXT}\n{TEXT}\n"), &[MALFORMED]);
}

#[test]
fn an_answer_of_another_shape_is_reported() {
    for body in ["<html>\n\n</html>", "[[0.5]]", "{}", "data: {\"delta\":\"a\"}\n\n"] {
        assert_body(body, &[OTHER_SHAPE]);
    }
    for count in ["-1", "1.5", "1e10", "NaN", "true", "\"4\"", "[4]"] {
        let body = format!(r#"{{"usage":{{"prompt_tokens":9,"completion_tokens":{count}}}}}"#);
        assert_body(&body, &[InputTokens(9), OTHER_SHAPE]);
    }
}

#[test]
fn a_compressed_answer_is_not_read() {
    let compressed = Finding::Unreadable(Unreadable::Compressed);
    for (coding, expected) in [("gzip", compressed), ("br", compressed), ("Identity", Failed)] {
        let headers = HeaderMap::from_iter([(CONTENT_ENCODING, HeaderValue::from_static(coding))]);
        assert_eq!(read(&headers, r#"{"error":"a"}"#, 1)[0], [expected]);
    }
}

/// Shows one byte at a time, as a `Buf` may.
struct Secretive(&'static [u8]);

impl Buf for Secretive {
    fn remaining(&self) -> usize {
        self.0.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.0[..self.0.len().min(1)]
    }

    fn advance(&mut self, count: usize) {
        self.0.advance(count);
    }
}

#[test]
fn nothing_is_read_after_bytes_that_a_piece_hides() {
    let (mut reader, mut found) = (AnswerReader::new(&HeaderMap::new()), Vec::new());
    reader.read(&crate::piece::Piece::of(&Secretive(b": a comment")), &mut |finding| {
        found.push(finding)
    });
    reader.read(&crate::piece::Piece::of(&&b"\n\ndata: [DONE]\n\n"[..]), &mut |finding| {
        found.push(finding)
    });
    assert_eq!(found, [MALFORMED]);
}
