//! A snapshot of families, and the formats that it is written in.

mod distribution;
mod family;
mod format;
mod label_text;
mod lines;
mod open_metrics;
#[cfg(feature = "protobuf")]
mod protobuf;
mod snapshot;

pub(crate) use self::{
    distribution::Distribution,
    family::{ExposedType, MetricFamily, MetricPoint, TimeSeries, is_taken},
    format::Format,
    label_text::LabelText,
    lines::text,
    snapshot::Snapshot,
};
