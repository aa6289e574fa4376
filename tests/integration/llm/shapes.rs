//! What is read from each API's answers.

use super::{exchange::*, reading::*};

mod chat {
    use super::*;

    #[test]
    fn a_delta_is_a_token_if_it_holds_text_reasoning_or_a_tool_call() {
        let chunk =
            |delta| format!(r#"{{"choices":[{{"delta":{delta}}}],"usage":null,"error":null}}"#);
        for delta in [
            r#"{"role":"assistant","content":" "}"#,
            r#"{"content":"\ud83d"}"#,
            r#"{"content":null,"reasoning_content":"a"}"#,
            r#"{"reasoning":"a","content":""}"#,
            r#"{"reasoning_details":[{"summary":"a"}]}"#,
            r#"{"refusal":"a"}"#,
            r#"{"audio":{"transcript":"a"}}"#,
            r#"{"tool_calls":[{"index":0,"function":{"name":"f","arguments":""}}]}"#,
            r#"{"tool_calls":[{"index":0},{"index":1,"function":{"arguments":"{"}}]}"#,
            r#"{"function_call":{"arguments":"{"}}"#,
            r#"{"content":[{"type":"thinking","thinking":[{"type":"text","text":"a"}]}]}"#,
        ] {
            assert_events(&[&chunk(delta), DONE], "output=1 events=1 no_usage");
        }
        for delta in [
            "{}",
            "null",
            r#"{"role":"assistant","content":"","refusal":null}"#,
            r#"{"content":null,"tool_calls":[],"function_call":null}"#,
            r#"{"tool_calls":[{"id":"1","type":"function","function":{"arguments":""}}]}"#,
            r#"{},"logprobs":{"content":[{"token":"a"}]}"#,
        ] {
            assert_events(&[&chunk(delta), DONE], "no_usage");
        }
    }

    #[test]
    fn an_event_with_several_choices_is_one_token() {
        let choices = r#"{"choices":[{"text":""},{"text":"a"},{"text":"b"}]}"#;
        assert_events(&[choices, DONE], "output=1 events=1 no_usage");
    }

    #[test]
    fn the_usage_stands_though_there_were_more_events() {
        let events = [&[TEXT; 12][..], &[USAGE, DONE]].concat();
        assert_events(&events, "input=9 output=4 events=12");
    }

    #[test]
    fn the_usage_may_be_in_a_providers_own_place_or_in_every_chunk() {
        let usage = r#""usage":{"prompt_tokens":9,"completion_tokens":4}"#;
        for last in [
            format!(r#"{{"choices":[],"x_groq":{{{usage}}}}}"#),
            format!(r#"{{"choices":[{{{usage}}}]}}"#),
        ] {
            assert_events(&[TEXT, &last, DONE], "input=9 output=4 events=1");
        }
        let running =
            r#"{"usage":{"prompt_tokens":9,"completion_tokens":2},"choices":[{"text":"a"}]}"#;
        assert_events(&[running, USAGE, DONE], "input=9 output=4 events=1");
        assert_hang_up(&[running], "input=9 output=2 events=1");
    }

    #[test]
    fn the_parts_of_the_usage_have_many_spellings() {
        for (more, expected) in [
            (r#""prompt_tokens_details":{"cached_tokens":8}"#, "input=9 cache_read=8 output=4"),
            (r#""prompt_cache_hit_tokens":8"#, "input=9 cache_read=8 output=4"),
            (r#""num_cached_tokens":8,"cached_tokens":0"#, "input=9 cache_read=8 output=4"),
            (r#""cache_read_input_tokens":8"#, "input=9 cache_read=8 output=4"),
            (
                r#""prompt_tokens_details":{"cache_write_tokens":7}"#,
                "input=9 cache_write=7 output=4",
            ),
            (
                r#""prompt_tokens_details":{"created_cache_tokens":7}"#,
                "input=9 cache_write=7 output=4",
            ),
            (
                r#""completion_tokens_details":{"reasoning_tokens":3}"#,
                "input=9 output=4 reasoning=3",
            ),
            // What the total has over the two parts.
            (r#""total_tokens":20"#, "input=9 output=11"),
            (
                r#""total_tokens":20,"completion_tokens_details":{"reasoning_tokens":7}"#,
                "input=9 output=11 reasoning=7",
            ),
            (
                r#""total_tokens":20,"prompt_tokens_details":{"audio_tokens":7}"#,
                "input=16 output=4",
            ),
            (r#""total_tokens":13,"prompt_tokens_details":{"audio_tokens":7}"#, "input=9 output=4"),
            (r#""total_tokens":0"#, "input=9 output=4"),
        ] {
            let usage = format!(r#"{{"prompt_tokens":9,"completion_tokens":4.0,{more}}}"#);
            assert_body(&format!(r#"{{"choices":[],"usage":{usage}}}"#), expected);
        }
    }

    #[test]
    fn a_finish_reason_ends_a_stream_that_has_no_last_event() {
        for (reason, expected) in [
            ("stop", "stop"),
            ("eos", "stop"),
            ("length", "length"),
            ("tool_calls", "tool_call"),
            ("content_filter", "filtered"),
            ("tired", "_OTHER"),
            ("abort", "_OTHER failed"),
            ("error", "_OTHER failed"),
            ("", "failed"),
        ] {
            let finish = format!(r#"{{"choices":[{{"finish_reason":"{reason}"}}]}}"#);
            assert_events(&[&finish, USAGE], &format!("input=9 output=4 {expected}"));
        }
    }

    #[test]
    fn of_several_finish_reasons_the_first_that_is_not_stop_stands() {
        let choices = ["stop", "length", "tool_calls", "stop"]
            .map(|reason| format!(r#"{{"finish_reason":"{reason}"}}"#));
        assert_body(&format!(r#"{{"choices":[{}]}}"#, choices.join(",")), "length no_usage");
    }
}

#[test]
fn embeddings_have_only_input() {
    for (usage, expected) in [
        (r#"{"prompt_tokens":9,"total_tokens":9}"#, "input=9"),
        (r#"{"total_tokens":9}"#, "input=9"),
        ("null", "no_usage"),
    ] {
        assert_body(&format!(r#"{{"data":[{{"embedding":[0.5]}}],"usage":{usage}}}"#), expected);
    }
}

mod responses {
    use super::*;

    const USAGE: &str = r#""usage":{"input_tokens":9,"output_tokens":4,"total_tokens":13,
        "input_tokens_details":{"cached_tokens":5,"cache_write_tokens":2},
        "output_tokens_details":{"reasoning_tokens":3}}"#;
    const COUNTS: &str = "input=9 cache_read=5 cache_write=2 output=4 reasoning=3";

    #[test]
    fn deltas_and_the_start_of_a_tool_call_are_tokens() {
        let events = [
            r#"{"type":"response.created","response":{"error":null,"usage":null}}"#,
            r#"{"type":"response.output_item.added","item":{"type":"function_call","name":"f"}}"#,
            r#"{"type":"response.output_item.done","item":{"type":"function_call","name":"f"}}"#,
            r#"{"type":"response.reasoning_summary_text.delta","delta":"a"}"#,
            r#"{"delta":"a","type":"response.output_text.delta"}"#,
            r#"{"type":"response.function_call_arguments.delta","delta":"{"}"#,
            r#"{"type":"response.output_text.delta","delta":""}"#,
            r#"{"type":"response.audio.delta","delta":"AAAA"}"#,
            r#"{"type":"response.shell_call_output_content.delta","delta":{"stdout":"a"}}"#,
            r#"{"type":"response.mcp_call.failed"}"#,
            r#"{"type":"response.output_text.done","text":"a"}"#,
            r#"{"type":"keepalive"}"#,
            r#"{"type":"response.completed"}"#,
        ];
        assert_events(&events, "output=4 events=4 tool_call no_usage");
    }

    #[test]
    fn the_status_and_its_details_give_the_finish_reason() {
        for (status, more, expected) in [
            ("completed", r#""output":[{"type":"web_search_call"},{"type":"message"}]"#, "stop"),
            ("completed", r#""output":[{"type":"function_call"}]"#, "tool_call"),
            ("incomplete", r#""incomplete_details":{"reason":"max_output_tokens"}"#, "length"),
            ("incomplete", r#""incomplete_details":{"reason":"content_filter"}"#, "filtered"),
            ("failed", r#""error":{"code":"server_error"}"#, "failed"),
            ("failed", r#""error":{"code":"invalid_prompt"}"#, "rejected"),
        ] {
            let response = format!(r#"{{"object":"response","status":"{status}",{more},{USAGE}}}"#);
            let expected = format!("{COUNTS} {expected}");
            assert_body(&response, &expected);
            let event = format!(r#"{{"type":"response.{status}","response":{response}}}"#);
            assert_events(&[&event], &expected);
        }
    }

    #[test]
    fn a_shell_or_a_search_for_tools_is_a_tool_call_if_the_client_runs_it() {
        let hosted = r#""environment":{"type":"container_reference"}"#;
        for (items, reason) in [
            (r#"{"type":"shell_call"}"#, "tool_call"),
            (r#"{"type":"shell_call","environment":null}"#, "tool_call"),
            (r#"{"environment":{"type":"local"},"type":"shell_call"}"#, "tool_call"),
            (&format!(r#"{{"type":"shell_call",{hosted}}}"#), "stop"),
            (r#"{"type":"shell_call"},{"type":"shell_call_output"}"#, "stop"),
            (r#"{"type":"tool_search_call","execution":"client"}"#, "tool_call"),
            (r#"{"type":"tool_search_call","execution":"server"}"#, "stop"),
        ] {
            let response = format!(
                r#"{{"object":"response","status":"completed","output":[{items}],{USAGE}}}"#
            );
            assert_body(&response, &format!("{COUNTS} {reason}"));
            // Some servers leave the output out of the last event.
            let item = format!(r#"{{"type":"response.output_item.done","item":[{items}]}}"#);
            let last = format!(r#"{{"type":"response.completed","response":{{{USAGE}}}}}"#);
            assert_events(&[&item, &last], &format!("{COUNTS} {reason}"));
        }
    }

    #[test]
    fn one_that_runs_in_the_background_has_no_usage() {
        assert_body(r#"{"object":"response","status":"queued","usage":null}"#, "no_usage");
    }
}

mod messages {
    use super::*;

    const START: &str = r#"{"type":"message_start","message":{"content":[],"usage":{"input_tokens":1,
        "cache_read_input_tokens":20,"cache_creation_input_tokens":300,"output_tokens":1}}}"#;
    const TEXT: &str = r#"{"type":"content_block_delta","delta":{"type":"text_delta","text":"a"}}"#;
    const STOP: &str = r#"{"type":"message_stop"}"#;

    #[test]
    fn the_cache_adds_to_the_input_and_counts_are_running_totals() {
        let events = [
            START,
            r#"{"type":"ping"}"#,
            r#"{"type":"content_block_delta","delta":{"type":"thinking_delta","thinking":"a"}}"#,
            r#"{"type":"content_block_delta","delta":{"type":"signature_delta","signature":"a"}}"#,
            TEXT,
            r#"{"type":"content_block_delta","delta":{"type":"input_json_delta","partial_json":"{"}}"#,
            r#"{"type":"message_delta","delta":{"stop_sequence":"a"},"usage":{"output_tokens":5}}"#,
            r#"{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"input_tokens":2,
                "cache_read_input_tokens":null,"output_tokens":7,
                "output_tokens_details":{"thinking_tokens":3}}}"#,
            STOP,
        ];
        let expected = "input=322 cache_read=20 cache_write=300 output=7 reasoning=3 events=3 stop";
        assert_events(&events, expected);
    }

    #[test]
    fn a_client_that_leaves_owes_the_input_and_the_events() {
        let expected = "input=321 cache_read=20 cache_write=300 output=3 events=3 no_usage";
        assert_hang_up(&[START, TEXT, TEXT, TEXT], expected);
    }

    #[test]
    fn a_tool_call_without_arguments_has_a_first_token() {
        let events = [
            r#"{"type":"message_start","message":{"usage":{"input_tokens":9}}}"#,
            r#"{"type":"content_block_start","content_block":{"type":"tool_use","name":"f"}}"#,
            r#"{"type":"content_block_delta","delta":{"type":"input_json_delta","partial_json":""}}"#,
            r#"{"type":"message_delta","delta":{"stop_reason":"tool_use"},"usage":{"output_tokens":5}}"#,
            STOP,
        ];
        assert_events(&events, "input=9 output=5 events=1 tool_call");
    }

    #[test]
    fn compaction_adds_to_the_usage() {
        let usage = r#""usage":{"input_tokens":9,"output_tokens":4,"iterations":[
            {"input_tokens":100,"cache_read_input_tokens":1000,"output_tokens":50,"type":"compaction"},
            {"type":"message","input_tokens":9,"output_tokens":4}]}"#;
        let expected = "input=1109 cache_read=1000 output=54";
        assert_body(&format!(r#"{{"type":"message",{usage}}}"#), expected);
        let delta = format!(r#"{{"type":"message_delta",{usage}}}"#);
        assert_events(&[&delta, &delta, STOP], expected);
    }

    #[test]
    fn the_tokens_of_every_model_that_took_part_count() {
        for (first, last, expected) in [
            ("message", "fallback_message", "input=109 output=54"),
            ("advisor_message", "message", "input=109 output=54"),
            ("unheard_of", "message", "input=109 output=54 other_shape"),
        ] {
            let message = format!(
                r#"{{"type":"message","usage":{{"input_tokens":9,"output_tokens":4,"iterations":[
                {{"type":"{first}","model":"first","input_tokens":100,"output_tokens":50}},
                {{"type":"{last}","model":"second","input_tokens":9,"output_tokens":4}}]}}}}"#
            );
            assert_body(&message, expected);
            assert_eq!(bill_of(&message, Then::End).is_final, first != "unheard_of");
        }
    }

    #[test]
    fn after_a_fallback_the_model_is_the_one_that_took_over() {
        let block = r#"{"type":"fallback","to":{"model":"second"},"from":{"model":"first"}}"#;
        let stream = stream_of(&[
            r#"{"type":"message_start","message":{"model":"first"}}"#,
            &format!(r#"{{"type":"content_block_start","content_block":{block}}}"#),
            STOP,
        ]);
        let whole = format!(r#"{{"type":"message","model":"first","content":[{block}]}}"#);
        for answer in [stream, whole] {
            assert_eq!(bill_of(&answer, Then::End).model.as_deref(), Some("second"));
        }
    }

    #[test]
    fn each_stop_reason_has_its_finish_reason() {
        for (reason, expected) in [
            ("stop_sequence", "stop"),
            ("max_tokens", "length"),
            ("model_context_window_exceeded", "length"),
            ("refusal", "filtered"),
            ("pause_turn", "_OTHER"),
        ] {
            let message = format!(r#"{{"type":"message","stop_reason":"{reason}"}}"#);
            assert_body(&message, &format!("{expected} no_usage"));
        }
    }
}

mod gemini {
    use super::*;

    const THOUGHT: &str = r#"{"candidates":[{"content":{"parts":[{"text":"a","thought":true}]}}],
        "usageMetadata":{"trafficType":"ON_DEMAND"}}"#;
    const LAST: &str = r#"{"candidates":[{"content":{"parts":[{"text":"]},"}]},"finishReason":"STOP"}],
        "usageMetadata":{"promptTokenCount":9,"toolUsePromptTokenCount":20,"thoughtsTokenCount":100,
        "cachedContentTokenCount":8,"candidatesTokenCount":4,"totalTokenCount":133}}"#;
    const COUNTS: &str = "input=29 cache_read=8 output=104 reasoning=100";

    #[test]
    fn an_answer_is_whole_or_events_or_an_array() {
        assert_body(LAST, &format!("{COUNTS} stop"));
        let streamed = format!("{COUNTS} events=2 stop");
        assert_events(&[THOUGHT, LAST], &streamed);
        assert_body(&format!("[{THOUGHT}\n,\n{LAST}\n]\n"), &streamed);
    }

    #[test]
    fn a_stream_that_stops_before_its_finish_reason_has_failed() {
        assert_events(&[THOUGHT], "output=1 events=1 failed no_usage");
        assert_body(&format!("[{THOUGHT}]"), "output=1 events=1 failed no_usage");
        assert_body(&format!("[{THOUGHT},"), "output=1 events=1 failed malformed");
    }

    #[test]
    fn thoughts_that_the_total_has_no_room_for_are_in_the_output_already() {
        let usage = r#"{"promptTokenCount":9,"candidatesTokenCount":5,"thoughtsTokenCount":3,"totalTokenCount":14}"#;
        assert_body(&format!(r#"{{"usageMetadata":{usage}}}"#), "input=9 output=5 reasoning=3");
    }

    #[test]
    fn zeros_are_left_out_and_a_tool_call_has_no_reason_of_its_own() {
        let call = r#""content":{"parts":[{"functionCall":{"name":"f"}}]}"#;
        for (more, expected) in [
            (r#""candidates":[{"finishReason":"SAFETY"}]"#, "filtered"),
            (r#""promptFeedback":{"blockReason":"OTHER"}"#, "filtered"),
            (r#""candidates":[{"finishReason":"MALFORMED_FUNCTION_CALL"}]"#, "_OTHER"),
            (&format!(r#""candidates":[{{{call},"finishReason":"STOP"}}]"#), "tool_call"),
            (&format!(r#""candidates":[{{{call},"finishReason":"MAX_TOKENS"}}]"#), "length"),
        ] {
            let usage = r#""usageMetadata":{"promptTokenCount":9,"totalTokenCount":9}"#;
            assert_body(&format!("{{{more},{usage}}}"), &format!("input=9 {expected}"));
        }
    }
}

mod ollama {
    use super::*;

    const LAST: &str = r#"{"done":true,"done_reason":"stop","prompt_eval_count":9,"eval_count":4}"#;

    #[test]
    fn an_answer_is_whole_or_lines() {
        assert_body(LAST, "input=9 output=4 stop");
        for (output, reason) in [
            (r#""response":"a""#, "stop"),
            (r#""response":"","thinking":"a""#, "stop"),
            (r#""message":{"content":"a"}"#, "stop"),
            (r#""message":{"tool_calls":[{"function":{"name":"f"}}]}"#, "tool_call"),
            (r#""response":"","tool_calls":[{"function":{"name":"f"}}]"#, "tool_call"),
        ] {
            let line = format!("{{{output},\"done\":false}}\n");
            assert_body(
                &format!("{line}{line}{LAST}\n"),
                &format!("input=9 output=4 events=2 {reason}"),
            );
        }
    }

    #[test]
    fn the_cache_is_a_part_of_the_prompt_and_zeros_are_left_out() {
        for (members, expected) in [
            (
                r#""done":true,"prompt_eval_count":9,"prompt_eval_cached_count":8,"eval_count":4"#,
                "input=9 cache_read=8 output=4",
            ),
            (r#""done":true,"eval_count":4"#, "output=4"),
            (r#""done":true,"prompt_eval_count":9"#, "input=9"),
            (r#""embeddings":[[0.5]],"prompt_eval_count":9"#, "input=9"),
        ] {
            assert_body(&format!("{{{members}}}"), expected);
            assert!(bill_of(&format!("{{{members}}}"), Then::End).is_final, "{members}");
        }
    }

    #[test]
    fn lines_that_stop_short_or_end_in_an_error_have_failed() {
        for end in ["", r#"{"error":"out of memory"}"#] {
            let body = format!("{{\"response\":\"a\",\"done\":false}}\n{end}");
            assert_body(&body, "output=1 events=1 failed no_usage");
        }
    }
}

#[test]
fn the_hook_gets_the_model_that_answered() {
    let (rig, bills) = billing(reading());
    let answers = [
        stream_of(&[r#"{"choices":[],"model":"small-1"}"#, r#"{"choices":[],"model":""}"#]),
        stream_of(&[r#"{"type":"response.created","response":{"model":"small-1"}}"#]),
        stream_of(&[r#"{"type":"message_start","message":{"model":"small-1"}}"#]),
        r#"{"candidates":[],"modelVersion":"small-1"}"#.into(),
        r#"{"model":"small-1","done":true}"#.into(),
    ];
    for answer in answers {
        Exchange::start(&rig).send(&answer);
        assert_eq!(
            bills.lock().unwrap().pop().unwrap().model.as_deref(),
            Some("small-1"),
            "{answer}"
        );
    }
}

#[test]
fn a_key_means_nothing_away_from_its_place() {
    let decoys = r#"{"metadata":{"usage":{"prompt_tokens":99},"error":"a","choices":[{"text":"a"}]},
        "choices":[{"delta":{"usage":{"prompt_tokens":99},"error":"a","finish_reason":"length"}}]}"#;
    assert_events(&[USAGE, decoys, DONE], "input=9 output=4");
}
