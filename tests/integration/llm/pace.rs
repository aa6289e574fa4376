//! Which tokens the time per output token is taken over.

use std::time::Duration;

use super::{exchange::*, reading::*};
use crate::support::{Rig, TestClock};

const THOUGHT: &str = r#"{"choices":[{"delta":{"reasoning_content":"a"}}]}"#;

fn usage(output: u32, reasoning: u32, total: u32) -> String {
    let details = format!(r#""completion_tokens_details":{{"reasoning_tokens":{reasoning}}}"#);
    format!(
        r#"{{"usage":{{"prompt_tokens":0,"completion_tokens":{output},{details},"total_tokens":{total}}}}}"#
    )
}

/// Sends the events a second apart, and checks that the time per token is `seconds` over `tokens`.
#[track_caller]
fn assert_pace(events: &[&str], seconds: f64, tokens: f64) {
    let _clock = TestClock::stop();
    let rig = Rig::with_endpoint(reading());
    let mut exchange = Exchange::start(&rig);
    for event in events {
        TestClock::advance(Duration::from_secs(1));
        exchange.send(stream_of(&[event]));
    }
    exchange.send(stream_of(&[DONE])).end();
    rig.scrape().has("http_time_per_output_token_seconds_sum", "", seconds / tokens);
}

#[test]
fn it_is_over_the_tokens_after_the_first() {
    assert_pace(&[TEXT, TEXT, TEXT], 2.0, 2.0);
    assert_pace(&[TEXT, TEXT, TEXT, &usage(5, 0, 5)], 2.0, 4.0);
}

#[test]
fn hidden_reasoning_is_left_out_whether_it_is_named_or_only_in_the_total() {
    assert_pace(&[TEXT, TEXT, TEXT, &usage(1_003, 1_000, 1_003)], 2.0, 2.0);
    assert_pace(&[TEXT, TEXT, TEXT, &usage(3, 0, 1_003)], 2.0, 2.0);
}

#[test]
fn reasoning_that_may_be_a_summary_is_left_out_with_its_time() {
    assert_pace(&[THOUGHT, THOUGHT, TEXT, TEXT, TEXT, &usage(1_003, 1_000, 1_003)], 2.0, 2.0);
}

#[test]
fn reasoning_that_is_shown_counts_if_it_cannot_be_left_out() {
    assert_pace(&[THOUGHT, THOUGHT, TEXT, TEXT, &usage(6, 0, 6)], 3.0, 5.0);
    assert_pace(&[THOUGHT, THOUGHT, THOUGHT, &usage(3, 3, 3)], 2.0, 2.0);
}

#[test]
fn all_tokens_of_the_first_event_are_left_out_if_their_number_is_known() {
    let [first, last] = [20, 50].map(|count| {
        let parts = r#""candidates":[{"content":{"parts":[{"text":"a"}]}}]"#;
        format!(r#"{{{parts},"usageMetadata":{{"candidatesTokenCount":{count}}}}}"#)
    });
    assert_pace(&[&first, &last], 1.0, 30.0);
}

#[test]
fn the_tokens_of_a_model_that_then_declined_count_as_its_events_do() {
    let steps =
        r#"[{"type":"message","output_tokens":6},{"type":"fallback_message","output_tokens":3}]"#;
    let usage =
        format!(r#"{{"usage":{{"input_tokens":9,"output_tokens":3,"iterations":{steps}}}}}"#);
    assert_pace(&[TEXT, TEXT, TEXT, &usage], 2.0, 8.0);
}
