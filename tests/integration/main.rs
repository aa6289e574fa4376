//! All tests of the public API, apart from those that count the process's memory.

#[path = "../support/mod.rs"]
mod support;

mod alerts;
mod endings;
mod grpc;
mod guide;
mod handle;
mod json;
mod labels;
mod limits;
mod llm;
mod manual;
mod objectives;
mod opentelemetry;
mod outbound;
mod recorders;
mod routes;
mod scrapes;
mod setup;
