//! A model's answer reads the same in any frames. A stream of events also reads the same when a
//! simple parser, which keeps whole lines, has taken it apart and written it out plainly.

#![no_main]

use std::{cell::RefCell, collections::BTreeMap};

use libfuzzer_sys::fuzz_target;
use serde_json::value::RawValue;
use tower_meter::{FinishReason, Metrics, Outcome, Usage};
use tower_meter_fuzz::{Echo, ROUTE, short_frame_len};

#[derive(Debug, PartialEq)]
struct Bill {
    usage: Option<Usage>,
    is_final: bool,
    finish_reason: Option<FinishReason>,
    model: Option<String>,
    outcome: Outcome,
}

thread_local! {
    static APP: RefCell<Echo<Bill>> =
        RefCell::new(Echo::new(Metrics::builder().llm_routes([ROUTE]), |ended| Bill {
            usage: ended.usage(),
            is_final: ended.is_usage_final(),
            finish_reason: ended.finish_reason(),
            model: ended.model().map(str::to_owned),
            outcome: ended.outcome(),
        }));
}

fuzz_target!(|body: &[u8]| {
    let bill_of = |body: &[u8], frame_len| APP.with_borrow_mut(|app| app.send(body, frame_len));
    let bill = bill_of(body, usize::MAX);
    assert_eq!(bill_of(body, short_frame_len(body)), bill);
    assert!(bill.usage.is_some() || !bill.is_final);

    if let Some(plain) = str::from_utf8(body).ok().and_then(written_plainly) {
        assert_eq!(bill_of(plain.as_bytes(), usize::MAX), bill, "{plain:?}");
    }

    // Whatever has come before, the usage that ends a stream is read.
    let last =
        r#"{"choices":[],"usage":{"prompt_tokens":9,"completion_tokens":4,"total_tokens":13}}"#;
    let stream = [b":\n", body, b"\n\n\ndata: ", last.as_bytes(), b"\n\ndata: [DONE]\n\n"].concat();
    let usage = bill_of(&stream, usize::MAX).usage.unwrap();
    assert!(usage.input >= 9 && usage.output >= 4, "{usage:?}");
});

/// The same events with no comments, and the data of each on one line if it is a JSON object.
/// `None` unless `body` is whole events, with only the fields of the HTML standard.
fn written_plainly(body: &str) -> Option<String> {
    let body = body.replace("\r\n", "\n").replace('\r', "\n");
    let (mut plain, mut name, mut data) = (String::from(":\n"), "", Vec::new());
    for line in body.strip_suffix('\n').filter(|rest| rest.ends_with('\n'))?.split('\n') {
        match line.split_once(':').unwrap_or((line, "")) {
            _ if line.is_empty() => {
                let lines = data.join("\n");
                let is_object = serde_json::from_str::<BTreeMap<String, &RawValue>>(&lines).is_ok();
                let lines = lines.replace('\n', if is_object { " " } else { "\ndata:" });
                plain += &format!("event:{name}\ndata:{lines}\n\n");
                (name, data) = ("", Vec::new());
            }
            ("event", value) => name = value,
            ("data", value) => data.push(value),
            ("" | "id" | "retry", _) => {}
            _ => return None,
        }
    }
    Some(plain)
}
