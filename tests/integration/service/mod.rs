//! What a whole service has beside plain requests: outbound calls, gRPC, sessions and named routes.

#![cfg(all(feature = "axum", feature = "templates"))]

mod call_outcomes;
mod clients;
#[cfg(all(feature = "reqwest", feature = "metrics-024"))]
mod example;
mod grpc_clients;
mod grpc_defaults;
mod grpc_servers;
mod grpc_web;
pub mod health;
mod named_routes;
#[cfg(feature = "reqwest")]
mod reqwest_clients;
mod sessions;
mod taken_names;
mod upstream;
