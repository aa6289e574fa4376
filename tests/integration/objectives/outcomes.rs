//! Objectives: each request's outcome, its wait, and the gauges of open requests.

#![cfg(feature = "axum")]

use std::{convert::Infallible, time::Duration};

use axum::{
    body::{Body, Bytes},
    http::{Request, Response, StatusCode},
};
use futures_util::{FutureExt, stream};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::{io::AsyncWriteExt, net::TcpStream, sync::Notify};
use tower::ServiceBuilder;
use tower_meter::{
    Metrics, MetricsBuilder, Objective, RequestBodyLayer, Source,
    middleware::RequestBody,
    names::{self, BUDGET_RATIO, LONGEST_WAIT, OUTCOMES, STALLED},
};

use crate::support::{Act::*, *};

/// No request of a test waits this long.
const GENEROUS: Duration = Duration::from_secs(600);
/// Every wait is longer than this.
const INSTANT: Duration = Duration::from_nanos(1);
/// What a test lets pass where it must not count as a wait. Twice the `within` of such a test.
const PAUSE: Duration = Duration::from_millis(600);

fn within(time: Duration) -> MetricsBuilder {
    Metrics::builder().objective(Objective::new().within(time, 0.99).stalled_after(time))
}

/// The outcome of the one request that `run` makes.
#[track_caller]
fn outcome(builder: MetricsBuilder, run: impl FnOnce(&Rig)) -> String {
    let rig = Rig::with_endpoint(builder);
    run(&rig);
    let scrape = rig.scrape();
    scrape.has(OUTCOMES, "", 1).has(STALLED, "", 0).has(LONGEST_WAIT, "", 0);
    scrape.select(OUTCOMES, "").find(|(_, count)| *count == 1.0).unwrap().0["outcome"].clone()
}

fn start(rig: &Rig) -> Waiting {
    rig.start(call("POST /a"))
}

fn stream_of(request: Waiting, acts: &[Act]) -> Open {
    request.respond(scripted(acts))
}

#[test]
fn the_first_outcome_that_fits_is_the_requests() {
    for (status, on_time, late) in [
        (200, "good", "slow"),
        (302, "good", "slow"),
        (404, "rejected", "slow"),
        (408, "slow", "slow"),
        (429, "rejected", "slow"),
        (500, "failed", "failed"),
        (501, "rejected", "slow"),
        (503, "failed", "failed"),
    ] {
        let found =
            [GENEROUS, INSTANT].map(|time| outcome(within(time), |rig| start(rig).end(status)));
        assert_eq!(found, [on_time, late], "{status}");
    }
    let of = |run: fn(&Rig)| outcome(within(GENEROUS), run);
    assert_eq!(of(|rig| stream_of(start(rig), &[Send("a"), Fail]).end()), "failed");
    assert_eq!(of(|rig| start(rig).mark_failed()), "failed");
    assert_eq!(of(|rig| drop(start(rig).stream(200))), "good");
    let panicking = |rig: &Rig| {
        let stream = std::panic::AssertUnwindSafe(stream_of(start(rig), &[Panic]));
        std::panic::catch_unwind(|| { stream }.0.end()).unwrap_err();
    };
    assert_eq!(of(panicking), "failed");
}

#[test]
fn a_client_that_leaves_unanswered_has_abandoned_only_after_a_wait() {
    let _clock = TestClock::stop();
    let leave_after = |millis| {
        move |rig: &Rig| {
            let _request = start(rig);
            TestClock::advance(Duration::from_millis(millis));
        }
    };
    assert_eq!(outcome(within(GENEROUS), leave_after(101)), "abandoned");
    assert_eq!(outcome(within(INSTANT), leave_after(101)), "slow");
    assert_eq!(outcome(within(GENEROUS), leave_after(99)), "rejected");
}

#[test]
fn the_series_have_their_labels_and_the_bad_outcomes_start_at_zero() {
    let strict = Objective::new().success(0.99).within(GENEROUS, 0.95).on_routes(["/b"]);
    let builder = within(GENEROUS)
        .objective(strict)
        .label("model", Source::header("model"))
        .label("tenant", Source::header("tenant"))
        .labels_for(names::DURATION, ["route", "outcome"]);
    for rig in Rig::both(builder) {
        rig.scrape()
            .has(BUDGET_RATIO, "route=/b outcome=failed", 0.01)
            .has(BUDGET_RATIO, "route=/b outcome=slow", 0.05)
            .has(STALLED, "route=/b", 0);
        start(&rig).end(404);
        rig.scrape().has(OUTCOMES, "outcome=rejected", 1).lacks(OUTCOMES, "outcome=failed");

        rig.start(call("POST /a").header("model", "m").header("tenant", "t")).end(200);
        let (scrape, labels) = (rig.scrape(), "route=/a signature= model=m");
        for (outcome, count) in [("good", 1), ("failed", 0), ("slow", 0)] {
            scrape.has(OUTCOMES, &format!("{labels} outcome={outcome}"), count);
        }
        let (names, _) = scrape.select(OUTCOMES, "").next().unwrap();
        assert_eq!(Vec::from_iter(names.keys()), ["model", "outcome", "route"]);
        scrape.has(DURATION_COUNT, "route=/a outcome=good", 1);
    }
}

