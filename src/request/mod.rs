//! What is known of one request, and the seam through which features hear of it.
//!
//! [`Progress`] follows a response as it passes and gathers the [`Facts`], for served requests and
//! outbound calls alike. [`decide`] is the one function that says from them how a request went.
//!
//! Nothing here names a feature. A [`Feature`] adds an [`Observer`] to the requests that use it,
//! and that observer writes through the request's [`Record`].

mod ending;
mod facts;
mod feature;
mod grpc_web;
mod lineage;
mod meter_ref;
mod mistakes;
mod observer;
mod progress;
mod record;
mod served;
mod shared;
mod short_ending;
mod state;
mod upload;

pub(crate) use self::{
    ending::{Ending, PATIENCE, decide, is_timeout},
    facts::{Facts, Protocol, Report, Side, Stop, Upload, Waited},
    feature::{Feature, Setup, UnlockedWork},
    lineage::Arrival,
    meter_ref::{MeterCore, MeterRef, MeterRefs},
    observer::{End, Head, Interest, Observer, Observers, UploadWait},
    progress::{Advance, BodyLength, Polled, Progress},
    record::Record,
    served::Served,
    shared::SharedRequest,
    state::{Awaited, Signal},
};
#[cfg(feature = "templates")]
pub(crate) use self::{record::Deferred, state::State};
