//! The instructions that the layer adds to several kinds of request, beside axum-otel-metrics.
//!
//! The program runs itself under callgrind, from Debian's `valgrind`, which counts only what
//! [`counted`] does. Each count's profile stays in `callgrind/` beside the program, for
//! `callgrind_annotate`. Arguments choose requests by name: `instructions get stream`.

use std::{
    convert::Infallible,
    env, fs,
    hint::black_box,
    path::{Path, PathBuf},
    process::Command,
};

use axum::{
    Router,
    body::{Body, Bytes},
    extract::Request,
    http::{HeaderValue, Method, Uri},
    routing::{MethodRouter, get, post},
};
use futures_util::stream;
use tower_meter::{Metrics, MetricsBuilder, Objective, Source};
use tower_meter_benches::{
    contenders::Contender,
    traffic::{ROUTES, app, exchange, real_calls},
};

/// The requests that make the series, and are not counted.
const WARM_UP: usize = 10 * ROUTES;
const REQUESTS: usize = 1_000;
/// This variable is set in the run under callgrind.
const UNDER_CALLGRIND: &str = "TOWER_METER_UNDER_CALLGRIND";

/// One kind of request: the app that serves it, and the layer's settings.
struct Case {
    name: &'static str,
    description: &'static str,
    handler: MethodRouter,
    builder: MetricsBuilder,
    ours: fn(Router, MetricsBuilder) -> Contender,
    request: fn(Uri) -> Request,
}

/// What stands in front of a case's routes.
#[derive(Clone, Copy, Debug)]
enum Layer {
    Bare,
    /// A layer that does nothing. axum boxes the service and the future of every layer.
    Empty,
    Peer,
    Ours,
}

const LAYERS: [Layer; 4] = [Layer::Bare, Layer::Empty, Layer::Peer, Layer::Ours];

fn main() {
    let chosen = Vec::from_iter(env::args().skip(1));
    let mut cases = cases();
    for name in &chosen {
        assert!(cases.iter().any(|case| case.name == name), "no request is called {name:?}");
    }
    cases.retain(|case| chosen.is_empty() || chosen.iter().any(|name| name == case.name));

    if env::var_os(UNDER_CALLGRIND).is_some() {
        for case in &cases {
            for layer in LAYERS {
                send_requests(case, layer);
            }
        }
    } else {
        let folder = run_under_callgrind(&chosen);
        report(&cases, &folder);
    }
}

fn cases() -> Vec<Case> {
    let plain = |name, description, builder| Case {
        name,
        description,
        handler: get(async || "ok"),
        builder,
        ours: Contender::tower_meter_with,
        request: plain_get,
    };
    let four_frames = async || Body::from_stream(stream::iter([Ok::<_, Infallible>("data"); 4]));
    let labelled = Metrics::builder()
        .exclude_route("/health")
        .label("tenant", Source::header("x-tenant"))
        .label("id", Source::path_param("id"));
    vec![
        plain("get", "GET", Metrics::builder()),
        Case {
            handler: post(async |_body: Bytes| "ok"),
            request: small_post,
            ..plain("post", "POST whose small body is read", Metrics::builder())
        },
        Case {
            handler: get(four_frames),
            ..plain("stream", "A stream of four frames", Metrics::builder())
        },
        plain("objective", "GET with an objective", Metrics::builder().objective(Objective::new())),
        Case {
            request: tenants_get,
            ..plain("labels", "GET with an exclusion and two labels", labelled)
        },
        Case {
            ours: Contender::tower_meter_otel,
            ..plain("otel", "GET into OpenTelemetry", Metrics::builder())
        },
        Case {
            ours: Contender::tower_meter_otel,
            ..plain("sizes", "The same with body sizes", Metrics::builder().body_sizes(true))
        },
    ]
}

fn plain_get(uri: Uri) -> Request {
    let mut request = Request::default();
    *request.uri_mut() = uri;
    request
}

