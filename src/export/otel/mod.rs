//! Recording into the app's OpenTelemetry SDK, under the semantic conventions.
//!
//! A histogram's samples go to the SDK as they come. Counters and gauges stay in the store, where
//! they cost a request far less, and the SDK reads them at each export.

mod attributes;
mod conventions;
mod exchange;
mod export;
mod grpc;
mod histograms;
mod instrument;
mod models;
mod schema;
mod totals;

pub(crate) use self::{
    export::observe,
    histograms::histograms,
    instrument::{Instrument, family_of_instrument},
    schema::{LABEL_SETS, adapt_families, adapt_metrics},
};
use crate::request::Setup;

/// Adds the features that the conventions need. A model serves the `model_routes`.
pub(crate) fn set_up(setup: &mut Setup, model_routes: Vec<String>) {
    setup.turn_on(exchange::Exchanges);
    grpc::set_up(setup);
    models::set_up(setup, model_routes);
}
