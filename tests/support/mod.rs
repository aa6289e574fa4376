// Each test program uses a part of this.
#![allow(dead_code, unused_imports)]

mod app;
mod arbitrary;
mod formats;
mod net;
mod process;
mod programs;
mod prometheus;
pub mod protobuf;
mod rig;
mod scrape;
mod scripted;
pub mod soak;
mod warnings;

pub use self::{
    app::*, arbitrary::*, formats::*, net::*, process::*, programs::*, prometheus::*, rig::*,
    scrape::*, scripted::*, warnings::*,
};
