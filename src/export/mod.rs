//! Where a meter's series go: to its own Prometheus endpoint, to a recorder that the app owns, or
//! to OpenTelemetry's SDK.

pub(crate) mod foreign;
#[cfg(feature = "opentelemetry")]
pub(crate) mod otel;
pub(crate) mod prometheus;
