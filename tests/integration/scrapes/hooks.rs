//! Whatever the app's hooks do, scrapes answer.

#![cfg(feature = "axum")]

use std::{
    future::pending,
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicU32, Ordering::SeqCst},
        mpsc,
    },
    thread,
    time::Duration,
};

use fastrand::Rng;
use futures_util::{FutureExt, poll};
use http_body_util::BodyExt;
use tokio::{runtime::Handle, task::yield_now};
use tower_meter::{
    Metrics, MetricsBuilder,
    metrics::{counter, gauge},
    names::HOOK_FAILURES,
};

use crate::support::*;

async fn served(metrics: &Metrics) -> Scrape {
    Scrape::parse(lines(metrics, TEXT).await)
}

#[tokio::test]
async fn a_scrape_goes_on_without_hooks_that_hang_and_each_is_told_once() {
    warnings_about("");
    let (_release, released) = mpsc::channel::<()>();
    let (_release_text, text_released) = mpsc::channel::<()>();
    let first_line = line!();
    let metrics = Metrics::builder()
        .before_scrape_async(pending)
        .before_scrape_async(async || gauge!("healthy").set(1.0))
        .before_scrape(move || _ = released.recv())
        .merge_text(move || text_released.recv().map_or("merged 1", |()| "").into())
        .build()
        .unwrap();
    let sites = Vec::from_iter((first_line..line!()).map(|line| format!("{}:{line}:", file!())));

    for failures in [3, 6] {
        let scrape = served_within(&metrics, "0.01").await;
        scrape.has("healthy", "", 1).lacks("merged", "");
        scrape.has(HOOK_FAILURES, "reason=timeout", failures);
    }
    let mut told = warnings_about("5 s for hooks");
    told.retain(|warning| sites.iter().any(|site| warning.contains(site)));
    for setter in ["`before_scrape_async`", "`before_scrape`", "`merge_text`"] {
        assert_eq!(told.iter().filter(|warning| warning.contains(setter)).count(), 1, "{told:?}");
    }
}

#[tokio::test]
async fn a_hook_that_is_late_is_skipped_until_it_returns() {
    let _clock = TestClock::stop();
    let (builder, mut hook) = with_slow_text();
    let metrics = builder.merge_text(|| "healthy 1".into()).build().unwrap();
    let stuck = thread::spawn({
        let metrics = metrics.clone();
        move || metrics.render()
    });
    hook.calls.recv().await.unwrap();
    TestClock::advance(Duration::from_secs(3_600));
    // A scrape does not wait for it, so even one that is polled only once counts a failure.
    drop(served(&metrics).now_or_never());
    for (scrape, failures) in [(served(&metrics).await, 2), (Scrape::of(&metrics), 3)] {
        scrape.lacks("calls", "").has("healthy", "", 1);
        scrape.has(HOOK_FAILURES, "reason=timeout", failures);
    }

    drop(hook.release);
    stuck.join().unwrap();
    served(&metrics).await.has("calls", "", 2).has(HOOK_FAILURES, "", 3);
}

#[tokio::test]
async fn a_hook_that_needs_the_runtime_is_counted_and_told_once_to_be_async() {
    warnings_about("");
    let workers = || Handle::current().metrics().num_workers() as f64;
    let (builder, line) = (Metrics::builder().before_scrape(move || _ = workers()), line!());
    let metrics = builder
        .before_scrape_async(move || async move {
            yield_now().await;
            gauge!("workers").set(workers());
        })
        .build()
        .unwrap();
    served(&metrics).await.has(HOOK_FAILURES, "reason=panic", 1).has("workers", "", 1);
    served(&metrics).await.has(HOOK_FAILURES, "", 2);
    // `render` runs hooks on the caller's thread, which has the runtime.
    Scrape::of(&metrics).has(HOOK_FAILURES, "", 2);
    let [warning] = warnings_about(&format!("{}:{line}:", file!())).try_into().unwrap();
    assert!(warning.contains("panicked") && warning.contains("before_scrape_async"), "{warning}");
}

#[tokio::test]
async fn async_hooks_run_first_texts_last_and_render_runs_no_async_hook() {
    let steps = Arc::new(Mutex::new(String::new()));
    let step = |name| {
        let steps = Arc::clone(&steps);
        move || steps.lock().unwrap().push(name)
    };
    let (text, first, second) = (step('t'), step('a'), step('b'));
    let metrics = Metrics::builder()
        .merge_text(move || (text(), String::new()).1)
        .before_scrape(step('s'))
        .before_scrape_async(move || {
            let first = first.clone();
            yield_now().map(move |()| first())
        })
        .before_scrape_async(move || {
            second();
            async {}
        })
        .build()
        .unwrap();
    served(&metrics).await.lacks(HOOK_FAILURES, "");
    metrics.scrape().await;
    metrics.render();
    assert_eq!(*steps.lock().unwrap(), "abstabstst");
}

