//! What the tests share. The benchmarks take `app`, `net`, `scrape`, `scripted` and `soak`, so those
//! use nothing from the other files.

// Each test program uses a part of this.
#![allow(dead_code, unused_imports)]

mod app;
mod arbitrary;
mod clock;
mod database;
mod example;
mod formats;
pub mod health;
mod net;
mod otlp;
mod process;
mod promtool;
pub mod protobuf;
mod python;
mod rig;
mod scrape;
mod scripted;
pub mod soak;
pub mod upstream;
mod warnings;

pub use self::{
    app::*, arbitrary::*, clock::*, database::*, example::*, formats::*, net::*, otlp::*,
    process::*, promtool::*, python::*, rig::*, scrape::*, scripted::*, warnings::*,
};
