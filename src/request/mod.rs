//! What is known of one request, and the seam through which features hear of it.
//!
//! Nothing here names a feature. A [`Feature`] adds an [`Observer`] to the requests that use it,
//! and that observer writes through the request's [`Record`].

mod deferred;
mod feature;
mod lineage;
mod meter_ref;
mod mistakes;
mod observer;
mod observers;
mod record;
mod served;
mod shared;
pub(crate) mod short_ending;
mod state;
mod upload;

#[cfg(feature = "templates")]
pub(crate) use self::{deferred::Deferred, state::State};
pub(crate) use self::{
    feature::{Feature, Setup, UnlockedWork},
    lineage::Arrival,
    meter_ref::{MeterCore, MeterRef, MeterRefs},
    observer::{End, Head, Interest, Observer, UploadWait},
    observers::Observers,
    record::Record,
    served::Served,
    shared::SharedRequest,
    state::{Awaited, Signal},
};