#[test]
fn only_routes_with_an_objective_have_outcomes_and_unmatched_is_a_route() {
    let builder = Metrics::builder().objective(Objective::new().on_routes(["/r0", "_UNMATCHED"]));
    let (metrics, app) = build(builder, routes(2).fallback(obedient));
    for (path, status) in [("/r0", 500), ("/r1", 500), ("/x", 404), ("/y", 500)] {
        call(&format!("GET {path}")).status(status).to(&app);
    }
    Scrape::of(&metrics)
        .has(OUTCOMES, "route=/r0 outcome=failed", 1)
        .has(OUTCOMES, "route=_UNMATCHED outcome=rejected", 1)
        .has(OUTCOMES, "route=_UNMATCHED outcome=failed", 1)
        .has(BUDGET_RATIO, "route=_UNMATCHED outcome=failed", 0.001)
        .lacks(OUTCOMES, "route=/r1")
        .lacks(STALLED, "route=/r1");
}

#[tokio::test]
async fn the_gauges_show_open_requests_that_wait_and_no_others() {
    for rig in Rig::both(within(INSTANT)) {
        let waiting = [(); 3].map(|()| start(&rig));
        let mut events = stream_of(rig.start(call("GET /b")), &[Send("ping"), Hang]);
        events.poll(2);
        // A foreign recorder gets the gauges at upkeep.
        let stalled = async |count: u32| {
            let is_there = |scrape: &Scrape| {
                scrape.count(STALLED, "") == 2
                    && scrape.sum(STALLED, "route=/a") == f64::from(count)
            };
            eventually("the gauge", async || Some(rig.scrape()).filter(is_there)).await
        };
        stalled(3).await.has(STALLED, "route=/b", 0).has(
            BUDGET_RATIO,
            "route=/a outcome=slow",
            0.01,
        );
        let has_wait = async || (rig.scrape().sum(LONGEST_WAIT, "route=/a") > 0.0).then_some(());
        eventually("the longest wait", has_wait).await;
        let _unread = waiting.map(|request| request.respond("an answer that nobody reads"));
        stalled(0).await;
    }
}

#[test]
fn on_a_route_that_gives_tokens_a_stream_waits_for_each_whatever_pings_it_sends() {
    let rig = Rig::with_endpoint(within(INSTANT));
    let pinging = || {
        let mut stream = stream_of(start(&rig), &[Send("ping"), Hang]);
        stream.poll(2);
        stream
    };
    let (first, second) = (pinging(), pinging());
    rig.scrape().has(STALLED, "", 0);
    first.mark_tokens(1);
    rig.scrape().has(STALLED, "", 2);
    first.mark_complete();
    rig.scrape().has(STALLED, "", 1);
    // A handler that marks only the first token says nothing of the later ones.
    second.mark_first_token();
    rig.scrape().has(STALLED, "", 0);
}

#[test]
fn a_gap_between_tokens_is_slow_unless_the_client_was_not_reading() {
    let _clock = TestClock::stop();
    let rig = Rig::with_endpoint(within(PAUSE / 2));
    let [stalled, unread] = [(2, "/a"), (1, "/b")].map(|(polls, path)| {
        let request = rig.start(call(&format!("POST {path}")));
        let mut stream = stream_of(request, &[Send("token"), Hang]);
        stream.mark_tokens(1);
        stream.poll(polls);
        stream
    });
    TestClock::advance(PAUSE);
    rig.scrape().has(STALLED, "route=/a", 1).has(STALLED, "route=/b", 0);
    [stalled, unread].into_iter().for_each(|stream| stream.mark_tokens(1));
    rig.scrape().has(OUTCOMES, "route=/a outcome=slow", 1).has(
        OUTCOMES,
        "route=/b outcome=good",
        1,
    );
}

#[tokio::test]
async fn with_plain_hyper_a_slow_upload_is_no_wait() {
    static IS_READING: Notify = Notify::const_new();
    // The server runs on this thread too.
    let _clock = TestClock::stop();
    let metrics = within(PAUSE / 2).build().unwrap();
    let service = ServiceBuilder::new()
        .layer(metrics.layer())
        .layer(RequestBodyLayer::new())
        .service_fn(async |request: Request<RequestBody<Incoming>>| {
            IS_READING.notify_one();
            request.into_body().collect().await.unwrap();
            Ok::<_, Infallible>(Response::new(Body::empty()))
        });
    let mut client = TcpStream::connect(serve(service).await).await.unwrap();
    client.write_all(b"POST / HTTP/1.1\r\nhost: a\r\ncontent-length: 2\r\n\r\n1").await.unwrap();
    IS_READING.notified().await;
    TestClock::advance(PAUSE);
    Scrape::of(&metrics).has(IN_FLIGHT, "", 1).has(STALLED, "", 0);
    client.write_all(b"2").await.unwrap();
    settled(&metrics, 1).await.has(OUTCOMES, "outcome=good", 1);
}

