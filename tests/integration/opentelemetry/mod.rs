//! A meter that records into OpenTelemetry's SDK.

#![cfg(all(feature = "opentelemetry", feature = "axum", feature = "templates"))]

mod clients;
mod conventions;
mod floods;
mod grpc;
#[cfg(feature = "llm")]
mod models;
mod prometheus_3;
mod receivers;
mod retirement;
mod sdk;
mod servers;
mod settings;
mod stacks;
