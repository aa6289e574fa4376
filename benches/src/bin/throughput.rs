//! Requests per second over loopback, from wrk to a server on one thread.
//!
//! Separate runs of wrk differ by more than the layer costs, so one run goes on while the server
//! switches between the apps many times a second.

use std::{
    net::SocketAddr,
    process::{Command, Stdio},
    sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use axum::{Router, ServiceExt as _, extract::Request};
use tokio::{net::TcpListener, runtime::Builder};
use tower::{ServiceExt, layer::util::Identity, service_fn};
use tower_meter::Metrics;
use tower_meter_benches::{
    rounds::median,
    traffic::{ROUTES, plain_app},
};

const ROUNDS: usize = 600;
const SLICE: Duration = Duration::from_millis(30);

static CHOSEN: AtomicUsize = AtomicUsize::new(0);
static SERVED: AtomicU64 = AtomicU64::new(0);

fn main() {
    let metrics = Metrics::builder().build().unwrap();
    let apps = [
        plain_app(ROUTES),
        plain_app(ROUTES).layer(Identity::new()),
        plain_app(ROUTES).layer(metrics.layer()),
    ];
    let address = serve(Vec::from(apps.map(|app| app.with_state(()))).leak());
    let seconds = (SLICE * 3 * ROUNDS as u32).as_secs() + 8;
    let mut wrk = Command::new("wrk")
        .args([
            "-t1",
            "-c32",
            &format!("-d{seconds}s"),
            &format!("http://{address}/api/v1/resource7/42"),
        ])
        .stdout(Stdio::piped())
        .spawn()
        .expect("wrk is not on PATH");
    thread::sleep(Duration::from_secs(1));
    let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
    assert!(wrk.try_wait().unwrap().is_none(), "wrk ended early");
    let report = String::from_utf8(wrk.wait_with_output().unwrap().stdout).unwrap();
    assert!(!report.contains("Non-2xx") && !report.contains("Socket errors"), "{report}");
    assert!(metrics.render().contains("status=\"200\""));

    println!("\nOver loopback\n{:<16}{:>12}{:>14}", "", "requests/s", "of no layer");
    let share =
        |app: usize| median(rounds.iter().map(|rates| 100.0 * rates[app] / rates[0]).collect());
    for (app, name) in ["no layer", "pass-through", "tower-meter"].into_iter().enumerate() {
        let rate = median(rounds.iter().map(|rates| rates[app]).collect());
        println!("{name:<16}{rate:>12.0}{:>13.1}%", share(app));
    }
}

/// Each app's requests per second, over one slice.
fn round(round: usize) -> [f64; 3] {
    let mut rates = [0.0; 3];
    for app in (0..3).map(|turn| (turn + round) % 3) {
        CHOSEN.store(app, Relaxed);
        let (before, start) = (SERVED.load(Relaxed), Instant::now());
        thread::sleep(SLICE);
        rates[app] = (SERVED.load(Relaxed) - before) as f64 / start.elapsed().as_secs_f64();
    }
    rates
}

fn serve(apps: &'static [Router]) -> SocketAddr {
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    let switch = service_fn(|request: Request| {
        SERVED.fetch_add(1, Relaxed);
        apps[CHOSEN.load(Relaxed)].clone().oneshot(request)
    });
    thread::spawn(move || {
        runtime.block_on(async { axum::serve(listener, switch.into_make_service()).await })
    });
    address
}
