//! Token metrics from the bytes of a language model's API.

#![cfg(all(feature = "axum", feature = "llm"))]
