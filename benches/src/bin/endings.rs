//! What each layer's duration histogram makes of a hang-up, a panic and a slow body.

use std::{convert::Infallible, future, panic, thread, time::Duration};

use axum::{Router, body::Body, extract::Request, routing::get};
use futures_util::{FutureExt, stream};
use tower::ServiceExt;
use tower_meter_benches::{
    contenders::{Contender, PEERS},
    traffic::exchange,
};

fn main() {
    println!(
        "\n{:<24}{:>16}{:>16}{:>20}",
        "", "hang-ups of 1", "panics of 1", "ms of a 200 ms body"
    );
    for layer in [Contender::tower_meter as fn(Router) -> Contender].into_iter().chain(PEERS) {
        let run = |app: Router, call: fn(Router)| {
            let contender = layer(app);
            contender.scope(|| call(contender.router.clone()));
            (contender.name, contender.recorded().unwrap())
        };
        let (name, hang_up) = run(Router::new().route("/", get(future::pending::<()>)), |app| {
            assert!(app.oneshot(Request::<Body>::default()).now_or_never().is_none());
        });
        let (_, panicked) = run(Router::new().route("/", get(unwind)), |app| {
            let caught =
                panic::AssertUnwindSafe(app.oneshot(Request::<Body>::default())).catch_unwind();
            assert!(caught.now_or_never().unwrap().is_err());
        });
        let (_, slow) = run(Router::new().route("/", get(slow_body)), |mut app| {
            exchange(&mut app, Request::default())
        });
        println!(
            "{name:<24}{:>16}{:>16}{:>20.0}",
            hang_up.requests,
            panicked.requests,
            slow.seconds * 1e3
        );
    }
}

async fn unwind() {
    panic::resume_unwind(Box::new(()));
}

async fn slow_body() -> Body {
    Body::from_stream(stream::once(async {
        thread::sleep(Duration::from_millis(200));
        Ok::<&str, Infallible>("late")
    }))
}