#[tokio::test]
async fn an_async_hook_may_panic_as_it_is_made_or_polled() {
    let metrics = Metrics::builder()
        .before_scrape_async(quiet_panic::<std::future::Ready<()>>)
        .before_scrape_async(|| yield_now().map(|()| quiet_panic()))
        .before_scrape_async(async || gauge!("last").set(1.0))
        .build()
        .unwrap();
    served(&metrics).await.has(HOOK_FAILURES, "reason=panic", 2).has("last", "", 1);
    // The hooks have not left the endpoint as this thread's recorder.
    counter!("stray").increment(1);
    Scrape::of(&metrics).lacks("stray", "");
}

#[test]
fn a_hook_that_renders_another_endpoint_runs_that_ones_hooks() {
    let inner = Metrics::builder().before_scrape(|| gauge!("inner").set(1.0)).build().unwrap();
    let outer =
        Metrics::builder().before_scrape(move || gauge!("outer").set(inner.value("inner", &[])));
    Scrape::of(&outer.build().unwrap()).has("outer", "", 1);
}

#[tokio::test]
async fn the_scrape_after_one_whose_scraper_left_is_fresh() {
    let _clock = TestClock::stop();
    let (builder, mut hook) = with_slow_text();
    let metrics = builder.build().unwrap();
    assert!(served(&metrics).now_or_never().is_none());
    hook.calls.recv().await.unwrap();
    TestClock::advance(Duration::from_millis(600));
    let mut next = served(&metrics).boxed();
    assert!(poll!(&mut next).is_pending());
    drop(hook.release);
    next.await.has("calls", "", 2).lacks(HOOK_FAILURES, "");
}

#[tokio::test]
async fn a_hook_that_hangs_is_counted_when_its_scraper_leaves_unless_that_is_at_once() {
    let _clock = TestClock::stop();
    let metrics = Metrics::builder().before_scrape_async(pending).build().unwrap();
    for (patience, failures) in [(400, 0.0), (600, 1.0)] {
        let mut scrape = served(&metrics).boxed();
        assert!(poll!(&mut scrape).is_pending());
        TestClock::advance(Duration::from_millis(patience));
        drop(scrape);
        assert_eq!(Scrape::of(&metrics).sum(HOOK_FAILURES, "reason=timeout"), failures);
    }
}

#[tokio::test]
async fn a_scraper_that_states_its_timeout_is_answered_without_a_hook_that_would_outlast_it() {
    // It would end within the limit of a scraper that states nothing. The test does not wait for it.
    let hook = async || tokio::time::sleep(Duration::from_secs(4)).await;
    let metrics = Metrics::builder().before_scrape_async(hook).build().unwrap();
    served_within(&metrics, "0.01").await.has(HOOK_FAILURES, "reason=timeout", 1);
}

/// The scrape that a Prometheus with this timeout gets.
async fn served_within(metrics: &Metrics, seconds: &str) -> Scrape {
    let request = call("GET /").header("x-prometheus-scrape-timeout-seconds", seconds);
    let body = metrics.respond_to(request.0.headers()).await.into_body();
    Scrape::parse(String::from_utf8(body.collect().await.unwrap().to_bytes().into()).unwrap())
}

/// A hook of `merge_text` that returns when the test lets it. Its text counts its calls.
struct SlowText {
    calls: tokio::sync::mpsc::UnboundedReceiver<()>,
    release: mpsc::Sender<()>,
}

fn with_slow_text() -> (MetricsBuilder, SlowText) {
    let (called, calls) = tokio::sync::mpsc::unbounded_channel();
    let (release, released) = mpsc::channel();
    let mut count = 0;
    let builder = Metrics::builder().merge_text(move || {
        count += 1;
        let _ = (called.send(()), released.recv());
        gauge!("called").set(1.0);
        format!("calls {count}")
    });
    (builder, SlowText { calls, release })
}

#[tokio::test]
async fn a_scraper_that_arrives_during_a_hook_shares_it_unless_there_is_time_to_run_it_again() {
    let _clock = TestClock::stop();
    for (takes, calls) in [(3_500, 1), (500, 2)] {
        let (builder, mut hook) = with_slow_text();
        let metrics = builder.build().unwrap();
        let [mut first, mut second] = [(); 2].map(|()| served_within(&metrics, "5").boxed());
        assert!(poll!(&mut first).is_pending());
        hook.calls.recv().await.unwrap();
        TestClock::advance(Duration::from_millis(100));
        assert!(poll!(&mut second).is_pending());
        TestClock::advance(Duration::from_millis(takes - 100));
        drop(hook.release);
        first.await.has("calls", "", 1);
        second.await.has("calls", "", calls).lacks(HOOK_FAILURES, "");
    }
}

