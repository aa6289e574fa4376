//! All tests of the public API, apart from those that count the process's memory.

#[path = "../support/mod.rs"]
mod support;

mod alerts;
mod app_code;
mod arrangements;
mod cardinality;
mod configuration;
mod declarations;
mod default_labels;
mod endings;
mod engines;
mod examples;
mod families;
mod floods;
mod foreign_recorder;
mod grpc;
mod guarantees;
mod handle;
mod hyper;
mod in_flight;
mod install;
mod interleaving;
mod json;
mod labels_024;
mod late;
mod llm;
mod manual;
mod measures;
mod mistakes;
mod mounted;
mod objectives;
mod prometheus;
mod recipes;
mod recorders_024;
mod retirement;
mod routes;
mod scrapes;
mod service;
mod soak;
mod sources;
mod streams;
mod sub_requests;
mod timing;
mod tokens;
mod uploads;
