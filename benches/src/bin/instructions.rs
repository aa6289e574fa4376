//! The instructions that the layer adds to several kinds of request, beside axum-otel-metrics.
//!
//! The program runs itself under callgrind, from Debian's `valgrind`, which counts only what
//! [`counted`] does. Each count's profile stays in `callgrind/` beside the program, for
//! `callgrind_annotate`.
//!
//! | Argument | Means |
//! |---|---|
//! | A name, such as `get` | Count only the requests that are named |
//! | `--alone` | Leave out the floor and the peer, which take most of the time |
//! | `--extensions` | Each request carries two extensions of the app's |

use std::{
    env, fs,
    hint::black_box,
    path::{Path, PathBuf},
    process::Command,
};

use axum::Router;
use tower_meter_benches::{
    requests::{Layer, RequestKind},
    traffic::{Call, ROUTES, send},
};

/// The requests that make the series, and are not counted.
const WARM_UP: usize = 10 * ROUTES;
const REQUESTS: usize = 1_000;
/// This variable is set in the run under callgrind.
const UNDER_CALLGRIND: &str = "TOWER_METER_UNDER_CALLGRIND";
/// glibc keeps 7 freed blocks of each size for a thread. Whether a request happens to need an
/// eighth moves its count by hundreds, whatever the layer does.
const MALLOC_CACHE: &str = "glibc.malloc.tcache_count=64";

fn main() {
    let mut names = Vec::from_iter(env::args().skip(1));
    let mut take_flag = |flag: &str| names.extract_if(.., |name| name == flag).count() > 0;
    let (is_alone, has_extensions) = (take_flag("--alone"), take_flag("--extensions"));
    let layers: &[_] = if is_alone {
        &[Layer::Empty, Layer::Ours]
    } else {
        &[Layer::Empty, Layer::Floor, Layer::Peer, Layer::Ours]
    };
    let kinds = RequestKind::named(&names);

    if env::var_os(UNDER_CALLGRIND).is_some() {
        for kind in &kinds {
            for layer in layers {
                send_requests(kind, *layer, has_extensions);
            }
        }
    } else {
        report(&kinds, layers, &run_under_callgrind());
    }
}

/// Calls [`counted`] once, and checks that the layer recorded every request.
fn send_requests(kind: &RequestKind, layer: Layer, has_extensions: bool) {
    let mut contender = kind.contender(layer, ROUTES);
    let calls = kind.calls(ROUTES, has_extensions);
    for call in calls.iter().cycle().take(WARM_UP) {
        send(&mut contender.router, call.clone());
    }
    counted(&mut contender.router, &calls);
    if let Some(recorded) = contender.recorded() {
        assert_eq!(recorded.requests, (WARM_UP + REQUESTS) as u64, "{layer:?} lost requests");
    }
}

/// Callgrind counts this thread's instructions in here, and writes a profile at each return.
#[inline(never)]
fn counted(router: &mut Router, calls: &[Call]) {
    for call in black_box(calls).iter().cycle().take(REQUESTS) {
        send(router, call.clone());
    }
}

/// Returns the folder of the profiles, which are numbered from 1 in the order of the counts.
fn run_under_callgrind() -> PathBuf {
    let program = env::current_exe().unwrap();
    let folder = program.with_file_name("callgrind");
    fs::create_dir_all(&folder).unwrap();
    let status = Command::new("valgrind")
        .args(["--quiet", "--tool=callgrind"])
        .args(["--toggle-collect=instructions::counted", "--dump-after=instructions::counted"])
        .arg(format!("--callgrind-out-file={}/part", folder.display()))
        .arg(program)
        .args(env::args().skip(1))
        .env("GLIBC_TUNABLES", MALLOC_CACHE)
        .env(UNDER_CALLGRIND, "1")
        .status()
        .expect("this benchmark needs valgrind");
    assert!(status.success(), "the run under callgrind failed");
    // What callgrind writes at the exit holds no count.
    fs::remove_file(folder.join("part")).unwrap();
    folder
}

fn report(kinds: &[RequestKind], layers: &[Layer], folder: &Path) {
    println!("\nInstructions that each layer adds to a request, over an empty layer");
    println!(
        "{:<48}{:>8}{:>8}{:>8}{:>8}{:>8}{:>8}",
        "", "empty", "floor", "peer", "ours", "share", "target"
    );
    let mut part = 0;
    for RequestKind { name, description, target, .. } in kinds {
        let totals = Vec::from_iter(layers.iter().map(|layer| {
            part += 1;
            let profile = keep_profile(folder, part, &format!("{name}.{layer:?}").to_lowercase());
            instructions_per_request(&profile)
        }));
        let empty = totals[0];
        let [floor, peer, ours] = [Layer::Floor, Layer::Peer, Layer::Ours]
            .map(|layer| Some(totals[layers.iter().position(|known| *known == layer)?] - empty));
        let share = ours.zip(peer).map(|(ours, peer)| ours / peer);
        print!("{name:<11}{description:<37}{empty:>8.0}");
        for (figure, decimals) in [(floor, 0), (peer, 0), (ours, 0), (share, 3), (*target, 2)] {
            print!("{:>8}", figure.map_or(String::new(), |figure| format!("{figure:.decimals$}")));
        }
        let is_missed = share.zip(*target).is_some_and(|(share, target)| share > target);
        println!("{}", if is_missed { "  missed" } else { "" });
    }
    println!("`empty` is the whole request. The share is of the peer, axum-otel-metrics.");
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
