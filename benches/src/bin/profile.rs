//! Sends 100,000 requests to one row of `overhead`'s table of settings, for a profiler:
//! `valgrind --tool=callgrind target/release/profile "an objective"`. With a second argument it
//! sends them to that row's baseline.

use std::env;

use tower_meter_benches::{settings, traffic::send};

fn main() {
    let label = env::args().nth(1).expect("name a row");
    let entry =
        settings::all().into_iter().find(|entry| entry.label == label).expect("no such row");
    let contender = if env::args().nth(2).is_some() { entry.baseline } else { entry.contender };
    let mut router = contender.router.clone();
    entry.calls.iter().cycle().take(100_000).for_each(|call| send(&mut router, call.clone()));
}