fn small_post(uri: Uri) -> Request {
    let mut request = plain_get(uri).map(|_| Body::from(r#"{"input":[1,2,3]}"#));
    *request.method_mut() = Method::POST;
    request
}

fn tenants_get(uri: Uri) -> Request {
    let mut request = plain_get(uri);
    request.headers_mut().insert("x-tenant", HeaderValue::from_static("acme"));
    request
}

/// Calls [`counted`] once, and checks that the layer recorded every request.
fn send_requests(case: &Case, layer: Layer) {
    let app = app(ROUTES, case.handler.clone());
    let mut contender = match layer {
        Layer::Bare => Contender::bare(app),
        Layer::Empty => Contender::pass_through(app),
        Layer::Peer => Contender::axum_otel_metrics(app),
        Layer::Ours => (case.ours)(app, case.builder.clone()),
    };
    let calls = real_calls(ROUTES, 1);
    let mut requests = calls.iter().cycle().map(|call| (case.request)(call.uri.clone()));
    for request in requests.by_ref().take(WARM_UP) {
        exchange(&mut contender.router, request);
    }
    counted(&mut contender.router, &mut requests);
    if let Some(recorded) = contender.recorded() {
        assert_eq!(recorded.requests, (WARM_UP + REQUESTS) as u64, "{layer:?} lost requests");
    }
}

/// Callgrind counts this thread's instructions in here, and writes a profile at each return.
#[inline(never)]
fn counted(router: &mut Router, requests: &mut dyn Iterator<Item = Request>) {
    for request in black_box(requests).take(REQUESTS) {
        exchange(router, request);
    }
}

/// Returns the folder of the profiles, which are numbered from 1 in the order of the counts.
fn run_under_callgrind(arguments: &[String]) -> PathBuf {
    let program = env::current_exe().unwrap();
    let folder = program.with_file_name("callgrind");
    fs::create_dir_all(&folder).unwrap();
    let status = Command::new("valgrind")
        .args(["--quiet", "--tool=callgrind"])
        .args(["--toggle-collect=instructions::counted", "--dump-after=instructions::counted"])
        .arg(format!("--callgrind-out-file={}/part", folder.display()))
        .arg(program)
        .args(arguments)
        .env(UNDER_CALLGRIND, "1")
        .status()
        .expect("this benchmark needs valgrind");
    assert!(status.success(), "the run under callgrind failed");
    // What callgrind writes at the exit holds no count.
    fs::remove_file(folder.join("part")).unwrap();
    folder
}

fn report(cases: &[Case], folder: &Path) {
    println!("\nInstructions for one request: the bare router's, and what each layer adds");
    println!(
        "{:<48}{:>7}{:>13}{:>7}{:>7}{:>7}{:>13}",
        "", "router", "empty layer", "peer", "ours", "share", "less empty"
    );
    let mut part = 0;
    for Case { name, description, .. } in cases {
        let [bare, empty, peer, ours] = LAYERS.map(|layer| {
            part += 1;
            let profile = keep_profile(folder, part, &format!("{name}.{layer:?}").to_lowercase());
            instructions_per_request(&profile)
        });
        let [empty, peer, ours] = [empty, peer, ours].map(|total| total - bare);
        let (share, less_empty) = (ours / peer, (ours - empty) / (peer - empty));
        println!(
            "{name:<11}{description:<37}{bare:>7.0}{empty:>13.0}{peer:>7.0}{ours:>7.0}\
             {share:>7.3}{less_empty:>13.3}"
        );
    }
    println!("The peer is axum-otel-metrics. The last share takes an empty layer's cost off both.");
    println!("The profiles, of {REQUESTS} requests each, are in {}", folder.display());
}

/// Gives a numbered profile its name, and returns its text.
fn keep_profile(folder: &Path, part: usize, name: &str) -> String {
    let numbered = folder.join(format!("part.{part}"));
    // `callgrind_annotate` takes a call that has not returned for the caller's own cost.
    let profile = fs::read_to_string(&numbered).unwrap().replace("\ncalls=0 ", "\ncalls=1 ");
    fs::write(folder.join(name), &profile).unwrap();
    fs::remove_file(numbered).unwrap();
    profile
}

fn instructions_per_request(profile: &str) -> f64 {
    let total = profile.lines().find_map(|line| line.strip_prefix("totals: "));
    total.expect("the profile has no total").parse::<f64>().unwrap() / REQUESTS as f64
}
