//! `mark_tokens`: the count, the first token and the time between tokens.

#![cfg(feature = "axum")]

use std::{collections::BTreeSet, time::Duration};

use crate::support::*;
use tower_meter::{Metrics, MetricsBuilder, Source, names};

const TOKENS: &str = "http_output_tokens_total";
const FIRST: &str = "http_time_to_first_token_seconds_count";
const GAPS: &str = "http_time_between_tokens_seconds_count";

fn by_model() -> MetricsBuilder {
    Metrics::builder().label("model", Source::header("model")).allow("model", ["known"])
}

fn asking(model: &str) -> Call {
    call("POST /a").header("model", model)
}

#[test]
fn tokens_show_while_the_stream_is_open_and_count_once() {
    for rig in Rig::both(by_model()) {
        let labels = "method=POST route=/a status=200 model=known";
        let stream = rig.start(asking("known")).stream(200);
        stream.mark_tokens(0);
        rig.scrape().lacks(FIRST, "").lacks(TOKENS, "");
        stream.mark_tokens(2);
        rig.scrape().has(FIRST, labels, 1).has(TOKENS, labels, 2).lacks(GAPS, "");
        [3, 0, 1].into_iter().for_each(|count| stream.mark_tokens(count));
        rig.scrape().has(TOKENS, labels, 6).has(GAPS, labels, 2).lacks(REQUESTS, "");

        let late = stream.clone();
        stream.end();
        late.mark_tokens(100);
        rig.scrape()
            .has(FIRST, "", 1)
            .has(TOKENS, labels, 106)
            .has(GAPS, "", 3)
            .has(REQUESTS, "", 1);
    }
}

#[test]
fn the_first_token_and_the_gaps_divide_the_duration() {
    let _clock = TestClock::stop();
    let pause = || TestClock::advance(Duration::from_millis(250));
    for rig in Rig::both(by_model()) {
        let stream = rig.start(asking("known")).stream(200);
        for _ in 0..4 {
            pause();
            stream.mark_tokens(1);
        }
        pause();
        stream.end();
        let scrape = rig.scrape();
        let [first, gaps, duration] = [names::FIRST_TOKEN, names::BETWEEN_TOKENS, names::DURATION]
            .map(|name| scrape.sum(&format!("{name}_sum"), ""));
        assert_eq!([first, gaps, duration], [0.25, 0.75, 1.25]);
    }
}

#[test]
fn there_is_one_first_token_however_it_is_marked() {
    for rig in Rig::both(by_model()) {
        let stream = rig.start(asking("known")).stream(200);
        stream.mark_first_token();
        stream.mark_tokens(1);
        stream.mark_first_token();
        stream.end();
        rig.scrape().has(FIRST, "", 1).has(TOKENS, "", 1).lacks(GAPS, "");
    }
}

#[test]
fn a_new_tenants_first_requests_have_their_tokens_under_its_name() {
    for rig in Rig::both(by_model()) {
        let streams = Vec::from_iter((0..20).map(|_| rig.start(asking("new")).stream(200)));
        streams.iter().chain(&streams).for_each(|stream| stream.mark_tokens(5));
        rig.scrape().lacks(TOKENS, "");
        streams.into_iter().for_each(Open::end);
        rig.scrape()
            .has(TOKENS, "model=new", 200)
            .has(FIRST, "model=new", 20)
            .has(GAPS, "model=new", 20)
            .lacks(TOKENS, "model=_OTHER");
    }
}

#[test]
fn a_very_long_first_stream_loses_nothing_and_shows_once_its_value_has_a_series() {
    for rig in Rig::both(by_model()) {
        let stream = rig.start(asking("new")).stream(200);
        (0..100_000).for_each(|_| stream.mark_tokens(2));
        rig.scrape().lacks(TOKENS, "");
        rig.start(asking("new")).end(200);
        stream.mark_tokens(1);
        rig.scrape().has(TOKENS, "model=new", 200_001).has(GAPS, "model=new", 100_000);
        stream.end();
        rig.scrape().has(TOKENS, "", 200_001).has(GAPS, "", 100_000).has(FIRST, "model=new", 1);
    }
}

#[test]
fn a_value_that_can_earn_no_series_does_not_hold_its_tokens_back() {
    for builder in [by_model().strict("model"), by_model().max_undeclared_values(0)] {
        for rig in Rig::both(builder) {
            let stream = rig.start(asking("junk")).stream(200);
            stream.mark_tokens(3);
            rig.scrape().has(TOKENS, "model=_OTHER", 3);
            stream.end();
            rig.scrape().has(TOKENS, "", 3).has(OVERFLOW, "label=model", 1);
        }
    }
}

#[test]
fn tokens_before_the_head_wait_for_the_status() {
    for rig in Rig::both(by_model()) {
        let [served, failed, abandoned] = [1, 10, 100].map(|count| {
            let request = rig.start(asking("known"));
            request.mark_tokens(count);
            request
        });
        rig.scrape().lacks(TOKENS, "");
        let _open = served.stream(200);
        failed.end(500);
        drop(abandoned);
        rig.scrape()
            .has(TOKENS, "model=known status=200", 1)
            .has(TOKENS, "model=known status=500", 10)
            .has(TOKENS, "model=known status=499", 100)
            .has(FIRST, "", 3);
    }
}

