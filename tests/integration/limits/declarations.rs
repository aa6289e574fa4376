//! Series that start at zero, and the gauge of full shares.

#![cfg(feature = "axum")]

use std::time::Duration;

use axum::http::Method;
use tower_meter::{
    Metrics, Objective, Source,
    names::{LABEL_SETS, OUTCOMES, SHARE_FULL},
};

use crate::support::*;

#[test]
fn a_declared_request_with_tokens_and_measures_makes_no_new_series() {
    let builder = Metrics::builder()
        .objective(Objective::new().within(Duration::MAX, 0.99).on_routes(["/a"]))
        .body_sizes(true)
        .label("model", Source::header("model"))
        .request_counter("cost_total", "")
        .request_histogram("runtime", "", [1.0]);
    let rig = Rig::with_endpoint(builder);
    rig.meter.declare_series(Method::POST, "/a", &[200, 500], &[("model", "m")]).unwrap();
    let before = rig.scrape();
    for status in [200, 500] {
        let stream = rig.start(call("POST /a").header("model", "m")).stream(status);
        stream.observe("cost_total", 1.0);
        stream.observe("runtime", 1.0);
        (0..2).filter(|_| status == 200).for_each(|_| stream.mark_tokens(1));
        if status == 200 { stream.end() } else { drop(stream) }
    }
    let after = rig.scrape();
    after.has("http_output_tokens_total", "model=m", 2).has(OUTCOMES, "model=m outcome=failed", 1);
    for series in after.samples.keys().filter(|(_, labels)| labels.contains_key("model")) {
        assert_eq!(before.samples.get(series), Some(&0.0), "{series:?}");
    }
}

#[test]
fn a_declaration_that_has_no_room_changes_nothing() {
    let (metrics, app) = build(Metrics::builder().max_label_sets(4), routes(1));
    let before = metrics.render();
    let error = metrics.declare_series(
        Method::GET,
        "/r0",
        &[200, 400, 401, 403, 404],
        &[("signature", "s")],
    );
    assert!(error.unwrap_err().to_string().contains("no room"));
    assert_eq!(metrics.render(), before);
    assert_eq!(metrics.labels(&[]).unwrap(), metrics.labels(&[("signature", "")]).unwrap());
    call("GET /r0").signature("s").status(404).to(&app);
    Scrape::of(&metrics).has(REQUESTS, "signature=_OTHER", 1);
    metrics.declare_series(Method::GET, "/r0", &[200, 500], &[("signature", "s")]).unwrap();
}

#[test]
fn a_gauge_shows_which_share_is_full() {
    let builder = Metrics::builder().buckets([1.0]).keep_retired_for(Duration::ZERO);
    let (metrics, app) = build(builder, routes(20));
    let send =
        |n: usize| call(&format!("GET /r{}", n % 20)).signature(format!("s{}", n / 20)).to(&app);
    (0..1_000).for_each(|n| _ = send(n));
    Scrape::of(&metrics).lacks(SHARE_FULL, "");
    (1_000..2_000).for_each(|n| _ = send(n));
    let scrape = Scrape::of(&metrics);
    scrape
        .has(LABEL_SETS, "", 1_020)
        .has(SHARE_FULL, "reason=undeclared_share", 1)
        .has(SHARE_FULL, "", 1);
    metrics.retire("signature", ["s0"]).unwrap();
    Scrape::of(&metrics).has(SHARE_FULL, "reason=undeclared_share", 0);
}