#[tokio::test]
async fn each_scraper_waits_for_a_hook_as_long_as_its_own_timeout_allows() {
    let (builder, mut hook) = with_slow_text();
    let metrics = builder.build().unwrap();
    let mut patient = served_within(&metrics, "10").boxed();
    assert!(poll!(&mut patient).is_pending());
    hook.calls.recv().await.unwrap();
    served_within(&metrics, "0.01").await.lacks("calls", "");
    drop(hook.release);
    patient.await.has("calls", "", 1).has(HOOK_FAILURES, "reason=timeout", 1);
}

#[tokio::test]
async fn two_endpoints_of_one_builder_do_not_share_a_call() {
    let _clock = TestClock::stop();
    let (builder, mut hook) = with_slow_text();
    let both = [builder.clone().build().unwrap(), builder.build().unwrap()];
    let [mut first, mut second] = both.each_ref().map(|metrics| served(metrics).boxed());
    assert!(poll!(&mut first).is_pending());
    hook.calls.recv().await.unwrap();
    assert!(poll!(&mut second).is_pending());
    drop(hook.release);
    first.await.has("called", "", 1);
    second.await.has("called", "", 1);
}

/// What the hooks of one interleaving share.
#[derive(Default)]
struct Mischief {
    metrics: OnceLock<Metrics>,
    seed: AtomicU32,
    runs: AtomicU32,
    panics: AtomicU32,
    /// The test's threads hold it while they send requests, so a hook that takes it blocks.
    busy: Mutex<()>,
}

impl Mischief {
    fn run(&self) {
        self.runs.fetch_add(1, SeqCst);
        counter!("runs").increment(1);
        let metrics = self.metrics.get().unwrap();
        match Rng::with_seed(self.seed.fetch_add(1, SeqCst).into()).u8(..6) {
            0 => {
                self.panics.fetch_add(1, SeqCst);
                quiet_panic()
            }
            1 => drop(Scrape::of(metrics)),
            2 => drop(metrics.scrape().now_or_never()),
            3 => drop((metrics.labels(&[("signature", "a")]), metrics.retire("signature", ["a"]))),
            4 => drop(self.busy.lock()),
            _ => {}
        }
    }
}

#[test]
fn every_scrape_answers_beside_hooks_that_reenter_panic_and_block() {
    for seed in 0..8 {
        let mischief = Arc::new(Mischief { seed: (seed * 1_000).into(), ..Mischief::default() });
        let hook = || {
            let mischief = Arc::downgrade(&mischief);
            move || mischief.upgrade().map_or((), |mischief| mischief.run())
        };
        let (awaited, text) = (hook(), hook());
        let builder = Metrics::builder()
            .expire_idle_app_series(Duration::from_secs(3_600))
            .before_scrape(hook())
            .before_scrape_async(move || {
                let awaited = awaited.clone();
                yield_now().map(move |()| awaited())
            })
            .merge_text(move || (text(), "merged 1".to_owned()).1);
        let (metrics, app) = build(builder, routes(1));
        mischief.metrics.set(metrics.clone()).unwrap();

        let requests = AtomicU32::new(0);
        let act = |mut rng: Rng| {
            let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
            for _ in 0..25 {
                let sent = requests.load(SeqCst);
                let scrape = match rng.u8(..4) {
                    0 => Scrape::of(&metrics),
                    1 => runtime.block_on(served(&metrics)),
                    2 => {
                        // A scraper that hangs up.
                        drop(metrics.scrape().now_or_never());
                        continue;
                    }
                    _ => {
                        let _busy = mischief.busy.lock();
                        call("GET /r0").signature("a").to(&app);
                        requests.fetch_add(1, SeqCst);
                        continue;
                    }
                };
                assert!(scrape.sum(REQUESTS, "") >= sent.into(), "seed {seed}: a stale scrape");
                assert_eq!(scrape.sum(REQUESTS, ""), scrape.sum(DURATION_COUNT, ""), "seed {seed}");
            }
        };
        let mut rng = Rng::with_seed(seed.into());
        thread::scope(|scope| {
            for rng in [(); 3].map(|()| rng.fork()) {
                scope.spawn(|| act(rng));
            }
        });

        // Scrapes are rendered in order, so no hook is running once this one has answered.
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let scrape = runtime.block_on(served(&metrics));
        scrape
            .has(REQUESTS, "", requests.load(SeqCst))
            .has("runs", "", mischief.runs.load(SeqCst))
            .has(HOOK_FAILURES, "", mischief.panics.load(SeqCst));
    }
}