#[test]
fn a_stream_that_is_marked_as_failed_keeps_its_tokens_under_its_name() {
    for rig in Rig::both(by_model()) {
        for model in ["known", "new"] {
            let stream = rig.start(asking(model)).stream(200);
            stream.mark_tokens(1);
            stream.mark_failed();
            stream.mark_tokens(10);
            stream.end();
        }
        rig.scrape().has(TOKENS, "model=known", 11).has(TOKENS, "model=new", 11).has(GAPS, "", 2);
    }
}

#[test]
fn a_first_stream_that_is_cut_short_has_its_tokens_under_its_name() {
    for rig in Rig::both(by_model()) {
        let [cancelled, complete] =
            ["cancelled", "complete"].map(|model| rig.start(asking(model)).stream(200));
        let broken = rig.start(asking("broken")).respond(scripted(&[Act::Send("a"), Act::Fail]));
        [&cancelled, &complete, &broken].into_iter().for_each(|stream| stream.mark_tokens(7));
        complete.mark_complete();
        drop((cancelled, complete));
        broken.end();
        let scrape = rig.scrape();
        assert_eq!(scrape.values(TOKENS, "model"), ["broken", "cancelled", "complete"]);
        assert_eq!(scrape.values(INCOMPLETE, "model"), ["broken", "cancelled"]);
        scrape.has(TOKENS, "", 21).has(FIRST, "", 3);
    }
}

#[test]
fn a_stream_that_outlives_its_model_keeps_its_name() {
    for rig in Rig::both(by_model()) {
        let stream = rig.start(asking("known")).stream(200);
        stream.mark_tokens(1);
        rig.meter.retire("model", ["known"]).unwrap();
        stream.mark_tokens(1);
        rig.scrape().has(TOKENS, "model=known", 2);
        stream.end();
        rig.scrape().has(TOKENS, "", 2).has(REQUESTS, "model=known", 1);
    }
}

#[test]
fn an_excluded_request_and_a_disabled_metric_record_nothing() {
    for rig in Rig::both(by_model().exclude_route("/b").disable(names::BETWEEN_TOKENS)) {
        for line in ["GET /a", "GET /b"] {
            let stream = rig.start(call(line)).stream(200);
            (0..3).for_each(|_| stream.mark_tokens(1));
            stream.end();
        }
        rig.scrape().has(TOKENS, "", 3).has(FIRST, "", 1).lacks(GAPS, "");
    }
}

#[test]
fn a_server_can_have_exactly_the_series_that_it_wants() {
    let by_model_alone = [
        names::DURATION,
        names::IN_FLIGHT,
        names::FIRST_TOKEN,
        names::BETWEEN_TOKENS,
        names::OUTPUT_TOKENS,
    ];
    let builder = by_model_alone
        .into_iter()
        .fold(by_model(), |builder, metric| builder.labels_for(metric, ["model"]))
        .labels_for(names::REQUESTS, ["method", "route", "model", "status"])
        .disable(names::FIRST_BYTE)
        .disable(names::INCOMPLETE);
    for rig in Rig::both(builder) {
        for model in ["known", "new"] {
            let stream = rig.start(asking(model)).stream(200);
            stream.set_signature("never\\shown");
            (0..3).for_each(|_| stream.mark_tokens(1));
            stream.end();
        }
        rig.start(asking("junk")).end(404);
        drop(rig.start(asking("known")));

        let scrape = rig.scrape();
        let of_requests =
            scrape.samples.keys().filter(|(name, _)| !name.starts_with("http_metrics"));
        let shapes = BTreeSet::from_iter(of_requests.map(|(name, labels)| {
            format!("{name} {}", Vec::from_iter(labels.keys().map(String::as_str)).join(","))
        }));
        assert_eq!(
            Vec::from_iter(shapes),
            [
                "http_output_tokens_total model",
                "http_request_duration_seconds_bucket le,model",
                "http_request_duration_seconds_count model",
                "http_request_duration_seconds_sum model",
                "http_requests_in_flight model",
                "http_requests_total method,model,route,status",
                "http_time_between_tokens_seconds_bucket le,model",
                "http_time_between_tokens_seconds_count model",
                "http_time_between_tokens_seconds_sum model",
                "http_time_to_first_token_seconds_bucket le,model",
                "http_time_to_first_token_seconds_count model",
                "http_time_to_first_token_seconds_sum model",
            ]
        );
        assert!(!scrape.text.contains("signature"), "{}", scrape.text);
        scrape
            .has(REQUESTS, "", 4)
            .has(DURATION_COUNT, "model=known", 2)
            .has(TOKENS, "model=known", 3)
            .has(TOKENS, "model=new", 3)
            .has(IN_FLIGHT, "", 0);
    }
}
