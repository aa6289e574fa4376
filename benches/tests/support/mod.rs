//! The part of the crate's test support that the benchmarks use.

#![allow(dead_code, unused_imports)]

#[path = "../../../tests/support/app.rs"]
mod app;
#[path = "../../../tests/support/net.rs"]
mod net;
#[path = "../../../tests/support/scrape.rs"]
mod scrape;
#[path = "../../../tests/support/scripted.rs"]
mod scripted;
#[path = "../../../tests/support/soak.rs"]
pub mod soak;

pub use self::{app::*, net::*, scrape::*, scripted::*};
