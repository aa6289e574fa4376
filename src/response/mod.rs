//! What a response means, for served requests and outbound calls alike.
//!
//! [`Progress`] follows a response as it passes and gathers the [`Facts`]. [`decide`] is the one
//! function that turns them into the status, the reason, the outcome and what the request proves.

mod ending;
mod facts;
mod grpc_web;
mod progress;

pub(crate) use self::{
    ending::{Ending, PATIENCE, decide, is_timeout},
    facts::{Facts, Protocol, Report, Side, Stop, Upload, Waited},
    progress::{Advance, BodyLength, Polled, Progress},
};
