//! The tests that can share a process.

#[path = "../support/mod.rs"]
mod support;

mod alerts;
mod arrangements;
mod cardinality;
mod configuration;
mod default_labels;
mod endings;
mod examples;
mod families;
mod floods;
mod grpc;
mod guarantees;
mod handle;
mod hyper;
mod in_flight;
mod interleaving;
mod json;
mod llm;
mod manual;
mod measures;
mod prometheus;
mod recipes;
mod retirement;
mod routes;
mod scrapes;
mod soak;
mod sources;
mod streams;
mod sub_requests;
mod timing;
mod tokens;
mod uploads;