#[test]
fn a_408_is_the_clients_doing_while_it_is_still_uploading() {
    let upload = || Body::from_stream(stream::pending::<Result<Bytes, Infallible>>());
    let timing_out = axum::routing::post(async |mut body: Body| {
        assert!(body.frame().now_or_never().is_none());
        StatusCode::REQUEST_TIMEOUT
    });
    let (metrics, app) = build(within(GENEROUS), axum::Router::new().route("/", timing_out));
    call("POST /").body(upload()).to(&app);
    Scrape::of(&metrics).has(OUTCOMES, "outcome=rejected", 1);
}

#[test]
fn the_series_are_bounded_and_follow_retirement() {
    let builder = within(GENEROUS)
        .max_label_sets(40)
        .keep_retired_for(Duration::ZERO)
        .disable(names::IN_FLIGHT)
        .route_callback(|request| Some(request.uri.path().into()));
    let (metrics, app) = build(builder, axum::Router::new().fallback(obedient));
    for n in 0..600 {
        let status = [200, 200, 500][n % 3];
        call(&format!("GET /{}", n / 3)).status(status).signature(format!("s{n}")).to(&app);
    }
    let scrape = Scrape::of(&metrics);
    scrape.has(OUTCOMES, "", 600).has(OUTCOMES, "outcome=failed", 200);
    assert!(scrape.count(OUTCOMES, "") <= 17 * 40 + 10 && scrape.count(STALLED, "") <= 25);

    let open = call("GET /0").body("unread").open(&app);
    metrics.retire("route", ["/0"]).unwrap();
    Scrape::of(&metrics).has(STALLED, "route=/0", 0).has(BUDGET_RATIO, "route=/0", 0.011);
    drop(open);
    assert!(!metrics.render().contains("\"/0\""));
}

#[test]
fn an_app_keeps_its_own_label_called_outcome() {
    let rig = Rig::with_endpoint(within(GENEROUS).label("outcome", Source::header("outcome")));
    rig.start(call("POST /a").header("outcome", "hit")).end(200);
    rig.scrape().has(REQUESTS, "outcome=hit", 1).has(OUTCOMES, "outcome=good", 1);
}

#[test]
#[rustfmt::skip]
fn a_bad_objective_is_refused_by_name() {
    let (o, b) = (Objective::new, |objective| Metrics::builder().objective(objective));
    for (builder, value, cause) in [
        (b(o().success(99.9)), "99.9", "from 0 to 1"),
        (b(o().success(f64::NAN)), "NaN", "`success`"),
        (b(o().within(GENEROUS, -0.1)), "-0.1", "`within`"),
        (b(o().within(Duration::ZERO, 0.9)), "0s", "`within`"),
        (b(o().stalled_after(Duration::ZERO)), "0s", "`stalled_after`"),
        (b(o()).objective(o()), "every route", "two"),
        (b(o().on_routes(["/a"])).objective(o().on_routes(["/b", "/a"])), "/a", "two objectives"),
        (b(o().on_routes([""; 0])), "on_routes", "no route"),
        (b(o().on_routes(["/users/:id"])), "/users/:id", "{name}"),
        (b(o().on_routes([""])).trusted("route"), "objective", "empty"),
        (b(o().on_routes(["_OTHER"])).trusted("route"), "_OTHER", "placeholder"),
        (b(o()).labels_for(names::OUTPUT_TOKENS, ["outcome"]), "outcome", "can have only"),
        (b(o()).default_label("outcome", "x"), "outcome", "rename"),
        (b(o()).token_routes([""; 0]), "token_routes", "no route"),
        (b(o()).token_routes(["generate"]), "generate", "starts with"),
        (b(o().on_routes(["/a"])).token_routes(["/b"]), "/b", "no `objective` covers it"),
    ] {
        let message = refusal(builder);
        assert!(message.contains(value) && message.contains(cause), "{message}");
    }
}

#[test]
fn a_stream_that_gets_a_route_with_an_objective_is_timed_from_then_on() {
    let builder = Metrics::builder().objective(Objective::new().on_routes(["/b"]));
    let rig = Rig::with_endpoint(builder);
    let mut stream = stream_of(start(&rig), &[Send("a"), Hang]);
    stream.set_route("/b");
    stream.mark_tokens(1);
    stream.poll(2);
    assert!(rig.scrape().sum(LONGEST_WAIT, "route=/b") > 0.0);
}
