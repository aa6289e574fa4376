// Each test binary uses a part of this.
#![allow(dead_code, unused_imports)]

mod app;
mod net;
mod process;
mod prometheus;
mod replay;
mod replica;
mod scrape;
mod scripted;
pub mod soak;

pub use self::{
    app::*, net::*, process::*, prometheus::*, replay::*, replica::*, scrape::*, scripted::*,
};
