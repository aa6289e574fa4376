//! Answers that go wrong after a 200.

use super::reading::*;

#[test]
fn an_error_is_rejected_if_the_provider_blames_the_client_and_otherwise_failed() {
    for (error, outcome) in [
        (r#"{"error":{"message":"a"}}"#, "failed"),
        (r#"{"error":"a"}"#, "failed"),
        (r#"{"type":"error","message":"a"}"#, "failed"),
        (r#"{"type":"error","error":{"type":"overloaded_error"}}"#, "failed"),
        (r#"{"error":{"type":"invalid_request_error","code":503}}"#, "failed"),
        (r#"{"error":{"code":"1234"}}"#, "failed"),
        (r#"{"error":{"type":"invalid_request_error"}}"#, "rejected"),
        (r#"{"error":{"code":"invalid_encrypted_content"}}"#, "rejected"),
        (r#"{"error":{"code":"unsupported_file"}}"#, "rejected"),
        (r#"{"error":{"code":"cyber_policy"}}"#, "rejected"),
        (r#"{"error":{"code":"content_policy_violation"}}"#, "rejected"),
        (r#"{"error":{"code":400}}"#, "rejected"),
        (r#"{"error":{"code":"429"}}"#, "rejected"),
        (r#"{"error":{"status_code":400}}"#, "rejected"),
        (r#"{"error":{"status":"INVALID_ARGUMENT"}}"#, "rejected"),
        (r#"{"type":"error","code":"context_length_exceeded"}"#, "rejected"),
        (r#"{"object":"error","type":"BadRequestError"}"#, "rejected"),
        (r#"{"choices":[{"error":{"code":403}}]}"#, "rejected"),
    ] {
        let expected = format!("output=1 events=1 {outcome} no_usage");
        assert_events(&[TEXT, error], &expected);
        assert_hang_up(&[TEXT, error, DONE], &expected);
        assert_body(error, outcome);
    }
}

#[test]
fn an_error_may_be_an_events_name_or_a_field_of_its_own() {
    assert_body("event: error\ndata: overloaded\n\n", "failed");
    assert_body("event: error\ndata: {\"code\":400}\n\n", "rejected");
    assert_body("error: out of memory\n\ndata: [DONE]\n\n", "failed");
    assert_body("error: {\"code\":400}", "rejected");
}

#[test]
fn an_empty_error_is_none() {
    for nothing in ["null", "false", "{}", r#""""#] {
        let chunk = format!(r#"{{"choices":[],"error":{nothing}}}"#);
        assert_events(&[&chunk, USAGE, DONE], "input=9 output=4");
    }
}

#[test]
fn a_stream_that_just_stops_or_only_keeps_alive_has_failed() {
    assert_events(&[TEXT, TEXT], "output=2 events=2 failed no_usage");
    assert_events(&[TEXT, USAGE], "input=9 output=4 events=1 failed");
    for body in ["", "\n\n \n", ": ping\n\n", "data:\n\n", "data: {\"type\":\"ping\"}\n\n"] {
        assert_body(body, "failed");
    }
}

#[test]
fn the_usage_counts_after_an_error_too() {
    assert_events(&[TEXT, r#"{"error":"a"}"#, USAGE, DONE], "input=9 output=4 events=1 failed");
}
