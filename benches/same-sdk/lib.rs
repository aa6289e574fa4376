//! OpenTelemetry 0.33 under the version number of 0.32, which axum-otel-metrics asks for. So that
//! crate, unchanged, records into the same SDK as tower-meter does.

pub use current::*;
