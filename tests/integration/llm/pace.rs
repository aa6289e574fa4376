//! Which tokens the time per output token is taken over.

use super::{exchange::*, reading::*};
use crate::support::Rig;

const THOUGHT: &str = r#"{"choices":[{"delta":{"reasoning_content":"a"}}]}"#;

fn usage(output: u32, reasoning: u32, total: u32) -> String {
    let details = format!(r#""completion_tokens_details":{{"reasoning_tokens":{reasoning}}}"#);
    format!(r#"{{"usage":{{"completion_tokens":{output},{details},"total_tokens":{total}}}}}"#)
}

/// Checks that the time per token is that of the gaps between token events from the one at index
/// `first_gap` on, divided by `tokens`. The layer's own sum of the gaps spares the test a clock.
#[track_caller]
fn assert_pace(events: &[&str], first_gap: f64, tokens: f64) {
    let rig = Rig::with_endpoint(reading());
    let (mut exchange, mut untimed) = (Exchange::start(&rig), 0.0);
    for event in events {
        exchange.send(stream_of(&[event]));
        let scrape = rig.scrape();
        if scrape.sum("http_time_between_tokens_seconds_count", "") == first_gap {
            untimed = scrape.sum("http_time_between_tokens_seconds_sum", "");
        }
    }
    exchange.send(stream_of(&[DONE])).end();
    let scrape = rig.scrape();
    let span = scrape.sum("http_time_between_tokens_seconds_sum", "") - untimed;
    let each = scrape.sum("http_time_per_output_token_seconds_sum", "");
    assert!(span > 0.0 && (tokens * each - span).abs() < 1e-6, "{} tokens", span / each);
}

#[test]
fn it_is_over_the_tokens_after_the_first() {
    assert_pace(&[TEXT, TEXT, TEXT], 0.0, 2.0);
    assert_pace(&[TEXT, TEXT, TEXT, &usage(5, 0, 5)], 0.0, 4.0);
}

#[test]
fn hidden_reasoning_is_left_out_whether_it_is_named_or_only_in_the_total() {
    assert_pace(&[TEXT, TEXT, TEXT, &usage(1_003, 1_000, 1_003)], 0.0, 2.0);
    assert_pace(&[TEXT, TEXT, TEXT, &usage(3, 0, 1_003)], 0.0, 2.0);
}

#[test]
fn reasoning_that_may_be_a_summary_is_left_out_with_its_time() {
    assert_pace(&[THOUGHT, THOUGHT, TEXT, TEXT, TEXT, &usage(1_003, 1_000, 1_003)], 2.0, 2.0);
}

#[test]
fn reasoning_that_is_shown_counts_if_it_cannot_be_left_out() {
    assert_pace(&[THOUGHT, THOUGHT, TEXT, TEXT, &usage(6, 0, 6)], 0.0, 5.0);
    assert_pace(&[THOUGHT, THOUGHT, THOUGHT, &usage(3, 3, 3)], 0.0, 2.0);
}

#[test]
fn all_tokens_of_the_first_event_are_left_out_if_their_number_is_known() {
    let [first, last] = [20, 50].map(|count| {
        let parts = r#""candidates":[{"content":{"parts":[{"text":"a"}]}}]"#;
        format!(r#"{{{parts},"usageMetadata":{{"candidatesTokenCount":{count}}}}}"#)
    });
    assert_pace(&[&first, &last], 0.0, 30.0);
}
