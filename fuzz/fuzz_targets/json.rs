//! A label from a JSON body is the same in any frames, and is what serde_json finds there.

#![no_main]

use std::{cell::RefCell, collections::HashMap};

use libfuzzer_sys::fuzz_target;
use serde_json::value::RawValue;
use tower_meter::{Metrics, Source};
use tower_meter_fuzz::{Echo, ROUTE, short_frame_len};

/// The label of a body that is a whole object without the field.
const ABSENT: &str = "absent";

/// `Ended::label` gives no longer value.
const LONGEST_VALUE: usize = 1024;

thread_local! {
    static APP: RefCell<Echo<Option<String>>> = {
        let source = Source::json_scalar("model").default_value(ABSENT).on_routes([ROUTE]);
        let builder = Metrics::builder().label("model", source);
        RefCell::new(Echo::new(builder, |ended| ended.label("model").map(str::to_owned)))
    };
}

fuzz_target!(|body: &[u8]| {
    let label_in = |body: &[u8], frame_len| APP.with_borrow_mut(|app| app.send(body, frame_len));
    let label = label_in(body, usize::MAX);
    assert_eq!(label_in(body, short_frame_len(body)), label);

    // A raw value may be of any depth.
    match serde_json::from_slice::<HashMap<String, &RawValue>>(body) {
        Ok(object) => assert_eq!(label, expected(object.get("model").map(|value| value.get()))),
        Err(_) if is_strictly_checked(body) => assert_ne!(label.as_deref(), Some(ABSENT)),
        Err(_) => {}
    }

    // Any value at all is skipped, also far below the levels whose grammar is checked.
    if let Ok(value) = serde_json::from_slice::<&RawValue>(body) {
        let levels = 120 + body.len() % 20;
        let (open, close) = ("[".repeat(levels), "]".repeat(levels));
        let deep = format!(r#"{{"a":{open}{value}{close},"model":"m"}}"#);
        assert_eq!(label_in(deep.as_bytes(), short_frame_len(body)).as_deref(), Some("m"));
    }
});

fn expected(json: Option<&str>) -> Option<String> {
    let value = match json {
        None | Some("null" | r#""""#) => ABSENT.to_owned(),
        Some(json) if json.starts_with(['[', '{']) => return None,
        Some(json) if json.starts_with('"') => serde_json::from_str(json).ok()?,
        Some(json) => json.to_owned(),
    };
    (value.len() <= LONGEST_VALUE).then_some(value)
}

/// Whether the layer must refuse `body` if serde_json does. It accepts more on purpose, and takes
/// a field that comes before the flaw.
fn is_strictly_checked(body: &[u8]) -> bool {
    let Ok(text) = str::from_utf8(body) else { return false };
    !["\u{feff}", "NaN", "Inf", r"\u", "model"].iter().any(|word| text.contains(word))
        && text.matches(['[', '{']).count() <= 128
}
