//! Calls that the app makes through the client layer.

#![cfg(all(feature = "axum", feature = "templates"))]

mod hyper_client;
mod outcomes;
mod reqwest_client;
